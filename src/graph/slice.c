/*
 * slice.c
 *	  Skip the nodes that a replay or a stream does not need.
 *
 * A replay needs the nodes that rejected, those below them, and whatever feeds their lookups.  The
 * other nodes above them are only resolved, for their columns.  A stream needs what feeds one port.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/graph.h"

/* A producer's outputs after the first carry such things as skipped lines, which a replay does not emit. */
static bool
carries_records(const GraphEdge *edge)
{
	return edge->from->op->kind != SLUICE_PRODUCER || edge->port == 0 || edge->port >= edge->from->noutputs;
}

void
graph_refuse_replay(const GraphNode *entry, const char *reason)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot replay the rejects of node \"%s\"", entry->name), errdetail("%s", reason),
		errhint(
			"Mend the source and run the graph again, or discard these rejects with sluice.discard() and replay the others."));
}

/* Let the rejects of "entry" come to an input of a node, and go on from there. */
static void
reach(GraphNode *node, int input, const GraphNode *entry)
{
	ListCell *cell;

	if (graph_is_side_input(node, input))
		graph_refuse_replay(
			entry,
			psprintf("The rejects belong in the %s of node \"%s\", which has already processed its other records.",
					 node->op->side_input, node->name));
	if (node->op->kind == SLUICE_ITERATOR ||
		(node->op->kind == SLUICE_PRODUCER ? node->op->reparse == NULL : !node->op->replayable))
		graph_refuse_replay(entry,
							psprintf("Node \"%s\" (%s) needs its whole input, and cannot process the rejects alone.",
									 node->name, node->op->name));
	if (node->replays)
		return;

	node->replays = entry;
	foreach(cell, node->outputs)
	{
		GraphEdge *edge = lfirst(cell);

		if (carries_records(edge))
			reach(edge->to, edge->input, entry);
	}
}

/*
 * To slice the nodes under one iterator, call this, then graph_add_rejects() for each input that
 * has rejects, and then graph_slice().  The last two raise an error where a replay could not give
 * the right answer.
 */
void
graph_clear_rejects(List *members)
{
	ListCell *cell;

	foreach(cell, members)
	{
		GraphNode *node = lfirst(cell);

		node->replays = NULL;
		node->columns_needed = false;
	}
}

void
graph_add_rejects(GraphNode *node, int input)
{
	reach(node, input, node);
}

void
graph_slice(List *members)
{
	for (int id = list_length(members) - 1; id >= 0; id--)
	{
		GraphNode *node = list_nth(members, id);
		ListCell *cell;

		node->skipped = node->replays == NULL;
		foreach(cell, node->outputs)
		{
			GraphEdge *edge = lfirst(cell);
			GraphNode *to = edge->to;
			bool for_lookup = !to->skipped && (to->replays == NULL || graph_is_side_input(to, edge->input));

			if (for_lookup && node->replays)
				graph_refuse_replay(
					node->replays,
					psprintf("Node \"%s\" would have to read its source again for a lookup.", node->name));
			edge->cut = !for_lookup && node->replays == NULL;
			node->skipped &= !for_lookup;
			node->columns_needed |= !to->skipped || to->columns_needed;
		}
	}
}

/* ----------------------------------------------------------------- streams */

/* Let a node run, with all that it needs. */
static void
keep(GraphNode *node)
{
	ListCell *cell;

	check_stack_depth();
	if (node == NULL || !node->skipped)
		return;
	node->skipped = false;

	/* Rows that the caller has been given cannot be taken back. */
	node->continues = false;
	keep(node->iterator);
	foreach(cell, node->inputs)
		keep(((GraphEdge *) lfirst(cell))->from);
}

/*
 * Add a consumer of one port, given as "node", "node.port" or NULL for the last node's, that gets
 * its records as these columns.  Skip all the nodes that do not feed it.
 */
void
graph_add_stream(Graph *graph, const char *reference, TupleDesc columns, const SluiceOperator *op, void *argument)
{
	GraphNode *consumer = palloc0(sizeof(GraphNode));
	ListCell *cell;
	int port;
	GraphNode *from = graph_find_port(graph, reference ? reference : graph->last->name, &port);

	consumer->id = list_length(graph->nodes);
	consumer->name = op->name;
	consumer->op = op;
	consumer->options = options_read(NULL, NULL, NULL);
	consumer->argument = argument;
	consumer->phase = from->phase;
	consumer->iterator = from->iterator;
	consumer->max_rejects = NO_LIMIT;
	graph_add_edge(graph, from, port, consumer)->fixed_columns = columns;

	/* The other nodes stay, so that a port with an edge still counts as wired. */
	foreach(cell, graph->nodes)
		((GraphNode *) lfirst(cell))->skipped = true;
	keep(from);
	if (!graph_choose_statements(graph, "stream_runs", &graph->before, &graph->after))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot stream a graph that does not say whether its \"before\" and \"after\" run"),
			errdetail(
				"The records may need those statements, but the statements may expect the targets to be written, which a stream does not do."),
			errhint("Set the graph's \"stream_runs\" to \"neither\", \"before\", \"after\" or \"both\"."));
	graph->nodes = lappend(graph->nodes, consumer);
	graph->streamed = true;
}
