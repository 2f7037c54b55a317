/*
 * tap.c
 *	  Hand one port's records to the caller, and skip what does not feed it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/graph.h"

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

void
graph_tap(Graph *graph, const char *reference, TupleDesc columns, const SluiceOperator *op, void *argument)
{
	GraphNode *tap = palloc0(sizeof(GraphNode));
	ListCell *cell;
	int port;
	GraphNode *from = graph_find_port(graph, reference ? reference : graph->last->name, &port);

	tap->id = list_length(graph->nodes);
	tap->name = op->name;
	tap->op = op;
	tap->options = options_read(NULL, NULL, NULL);
	tap->argument = argument;
	tap->phase = from->phase;
	tap->iterator = from->iterator;
	tap->max_rejects = NO_LIMIT;
	graph_add_edge(graph, from, port, tap)->fixed_columns = columns;

	/* The other nodes stay, so that a port with an edge still counts as wired. */
	foreach(cell, graph->nodes)
		((GraphNode *) lfirst(cell))->skipped = true;
	keep(from);
	if (!graph_choose_statements(graph, "stream_runs", &graph->before, &graph->after))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot stream a graph that does not say whether its \"before\" and \"after\" run"),
			errdetail(
				"Its records may depend on those statements, but the statements may also depend on its writers, which a stream skips."),
			errhint("Set the graph's \"stream_runs\" to \"neither\", \"before\", \"after\" or \"both\"."));
	graph->nodes = lappend(graph->nodes, tap);
	graph->tapped = true;
}
