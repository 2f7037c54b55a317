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
#include "executor/engine.h"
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
Jsonb *
iteration_params(const Instance *iterator, const SluiceBatch *item)
{
	TupleDesc columns = iterator->ports[0].columns;
	Jsonb *params = iterator->flow->params;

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
Iteration *
iteration_open(Instance *iterator, const SluiceBatch *item, const SavedIteration *replayed)
{
	Run *run = iterator->flow->run;
	Iteration *iteration = palloc(sizeof(Iteration));

	counts_total(run);
	*iteration = (Iteration){
		.outer = run->iteration,
		.iterator = iterator,
		.item = item,
		.replayed = replayed,
		.before = run->record,
		.record =
			{
				.number = ++run->niterations,
				.parent = run->iteration ? run->iteration->record.number : 0,
				.node = iterator->plan->name,
				.params = replayed ? replayed->params : iteration_params(iterator, item),
				.first_reject = renumber_last_reject(run) + 1,
				.started_at = GetCurrentTimestamp(),
			},
	};
	run->iteration = iteration;
	return iteration;
}

/* Record the innermost iteration. */
void
iteration_close(Run *run)
{
	Iteration *iteration = run->iteration;
	SavedIteration *record = &iteration->record;

	counts_total(run);
	record->rows_read = run->record.rows_read - iteration->before.rows_read;
	record->rows_written = record->error ? 0 : run->record.rows_written - iteration->before.rows_written;
	record->rows_rejected = run->record.rows_rejected - iteration->before.rows_rejected;
	record->last_nested = run->niterations;
	record->last_reject = renumber_last_reject(run);
	if (run->record.run_id != 0)
		iterations_add(run->iterations, run->record.run_id, record);
	run->iteration = iteration->outer;
}

/* Record all the iterations inside "outer" as failed. */
void
iterations_fail(Run *run, const Flow *outer, const ErrorData *error)
{
	run->nfailed++;
	if (run->first_failure == NULL)
		run->first_failure = MemoryContextStrdup(run->context, text_from_bytes(error->message, strlen(error->message)));
	while (run->iteration && (outer == NULL || run->iteration->record.number != outer->iteration))
	{
		run->iteration->record.error = run_describe_failure(error);
		run->iteration->record.sqlerrcode = error->sqlerrcode;
		iteration_close(run);
	}
}

/* The innermost iteration's parameters include those of the others. */
void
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

static void run_flow(Run *run, Iteration *iteration);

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
	Instance *iterator = iteration->iterator;
	Call call;

	if (iteration->item == NULL || iterator->op->item_done == NULL)
		return;
	push_snapshot();
	call = instance_enter(iterator, iterator->node.batch_context);
	iterator->op->item_done(&iterator->node, iteration->item, error);
	instance_leave(iterator, &call);
	state_end_item(iterator->flow->run);
	PopActiveSnapshot();
}

static void
work_on_item(void *arg)
{
	Iteration *iteration = arg;

	run_flow(iteration->iterator->flow->run, iteration);
	tell_iterator(iteration, NULL);
	commits_prepare(iteration->iterator);
}

static void
attempt_item(Run *run, Iteration *iteration)
{
	Tally *before = counts_save(run);
	ErrorData *error = guard_all(work_on_item, iteration);

	if (error == NULL)
	{
		iteration_close(run);
		return;
	}
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED || run_is_torn(run) ||
		(run->in_crew && crew_error_is_conflict(error)))
		ReThrowError(error);

	error = scope_unwind(run, iteration->iterator->flow, error);
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	counts_undo(run, before);
	tell_iterator(iteration, error);
}

/* The iteration is made in the current memory context. */
static void
iterate_once(Instance *iterator, const SluiceBatch *item, const SavedIteration *replayed)
{
	Run *run = iterator->flow->run;
	Iteration *iteration = iteration_open(iterator, item, replayed);

	CHECK_FOR_INTERRUPTS();

	/* A run that records nothing could not say what it has left out. */
	if (iterator->plan->continues && replayed == NULL && run->record.run_id != 0)
		attempt_item(run, iteration);
	else
	{
		work_on_item(iteration);
		iteration_close(run);
	}
}

/* For a member of a crew, which records no failure of an outer iteration. */
void
scope_do_item(Instance *iterator, const SluiceBatch *item)
{
	work_on_item(iteration_open(iterator, item, NULL));
	iteration_close(iterator->flow->run);
}

/* One at a time; "done" may name some to leave out. */
static void
iterate_over(Instance *iterator, Queue *items, const bool *done)
{
	MemoryContext context = AllocSetContextCreate(iterator->flow->context, "sluice iteration", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	for (; !queue_is_empty(items); queue_advance(items, 1))
	{
		SluiceBatch item = batch_slice(queue_peek(items), 0, 1);

		if (done && *done++)
			continue;
		iterate_once(iterator, &item, NULL);
		commits_after_iteration(iterator);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static void
iterate(Instance *iterator)
{
	Queue *items = iterator->items->held;

	while (!queue_is_empty(items) && crew_is_possible(iterator))
	{
		MemoryContext context = AllocSetContextCreate(iterator->flow->context, "sluice round", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(context);
		Round round = crew_do_round(iterator);

		iterate_over(iterator, round.items, round.done);
		queue_destroy(round.items);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(context);
	}
	iterate_over(iterator, items, NULL);
}

/* A replay repeats those iterations of its run that stand, and that have rejects. */
static void
iterate_again(Instance *iterator)
{
	Flow *flow = iterator->flow;
	MemoryContext context = AllocSetContextCreate(flow->context, "sluice iteration", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	SavedIteration saved = {.number = flow->replayed->number};

	while (iterations_fetch_next(flow->run->original->run_id, flow->replayed->number, iterator->node.name, &saved) &&
		   saved.number <= flow->run->original->committed_iteration)
	{
		iterate_once(iterator, NULL, &saved);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
}

/* A check goes once through an iterator's nodes, if it can tell their parameters. */
static void
iterate_to_check(Instance *iterator)
{
	if (iterator->ports[0].columns)
		run_flow(iterator->flow->run,
				 &(Iteration){.iterator = iterator, .record.params = iteration_params(iterator, NULL)});
}

/* ----------------------------------------------------------------- phases */

static void
move_records(Flow *flow)
{
	flow_begin(flow);
	if (flow->replayed)
	{
		replay_check(flow);
		flow_drive_lookups(flow);
		replay_feed(flow);
	}
	flow_drive(flow);
	limits_check_sources(flow);
	flow_end(flow);
	state_end_phase(flow);
}

static void
run_phase(Flow *flow)
{
	Run *run = flow->run;
	ListCell *cell;

	flow_lock(flow);
	push_snapshot();
	flow_resolve(flow);
	if (!run->checking)
		move_records(flow);
	PopActiveSnapshot();

	foreach(cell, flow->members)
	{
		Instance *instance = lfirst(cell);

		if (instance->op->kind != SLUICE_ITERATOR || instance->plan->phase != flow->phase)
			continue;
		if (run->checking)
			iterate_to_check(instance);
		else if (flow->replayed)
			iterate_again(instance);
		else if (!instance->plan->skipped)
			iterate(instance);
		if (instance->items)
		{
			push_snapshot();
			flow_end_iterator(instance);
			PopActiveSnapshot();
		}
	}
}

/* If this fails, the flow is left for scope_unwind(). */
static void
run_flow(Run *run, Iteration *iteration)
{
	Flow *flow = flow_open(run, iteration);

	while (flow_next_phase(flow))
		run_phase(flow);
	if (!run->checking)
		replay_save(flow);
	flow_close(flow);
}

/* -------------------------------------------------------------------- run */

void
scope_run(Run *run)
{
	List *before = run->graph->before;
	List *after = run->graph->after;

	if (run->original)
		replay_choose_statements(run, &before, &after);
	statements_run(run, "before", before);
	run_flow(run, NULL);
	if (!run->checking)
	{
		limits_check_end(run);
		limits_check_iterations(run);
		push_snapshot();
		finish_nodes(run);
		PopActiveSnapshot();
		replay_describe_targets(run);
	}
	statements_run(run, "after", after);
	if (!run->checking)
	{
		push_snapshot();
		state_end_run(run);
		reject_store_within_run(run);
		PopActiveSnapshot();
	}
}

/*
 * After a rollback: end the flows and iterations inside "outer", or all of them.
 * The error learns what was at work.  Returns it, or a cancel that came meanwhile.
 */
ErrorData *
scope_unwind(Run *run, Flow *outer, ErrorData *error)
{
	if (run->flow)
		flow_blame(run->flow, error);
	else
		blame_error(&run->blame, error);
	iterations_blame(run, error);

	/* An iteration lives in the memory of its iterator's flow. */
	iterations_fail(run, outer, error);
	while (run->flow != outer)
	{
		bool cancelled = error->sqlerrcode == ERRCODE_QUERY_CANCELED;
		ErrorData *cancel = flow_abandon(run->flow, cancelled ? SLUICE_OUTCOME_CANCELLED : SLUICE_OUTCOME_FAILED);

		if (cancel && !cancelled)
			error = cancel;
		flow_close(run->flow);
	}
	if (outer)
		outer->current = NULL;
	return error;
}

/* MERGED finish.c: Let nodes judge what a run has done as a whole, after its last iteration. */

typedef struct Finisher
{
	const char *node;
	SluiceFinish callback;
	void *arg;
} Finisher;

void
finish_later(SluiceNode *node, SluiceFinish callback, void *arg)
{
	Run *run = instance_of(node)->flow->run;
	MemoryContext caller = MemoryContextSwitchTo(run->context);
	Finisher *finisher = palloc(sizeof(Finisher));

	*finisher = (Finisher){node->name, callback, arg};
	run->finishers = lappend(run->finishers, finisher);
	MemoryContextSwitchTo(caller);
}

static void
tell_idle(Run *run, const GraphNode *plan)
{
	Call call;
	SluiceNode *node = flow_enter_alone(run, plan, &call);

	plan->op->no_items(node);
	flow_leave_alone(node, &call);
}

void
finish_nodes(Run *run)
{
	ListCell *cell;

	/* A failure may be why a node has not run. */
	foreach(cell, run->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

		if (node->op->no_items && !node->skipped && !run->took_part[node->id] && run->original == NULL &&
			run->nfailed == 0 && !node_needs_item(run, node))
			tell_idle(run, node);
	}
	foreach(cell, run->finishers)
	{
		const Finisher *finisher = lfirst(cell);

		run->blame.node = finisher->node;
		finisher->callback(finisher->arg);
	}
	run->blame.node = NULL;
}
