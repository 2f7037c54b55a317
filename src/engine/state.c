/*
 * state.c
 *	  The state of a run's graph: who may change it, and when it is written.
 *
 * A run that ends early may leave commits behind, so each commit must leave a
 * state that the next run can go on from.  That is why a full run forgets the
 * old state and records its baseline at its start, not at its end.
 *
 * A graph has a state for each set of values of the parameters that affect its
 * data.  Version 0.1.0 kept one for all values.  That one stays as it is, and
 * each set of values that it may have served goes on from it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "catalog/state.h"
#include "core/document.h"
#include "engine/state.h"

bool
state_is_saved(const Run *run)
{
	return run->record.graph->name != NULL && run->record.run_id != 0 && run->original == NULL && !run->graph->tapped;
}

/* ---------------------------------------------------------------- choosing */

static void
go_on_from_shared_state(Run *run, Baseline *shared)
{
	RunState *state = run->state;

	if (!state->has_state || JB_ROOT_COUNT(run->graph->params) == 0)
		state->baseline = shared;
	else if (JB_ROOT_COUNT(state->params) == 0 || state_may_have_served(run->record.graph->name, state->params))
	{
		state->baseline = shared;
		if (state_is_saved(run))
			shared->state_id = NO_STATE;
	}
}

/* Find the state for the run's parameters.  This writes nothing. */
void
state_find(Run *run)
{
	RunState *state = run->state;
	const char *graph = run->record.graph->name;
	Baseline *shared = NULL;
	bool has_states;
	List *names = state_param_names(graph, &has_states);
	ListCell *cell;

	/* All states go by the same parameters, so that the values of a run fit only one. */
	if (state->has_state)
		state->params = state_params_values(run, list_concat(names, doc_keys(state->params)));
	state->is_first = !has_states;
	foreach(cell, state_fetch_baselines(graph, state->params))
	{
		Baseline *baseline = lfirst(cell);

		if (baseline->params == NULL)
			shared = baseline;
		else if (state->baseline == NULL)
			state->baseline = baseline;
		else if (state->has_state)
			state->rivals = lappend(state->rivals, baseline);
	}
	if (state->baseline == NULL && shared != NULL)
		go_on_from_shared_state(run, shared);

	state->id = state->baseline ? state->baseline->state_id : NO_STATE;
	state->spares = state->baseline && state->baseline->spares;
	if (state->id == NO_STATE && state_is_saved(run))
		state->id = state->is_first ? FIRST_STATE : run->record.run_id;
}

/* Begin an incremental run. */
void
state_resume(Run *run)
{
	RunState *state = run->state;
	Baseline *baseline = state->baseline;
	const char *graph = run->record.graph->name;

	if (baseline->state_id == NO_STATE)
	{
		baseline->state_id = state->id;
		baseline->params = state->params;
		baseline->inherits = true;
		state_store_baseline(graph, run->record.run_id, baseline);
		state_inherit(graph, state->id);
	}
	else if (baseline->params == NULL || JB_ROOT_COUNT(state->params) > 0)
		state_add_params(graph, state->id, state->params);
}

/* The Baselines of the other states whose runs write to the same table through this node. */
List *
state_others_in_table(const Run *run, const GraphNode *writer)
{
	Jsonb *values = state_params_values(run, state_params_in_templates(writer));
	List *baselines;
	ListCell *cell;

	if (JB_ROOT_COUNT(run->graph->params) == 0)
		return NIL;
	baselines = state_fetch_baselines(run->record.graph->name, values);
	foreach(cell, baselines)
	{
		const Baseline *baseline = lfirst(cell);

		if (baseline->state_id == run->state->id || (baseline->params == NULL && JB_ROOT_COUNT(values) > 0))
			baselines = foreach_delete_current(baselines, cell);
	}
	return baselines;
}

/* ------------------------------------------------------------------- nodes */

void
state_describe(Instance *instance)
{
	SluiceNode *node = &instance->node;
	const Run *run = instance->flow->run;
	const RunState *state = run->state;
	const NodeTraits *traits;

	node->op = instance->op;
	if (instance->plan->iterator && run->iteration)
	{
		node->iterator = &run->iteration->iterator->node;
		node->item = run->iteration->item;
	}
	if (state == NULL)
		return;
	traits = &state->nodes[instance->plan->id];
	node->state_id = state->id;
	node->inherits_state = run->record.mode != SLUICE_FULL && state->baseline && state->baseline->inherits;
	node->feeds_append = traits->feeds_append;
	node->feeds_merge = traits->feeds_merge;
	node->feeds_overwrite = traits->feeds_overwrite;

	/* The sum of a tail can be appended to that of the rest, but must not take its place. */
	node->needs_whole_items = traits->needs_whole_items || (traits->feeds_summary && traits->feeds_overwrite);
}

Jsonb *
state_get(SluiceNode *node)
{
	const Run *run = instance_of(node)->flow->run;

	/* A full run that saves none has not forgotten it either.  Old rejects go on from what their run left. */
	if (node->graph == NULL || run->checking ||
		(run->record.mode == SLUICE_FULL && !node->saves_state && node->replay == NULL))
		return NULL;
	return state_fetch_node(node->graph, node->state_id, node->name);
}

void
state_set(SluiceNode *node, Jsonb *state)
{
	if (node->saves_state)
		state_store_node(node->graph, node->state_id, node->name, state);
}

/*
 * To empty a table is to take the rows of other states with it.  Those must
 * then load theirs again, without emptying the table in their turn.
 */
static bool
may_empty_table(const Run *run, const GraphNode *writer)
{
	List *others = state_others_in_table(run, writer);
	ListCell *cell;

	if (run->state->spares)
		return others == NIL;
	foreach(cell, others)
		state_note_outdated(run->record.graph->name, ((const Baseline *) lfirst(cell))->state_id);
	return true;
}

bool
state_claim_table(SluiceNode *node, Oid table)
{
	Run *run = instance_of(node)->flow->run;
	const GraphNode *plan = instance_of(node)->plan;

	if (!node->rebuilding)
		return false;

	/* None of a member's nodes replaces its table. */
	if (run->in_crew)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		run->owed.claims = list_append_unique_oid(run->owed.claims, table);
		MemoryContextSwitchTo(caller);
		return false;
	}
	if (!run->locked)
		return true;
	return state_claim(node->graph, node->state_id, table, run->record.run_id) &&
		   (!replaces_on_full(run->state->nodes[plan->id].writing) || may_empty_table(run, plan));
}

/* ------------------------------------------------------------ transactions */

/* This is done again at each step, since a failed iteration may have taken it back. */
static void
save_params(const Run *run)
{
	if (run->state->params_grew)
		state_add_params(run->record.graph->name, run->state->id, run->state->params);
}

/*
 * Once in each transaction.  It holds the lock to the transaction's end, and it
 * fails a later run whose snapshot does not show what this one is writing.
 */
static void
mark_transaction(Run *run)
{
	if (run->in_crew)
		return;
	save_params(run);
	if (TransactionIdIsCurrentTransactionId(run->marked_by))
		return;
	state_lock_graph(run->record.graph->name, false);
	state_touch_graph(run->record.graph);
	run->marked_by = GetCurrentTransactionId();
}

/* Wait for any other run of the graph.  The session's lock outlasts a background run's commits. */
void
state_lock(Run *run)
{
	state_lock_graph(run->record.graph->name, true);
	run->locked = true;
	mark_transaction(run);
}

/* Whatever the outcome. */
void
state_unlock(Run *run)
{
	if (run->locked)
		state_unlock_graph(run->record.graph->name);
	run->locked = false;
}

void
state_begin_full(Run *run)
{
	RunState *state = run->state;
	const char *graph = run->record.graph->name;
	Baseline baseline = {
		.state_id = state->id,
		.params = state->params,
		.outline = graph_outline(run->graph),
		.unfinished = run->locked,
		.delivered = state->baseline && state->baseline->delivered,
		.spares = state->spares,
	};
	ListCell *cell;

	foreach(cell, state->rivals)
	{
		baseline.delivered |= ((const Baseline *) lfirst(cell))->delivered;
		state_drop(graph, ((const Baseline *) lfirst(cell))->state_id);
	}
	if (run->locked && state->baseline)
		state_forget(graph, state->id);
	state_store_baseline(graph, run->record.run_id, &baseline);
}

/* The records of a phase have flowed. */
void
state_end_phase(const Flow *flow)
{
	Run *run = flow->run;
	ListCell *cell;

	if (!run->locked)
		return;
	state_params_check_new_value(flow);
	mark_transaction(run);
	foreach(cell, flow->active)
	{
		const Instance *instance = lfirst(cell);

		if (instance->op->kind == SLUICE_CONSUMER && run->incremental_sources[instance->plan->id] &&
			counts_passed(instance->counts) > 0)
		{
			if (run->in_crew)
				run->owed.delivery = true;
			else
				state_note_delivery(run->record.graph->name, run->state->id);
			return;
		}
	}
}

/* An iterator may save state for an item that failed, when no phase has ended. */
void
state_end_item(Run *run)
{
	if (run->locked)
		mark_transaction(run);
}

void
state_end_run(Run *run)
{
	if (!run->locked)
		return;
	mark_transaction(run);
	if (run->rebuilding && run->nfailed == 0)
		state_finish_full(run->record.graph->name, run->state->id);
}

/*
 * The members of a crew work under their run's lock.  They write the rows that
 * they have in common only in their turn to commit, so as not to wait for each other.
 */
void
state_settle(Run *run)
{
	ListCell *cell;

	if (!run->locked)
		return;
	state_touch_graph(run->record.graph);
	save_params(run);
	if (run->owed.delivery)
		state_note_delivery(run->record.graph->name, run->state->id);
	foreach(cell, run->owed.claims)
		state_claim(run->record.graph->name, run->state->id, lfirst_oid(cell), run->record.run_id);
}
