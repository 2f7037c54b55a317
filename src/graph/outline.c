/*
 * outline.c
 *	  What in a graph decides the data that it writes.
 */
#include "postgres.h"

#include "core/document.h"
#include "graph/graph.h"

static Jsonb *
outline_edge(const GraphEdge *edge)
{
	return doc_array(
		list_make3(doc_string(edge->name), doc_string(edge->alias), doc_string(edge->columns ? edge->columns : "")));
}

/* Defaults are left out, so that neither spelling one out nor a new option is a change. */
static Jsonb *
outline_options(const Options *options)
{
	Jsonb *outline = doc_parse("{}");

	for (int i = 0; options->table && options->table[i].name; i++)
	{
		const SluiceOption *option = &options->table[i];
		const SluiceValue *value = &options->values[i];

		if (!value->given || value->json == NULL || option->neutral)
			continue;
		if (option->default_json == NULL ||
			compareJsonbContainers(&value->json->root, &doc_parse(option->default_json)->root) != 0)
			outline = doc_with(outline, option->name, value->json);
	}
	return outline;
}

static Jsonb *
outline_node(const GraphNode *node)
{
	Jsonb *outline = doc_with(NULL, "op", doc_string(node->op->name));
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, node->inputs)
		inputs = lappend(inputs, outline_edge(lfirst(cell)));
	outline = doc_with(outline, "name", doc_string(node->name));
	outline = doc_with(outline, "from", doc_array(inputs));
	outline = doc_with(outline, "phase", doc_integer(node->phase));
	outline = doc_with(outline, "iterate", doc_string(node->iterator ? node->iterator->name : ""));
	return doc_with(outline, "options", outline_options(node->options));
}

static Jsonb *
outline_statements(List *statements)
{
	List *elements = NIL;
	ListCell *cell;

	foreach(cell, statements)
		elements = lappend(elements, doc_string(lfirst(cell)));
	return doc_array(elements);
}

Jsonb *
graph_outline(const Graph *graph)
{
	Jsonb *outline = doc_with(NULL, "params", graph->params);
	List *nodes = NIL;
	ListCell *cell;

	foreach(cell, graph->nodes)
		nodes = lappend(nodes, outline_node(lfirst(cell)));
	outline = doc_with(outline, "before", outline_statements(graph->before));
	outline = doc_with(outline, "after", outline_statements(graph->after));
	return doc_with(outline, "nodes", doc_array(nodes));
}
