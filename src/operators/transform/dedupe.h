/*
 * dedupe.h
 *	  A set of keys, which are equal when SELECT DISTINCT would find them so.
 */
#ifndef SLUICE_DEDUPE_H
#define SLUICE_DEDUPE_H

#include "core/spill.h"

typedef struct KeySet KeySet;

/*
 * Raises an error if a column's type cannot be a key.  Whole records differ if
 * one lacks a value that the other gives as NULL; other keys do not.
 */
extern KeySet *key_set_create(TupleDesc columns, bool whole_records);

/* A key is a batch of one row. */
extern uint32 key_set_hash(const KeySet *set, const SluiceBatch *key);

/* Keep a copy of a key.  Returns false if an equal one is there already. */
extern bool key_set_add(KeySet *set, const SluiceBatch *key, uint32 hash);

/* Might it take more than this much memory, were another batch added? */
extern bool key_set_exceeds(const KeySet *set, Size limit);

/* Put every key into a sorter, by its hash and this tiebreak. */
extern void key_set_copy_to(const KeySet *set, RowSorter *sorter, int64 tiebreak);
extern void key_set_clear(KeySet *set);

#endif /* SLUICE_DEDUPE_H */
