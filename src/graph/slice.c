/*
 * slice.c
 *	  Cut a graph down to what a replay needs.
 *
 * That is the nodes that rejected, those below them, and whatever feeds their
 * lookups.  The other nodes above them only lend their columns.
 */
#include "postgres.h"

#include "graph/graph.h"

/* A producer's further ports carry remarks on its source, which a replay has none of. */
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
			"Mend the source and run the graph again, or give these rejects up with sluice.discard() to replay the others."));
}

/* Let the rejects of "entry" come to an input of a node, and go on from there. */
static void
reach(GraphNode *node, int input, const GraphNode *entry)
{
	ListCell *cell;

	if (graph_is_side_input(node, input))
		graph_refuse_replay(entry,
							psprintf("They belong in the %s of node \"%s\", whose other records have already passed.",
									 node->op->side_input, node->name));
	if (node->op->kind == SLUICE_ITERATOR ||
		(node->op->kind == SLUICE_PRODUCER ? node->op->reparse == NULL : !node->op->replayable))
		graph_refuse_replay(entry, psprintf("Node \"%s\" (%s) cannot take a record apart from the rest of its input.",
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

void
graph_clear_rejects(List *members)
{
	ListCell *cell;

	foreach(cell, members)
	{
		GraphNode *node = lfirst(cell);

		node->replays = NULL;
		node->lends_columns = false;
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
			node->lends_columns |= !to->skipped || to->lends_columns;
		}
	}
}
