/*
 * scope.c
 *	  Open and end the scopes of a run: its iterations, and their phases.
 *
 * A run has one flow, of the nodes that have no iterator, and each iteration
 * has one of its iterator's nodes.  A flow goes through its phases, each with a
 * snapshot of its own.  An iteration has memory of its own, and a
 * subtransaction only if the run is to outlive its failure.  In a background
 * run, commits.c ends the transaction between outer iterations.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/text.h"
#include "executor/commits.h"
#include "executor/counts.h"
#include "executor/parallel/parallel.h"
#include "executor/reject.h"
#include "executor/replay/replay.h"
#include "executor/state.h"
#include "graph/params.h"

/* MERGED iteration.c: An iteration's parameters, and the record of how it went. */

static Jsonb *
param_value(Oid type, Datum value)
{
	/* Its output function gives "t" and "f". */
	if (type == BOOLOID)
		return doc_string(DatumGetBool(value) ? "true" : "false");
	return doc_string(text_from_value(type, value));
}

/* Those of the iterator's flow, and the item's columns; all null without an item. */
static Jsonb *
iteration_params(const NodeState *iterator, const SluiceBatch *item)
{
	TupleDesc columns = iterator->ports[0].columns;
	Jsonb *params = iterator->estate->params;

	/* Each flow adds the run's id, which need not be stored with every iteration. */
	if (!iterator->node.declares_run_id)
		params = DatumGetJsonbP(
			DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(params), CStringGetTextDatum(RUN_ID_PARAM)));
	for (int column = 0; column < columns->natts; column++)
		params = doc_with(params, psprintf("%s.%s", iterator->node.name, column_name(columns, column)),
						  item == NULL || item->nulls[column]
							  ? doc_parse("null")
							  : param_value(TupleDescAttr(columns, column)->atttypid, item->values[column]));
	return params;
}

/* For an item, or for an iteration of the run that is replayed. */
static Iteration *
iteration_open(NodeState *iterator, const SluiceBatch *item, Jsonb *params)
{
	Run *run = iterator->estate->run;
	Iteration *iteration = palloc(sizeof(Iteration));

	counts_total(run);
	*iteration = (Iteration){
		.outer = run->iteration,
		.iterator = iterator,
		.item = item,
		.before = run->record,
		.record =
			{
				.number = ++run->counts->niterations,
				.parent = run->iteration ? run->iteration->record.number : 0,
				.node = iterator->plan->name,
				.params = params,
				.first_reject = reject_last_id(run) + 1,
				.started_at = GetCurrentTimestamp(),
			},
	};
	run->iteration = iteration;
	return iteration;
}

/* Record the innermost iteration. */
static void
iteration_close(Run *run)
{
	Iteration *iteration = run->iteration;
	SavedIteration *record = &iteration->record;

	counts_total(run);
	record->rows_read = run->record.rows_read - iteration->before.rows_read;
	record->rows_written = record->error ? 0 : run->record.rows_written - iteration->before.rows_written;
	record->rows_rejected = run->record.rows_rejected - iteration->before.rows_rejected;
	record->last_nested = run->counts->niterations;
	record->last_reject = reject_last_id(run);
	if (run->record.run_id != 0)
		iterations_add(run->counts->iterations, run->record.run_id, record);
	run->iteration = iteration->outer;
}

/* Record all the iterations inside "outer" as failed. */
static void
iterations_fail(Run *run, const GraphExecState *outer, const ErrorData *error)
{
	run->counts->nfailed++;
	if (run->counts->first_failure == NULL)
		run->counts->first_failure =
			MemoryContextStrdup(run->context, text_from_bytes(error->message, strlen(error->message)));
	while (run->iteration && (outer == NULL || run->iteration->record.number != outer->iteration))
	{
		run->iteration->record.error = run_describe_failure(error);
		run->iteration->record.sqlerrcode = error->sqlerrcode;
		iteration_close(run);
	}
}

/* The innermost iteration's parameters include those of the others. */
static void
iterations_blame(const Run *run, ErrorData *error)
{
	const SavedIteration *record;
	char *place;

	if (run->iteration == NULL)
		return;
	record = &run->iteration->record;
	place = psprintf("iteration %lld, of node \"%s\"", (long long) record->number, record->node);
	for (const Iteration *iteration = run->iteration; iteration; iteration = iteration->outer)
	{
		TupleDesc columns = iteration->iterator->ports[0].columns;
		char *name;

		if (columns == NULL || columns->natts == 0)
			continue;
		name = psprintf("%s.%s", iteration->record.node, column_name(columns, 0));
		if (doc_field(record->params, name))
			place = psprintf("%s, %s = %s", place, name, doc_excerpt(doc_field(record->params, name)));
	}
	error->context = error->context ? psprintf("%s\n%s", error->context, place) : place;
}

/* MERGED scope.c */

static void execute_graph(Run *run, const Iteration *iteration, const ReplaySlice *slice);

/* Readers see what has been written so far, and nothing that is written from now on. */
static void
push_snapshot(void)
{
	CommandCounterIncrement();
	PushCopiedSnapshot(GetTransactionSnapshot());
	UpdateActiveSnapshotCommandId();
}

/* ------------------------------------------------------------- iterations */

static void
tell_iterator(const Iteration *iteration, const ErrorData *error)
{
	NodeState *iterator = iteration->iterator;
	NodeCall call;

	if (iteration->item == NULL || iterator->op->iterator.item_done == NULL)
		return;
	push_snapshot();
	call = node_enter(iterator, iterator->node.batch_context);
	iterator->op->iterator.item_done(&iterator->node, iteration->item, error);
	node_leave(iterator, &call);
	state_end_item(iterator->estate->run);
	PopActiveSnapshot();
}

static void
work_on_item(void *arg)
{
	Iteration *iteration = arg;

	execute_graph(iteration->iterator->estate->run, iteration, NULL);
	tell_iterator(iteration, NULL);
	commits_prepare(iteration->iterator);
}

static void
attempt_item(Run *run, Iteration *iteration)
{
	SavedCounts *before = counts_save(run);
	RejectLimits limits = *run->limits;
	ErrorData *error = guard_all(work_on_item, iteration);

	if (error == NULL)
	{
		iteration_close(run);
		return;
	}
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED || commits_write_failed(run) ||
		(run->in_parallel_worker && parallel_error_is_conflict(error)))
		ReThrowError(error);

	error = scope_unwind(run, iteration->iterator->estate, error);
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	counts_undo(run, before);
	*run->limits = limits;
	tell_iterator(iteration, error);
}

/* The iteration is made in the current memory context. */
static void
iterate_once(NodeState *iterator, const SluiceBatch *item)
{
	Run *run = iterator->estate->run;
	Iteration *iteration = iteration_open(iterator, item, iteration_params(iterator, item));

	CHECK_FOR_INTERRUPTS();

	/* A run that records nothing could not say what it has left out. */
	if (iterator->plan->continues && run->record.run_id != 0)
		attempt_item(run, iteration);
	else
	{
		work_on_item(iteration);
		iteration_close(run);
	}
}

/* For a parallel worker, which records no failure of an outer iteration. */
void
scope_do_item(NodeState *iterator, const SluiceBatch *item)
{
	work_on_item(iteration_open(iterator, item, iteration_params(iterator, item)));
	iteration_close(iterator->estate->run);
}

/* One at a time; "done" may name some to leave out. */
static void
iterate_over(NodeState *iterator, Queue *items, const bool *done)
{
	MemoryContext context =
		AllocSetContextCreate(iterator->estate->context, "sluice iteration", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	for (; !queue_is_empty(items); queue_advance(items, 1))
	{
		SluiceBatch item = batch_slice(queue_peek(items), 0, 1);

		if (done && *done++)
			continue;
		iterate_once(iterator, &item);
		commits_after_iteration(iterator);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static void
iterate(NodeState *iterator)
{
	Queue *items = iterator->items->held;

	while (!queue_is_empty(items) && parallel_is_possible(iterator))
	{
		MemoryContext context =
			AllocSetContextCreate(iterator->estate->context, "sluice round", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(context);
		ParallelRound round = parallel_do_round(iterator);

		iterate_over(iterator, round.items, round.done);
		queue_destroy(round.items);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(context);
	}
	iterate_over(iterator, items, NULL);
}

/* A replay repeats those iterations of its run that stand, and that have rejects. */
static void
iterate_again(NodeState *iterator, const ReplaySlice *outer)
{
	GraphExecState *estate = iterator->estate;
	MemoryContext context = AllocSetContextCreate(estate->context, "sluice iteration", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	SavedIteration saved = {0};

	while (replay_next_iteration(iterator, outer, &saved))
	{
		const Iteration *iteration = iteration_open(iterator, NULL, saved.params);

		CHECK_FOR_INTERRUPTS();
		execute_graph(estate->run, iteration, replay_slice(estate->run, iterator->plan, &saved));
		iteration_close(estate->run);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
}

/* A check goes once through an iterator's nodes, if it can tell their parameters. */
static void
iterate_to_check(NodeState *iterator)
{
	if (iterator->ports[0].columns)
		execute_graph(iterator->estate->run,
					  &(Iteration){.iterator = iterator, .record.params = iteration_params(iterator, NULL)}, NULL);
}

/* ----------------------------------------------------------------- phases */

static void
move_records(GraphExecState *estate, const ReplaySlice *slice)
{
	graph_exec_begin(estate);
	if (slice)
		replay_feed(estate, slice);
	dataflow_run(estate);
	limits_check_sources(estate);
	graph_exec_end(estate);
	state_end_phase(estate);
}

static void
run_phase(GraphExecState *estate, const ReplaySlice *slice)
{
	Run *run = estate->run;
	ListCell *cell;

	graph_exec_lock(estate);
	push_snapshot();
	if (slice)
		replay_recall_columns(estate, slice);
	graph_exec_resolve(estate);
	if (!run->checking)
		move_records(estate, slice);
	PopActiveSnapshot();

	foreach(cell, estate->members)
	{
		NodeState *nstate = lfirst(cell);

		if (nstate->op->kind != SLUICE_ITERATOR || nstate->plan->phase != estate->phase)
			continue;
		if (run->checking)
			iterate_to_check(nstate);
		else if (slice)
			iterate_again(nstate, slice);
		else if (!nstate->plan->skipped)
			iterate(nstate);
		if (nstate->items)
		{
			push_snapshot();
			graph_exec_end_iterator(nstate);
			PopActiveSnapshot();
		}
	}
}

/* If this fails, the flow is left for scope_unwind(). */
static void
execute_graph(Run *run, const Iteration *iteration, const ReplaySlice *slice)
{
	GraphExecState *estate = graph_exec_open(run, iteration);

	while (graph_exec_next_phase(estate))
		run_phase(estate, slice);
	if (!run->checking)
		replay_save(estate);
	graph_exec_close(estate);
}

/* -------------------------------------------------------------------- run */

static void
call_no_items(Run *run)
{
	ListCell *cell;

	foreach(cell, run->graph->nodes)
	{
		const GraphNode *plan = lfirst(cell);
		SluiceNode *node;
		NodeCall call;

		if (plan->op->target.no_items == NULL || plan->skipped || run->counts->took_part[plan->id] ||
			node_needs_item(run, plan))
			continue;
		node = node_enter_alone(run, plan, &call);
		plan->op->target.no_items(node);
		node_leave_alone(node, &call);
	}
}

void
scope_run(Run *run)
{
	execute_graph(run, NULL, run_is_replay(run) ? replay_slice(run, NULL, NULL) : NULL);
	if (run->checking)
		return;
	limits_check_end(run);
	limits_check_iterations(run);

	push_snapshot();

	/* After a failure or in a replay, a lack of items need not be why a node has not run. */
	if (run->counts->nfailed == 0 && !run_is_replay(run))
		call_no_items(run);
	node_call_finishers(run);
	PopActiveSnapshot();
	replay_describe_targets(run);
}

/*
 * After a rollback: end the flows and iterations inside "outer", or all of them.
 * The error learns what was at work.  Returns it, or a cancel that came meanwhile.
 */
ErrorData *
scope_unwind(Run *run, GraphExecState *outer, ErrorData *error)
{
	if (run->estate)
		graph_exec_locate_error(run->estate, error);
	else
		blame_error(&run->error_location, error);
	iterations_blame(run, error);

	/* An iteration lives in the memory of its iterator's flow. */
	iterations_fail(run, outer, error);
	while (run->estate != outer)
	{
		bool cancelled = error->sqlerrcode == ERRCODE_QUERY_CANCELED;
		ErrorData *cancel = graph_exec_abort(run->estate, cancelled ? SLUICE_OUTCOME_CANCELLED : SLUICE_OUTCOME_FAILED);

		if (cancel && !cancelled)
			error = cancel;
		graph_exec_close(run->estate);
	}
	if (outer)
		outer->current = NULL;
	return error;
}
