/*
 * replay_conflicts.h
 *	  Tell whether old records would overwrite what newer ones have done.
 */
#ifndef SLUICE_REPLAY_CONFLICTS_H
#define SLUICE_REPLAY_CONFLICTS_H

#include "sluice/operator.h"
#include "table/target.h"
#include "table/target_rows.h"

/* MERGED former_keys.h: Tell a key whose row was deleted after a run from one that is new. */

typedef struct FormerKeys FormerKeys;

/* The keys of some rows that a table has refused.  It starts as zeros, in a palloc'd chunk that outlasts the writer. */
typedef struct RefusedKeys
{
	MemoryContext context;
	const char *signature; /* of the key when the first was noted */
	List *keys;			   /* each an array of Datums, none of them NULL */
} RefusedKeys;

/* Note the key of a refused row whose values have the types of their columns. */
extern void former_keys_note_refusal(RefusedKeys *refused, const Target *target, const TableRows *rows, int row);

/*
 * Describe the keys that the table has now, reading about "max_rows" rows at
 * most, and forget those in "refused".  NULL if the keys cannot be read.
 */
extern Jsonb *former_keys_describe(const Target *target, int64 max_rows, RefusedKeys *refused);

/* Gather what a run and its replays have described, in the current memory context. */
extern FormerKeys *former_keys_recall(const Target *target, List *of_run, List *of_replays, bool deleted_by_run);

/* Of the rows whose keys are "missing" from the table, refuse those that may once have been there. */
extern void former_keys_check(const FormerKeys *former, const Target *target, TableRows *rows, const bool *missing);

/* A sentence on why that cannot be told for this target, or NULL. */
extern const char *overtaken_obstacle(const Target *target);

/*
 * Raise an error if the key of a row that is not refused may have been written
 * by the run that first read it or since, as the active snapshot sees it.  Unless
 * "former" is NULL, refuse each row that might bring a deleted one back.
 */
extern void overtaken_check(const Target *target, TableRows *rows, const SluiceReplay *replay,
							const FormerKeys *former);

#endif /* SLUICE_REPLAY_CONFLICTS_H */
