/*
 * fingerprint.c
 *	  Tell which nodes have only changed their names between two definitions.
 */
#include "postgres.h"

#include "core/document.h"
#include "graph/fingerprint.h"
#include "graph/graph.h"

/* MERGED outline.c: What in a graph decides the data that it writes. */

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

/* MERGED renamed_nodes.c */

/* What two nodes of one operator have in common, from the surest sign to the weakest. */
typedef enum Likeness
{
	SAME_NAME_AND_OPTIONS,
	SAME_OPTIONS,
	SAME_NAME,
	SAME_OPERATOR,
} Likeness;

static bool
same_field(Jsonb *a, Jsonb *b, const char *key)
{
	return compareJsonbContainers(&doc_field(a, key)->root, &doc_field(b, key)->root) == 0;
}

static List *
nodes_like(Jsonb *node, List *others, Likeness likeness)
{
	bool needs_name = likeness == SAME_NAME_AND_OPTIONS || likeness == SAME_NAME;
	bool needs_options = likeness == SAME_NAME_AND_OPTIONS || likeness == SAME_OPTIONS;
	List *found = NIL;
	ListCell *cell;

	foreach(cell, others)
	{
		Jsonb *other = lfirst(cell);

		if ((!needs_name || same_field(node, other, "name")) && same_field(node, other, "op") &&
			(!needs_options || same_field(node, other, "options")))
			found = lappend(found, other);
	}
	return found;
}

Jsonb *
outline_renames(Jsonb *before, Jsonb *after, List **unsure)
{
	List *old_nodes = doc_elements(doc_field(before, "nodes"));
	List *new_nodes = doc_elements(doc_field(after, "nodes"));
	Jsonb *names = NULL;
	ListCell *cell;

	for (Likeness likeness = SAME_NAME_AND_OPTIONS; likeness <= SAME_OPERATOR; likeness++)
	{
		foreach(cell, old_nodes)
		{
			Jsonb *node = lfirst(cell);
			List *matches = nodes_like(node, new_nodes, likeness);

			if (list_length(matches) != 1 || list_length(nodes_like(node, old_nodes, likeness)) != 1)
				continue;
			if (!same_field(node, linitial(matches), "name"))
				names = doc_with(names, doc_text(doc_field(node, "name")), doc_field(linitial(matches), "name"));
			new_nodes = list_delete_ptr(new_nodes, linitial(matches));
			old_nodes = foreach_delete_current(old_nodes, cell);
		}
	}

	*unsure = NIL;
	foreach(cell, old_nodes)
		if (nodes_like(lfirst(cell), new_nodes, SAME_OPERATOR) != NIL)
			*unsure = lappend(*unsure, doc_text(doc_field(lfirst(cell), "name")));
	return names;
}
