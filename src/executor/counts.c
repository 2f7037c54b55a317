/*
 * counts.c
 *	  Add up and store what became of a run's records.
 */
#include "postgres.h"

#include "compat.h"
#include "executor/counts.h"

/* A copy of every count that adds up over iterations.  It can also be treated as an array of int64. */
struct SavedCounts
{
	int64 nrejects;
	int64 nundone;
	int64 ninjected;
	int64 nfailed;
	InputCounts inputs[FLEXIBLE_ARRAY_MEMBER]; /* then the rows and the spilled bytes of each edge */
};

void
counts_create(Run *run)
{
	RunCounts *counts = palloc0(sizeof(RunCounts));
	InputCounts *next;

	foreach_ptr(const GraphNode, node, run->graph->nodes)
		counts->ninputs += graph_counted_inputs(node);
	next = counts->all_inputs = palloc0(counts->ninputs * sizeof(InputCounts));
	counts->inputs = palloc(list_length(run->graph->nodes) * sizeof(InputCounts *));
	foreach_ptr(const GraphNode, node, run->graph->nodes)
	{
		counts->inputs[node->id] = next;
		next += graph_counted_inputs(node);
	}
	counts->edges = palloc0(list_length(run->graph->edges) * sizeof(EdgeCounts));
	counts->took_part = palloc0(list_length(run->graph->nodes) * sizeof(bool));
	counts->iterations = run_add_spool(run, spool_create_for("iteration_data"));
	run->counts = counts;
}

/* Does the node belong in the run's statistics?  A replay skips different nodes in each iteration. */
bool
counts_include(const Run *run, const GraphNode *node)
{
	return run_is_replay(run) ? run->counts->took_part[node->id] : !node->skipped;
}

/* Is it a transform whose records no other node takes? */
static bool
is_dead_end(const Run *run, const GraphNode *node)
{
	foreach_ptr(GraphEdge, edge, node->outputs)
		if (edge->port < node->noutputs && counts_include(run, edge->to))
			return false;
	return node->op->kind == SLUICE_TRANSFORM;
}

/*
 * Make an input's counts add up.  What a dead end emits was counted as dropped, but it may emit more or
 * fewer records than it takes.  And a failure can come after a record has been rejected but before its
 * batch has been counted.
 */
static void
correct_counts(const Run *run, const GraphNode *node, int input, InputCounts *counts)
{
	int64 not_rejected;

	counts->in = Max(counts->in, counts->rejected);
	not_rejected = counts->in - counts->rejected;
	if (counts->dropped > not_rejected || (is_dead_end(run, node) && !graph_is_side_input(node, input)))
		counts->dropped = not_rejected;
}

/* Bring the four totals in the run's record up to date. */
void
counts_total(Run *run)
{
	RunRecord *record = &run->record;

	record->rows_read = run->counts->ninjected;
	record->rows_written = record->rows_dropped = 0;
	record->rows_rejected = run->counts->nrejects;
	foreach_ptr(GraphNode, node, run->graph->nodes)
	{
		for (int input = 0; input < graph_counted_inputs(node); input++)
		{
			InputCounts *counts = &run->counts->inputs[node->id][input];

			correct_counts(run, node, input, counts);
			record->rows_dropped += counts->dropped;
			if (node->op->kind == SLUICE_PRODUCER)
				record->rows_read += counts->in;
			else if (node->op->kind == SLUICE_CONSUMER)
				record->rows_written += counts_passed(counts);
		}
	}
}

/* Write the statistics of the nodes and edges, and the spooled iterations. */
void
counts_store(const Run *run)
{
	foreach_ptr(GraphNode, node, run->graph->nodes)
		for (int input = 0; counts_include(run, node) && input < graph_counted_inputs(node); input++)
			stats_store_input(run->record.run_id, node->name, node->op->name, input,
							  &run->counts->inputs[node->id][input]);
	foreach_ptr(GraphEdge, edge, run->graph->edges)
		if (counts_include(run, edge->to))
			stats_store_edge(run->record.run_id, edge->name, edge_type_names[edge->type],
							 &run->counts->edges[edge->id]);
	spool_copy(run->counts->iterations);
}

/* ------------------------------------------------------ saving and restoring */

/* Returns the number of int64s that counts_pack() fills. */
int
counts_packed_length(Run *run)
{
	Size size = offsetof(SavedCounts, inputs) + run->counts->ninputs * sizeof(InputCounts);

	return (int) (size / sizeof(int64)) + 2 * list_length(run->graph->edges);
}

/* Copy the counts to an array.  Those of several processes can be added up element by element. */
void
counts_pack(Run *run, int64 *packed)
{
	const RunCounts *counts = run->counts;
	SavedCounts *saved = (SavedCounts *) packed;
	int64 *edges = (int64 *) &saved->inputs[counts->ninputs];

	*saved = (SavedCounts){counts->nrejects, counts->nundone, counts->ninjected, counts->nfailed};
	memcpy(saved->inputs, counts->all_inputs, counts->ninputs * sizeof(InputCounts));
	for (int edge = 0; edge < list_length(run->graph->edges); edge++)
	{
		*edges++ = counts->edges[edge].rows;
		*edges++ = counts->edges[edge].spilled_bytes;
	}
}

void
counts_unpack(Run *run, const int64 *packed)
{
	RunCounts *counts = run->counts;
	const SavedCounts *saved = (const SavedCounts *) packed;
	const int64 *edges = (const int64 *) &saved->inputs[counts->ninputs];

	counts->nrejects = saved->nrejects;
	counts->nundone = saved->nundone;
	counts->ninjected = saved->ninjected;
	counts->nfailed = saved->nfailed;
	memcpy(counts->all_inputs, saved->inputs, counts->ninputs * sizeof(InputCounts));
	for (int edge = 0; edge < list_length(run->graph->edges); edge++)
	{
		counts->edges[edge].rows = *edges++;
		counts->edges[edge].spilled_bytes = *edges++;
	}
}

SavedCounts *
counts_save(Run *run)
{
	int64 *packed = palloc(counts_packed_length(run) * sizeof(int64));

	counts_pack(run, packed);
	return (SavedCounts *) packed;
}

/*
 * Take the counts back after a rollback.  The time, the spilled bytes and the rejects remain, and each
 * rejected record still counts as read, so that the totals add up.
 */
void
counts_undo(Run *run, const SavedCounts *before)
{
	const InputCounts *saved = before->inputs;
	const int64 *edges = (const int64 *) &before->inputs[run->counts->ninputs];

	run->counts->nundone = before->nundone + run->counts->nrejects - before->nrejects;
	run->counts->ninjected = before->ninjected;
	foreach_ptr(const GraphNode, node, run->graph->nodes)
	{
		for (int input = 0; input < graph_counted_inputs(node); input++, saved++)
		{
			InputCounts *counts = &run->counts->inputs[node->id][input];
			int64 rejected = counts->rejected - saved->rejected;

			counts->in = saved->in + rejected;
			counts->dropped = saved->dropped;
			counts->undone = saved->undone + rejected;
			if (node->op->kind != SLUICE_PRODUCER)
				run->counts->ninjected += rejected;
		}
	}
	for (int edge = 0; edge < list_length(run->graph->edges); edge++, edges += 2)
		run->counts->edges[edge].rows = *edges;
}
