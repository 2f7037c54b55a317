/*
 * former_keys.h
 *	  Tell a key whose row was deleted after a run from one that is new.
 */
#ifndef SLUICE_TABLE_FORMER_KEYS_H
#define SLUICE_TABLE_FORMER_KEYS_H

#include "table/rows.h"
#include "table/target.h"

typedef struct FormerKeys FormerKeys;

/* Describe the keys that the table has now, reading about "max_rows" rows at most.  NULL if they cannot be read. */
extern Jsonb *former_keys_describe(const Target *target, int64 max_rows);

/* Gather what a run and its replays have described, in the current memory context. */
extern FormerKeys *former_keys_recall(const Target *target, List *of_run, List *of_replays, bool deleted_by_run);

/* Of the rows whose keys are "missing" from the table, refuse those that may once have been there. */
extern void former_keys_check(const FormerKeys *former, const Target *target, TableRows *rows, const bool *missing);

#endif /* SLUICE_TABLE_FORMER_KEYS_H */
