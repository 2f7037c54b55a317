/*
 * runs.h
 *	  The rows of sluice.runs.
 */
#ifndef SLUICE_RUNS_H
#define SLUICE_RUNS_H

#include "datatype/timestamp.h"
#include "utils/jsonb.h"

#include "catalog/graphs.h"
#include "catalog/spool.h"

extern const char *const run_mode_names[]; /* by SluiceMode */

typedef struct RunRecord
{
	int64 run_id; /* 0 in a read-only transaction, which records nothing */
	const StoredGraph *graph;
	Jsonb *params;
	SluiceMode mode;
	const char *mode_reason; /* why it turned full by itself, or NULL */
	bool dry_run;
	Oid reject_table; /* the user's, or InvalidOid */
	int64 replay_of;  /* or 0 */
	SluiceReplay lineage;
	const char *schedule; /* or NULL */
	int attempt;

	/* The highest that stand even if the run fails; 0 unless a background run has committed. */
	int64 committed_iteration;
	int64 committed_reject;

	const char *status;
	const char *error;
	int64 rows_read;
	int64 rows_written;
	int64 rows_dropped;
	int64 rows_rejected;
	TimestampTz started_at;
	TimestampTz finished_at;
} RunRecord;

extern int64 runs_next_id(void);
extern char *run_describe_failure(const ErrorData *error);

/* Raises an error unless the run exists and the current user has its owner's privileges.  Omits its counts and error. */
extern RunRecord *runs_fetch(int64 run_id);
extern void runs_report_missing(int64 run_id);

/* Insert, or overwrite what was stored before. */
extern void runs_store(const RunRecord *run);

/* Only what changes while a run is under way. */
extern void runs_store_progress(const RunRecord *run);
extern void runs_forget(int64 run_id);

/* Take turns with the run's other workers.  Unlike a row's lock, it holds until the commit's callbacks are done. */
extern void runs_lock_commits(int64 run_id);

/* MERGED stats.h: What a run has counted at its nodes and edges. */

/* Of one input of a node.  The rest of the records passed. */
typedef struct InputCounts
{
	int64 in;
	int64 dropped;
	int64 rejected;
	int64 undone; /* of those rejected, in iterations that failed; no limit counts them */
	int64 nanoseconds;
} InputCounts;

typedef struct EdgeCounts
{
	int64 rows;
	int64 spilled_bytes;
	const char *columns; /* as columns_format() gives them; NULL until they are known */
} EdgeCounts;

static inline int64
counts_passed(const InputCounts *counts)
{
	return counts->in - counts->dropped - counts->rejected;
}

/* These insert, or overwrite what was stored before. */
extern void stats_store_input(int64 run_id, const char *node, const char *op, int input, const InputCounts *counts);
extern void stats_store_edge(int64 run_id, const char *edge, const char *type, const EdgeCounts *counts);

/* Of a run that runs_fetch() has returned.  NULL for a node or edge that it left out. */
extern InputCounts *stats_fetch_inputs(int64 run_id, const char *node, int ninputs);
extern EdgeCounts *stats_fetch_edge(int64 run_id, const char *edge);

/* MERGED iterations.h: The rows of sluice.iterations. */

/* A run numbers its iterations from 1 as they start; 0 stands for the run itself. */
typedef struct SavedIteration
{
	int64 number;
	int64 parent;
	int64 last_nested; /* the highest number inside it, or its own */
	const char *node;
	Jsonb *params;

	/* Its rejects, and those of the iterations inside it, have the ids in this range. */
	int64 first_reject;
	int64 last_reject;

	const char *error; /* valid text, or NULL */
	int sqlerrcode;
	int64 rows_read;
	int64 rows_written;
	int64 rows_rejected;
	TimestampTz started_at;
} SavedIteration;

extern void iterations_add(Spool *spool, int64 run_id, const SavedIteration *iteration);

/*
 * Step to an iterator's next iteration that succeeded with rejects.  Sets its
 * number, parameters and range of rejects, or returns false.
 */
extern bool iterations_fetch_next(int64 run_id, int64 parent, const char *node, SavedIteration *iteration);

/* MERGED notify.h: NOTIFY sluice, when a run ends. */

/* Listeners get the id when the current transaction commits, unless it is prepared first. */
extern void notify_run_ended(int64 run_id);

/* MERGED owners.h: What becomes of the rows of a role that has been dropped. */

/* Leave them without an owner, so that only superusers can ever see them, and delete its grants on directories. */
extern void owners_forget_dropped(void);

/* MERGED purge.h: Forget old runs. */

/* Delete the current user's runs that finished before a time, and return how many. */
extern int64 purge_runs(TimestampTz before, bool open_rejects);

#endif /* SLUICE_RUNS_H */
