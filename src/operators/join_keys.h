/*
 * join_keys.h
 *	  Compute, hash and compare the keys of a join's records.
 */
#ifndef SLUICE_OPERATORS_JOIN_KEYS_H
#define SLUICE_OPERATORS_JOIN_KEYS_H

#include "operators/join_plan.h"

/* In place of a 32-bit hash, for a record that can match nothing. */
#define NO_HASH (-1)

typedef struct JoinKeys JoinKeys;

/* Records of one input with their keys.  The arrays have one entry for each. */
typedef struct KeyedBatch
{
	SluiceBatch records;
	SluiceBatch keys;
	int64 *hashes;
	int64 *numbers;		  /* position in the input */
	SluiceError **errors; /* why the keys could not be computed, or NULL */
} KeyedBatch;

extern JoinKeys *join_keys_create(SluiceNode *node, const JoinPlan *plan);
extern void join_keys_close(JoinKeys *keys);

/* Key the next records of an input, at least one; valid until the next call. */
extern const KeyedBatch *join_keys_compute(JoinKeys *keys, int input, const SluiceBatch *batch);

/*
 * A record is stored as one row: its keys, and then its columns, with NULL in
 * those that the join will not read.  The row is valid until the next call.
 */
extern const SluiceBatch *join_stored_row(JoinKeys *keys, int input, const KeyedBatch *keyed, int row);
extern TupleDesc join_stored_columns(const JoinKeys *keys, int input);

/* Compare keys, none of which is NULL. */
extern bool join_keys_equal(JoinKeys *keys, const Datum *main_keys, const Datum *lookup_keys);

/* Complete an error about a main record with the names and values of its keys. */
extern SluiceError *join_keys_describe(const JoinKeys *keys, const KeyedBatch *keyed, int row, SluiceError *error);

/* The record within a stored row. */
static inline SluiceBatch
join_stored_record(const SluiceBatch *stored, int nkeys)
{
	return (SluiceBatch){1,	  stored->ncolumns - nkeys, stored->values + nkeys, stored->nulls + nkeys, stored->origins,
						 NULL};
}

#endif /* SLUICE_OPERATORS_JOIN_KEYS_H */
