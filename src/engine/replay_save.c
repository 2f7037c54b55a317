/*
 * replay_save.c
 *	  Save what a replay of this run will need: its sources, columns and targets.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "core/columns.h"
#include "engine/engine.h"
#include "settings.h"

/*
 * To describe a table, a node may read this many of its rows for each record
 * that the run has read, which keeps the cost in proportion to the run.  It may
 * always read a small table, but no more than its memory allows.
 */
#define DESCRIBED_ROWS_PER_RECORD 10
#define DESCRIBED_ROWS_MIN 100000
#define BYTES_PER_DESCRIBED_ROW 64

static bool
needs_description(const Run *run, const GraphNode *node)
{
	return node->op->describe_target && run->record.run_id != 0 && !run->record.dry_run &&
		   !options_get(run->graph->options, "replay_inserts")->boolean;
}

/* Call this between instance_enter() and instance_leave(). */
static void
describe_target(Run *run, SluiceNode *node, int64 records)
{
	int64 affordable = (int64) memory_limit_kb * 1024 / BYTES_PER_DESCRIBED_ROW;
	Jsonb *description;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	description = instance_of(node)->op->describe_target(
		node, Max(DESCRIBED_ROWS_MIN, Min(records * DESCRIBED_ROWS_PER_RECORD, affordable)));
	PopActiveSnapshot();
	if (description)
		replays_add_description(run->saved_nodes, run->record.run_id, node->name, node->target, description);
}

/*
 * After the last iteration of a run that has rejects, let each node describe
 * its table.  One whose table is named by an item has done so in replay_save().
 */
void
replay_describe_targets(Run *run)
{
	ListCell *cell;

	if (run->nrejects == run->nundone)
		return;
	counts_total(run);
	foreach(cell, run->graph->nodes)
	{
		const GraphNode *plan = lfirst(cell);
		SluiceNode *node;
		Call call;

		if (!needs_description(run, plan) || node_needs_item(run, plan) ||
			(run->original ? !run->took_part[plan->id] : plan->skipped))
			continue;
		node = flow_enter_alone(run, plan, &call);
		describe_target(run, node, run->record.rows_read);
		if (OidIsValid(node->target) && counts_passed(&run->input_counts[plan->id][0]) > 0)
			replays_forget_descriptions(run->record.lineage.first_run, node->target);
		flow_leave_alone(node, &call);
	}
}

static void
save_target(const Run *run, const GraphNode *node)
{
	if (OidIsValid(run->targets[node->id].relid))
		replays_add_target(run->saved_nodes, run->record.run_id, node->name, &run->targets[node->id]);
}

/* Many iterations may write to one table, which is saved once. */
static void
note_target(const Instance *instance)
{
	const Run *run = instance->flow->run;
	const SluiceNode *node = &instance->node;
	SavedTarget *target = &run->targets[instance->plan->id];

	if (!OidIsValid(node->target) || (counts_passed(&instance->counts[0]) == 0 && !node->emptied))
		return;
	if (target->relid != node->target)
	{
		save_target(run, instance->plan);
		*target = (SavedTarget){.relid = node->target};
	}
	target->deleted |= node->deleted;
}

/* As a flow ends; as the run's owner, under whose search_path the names will be read again. */
void
replay_save(const Flow *flow)
{
	Run *run = flow->run;
	bool has_rejects = run->nrejects > (run->iteration ? run->iteration->before.rows_rejected : 0);
	ListCell *cell;

	foreach(cell, flow->sources)
	{
		const Source *source = lfirst(cell);

		if (source->has_rejects)
			replays_add_source(run->saved_sources, run->record.run_id, flow->iteration, &source->saved);
	}
	foreach(cell, flow->members)
	{
		Instance *instance = lfirst(cell);
		TupleDesc columns = instance->ports[0].columns;

		if (has_rejects && instance->op->kind == SLUICE_PRODUCER && columns != NULL && columns->natts > 0)
			replays_add_columns(run->saved_nodes, run->record.run_id, flow->iteration, instance->node.name,
								columns_format(columns));
		note_target(instance);
		if (has_rejects && OidIsValid(instance->node.target) && needs_description(run, instance->plan) &&
			node_needs_item(run, instance->plan))
		{
			Call call = instance_enter(instance, instance->node.batch_context);

			counts_total(run);
			describe_target(run, &instance->node, run->record.rows_read - run->iteration->before.rows_read);
			instance_leave(instance, &call);
		}
	}
}

/* With writes that are to stand. */
void
replay_store(const Run *run)
{
	ListCell *cell;

	foreach(cell, run->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

		save_target(run, node);
		run->targets[node->id].relid = InvalidOid;
	}
	spool_copy(run->saved_sources);
	spool_copy(run->saved_nodes);
}
