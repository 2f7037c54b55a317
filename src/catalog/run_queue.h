/*
 * run_queue.h
 *	  Cancel a run that no worker has taken.
 */
#ifndef SLUICE_RUN_QUEUE_H
#define SLUICE_RUN_QUEUE_H

#include "catalog/runs.h"

/* MERGED held.h: Schedules and queued runs that have come from another database.
 *
 * A restored dump, or a database made from a template, would read the same
 * folders as the original and move its files away.  So each schedule and queued
 * run records its home, the database in which it was made, and is held in any
 * other.  Nothing needs to notice the copying. */

/* SQL for the value of a column "home" in this database. */
#define THIS_HOME "(SELECT sluice.home(installation) FROM sluice.installation_data)"

/* Let all the current user's held schedules and runs start, and return how many there were. */
extern int64 held_release_all(void);

/* The same for one run from runs_fetch().  Returns false if it is not held. */
extern bool held_release_run(int64 run_id);

/* The same for one schedule from schedules_fetch(). */
extern bool held_release_schedule(const char *name);

/* MERGED queue.h: The rows of background runs, before they start and after their worker is lost. */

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

/* Is it recorded as queued or running, and does the current user have its owner's privileges? */
extern bool cancel_is_possible(int64 run_id);

/* For such a run.  False if it is not queued, or if another transaction has locked it. */
extern bool cancel_queued(int64 run_id);

#endif /* SLUICE_RUN_QUEUE_H */
