/*
 * counts.h
 *	  What a run counts, and how other sessions see its progress.
 */
#ifndef SLUICE_COUNTS_H
#define SLUICE_COUNTS_H

#include "executor/run.h"

/* The counts span all iterations.  counts_total() sums them up in the run's record. */
typedef struct RunCounts
{
	InputCounts **inputs;	 /* by node, then by input */
	InputCounts *all_inputs; /* the same, as one array */
	int ninputs;
	EdgeCounts *edges;
	bool *took_part; /* by node: has it been set up for execution at least once? */
	int64 ninjected; /* records that count as read although no producer has counted them */

	int64 nrejects;
	int64 nundone;		 /* of those, the ones in iterations that failed */
	List *first_rejects; /* a line of text for each of the first few */

	Spool *iterations; /* the rows for sluice.iterations */
	int64 niterations;
	int64 nfailed;
	const char *first_failure;

	RunRecord others; /* in a parallel worker: the totals before its current item */
} RunCounts;

typedef struct SavedCounts SavedCounts;

/* A row of sluice.progress. */
typedef struct RunProgress
{
	int64 run_id; /* 0 if the run is not recorded */
	int pid;
	Oid owner;
	TimestampTz started_at;
	int64 rows_read;
	int64 rows_written;
	int64 rows_rejected;
	int64 bytes_done; /* of the source; both are negative if unknown */
	int64 bytes_total;
	char graph[MAXPGPATH]; /* both are empty for none, and clipped if too long */
	char source[MAXPGPATH];
} RunProgress;

/* counts.c */
extern void counts_create(Run *run);
extern bool counts_include(const Run *run, const GraphNode *node);
extern void counts_total(Run *run);
extern SavedCounts *counts_save(Run *run);
extern void counts_undo(Run *run, const SavedCounts *before);
extern void counts_store(const Run *run);
extern int counts_packed_length(Run *run);
extern void counts_pack(Run *run, int64 *packed);
extern void counts_unpack(Run *run, const int64 *packed);

/* progress.c */
extern void progress_begin(const Run *run);
extern void progress_complete(const Run *run);
extern bool progress_end(const Run *run);
extern void progress_report_rows(const Run *run);
extern void progress_report_source(SluiceNode *node, const char *source, int64 bytes_done, int64 bytes_total);
extern List *progress_list(void);
extern bool progress_cancel(int64 run_id);

#endif /* SLUICE_COUNTS_H */
