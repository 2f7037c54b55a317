/*
 * fingerprint.c
 *	  The fingerprint of a definition: all of it that affects data, and nothing else.
 *
 * A run is full if the fingerprint differs from that of the last full run.  Fingerprints are
 * stored, so their form must not change.  Comparing two also tells which nodes have only been
 * renamed.
 */
#include "postgres.h"

#include "core/document.h"
#include "graph/graph.h"

static Jsonb *
edge_fingerprint(const GraphEdge *edge)
{
	return doc_array(
		list_make3(doc_string(edge->name), doc_string(edge->alias), doc_string(edge->columns ? edge->columns : "")));
}

/* Defaults are left out, so that neither spelling one out nor a new option is a change. */
static Jsonb *
options_fingerprint(const Options *options)
{
	Jsonb *fingerprint = doc_parse("{}");

	for (int i = 0; options->table && options->table[i].name; i++)
	{
		const SluiceOption *option = &options->table[i];
		const SluiceValue *value = &options->values[i];

		if (!value->given || value->json == NULL || option->neutral)
			continue;
		if (option->default_json == NULL ||
			compareJsonbContainers(&value->json->root, &doc_parse(option->default_json)->root) != 0)
			fingerprint = doc_with(fingerprint, option->name, value->json);
	}
	return fingerprint;
}

static Jsonb *
node_fingerprint(const GraphNode *node)
{
	Jsonb *fingerprint = doc_with(NULL, "op", doc_string(node->op->name));
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, node->inputs)
		inputs = lappend(inputs, edge_fingerprint(lfirst(cell)));
	fingerprint = doc_with(fingerprint, "name", doc_string(node->name));
	fingerprint = doc_with(fingerprint, "from", doc_array(inputs));
	fingerprint = doc_with(fingerprint, "phase", doc_integer(node->phase));
	fingerprint = doc_with(fingerprint, "iterate", doc_string(node->iterator ? node->iterator->name : ""));
	return doc_with(fingerprint, "options", options_fingerprint(node->options));
}

static Jsonb *
statements_fingerprint(List *statements)
{
	List *elements = NIL;
	ListCell *cell;

	foreach(cell, statements)
		elements = lappend(elements, doc_string(lfirst(cell)));
	return doc_array(elements);
}

Jsonb *
graph_fingerprint(const Graph *graph)
{
	Jsonb *fingerprint = doc_with(NULL, "params", graph->params);
	List *nodes = NIL;
	ListCell *cell;

	foreach(cell, graph->nodes)
		nodes = lappend(nodes, node_fingerprint(lfirst(cell)));
	fingerprint = doc_with(fingerprint, "before", statements_fingerprint(graph->before));
	fingerprint = doc_with(fingerprint, "after", statements_fingerprint(graph->after));
	return doc_with(fingerprint, "nodes", doc_array(nodes));
}

/* ----------------------------------------------------------- renamed nodes */

/* What two nodes of one operator have in common, from the surest sign to the weakest. */
typedef enum Similarity
{
	SAME_NAME_AND_OPTIONS,
	SAME_OPTIONS,
	SAME_NAME,
	SAME_OPERATOR,
} Similarity;

static bool
same_field(Jsonb *a, Jsonb *b, const char *key)
{
	return compareJsonbContainers(&doc_field(a, key)->root, &doc_field(b, key)->root) == 0;
}

static List *
nodes_like(Jsonb *node, List *others, Similarity similarity)
{
	bool needs_name = similarity == SAME_NAME_AND_OPTIONS || similarity == SAME_NAME;
	bool needs_options = similarity == SAME_NAME_AND_OPTIONS || similarity == SAME_OPTIONS;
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

/*
 * Compare two fingerprints.  Returns an object from old names to new ones, or NULL if there is
 * none.  "unsure" gets the old names of the nodes that may have been renamed, but cannot be paired
 * with one new node.
 */
Jsonb *
graph_find_renames(Jsonb *before, Jsonb *after, List **unsure)
{
	List *old_nodes = doc_elements(doc_field(before, "nodes"));
	List *new_nodes = doc_elements(doc_field(after, "nodes"));
	Jsonb *names = NULL;
	ListCell *cell;

	for (Similarity similarity = SAME_NAME_AND_OPTIONS; similarity <= SAME_OPERATOR; similarity++)
	{
		foreach(cell, old_nodes)
		{
			Jsonb *node = lfirst(cell);
			List *matches = nodes_like(node, new_nodes, similarity);

			if (list_length(matches) != 1 || list_length(nodes_like(node, old_nodes, similarity)) != 1)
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
