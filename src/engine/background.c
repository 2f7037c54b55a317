/*
 * background.c
 *	  A run that has a process to itself, and commits as it goes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "catalog/notify.h"
#include "core/fence.h"
#include "core/transaction.h"
#include "engine/engine.h"

/* Where some producers are incremental, the others only serve them. */
static int64
new_records(const Run *run)
{
	bool is_incremental = false;
	int64 count = 0;
	ListCell *cell;

	foreach(cell, run->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

		if (graph_option_with(node, TRAIT_INCREMENTAL) == NULL)
			continue;
		is_incremental = true;
		if (node->op->kind == SLUICE_PRODUCER)
			count += run->input_counts[node->id]->in;
	}
	return is_incremental ? count : run->record.rows_read;
}

/* A retry is worth its row, and so is a run that has replaced a table with nothing. */
static bool
is_empty_poll(const Run *run)
{
	const RunRecord *record = &run->record;

	return record->schedule != NULL && record->attempt == 1 && run->rejects_forbidden == NULL &&
		   run->niterations == 0 && record->rows_written == 0 && record->rows_rejected == 0 && new_records(run) == 0;
}

static void
commit_outcome(Run *run, const ErrorData *error)
{
	bool forget;

	counts_total(run);
	forget = error == NULL && is_empty_poll(run);
	run_conclude(run, error);
	if (forget)
		runs_forget(run->record.run_id);
	else
		notify_run_ended(run->record.run_id);
	transaction_commit();
	if (forget)
		run->record.run_id = 0;
}

static void
commit_success(void *arg)
{
	commit_outcome(arg, NULL);
}

RunRecord
run_in_background(const RunRequest *request)
{
	Run *run;
	ErrorData *error;

	transaction_become(request->stored->identity.role);
	fence_worker_locks();
	transaction_begin();
	run = run_open(request, true);
	error = run_attempt(run);
	if (error == NULL)
		error = transaction_guard(commit_success, run);
	if (error)
	{
		/* There is nothing left to cancel. */
		QueryCancelPending = false;
		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED && request->deadline != 0 &&
			GetCurrentTimestamp() >= request->deadline)
		{
			error->sqlerrcode = ERRCODE_PROGRAM_LIMIT_EXCEEDED;
			error->message = psprintf("the run exceeded the timeout of schedule \"%s\"", request->schedule);
		}

		/* The worker then records the error alone. */
		if (run_is_torn(run))
			ReThrowError(error);
		commit_outcome(run, error);
	}
	return run_close(run);
}
