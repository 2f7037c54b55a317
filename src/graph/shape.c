/*
 * shape.c
 *	  What follows from a graph's shape: the order of its nodes, where records
 *	  may have to wait, and where gaps matter.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/graph.h"

typedef enum Visit
{
	NOT_VISITED,
	VISITING,
	VISITED,
} Visit;

/* Add a node to the order, after all that feed it. */
static List *
visit_node(GraphNode *node, List *order, Visit *visits, Blame *blame)
{
	ListCell *cell;

	if (visits[node->id] == VISITED)
		return order;

	check_stack_depth();
	visits[node->id] = VISITING;
	foreach(cell, node->inputs)
	{
		GraphEdge *edge = lfirst(cell);

		if (visits[edge->from->id] == VISITING)
		{
			blame->edge = edge->name;
			ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION), errmsg("it closes a cycle"),
					errdetail("Node \"%s\" would depend on its own output.", node->name));
		}
		order = visit_node(edge->from, order, visits, blame);
	}
	visits[node->id] = VISITED;
	return lappend(order, node);
}

static void
sort_nodes(Graph *graph, Blame *blame)
{
	Visit *visits = palloc0(list_length(graph->nodes) * sizeof(Visit));
	List *order = NIL;
	ListCell *cell;

	foreach(cell, graph->nodes)
		order = visit_node(lfirst(cell), order, visits, blame);
	foreach(cell, order)
		((GraphNode *) lfirst(cell))->id = foreach_current_index(cell);
	graph->nodes = order;
}

static bool
may_refuse(const GraphEdge *edge)
{
	switch (edge->to->op->intake)
	{
		case SLUICE_INTAKE_ANY:
			return false;
		case SLUICE_INTAKE_IN_TURN:
			return edge->input > 0;
		case SLUICE_INTAKE_LOCKSTEP:
			return list_length(edge->to->inputs) > 1;
	}
	pg_unreachable();
}

/*
 * Records wait where they may come unasked to a node that may not want them
 * yet.  They come unasked below a fork, because another branch may ask, and
 * below a node that holds records, because it lets them go all at once.
 */
static void
choose_buffers(Graph *graph)
{
	bool *unasked = palloc0(list_length(graph->nodes) * sizeof(bool));
	ListCell *cell;
	ListCell *input;

	foreach(cell, graph->nodes)
	{
		GraphNode *node = lfirst(cell);

		unasked[node->id] = list_length(node->outputs) > 1 || node->op->holds_records;
		foreach(input, node->inputs)
		{
			GraphEdge *edge = lfirst(input);

			if (!unasked[edge->from->id] || edge->type == EDGE_PHASE)
				continue;
			unasked[node->id] = true;
			if (may_refuse(edge))
				edge->type = EDGE_BUFFERED;
		}
	}
}

static void
mark_paired_edges(Graph *graph)
{
	for (int id = list_length(graph->nodes) - 1; id >= 0; id--)
	{
		GraphNode *node = list_nth(graph->nodes, id);
		bool paired = node->op->intake == SLUICE_INTAKE_LOCKSTEP;
		ListCell *cell;

		foreach(cell, node->outputs)
		{
			GraphEdge *edge = lfirst(cell);

			paired |= edge->paired && edge->port < node->noutputs;
		}
		foreach(cell, node->inputs)
		{
			GraphEdge *edge = lfirst(cell);

			edge->paired = paired && !graph_is_side_input(node, edge->input);
		}
	}
}

void
graph_analyze(Graph *graph, Blame *blame)
{
	sort_nodes(graph, blame);
	graph_nest(graph, blame);
	choose_buffers(graph);
	mark_paired_edges(graph);
}
