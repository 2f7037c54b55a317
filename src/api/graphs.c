/*
 * graphs.c
 *	  sluice.create_graph() and sluice.drop_graph().
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/arguments.h"
#include "catalog/state.h"
#include "core/document.h"
#include "core/text.h"
#include "graph/renamed_nodes.h"

#define MAX_GRAPH_NAME 255

PG_FUNCTION_INFO_V1(sluice_create_graph);
PG_FUNCTION_INFO_V1(sluice_drop_graph);

static void
report_duplicate(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("graph \"%s\" already exists", name),
			errhint("Pass replace => true to replace it."));
}

/* State is kept under a node's name, so it has to follow a node that is renamed. */
static void
keep_states(const char *graph, Jsonb *outline)
{
	ListCell *cell;

	foreach(cell, state_fetch_baselines(graph, doc_parse("{}")))
	{
		const Baseline *baseline = lfirst(cell);
		List *unsure;
		Jsonb *names = outline_renames(baseline->outline, outline, &unsure);
		ListCell *node;

		foreach(node, unsure)
			if (state_has_node(graph, baseline->state_id, lfirst(node)))
				ereport(
					ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot tell which node is to keep the state of node \"%s\"", (const char *) lfirst(node)),
					errhint("Rename nodes in one step, and add, remove or change nodes in another."));
		if (names != NULL)
			state_rename_nodes(graph, baseline->state_id, names);
	}
	state_keep(graph, outline);
}

Datum
sluice_create_graph(PG_FUNCTION_ARGS)
{
	StoredGraph graph = {
		.name = argument_text(fcinfo, 0, "name"),
		.definition = argument_object(fcinfo, 1, "definition"),
		.identity = identity_current(),
	};
	bool replace = argument_bool(fcinfo, 2, "replace");
	bool keep_state = argument_bool(fcinfo, 3, "keep_state");
	StoredGraph *existing;
	Graph *parsed;

	PreventCommandIfReadOnly("sluice.create_graph()");
	if (graph.name[0] == '\0' || strlen(graph.name) > MAX_GRAPH_NAME || graph_text_is_definition(graph.name))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid graph name \"%s\"", text_excerpt(graph.name, strlen(graph.name))),
				errdetail("A name has 1 to %d bytes, and does not start with \"{\".", MAX_GRAPH_NAME));

	/* As with CREATE OR REPLACE, the owner stays. */
	existing = graphs_fetch(graph.name, true);
	if (existing && !replace)
		report_duplicate(graph.name);
	if (existing)
	{
		graph.identity.role = existing->identity.role;
		state_lock_graph(graph.name, false);
	}

	parsed = graph_parse(graph.definition);
	run_check(&graph, parsed);
	if (!graphs_store(&graph, replace))
		report_duplicate(graph.name);
	if (keep_state)
		keep_states(graph.name, graph_outline(parsed));
	PG_RETURN_VOID();
}

Datum
sluice_drop_graph(PG_FUNCTION_ARGS)
{
	char *name = argument_text(fcinfo, 0, "name");
	StoredGraph *graph;

	PreventCommandIfReadOnly("sluice.drop_graph()");
	graph = graphs_fetch(name, argument_bool(fcinfo, 1, "if_exists"));
	if (graph)
	{
		state_lock_graph(name, false);
		graphs_delete(graph);
	}
	else
		ereport(NOTICE, errmsg("graph \"%s\" does not exist, skipping", name));
	PG_RETURN_VOID();
}
