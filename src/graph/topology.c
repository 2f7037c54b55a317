/*
 * topology.c
 *	  Work out what follows from the way that nodes are connected: their order, their phases and
 *	  iterators, the edges where records may wait or gaps matter, and whose records reach which
 *	  nodes.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/graph.h"

typedef enum SortMark
{
	UNSORTED,
	SORTING,
	SORTED,
} SortMark;

/* Add a node to the order, after all that feed it. */
static List *
sort_node(GraphNode *node, List *order, SortMark *marks, ErrorLocation *location)
{
	ListCell *cell;

	if (marks[node->id] == SORTED)
		return order;

	check_stack_depth();
	marks[node->id] = SORTING;
	foreach(cell, node->inputs)
	{
		GraphEdge *edge = lfirst(cell);

		if (marks[edge->from->id] == SORTING)
		{
			location->edge = edge->name;
			ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION), errmsg("it closes a cycle"),
					errdetail("Node \"%s\" would depend on its own output.", node->name));
		}
		order = sort_node(edge->from, order, marks, location);
	}
	marks[node->id] = SORTED;
	return lappend(order, node);
}

static void
sort_nodes(Graph *graph, ErrorLocation *location)
{
	SortMark *marks = palloc0(list_length(graph->nodes) * sizeof(SortMark));
	List *order = NIL;
	ListCell *cell;

	foreach(cell, graph->nodes)
		order = sort_node(lfirst(cell), order, marks, location);
	foreach(cell, order)
		((GraphNode *) lfirst(cell))->id = foreach_current_index(cell);
	graph->nodes = order;
}

static bool
may_be_unwanted(const GraphEdge *edge)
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
 * An edge needs a buffer if records can arrive before its consumer asks for them.
 * That happens below a node with several outgoing edges, because another branch
 * may ask first, and below a node that holds records and emits them all at once.
 */
static void
choose_buffers(Graph *graph)
{
	bool *emits_early = palloc0(list_length(graph->nodes) * sizeof(bool));
	ListCell *cell;
	ListCell *input;

	foreach(cell, graph->nodes)
	{
		GraphNode *node = lfirst(cell);

		emits_early[node->id] = list_length(node->outputs) > 1 || node->op->holds_records;
		foreach(input, node->inputs)
		{
			GraphEdge *edge = lfirst(input);

			if (!emits_early[edge->from->id] || edge->type == EDGE_PHASE)
				continue;
			emits_early[node->id] = true;
			if (may_be_unwanted(edge))
				edge->type = EDGE_BUFFERED;
		}
	}
}

/* Mark the edges that lead to a node which pairs records by position, and so must carry gaps. */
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

/* ---------------------------------------------------- phases and iterators */

/* Return the nodes directly under an iterator, or those under none. */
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

static GraphNode *
find_iterator(const Graph *graph, const char *name)
{
	int port;
	GraphNode *node = graph_find_node(graph, name);

	/* This raises an error that has the nearest spelling. */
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
assign_iterators(const Graph *graph, ErrorLocation *location)
{
	ListCell *cell;

	foreach(cell, graph->nodes)
	{
		GraphNode *node = lfirst(cell);

		*location = (ErrorLocation){.node = node->name, .option = "iterate"};
		if (node->iterate)
			spread_iterator(node, find_iterator(graph, node->iterate));
	}
	foreach(cell, graph->nodes)
	{
		*location = (ErrorLocation){.node = ((GraphNode *) lfirst(cell))->name};
		check_depth(lfirst(cell));
	}
}

/* Decide the phases of one iterator's nodes, or of those that have none, and return the lowest. */
static int
assign_phases(const Graph *graph, const GraphNode *iterator, ErrorLocation *location)
{
	List *members = graph_members(graph, iterator);
	int lowest = members == NIL ? 0 : PG_INT32_MAX;
	ListCell *cell;
	ListCell *input;

	foreach(cell, members)
	{
		GraphNode *node = lfirst(cell);
		int earliest = node->op->kind == SLUICE_ITERATOR ? assign_phases(graph, node, location) : 0;

		foreach(input, node->inputs)
			earliest = Max(earliest, ((GraphEdge *) lfirst(input))->from->phase);
		if (!node->phase_given)
			node->phase = earliest;
		lowest = Min(lowest, node->phase);

		foreach(input, node->inputs)
		{
			GraphEdge *edge = lfirst(input);

			*location = (ErrorLocation){.edge = edge->name};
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

static void
nest_nodes(const Graph *graph, ErrorLocation *location)
{
	ListCell *cell;

	assign_iterators(graph, location);
	assign_phases(graph, NULL, location);
	foreach(cell, graph->nodes)
	{
		*location = (ErrorLocation){.node = ((GraphNode *) lfirst(cell))->name};
		check_interleaving(graph, lfirst(cell));
	}
	*location = (ErrorLocation){0};
}

/* Complete a graph whose edges are connected.  This puts the nodes in order, and so changes their ids. */
void
graph_analyze(Graph *graph, ErrorLocation *location)
{
	sort_nodes(graph, location);
	nest_nodes(graph, location);
	choose_buffers(graph);
	mark_paired_edges(graph);
}

/* ----------------------------------------------------- incremental options */

static bool
has_flag(const SluiceOption *option, OptionFlag flag)
{
	switch (flag)
	{
		case OPTION_INCREMENTAL:
			return option->incremental;
		case OPTION_REPEATS:
			return option->repeats;
		case OPTION_REMOVES:
			return option->removes;
	}
	pg_unreachable();
}

/* Return the name of an option with this flag that is set on the node, or NULL. */
const char *
graph_option_with(const GraphNode *node, OptionFlag flag)
{
	for (int i = 0; node->options && node->options->table && node->options->table[i].name; i++)
	{
		const SluiceOption *option = &node->options->table[i];
		const SluiceValue *value = &node->options->values[i];

		if (has_flag(option, flag) && (option->type == SLUICE_OPTION_BOOLEAN ? value->boolean : value->json != NULL))
			return option->name;
	}
	return NULL;
}

static const GraphNode *
find_source(const GraphNode *node, OptionFlag flag, const GraphNode **sources)
{
	ListCell *cell;

	if (graph_option_with(node, flag))
		return node;
	foreach(cell, node->inputs)
	{
		const GraphNode *source = sources[((GraphEdge *) lfirst(cell))->from->id];

		if (source)
			return source;
	}
	return node->iterator ? sources[node->iterator->id] : NULL;
}

/* Return, by node id, a node with such an option whose records or items reach that node, or NULL. */
const GraphNode **
graph_sources_with(const Graph *graph, OptionFlag flag)
{
	const GraphNode **sources = palloc0(list_length(graph->nodes) * sizeof(GraphNode *));
	bool found;

	/* An iterator may come after its nodes in the list, so one pass is not enough. */
	do
	{
		ListCell *cell;

		found = false;
		foreach(cell, graph->nodes)
		{
			const GraphNode *node = lfirst(cell);

			if (sources[node->id] != NULL)
				continue;
			sources[node->id] = find_source(node, flag, sources);
			found |= sources[node->id] != NULL;
		}
	} while (found);
	return sources;
}
