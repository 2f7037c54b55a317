/*
 * run.c
 *	  A run from start to finish: its subtransaction, outcome and record.
 *
 * All that the nodes do happens in one subtransaction, so that a failure can
 * undo it and still leave the caller's transaction fit to record the failure.
 * A background run has transactions of its own instead; see commits.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/renames.h"
#include "catalog/runs.h"
#include "core/restricted_session.h"
#include "core/transaction.h"
#include "executor/capture/capture.h"
#include "executor/commits.h"
#include "executor/counts.h"
#include "executor/reject.h"
#include "executor/replay/replay.h"
#include "executor/state.h"
#include "expr/analyze.h"
#include "graph/params.h"

/* MERGED run.c */

static Run *innermost_run = NULL;

Jsonb *
run_current_params(void)
{
	/* A run may call on another role's code, which must not see them. */
	if (innermost_run == NULL || innermost_run->record.graph->identity.role != identity_acting())
		return NULL;
	if (innermost_run->estate)
		return innermost_run->estate->params;
	return params_with_run_id(innermost_run->record.params, innermost_run->record.lineage.first_run);
}

char *
run_read_param(const char *name)
{
	state_note_param(innermost_run, name);
	return params_get(run_current_params(), name);
}

/* Leaves the run's memory context current. */
static Run *
run_create(const Graph *graph, const RunRecord *record, const RunRecord *original)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "sluice run", ALLOCSET_DEFAULT_SIZES);
	Run *run;

	MemoryContextSwitchTo(context);
	run = palloc0(sizeof(Run));
	run->graph = graph;
	run->record = *record;
	run->context = context;

	/* All the records of a replay have been rejected once, so the share that is rejected again means nothing. */
	reject_create(run, original != NULL);
	counts_create(run);
	state_create(run);
	replay_create(run, original);
	capture_create(run);
	return run;
}

static void
run_destroy(Run *run)
{
	ListCell *cell;

	foreach(cell, run->spools)
		spool_destroy(lfirst(cell));
	capture_reset(run);
	MemoryContextSwitchTo(MemoryContextGetParent(run->context));
	MemoryContextDelete(run->context);
}

/* What they name may not exist until the run, so only their syntax can be checked. */
static void
check_statements(Run *run, const char *sql)
{
	ListCell *cell;

	foreach(cell, raw_parser(sql, RAW_PARSE_DEFAULT))
	{
		Node *statement = lfirst_node(RawStmt, cell)->stmt;

		if (IsA(statement, TransactionStmt))
			ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
					errmsg("a statement inside a run cannot control the transaction"));
		if (!IsA(statement, InsertStmt) && !IsA(statement, UpdateStmt) && !IsA(statement, DeleteStmt) &&
			!IsA(statement, MergeStmt) && !IsA(statement, TruncateStmt) && !IsA(statement, LockStmt))
			run->may_define = true;
	}
}

static void
execute_statements(const char *sql)
{
	int result;

	SPI_connect();
	result = SPI_execute_extended(sql, &(SPIExecuteOptions){.dest = None_Receiver});
	if (result < 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a statement inside a run cannot control the transaction or copy to the client"));
	SPI_finish();
}

static void
statements_run(Run *run, const char *option, List *statements)
{
	ListCell *cell;

	run->error_location = (Blame){.option = option};
	foreach(cell, statements)
	{
		ErrorContextCallback context;

		CHECK_FOR_INTERRUPTS();
		fragment_push_context(&context, lfirst(cell));
		if (run->checking)
			check_statements(run, lfirst(cell));
		else
			execute_statements(lfirst(cell));
		error_context_stack = context.previous;
	}
	run->error_location = (Blame){0};
}

static void
work(void *arg)
{
	Run *run = arg;
	List *before = run->graph->before;
	List *after = run->graph->after;

	progress_begin(run);
	commits_apply_settings();
	if (run_is_replay(run))
		replay_begin(run, &before, &after);
	if (!run->checking && !run->record.dry_run)
		renames_recover();
	mode_decide(run);
	reject_store_begin(run);

	statements_run(run, "before", before);
	scope_run(run);
	statements_run(run, "after", after);
	if (!run->checking)
	{
		CommandCounterIncrement();
		PushCopiedSnapshot(GetTransactionSnapshot());
		UpdateActiveSnapshotCommandId();
		state_end_run(run);
		reject_store_within_run(run);
		PopActiveSnapshot();
	}
	progress_complete(run);
}

static void
work_as_owner(void *arg)
{
	as_identity(&((Run *) arg)->record.graph->identity, work, arg);
}

static void
work_and_commit(void *arg)
{
	commits_run(arg, work);
}

static ErrorData *
guard_work(Run *run)
{
	if (run->commits)
		return transaction_guard(work_and_commit, run);
	return run->record.dry_run ? guard_all_and_undo(work_as_owner, run) : guard_all(work_as_owner, run);
}

/* Returns the error that failed the run, or NULL. */
static ErrorData *
run_attempt(Run *run)
{
	Run *outer = innermost_run;
	ErrorData *volatile error = reject_store_open(run);

	if (error)
		return error;
	innermost_run = run;
	PG_TRY();
	{
		error = guard_work(run);
		if (error)
			error = scope_unwind(run, NULL, error);
	}
	PG_FINALLY();
	{
		state_unlock(run);
		progress_end(run);
		innermost_run = outer;
	}
	PG_END_TRY();
	return error;
}

static void
follow_mode(void *arg)
{
	mode_follow(arg);
}

/* The same for a parallel worker, whose errors end its process. */
void
run_serve(Run *run, GuardedWork serve, void *arg)
{
	innermost_run = run;
	progress_begin(run);
	as_identity(&run->record.graph->identity, follow_mode, run);
	serve(arg);
	progress_end(run);
	innermost_run = NULL;
}

const char **
run_check(const StoredGraph *stored, const Graph *graph)
{
	MemoryContext caller = CurrentMemoryContext;
	const char **columns = palloc0(list_length(graph->edges) * sizeof(char *));
	Run *run = run_create(graph, &(RunRecord){.graph = stored, .params = graph->params}, NULL);
	ErrorData *error;

	run->checking = true;
	error = run_attempt(run);
	if (error)
		ReThrowError(error);
	for (int edge = 0; edge < list_length(graph->edges); edge++)
		if (run->counts->edges[edge].columns)
			columns[edge] = MemoryContextStrdup(caller, run->counts->edges[edge].columns);
	run_destroy(run);
	return columns;
}

/* The rejects vanish with the transaction, so the error has to show them. */
static void
raise_failure(const Run *run, ErrorData *error)
{
	if (run->counts->first_rejects != NIL)
	{
		StringInfoData detail;
		ListCell *cell;

		initStringInfo(&detail);
		if (error->detail)
			appendStringInfo(&detail, "%s\n", error->detail);
		appendStringInfoString(&detail, "The first rejects were:");
		foreach(cell, run->counts->first_rejects)
			appendStringInfo(&detail, "\n%s", (char *) lfirst(cell));
		error->detail = detail.data;
		if (error->hint == NULL && error->sqlerrcode != ERRCODE_QUERY_CANCELED && !commits_write_failed(run))
			error->hint = pstrdup("To keep the rejects of a failed run, set \"on_failure\" to \"return\".");
	}
	ReThrowError(error);
}

/* Programs know this warning by its SQLSTATE. */
static void
warn_of_rejects(const RunRecord *record)
{
	ereport(
		WARNING, errcode(MAKE_SQLSTATE('0', '1', 'S', 'L', '1')),
		errmsg_plural("%lld record was rejected", "%lld records were rejected", record->rows_rejected,
					  (long long) record->rows_rejected),
		errhint("See SELECT * FROM %s WHERE run_id = %lld;", rejects_table_name(record), (long long) record->run_id));
}

/* Leaves the run's memory context current, until run_close(). */
Run *
run_open(const RunRequest *request, bool in_background)
{
	ResourceOwner owner = CurrentResourceOwner;
	RunRecord record = {
		.graph = request->stored,
		.params = params_bind(request->graph->params, request->params),
		.mode = request->mode,
		.dry_run = request->dry_run,
		.schedule = request->schedule,
		.attempt = Max(request->attempt, 1),
		.started_at = GetCurrentTimestamp(),
	};
	Run *run;

	if (in_background || !XactReadOnly)
	{
		record.run_id = request->run_id ? request->run_id : runs_next_id();
		record.lineage = (SluiceReplay){.first_run = record.run_id, .first_xid = ReadNextFullTransactionId()};
	}
	if (request->original)
	{
		record.replay_of = request->original->run_id;
		record.lineage = request->original->lineage;
	}

	if (in_background)
		CurrentResourceOwner = lasting_owner();
	run = run_create(request->graph, &record, request->original);
	CurrentResourceOwner = owner;

	run->raises = request->raise && !in_background;
	if (in_background)
		commits_create(run);
	return run;
}

/* Settle the outcome and store it.  If that is rolled back, it can be done again with the error. */
static void
run_conclude(Run *run, const ErrorData *error)
{
	MemoryContext caller = MemoryContextGetParent(run->context);
	RunRecord *record = &run->record;
	bool partly_stands;

	reject_store_after_run(run, error != NULL || record->dry_run);
	partly_stands = error != NULL && commits_rewind(run);
	counts_total(run);
	record->status = run->counts->nfailed > 0 ? "partial" : "succeeded";
	if (error)
	{
		record->status = error->sqlerrcode == ERRCODE_QUERY_CANCELED ? "cancelled" : "failed";
		record->error = MemoryContextStrdup(caller, run_describe_failure(error));
		if (!partly_stands)
			record->rows_written = 0;
	}
	else if (run->counts->nfailed > 0)
		record->error = MemoryContextStrdup(
			caller, psprintf("%lld of %lld iterations failed; the first: %s", (long long) run->counts->nfailed,
							 (long long) run->counts->niterations, run->counts->first_failure));

	record->finished_at = GetCurrentTimestamp();
	if (record->run_id == 0)
		return;
	runs_store(record);
	counts_store(run);
	capture_store(run);
	if (error == NULL && !record->dry_run)
		replay_store(run);
}

RunRecord
run_close(Run *run)
{
	RunRecord record = run->record;

	run_destroy(run);
	return record;
}

RunRecord
run_execute(const RunRequest *request)
{
	Run *run = run_open(request, false);
	ErrorData *error = run_attempt(run);
	RunRecord record;

	if (error && (request->raise || error->sqlerrcode == ERRCODE_QUERY_CANCELED || commits_write_failed(run)))
		raise_failure(run, error);
	run_conclude(run, error);
	record = run_close(run);
	if (record.run_id != 0)
		notify_run_ended(record.run_id);

	if (error == NULL && record.error)
		ereport(WARNING, errmsg_internal("%s", record.error),
				errhint("See SELECT * FROM sluice.iterations WHERE run_id = %lld;", (long long) record.run_id));
	if (error == NULL && record.rows_rejected > 0)
		warn_of_rejects(&record);
	return record;
}

/* MERGED background.c: A run that has a process to itself, and commits as it goes. */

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
			count += run->counts->inputs[node->id]->in;
	}
	return is_incremental ? count : run->record.rows_read;
}

/* A retry is worth its row, and so is a run that has replaced a table with nothing. */
static bool
is_empty_poll(const Run *run)
{
	const RunRecord *record = &run->record;

	return record->schedule != NULL && record->attempt == 1 && run->limits->forbidden == NULL &&
		   run->counts->niterations == 0 && record->rows_written == 0 && record->rows_rejected == 0 &&
		   new_records(run) == 0;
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
		if (commits_write_failed(run))
			ReThrowError(error);
		commit_outcome(run, error);
	}
	return run_close(run);
}
