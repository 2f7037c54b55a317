/*
 * replay_conflicts.h
 *	  Keep replayed records from undoing what newer ones have done.
 */
#ifndef SLUICE_REPLAY_CONFLICTS_H
#define SLUICE_REPLAY_CONFLICTS_H

#include "table/target.h"
#include "table/target_rows.h"

/*
 * The keys of some rows that a run has rejected.  It starts as zeros, in a palloc'd chunk that
 * outlasts the writer.
 */
typedef struct RejectedKeys
{
	MemoryContext context;
	const char *signature; /* of the key when the first was noted */
	List *keys;			   /* each an array of Datums, none of them NULL */
} RejectedKeys;

/* What a run and its replays have saved about a table's keys. */
typedef struct SavedKeys SavedKeys;

/* These are for the run that has the rejects. */
extern void rejected_keys_add(RejectedKeys *rejected, const Target *target, const TableRows *rows, int row);
extern Jsonb *saved_keys_describe(const Target *target, int64 max_rows, RejectedKeys *rejected);

/* These are for its replay. */
extern SavedKeys *saved_keys_load(const Target *target, const SluiceReplay *replay);
extern const char *replay_conflicts_obstacle(const Target *target);
extern void replay_conflicts_check(const Target *target, TableRows *rows, const SluiceReplay *replay,
								   const SavedKeys *saved);

#endif /* SLUICE_REPLAY_CONFLICTS_H */
