/*
 * counts.c
 *	  Add up and store what became of a run's records.
 */
#include "postgres.h"

#include "executor/counts.h"

/* The counts at the start of an iteration. */
struct SavedCounts
{
	InputCounts **inputs;
	int64 *edge_rows;
	int64 nrejects;
	int64 nundone;
	int64 ninjected;
};

void
counts_create(Run *run)
{
	ListCell *cell;

	run->counts = palloc0(sizeof(RunCounts));
	run->counts->iterations = run_add_spool(run, spool_create_for("iteration_data"));
	run->counts->took_part = palloc0(list_length(run->graph->nodes) * sizeof(bool));
	run->counts->inputs = palloc(list_length(run->graph->nodes) * sizeof(InputCounts *));
	run->counts->edges = palloc0(list_length(run->graph->edges) * sizeof(EdgeCounts));
	foreach(cell, run->graph->nodes)
	{
		GraphNode *node = lfirst(cell);

		run->counts->inputs[node->id] = palloc0(graph_counted_inputs(node) * sizeof(InputCounts));
	}
}

/* A replay slices the graph anew for each iteration. */
bool
counts_include(const Run *run, const GraphNode *node)
{
	return run_is_replay(run) ? run->counts->took_part[node->id] : !node->skipped;
}

static bool
is_dead_end(const Run *run, const GraphNode *node)
{
	ListCell *cell;

	foreach(cell, node->outputs)
	{
		GraphEdge *edge = lfirst(cell);

		if (edge->port < node->noutputs && counts_include(run, edge->to))
			return false;
	}
	return node->op->kind == SLUICE_TRANSFORM;
}

/*
 * What a node emits into the void was counted as it came, but one record in
 * is not always one record out.  And a failure can come between the reject of
 * a record and the count of its batch.
 */
static void
settle(const Run *run, const GraphNode *node, int input, InputCounts *counts)
{
	int64 not_rejected;

	counts->in = Max(counts->in, counts->rejected);
	not_rejected = counts->in - counts->rejected;
	if (counts->dropped > not_rejected || (is_dead_end(run, node) && !graph_is_side_input(node, input)))
		counts->dropped = not_rejected;
}

void
counts_total(Run *run)
{
	RunRecord *record = &run->record;
	ListCell *cell;

	record->rows_read = run->counts->ninjected;
	record->rows_written = record->rows_dropped = 0;
	record->rows_rejected = run->counts->nrejects;
	foreach(cell, run->graph->nodes)
	{
		GraphNode *node = lfirst(cell);

		for (int input = 0; input < graph_counted_inputs(node); input++)
		{
			InputCounts *counts = &run->counts->inputs[node->id][input];

			settle(run, node, input, counts);
			record->rows_dropped += counts->dropped;
			if (node->op->kind == SLUICE_PRODUCER)
				record->rows_read += counts->in;
			else if (node->op->kind == SLUICE_CONSUMER)
				record->rows_written += counts_passed(counts);
		}
	}
}

SavedCounts *
counts_save(const Run *run)
{
	SavedCounts *saved = palloc(sizeof(SavedCounts));
	ListCell *cell;

	*saved = (SavedCounts){
		.inputs = palloc(list_length(run->graph->nodes) * sizeof(InputCounts *)),
		.edge_rows = palloc(list_length(run->graph->edges) * sizeof(int64)),
		.nrejects = run->counts->nrejects,
		.nundone = run->counts->nundone,
		.ninjected = run->counts->ninjected,
	};
	foreach(cell, run->graph->nodes)
	{
		GraphNode *node = lfirst(cell);
		Size size = graph_counted_inputs(node) * sizeof(InputCounts);

		saved->inputs[node->id] = memcpy(palloc(size), run->counts->inputs[node->id], size);
	}
	for (int edge = 0; edge < list_length(run->graph->edges); edge++)
		saved->edge_rows[edge] = run->counts->edges[edge].rows;
	return saved;
}

/* Of an iteration that was undone, only the time and the rejects remain. */
void
counts_undo(Run *run, const SavedCounts *before)
{
	ListCell *cell;

	run->counts->nundone = before->nundone + run->counts->nrejects - before->nrejects;
	run->counts->ninjected = before->ninjected;
	foreach(cell, run->graph->nodes)
	{
		GraphNode *node = lfirst(cell);

		for (int input = 0; input < graph_counted_inputs(node); input++)
		{
			const InputCounts *saved = &before->inputs[node->id][input];
			InputCounts *counts = &run->counts->inputs[node->id][input];
			int64 rejected = counts->rejected - saved->rejected;

			counts->in = saved->in + rejected;
			counts->dropped = saved->dropped;
			counts->undone = saved->undone + rejected;
			if (node->op->kind != SLUICE_PRODUCER)
				run->counts->ninjected += rejected;
		}
	}
	for (int edge = 0; edge < list_length(run->graph->edges); edge++)
		run->counts->edges[edge].rows = before->edge_rows[edge];
}

void
counts_store(const Run *run)
{
	ListCell *cell;

	foreach(cell, run->graph->nodes)
	{
		GraphNode *node = lfirst(cell);

		for (int input = 0; counts_include(run, node) && input < graph_counted_inputs(node); input++)
			stats_store_input(run->record.run_id, node->name, node->op->name, input,
							  &run->counts->inputs[node->id][input]);
	}
	foreach(cell, run->graph->edges)
	{
		GraphEdge *edge = lfirst(cell);

		if (counts_include(run, edge->to))
			stats_store_edge(run->record.run_id, edge->name, edge_type_names[edge->type],
							 &run->counts->edges[edge->id]);
	}
	spool_copy(run->counts->iterations);
}

/* ------------------------------------------------------ between processes */

/* Every count that adds up over iterations, in a fixed order. */
static List *
list_counters(Run *run)
{
	List *counters =
		list_make4(&run->counts->nrejects, &run->counts->nundone, &run->counts->ninjected, &run->counts->nfailed);
	ListCell *cell;

	foreach(cell, run->graph->nodes)
	{
		GraphNode *node = lfirst(cell);

		for (int input = 0; input < graph_counted_inputs(node); input++)
		{
			InputCounts *counts = &run->counts->inputs[node->id][input];
			int64 *fields[] = {&counts->in, &counts->dropped, &counts->rejected, &counts->undone, &counts->nanoseconds};

			for (int field = 0; field < (int) lengthof(fields); field++)
				counters = lappend(counters, fields[field]);
		}
	}
	for (int edge = 0; edge < list_length(run->graph->edges); edge++)
		counters = lappend(lappend(counters, &run->counts->edges[edge].rows), &run->counts->edges[edge].spilled_bytes);
	return counters;
}

static const List *
counters_of(Run *run)
{
	MemoryContext caller = MemoryContextSwitchTo(run->context);

	if (run->counts->counters == NIL)
		run->counts->counters = list_counters(run);
	MemoryContextSwitchTo(caller);
	return run->counts->counters;
}

int
counts_packed_length(Run *run)
{
	return list_length(counters_of(run));
}

void
counts_pack(Run *run, int64 *packed)
{
	ListCell *cell;

	foreach(cell, counters_of(run))
		*packed++ = *(int64 *) lfirst(cell);
}

void
counts_unpack(Run *run, const int64 *packed)
{
	ListCell *cell;

	foreach(cell, counters_of(run))
		*(int64 *) lfirst(cell) = *packed++;
}
