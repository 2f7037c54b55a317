/*
 * runs.h
 *	  Stored runs, with their counts and their iterations.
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
	SluiceReplay replay_info;
	const char *schedule; /* or NULL */
	int attempt;

	/* The highest numbers that are kept even if the run fails.  They are 0 until a background run commits. */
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

/* The counts of one input of a node.  The records that were neither dropped nor rejected have passed. */
typedef struct InputCounts
{
	int64 in;
	int64 dropped;
	int64 rejected;
	int64 undone; /* those of the rejected that belong to failed iterations; no limit counts them */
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

/* A run numbers its iterations from 1 as they start; 0 means the run itself. */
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

extern int64 runs_next_id(void);
extern char *run_describe_failure(const ErrorData *error);
extern RunRecord *runs_fetch(int64 run_id);
extern void runs_report_missing(int64 run_id);
extern void runs_store(const RunRecord *run);
extern void runs_store_progress(const RunRecord *run);
extern void runs_forget(int64 run_id);
extern void runs_lock_commits(int64 run_id);
extern void notify_run_ended(int64 run_id);

extern void stats_store_input(int64 run_id, const char *node, const char *op, int input, const InputCounts *counts);
extern void stats_store_edge(int64 run_id, const char *edge, const char *type, const EdgeCounts *counts);
extern InputCounts *stats_fetch_inputs(int64 run_id, const char *node, int ninputs);
extern EdgeCounts *stats_fetch_edge(int64 run_id, const char *edge);

extern void iterations_add(Spool *spool, int64 run_id, const SavedIteration *iteration);
extern bool iterations_fetch_next(int64 run_id, int64 parent, const char *node, SavedIteration *iteration);

/* purge.c */
extern void owners_forget_dropped(void);
extern int64 purge_runs(TimestampTz before, bool open_rejects);

#endif /* SLUICE_RUNS_H */
