/*
 * run.h
 *	  Check a graph, or run it and record what happened.
 */
#ifndef SLUICE_RUN_H
#define SLUICE_RUN_H

#include "postmaster/bgworker.h"
#include "storage/dsm.h"

#include "catalog/runs.h"
#include "graph/graph.h"

/* Where a background run gets the workers for its iterations. */
typedef struct Staffing
{
	int (*borrow)(int wanted); /* slots; returns how many */
	void (*give_back)(int count);

	/* A process that calls crew_serve(); false if the server has none to spare. */
	bool (*start)(dsm_handle segment, int number, BackgroundWorkerHandle **handle);
} Staffing;

typedef struct RunRequest
{
	const StoredGraph *stored;
	Graph *graph;
	Jsonb *params; /* as given */
	SluiceMode mode;
	bool dry_run;
	bool raise;				   /* a failure, rather than return it */
	const RunRecord *original; /* the run whose rejects it replays, or NULL */

	/* For a background run. */
	int64 run_id;		  /* of its row, if that exists as "queued" or "running"; or 0 */
	const char *schedule; /* that fires it, or NULL */
	int attempt;		  /* from 1; 0 means 1 */
	TimestampTz deadline; /* from which a cancel is the schedule's timeout, and a failure; or 0 */
	const Staffing *staffing;
} RunRequest;

/* Raises an error if the run is not one that can be replayed. */
extern RunRequest replay_request(int64 run_id);

/* Set the keys that concern only replays in the definition that such a run has saved. */
extern void replay_set_options(int64 run_id, Jsonb *options);

/*
 * Raise an error for any mistake that shows without reading data.  Returns the
 * columns of each edge as text, or NULL for one where only the data can tell.
 */
extern const char **run_check(const StoredGraph *stored, const Graph *graph);

extern RunRecord run_execute(const RunRequest *request);

/*
 * The same in a worker, outside any transaction, and with the request in memory
 * that outlives them.  It commits its row as "running", then each outer
 * iteration, then its outcome, and notifies.  A failure or a cancel (SIGINT) is
 * recorded and returned; an error is raised only if no record can be made, or
 * the parameters do not suit the graph.  A schedule's run that finds nothing
 * new leaves no row, and returns run_id 0 and "succeeded".
 */
extern RunRecord run_in_background(const RunRequest *request);

/* All that such a worker does. */
extern void crew_serve(dsm_handle handle, int number, void (*connect)(Oid database));

/* An error as the column "error" of sluice.runs shows it: always valid text. */
extern char *run_describe_failure(const ErrorData *error);

/* The parameters of the innermost run under way, or NULL. */
extern Jsonb *run_current_params(void);

#endif /* SLUICE_RUN_H */
