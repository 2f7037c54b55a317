/*
 * nesting.c
 *	  Put each node in its phase, and under its iterator.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/graph.h"

static GraphNode *
find_iterator(const Graph *graph, const char *name)
{
	int port;
	GraphNode *node = graph_find_node(graph, name);

	/* This knows the nearest spelling. */
	if (node == NULL)
		graph_find_port(graph, name, &port);
	if (node == NULL || node->op->kind != SLUICE_ITERATOR)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not an iterator", name));
	return node;
}

/* Give a node an iterator, and so all that its edges connect it to. */
static void
spread_iterator(GraphNode *node, GraphNode *iterator)
{
	ListCell *cell;

	check_stack_depth();
	if (node->iterator == iterator)
		return;
	if (node->iterator)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("its edges connect it to a node that iterates over \"%s\"", node->iterator->name),
				errhint("To nest two iterators, give \"iterate\" to the inner iterator itself."));

	node->iterator = iterator;
	foreach(cell, node->inputs)
		spread_iterator(((GraphEdge *) lfirst(cell))->from, iterator);
	foreach(cell, node->outputs)
		spread_iterator(((GraphEdge *) lfirst(cell))->to, iterator);
}

static void
check_depth(const GraphNode *node)
{
	int depth = 0;

	for (const GraphNode *outer = node->iterator; outer; outer = outer->iterator)
	{
		if (outer == node || outer == outer->iterator)
			ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION),
					errmsg("iterator \"%s\" would run inside its own iterations", outer->name),
					errhint("No edge may connect an iterator to the nodes that iterate over it."));
		if (++depth > GRAPH_MAX_NESTING)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("iterators can nest at most %d deep", GRAPH_MAX_NESTING));
	}
}

static void
assign_iterators(const Graph *graph, Blame *blame)
{
	ListCell *cell;

	foreach(cell, graph->nodes)
	{
		GraphNode *node = lfirst(cell);

		*blame = (Blame){.node = node->name, .option = "iterate"};
		if (node->iterate)
			spread_iterator(node, find_iterator(graph, node->iterate));
	}
	foreach(cell, graph->nodes)
	{
		*blame = (Blame){.node = ((GraphNode *) lfirst(cell))->name};
		check_depth(lfirst(cell));
	}
}

/* Settle the phases of one iterator's nodes, or of those that have none, and return the lowest. */
static int
assign_phases(const Graph *graph, const GraphNode *iterator, Blame *blame)
{
	List *members = graph_members(graph, iterator);
	int lowest = members == NIL ? 0 : PG_INT32_MAX;
	ListCell *cell;
	ListCell *input;

	foreach(cell, members)
	{
		GraphNode *node = lfirst(cell);
		int earliest = node->op->kind == SLUICE_ITERATOR ? assign_phases(graph, node, blame) : 0;

		foreach(input, node->inputs)
			earliest = Max(earliest, ((GraphEdge *) lfirst(input))->from->phase);
		if (!node->phase_given)
			node->phase = earliest;
		lowest = Min(lowest, node->phase);

		foreach(input, node->inputs)
		{
			GraphEdge *edge = lfirst(input);

			*blame = (Blame){.edge = edge->name};
			if (edge->from->phase > node->phase)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("it leads from phase %d into the earlier phase %d", edge->from->phase, node->phase));
			if (edge->from->phase < node->phase)
				edge->type = EDGE_PHASE;
		}
	}
	return lowest;
}

/* An iteration runs all its phases at once, so no phase outside can come between them. */
static void
check_interleaving(const Graph *graph, const GraphNode *node)
{
	for (const GraphNode *iterator = node->iterator; iterator && !iterator->phase_given; iterator = iterator->iterator)
	{
		ListCell *cell;

		foreach(cell, graph->nodes)
		{
			const GraphNode *other = lfirst(cell);

			if (other->iterator == iterator->iterator && other->phase > iterator->phase && other->phase < node->phase)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("it is in phase %d, but would run before node \"%s\" of phase %d", node->phase,
							   other->name, other->phase),
						errdetail("All the iterations of \"%s\" run in phase %d.", iterator->name, iterator->phase),
						errhint("Give the iterator a \"phase\"."));
		}
	}
}

void
graph_nest(const Graph *graph, Blame *blame)
{
	ListCell *cell;

	assign_iterators(graph, blame);
	assign_phases(graph, NULL, blame);
	foreach(cell, graph->nodes)
	{
		*blame = (Blame){.node = ((GraphNode *) lfirst(cell))->name};
		check_interleaving(graph, lfirst(cell));
	}
	*blame = (Blame){0};
}

List *
graph_members(const Graph *graph, const GraphNode *iterator)
{
	List *members = NIL;
	ListCell *cell;

	foreach(cell, graph->nodes)
		if (((GraphNode *) lfirst(cell))->iterator == iterator)
			members = lappend(members, lfirst(cell));
	return members;
}
