/*
 * queue.h
 *	  The rows of background runs, before they start and after their worker is lost.
 */
#ifndef SLUICE_CATALOG_QUEUE_H
#define SLUICE_CATALOG_QUEUE_H

#include "catalog/runs.h"

/* A run as one who waits for it sees it. */
typedef struct AwaitedRun
{
	RunRecord summary; /* only the fields of sluice.run_summary */
	int pid;		   /* of the worker that took it */
	bool uncommitted;  /* this transaction wrote the row */
	bool held;		   /* see held.h */
} AwaitedRun;

extern int64 run_queue_add(const StoredGraph *graph, Jsonb *params, SluiceMode mode);

/* Runs that are held do not count, and are not taken. */
extern bool run_queue_is_empty(void);

/* Mark the oldest queued run as running in this process.  NULL if there is none. */
extern RunRecord *run_queue_take(void);

/* The processes in which runs are recorded as running, as a list of integers. */
extern List *run_queue_running_pids(void);

/* Fail the run that is recorded as running in that process, if any, and return its id or 0. */
extern int64 run_queue_fail_running(int pid, const char *error);

/* Raises an error unless the run exists and the current user has its owner's privileges. */
extern AwaitedRun run_queue_look_up(int64 run_id);

#endif /* SLUICE_CATALOG_QUEUE_H */
