/*
 * renamed_nodes.c
 *	  Tell which nodes have only changed their names between two definitions.
 */
#include "postgres.h"

#include "core/document.h"
#include "graph/renamed_nodes.h"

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
