/*
 * graphs.c
 *	  Stored graphs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"

#include "catalog/access.h"
#include "catalog/graphs.h"
#include "core/graph_settings.h"
#include "core/text.h"

StoredGraph *
graphs_fetch(const char *name, bool missing_ok)
{
	SluiceBatch *rows = catalog_query(
		"SELECT definition, owner, search_path, time_zone, settings FROM sluice.graph_data WHERE name = $1",
		arg_text(name));
	StoredGraph *graph;

	if (rows->nrows == 0)
	{
		List *names;

		if (missing_ok)
			return NULL;
		names = catalog_visible_names("graph_data");
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("graph \"%s\" does not exist", name),
				errhint_nearest(name, names));
	}

	graph = palloc0(sizeof(StoredGraph));
	graph->name = name;
	graph->definition = DatumGetJsonbP(rows->values[0]);
	graph->identity.role = DatumGetObjectId(rows->values[1]);
	graph->identity.search_path = TextDatumGetCString(rows->values[2]);
	graph->identity.time_zone = TextDatumGetCString(rows->values[3]);

	if (!has_privs_of_role(GetUserId(), graph->identity.role))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("permission denied for graph \"%s\"", name),
				errdetail("It belongs to another role."));
	graph->identity.settings = graph_settings_complete(DatumGetJsonbPCopy(rows->values[4]), graph->identity.role);
	return graph;
}

bool
graphs_store(const StoredGraph *graph, bool replace)
{
	SluiceBatch *stored = catalog_query(
		"INSERT INTO sluice.graph_data AS g (name, owner, definition, search_path, time_zone, settings)"
		" VALUES ($1, $2, $3, $4, $5, $7)"
		" ON CONFLICT (name) DO UPDATE SET definition = $3, search_path = $4, time_zone = $5, settings = $7"
		" WHERE $6 AND g.owner = $2"
		" RETURNING true",
		arg_text(graph->name), arg_role(graph->identity.role), arg_jsonb(graph->definition),
		arg_text(graph->identity.search_path), arg_text(graph->identity.time_zone), arg_bool(replace),
		arg_jsonb(graph->identity.settings));

	return stored->nrows == 1;
}

void
graphs_delete(const StoredGraph *graph)
{
	catalog_query("DELETE FROM sluice.graph_data WHERE name = $1 AND owner = $2", arg_text(graph->name),
				  arg_role(graph->identity.role));
}
