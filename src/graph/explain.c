/*
 * explain.c
 *	  What the formats of sluice.explain() share.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "graph/explain.h"

/* All is as the run recorded it, so its tables and files may be gone. */
Explanation *
explain_run(const RunRecord *run)
{
	const Graph *graph = graph_parse(run->graph->definition);
	Explanation *explanation = palloc(sizeof(Explanation));
	ListCell *cell;

	*explanation = (Explanation){
		.name = run->graph->name,
		.graph = graph,
		.columns = palloc(list_length(graph->edges) * sizeof(char *)),
		.run = run,
		.inputs = palloc(list_length(graph->nodes) * sizeof(InputCounts *)),
		.edges = palloc(list_length(graph->edges) * sizeof(EdgeCounts *)),
	};
	foreach(cell, graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

		explanation->inputs[node->id] = stats_fetch_inputs(run->run_id, node->name, graph_counted_inputs(node));
	}
	foreach(cell, graph->edges)
	{
		const GraphEdge *edge = lfirst(cell);
		EdgeCounts *counts = stats_fetch_edge(run->run_id, edge->name);

		explanation->edges[edge->id] = counts;
		explanation->columns[edge->id] = counts ? counts->columns : NULL;
	}
	return explanation;
}

static int
compare_phases(const ListCell *left, const ListCell *right)
{
	const GraphNode *a = lfirst(left);
	const GraphNode *b = lfirst(right);

	return a->phase != b->phase ? a->phase - b->phase : a->id - b->id;
}

List *
explain_phases(const Graph *graph, const GraphNode *iterator)
{
	List *nodes = graph_members(graph, iterator);
	List *phases = NIL;
	const GraphNode *previous = NULL;
	ListCell *cell;

	list_sort(nodes, compare_phases);

	foreach(cell, nodes)
	{
		GraphNode *node = lfirst(cell);

		if (previous == NULL || node->phase != previous->phase)
			phases = lappend(phases, NIL);
		llast(phases) = lappend(llast(phases), node);
		previous = node;
	}
	return phases;
}

List *
explain_node_counts(const Explanation *explanation, const GraphNode *node)
{
	int ninputs = graph_counted_inputs(node);
	List *lines = NIL;

	if (explanation->run == NULL)
		return NIL;
	if (explanation->inputs[node->id] == NULL)
		return list_make1(pstrdup("not run"));

	for (int input = 0; input < ninputs; input++)
	{
		const InputCounts *counts = &explanation->inputs[node->id][input];

		lines = lappend(
			lines,
			psprintf("%lld in%s, %lld passed, %lld dropped, %lld rejected, %.3f ms", (long long) counts->in,
					 ninputs > 1 ? psprintf(" from %s", ((GraphEdge *) list_nth(node->inputs, input))->alias) : "",
					 (long long) counts_passed(counts), (long long) counts->dropped, (long long) counts->rejected,
					 (double) counts->nanoseconds / 1e6));
	}
	return lines;
}

List *
explain_edge_counts(const Explanation *explanation, const GraphEdge *edge)
{
	const EdgeCounts *counts = explanation->run ? explanation->edges[edge->id] : NULL;

	if (counts == NULL)
		return NIL;
	return list_make1(
		psprintf("%lld %s%s", (long long) counts->rows, counts->rows == 1 ? "row" : "rows",
				 counts->spilled_bytes > 0 ? psprintf(", %lld bytes spilled", (long long) counts->spilled_bytes) : ""));
}

char *
explain_printable(const char *text)
{
	StringInfoData result;

	initStringInfo(&result);
	for (const char *next = text; *next; next++)
	{
		if (*next == '\n')
			appendStringInfoString(&result, "\\n");
		else if ((unsigned char) *next < ' ' || *next == '\x7f')
			appendStringInfo(&result, "\\x%02x", *next);
		else
			appendStringInfoChar(&result, *next);
	}
	return result.data;
}
