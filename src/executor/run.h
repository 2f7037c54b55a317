/*
 * run.h
 *	  Check a graph, or run it and record what happened.  See the README in this folder.
 */
#ifndef SLUICE_RUN_H
#define SLUICE_RUN_H

#include "catalog/runs.h"
#include "graph/graph.h"

typedef struct RunRequest
{
	const StoredGraph *stored;
	Graph *graph;
	Jsonb *params; /* as the user gave them */
	SluiceMode mode;
	bool dry_run;
	bool raise;				   /* raise a failure, rather than record and return it */
	const RunRecord *original; /* the run whose rejects it replays, or NULL */

	/* For a background run. */
	int64 run_id;		  /* of its row, if that exists as "queued" or "running"; or 0 */
	const char *schedule; /* the one that started it, or NULL */
	int attempt;		  /* from 1; 0 means 1 */
	TimestampTz deadline; /* a cancel after this is the schedule's timeout, and a failure; or 0 */
} RunRequest;

/* One run of a graph.  Each subsystem keeps its own state, which the header named beside it declares. */
typedef struct Run
{
	const Graph *graph;
	RunRecord record; /* its row of sluice.runs */
	MemoryContext context;
	bool checking;			 /* it only resolves the nodes, and reads no data */
	bool raises;			 /* a failure is raised rather than recorded */
	bool in_parallel_worker; /* this process does only some iterations, for a leader */

	/* What is executing: the innermost of each, or NULL. */
	struct GraphExecState *estate;
	struct Iteration *iteration;
	ErrorLocation error_location; /* applies only while there is no estate */

	struct RunCounts *counts;	 /* counts.h */
	struct RejectLog *rejects;	 /* catalog/rejects.h */
	struct RejectLimits *limits; /* reject.h */
	struct RunState *state;		 /* state.h */
	struct CommitState *commits; /* commits.h; NULL unless it runs in the background */
	struct ReplayState *replay;	 /* replay/replay.h */
	struct Capture **captures;	 /* capture/capture.h; by edge */
	List *spools;				 /* of all the subsystems; see run_add_spool() */

	/* What operators have asked for with sluice_run_storage() and sluice_finish_later(); see node_exec.c. */
	List *storage;
	List *finish_callbacks;

	/* In a check: what is missing now may exist by the time that it is needed. */
	bool may_create; /* tables */
	bool may_define; /* anything */
} Run;

/* Have a spool cleared after each commit and destroyed with the run.  The run's memory context must be current. */
static inline Spool *
run_add_spool(Run *run, Spool *spool)
{
	run->spools = lappend(run->spools, spool);
	return spool;
}

static inline bool
run_is_replay(const Run *run)
{
	return run->record.replay_of != 0;
}

/* run.c */
extern const char **run_check(const StoredGraph *stored, const Graph *graph);
extern RunRecord run_execute(const RunRequest *request);
extern RunRecord run_in_background(const RunRequest *request);
extern Jsonb *run_current_params(void);
extern char *run_read_param(const char *name);
extern Run *run_open(const RunRequest *request, bool in_background);
extern void run_serve(Run *run, GuardedWork serve, void *arg);
extern RunRecord run_close(Run *run);

/* scope.c */
struct NodeState;
extern void scope_push_snapshot(void);
extern void scope_run(Run *run);
extern void scope_do_item(struct NodeState *iterator, const SluiceBatch *item);
extern ErrorData *scope_unwind(Run *run, struct GraphExecState *outer, ErrorData *error);

#endif /* SLUICE_RUN_H */
