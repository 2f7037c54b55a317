/*
 * graphs.c
 *	  Stored graphs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"

#include "catalog/access.h"
#include "catalog/files.h"
#include "catalog/graphs.h"
#include "core/session_settings.h"
#include "core/text.h"
#include "core/transaction.h"

/* MERGED graphs.c */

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

/* MERGED state.c: What a stored graph keeps between runs. */

void
state_lock_graph(const char *graph, bool until_unlocked)
{
	LOCKTAG tag = lock_tag_named(LOCK_GRAPH, graph);

	(void) LockAcquire(&tag, ExclusiveLock, until_unlocked, false);
}

void
state_unlock_graph(const char *graph)
{
	LOCKTAG tag = lock_tag_named(LOCK_GRAPH, graph);

	LockRelease(&tag, ExclusiveLock, true);
}

void
state_touch_graph(const StoredGraph *graph)
{
	SluiceBatch *rows = catalog_query(
		"UPDATE sluice.graph_data SET owner = owner WHERE name = $1 AND owner = $2 AND definition = $3 RETURNING true",
		arg_text(graph->name), arg_role(graph->identity.role), arg_jsonb(graph->definition));

	if (rows->nrows == 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("graph \"%s\" was replaced or dropped after the run started", graph->name),
				errhint("Run it again."));
}

/* ---------------------------------------------------------------- baselines */

List *
state_fetch_baselines(const char *graph, Jsonb *values)
{
	SluiceBatch *rows =
		catalog_query("SELECT state_id, params, outline, unfinished, delivered, inherits, outdated, spares"
					  " FROM (SELECT DISTINCT ON (state_id) * FROM sluice.baseline_data WHERE graph = $1"
					  " AND NOT EXISTS (SELECT FROM jsonb_each(params) p WHERE $2 -> p.key <> p.value)"
					  " ORDER BY state_id, run_id DESC) latest ORDER BY run_id DESC",
					  arg_text(graph), arg_jsonb(values));
	List *baselines = NIL;

	for (int row = 0; row < rows->nrows; row++)
	{
		const Datum *columns = sluice_row_values(rows, row);
		Baseline *baseline = palloc(sizeof(Baseline));

		*baseline = (Baseline){
			.state_id = DatumGetInt64(columns[0]),
			.params = sluice_row_nulls(rows, row)[1] ? NULL : DatumGetJsonbPCopy(columns[1]),
			.outline = DatumGetJsonbPCopy(columns[2]),
			.unfinished = DatumGetBool(columns[3]),
			.delivered = DatumGetBool(columns[4]),
			.inherits = DatumGetBool(columns[5]),
			.outdated = DatumGetBool(columns[6]),
			.spares = DatumGetBool(columns[7]),
		};
		baselines = lappend(baselines, baseline);
	}
	return baselines;
}

/* Runs of a graph without state may overlap, so this waits for none. */
void
state_store_baseline(const char *graph, int64 run_id, const Baseline *baseline)
{
	catalog_query(
		"DELETE FROM sluice.baseline_data WHERE graph = $1"
		" AND run_id IN (SELECT run_id FROM sluice.baseline_data WHERE graph = $1 AND state_id = $2 FOR UPDATE SKIP LOCKED)",
		arg_text(graph), arg_int(baseline->state_id));
	catalog_query(
		"INSERT INTO sluice.baseline_data (graph, run_id, state_id, params, outline, unfinished, delivered, inherits, outdated, spares)"
		" VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
		arg_text(graph), arg_int(run_id), arg_int(baseline->state_id), arg_jsonb(baseline->params),
		arg_jsonb(baseline->outline), arg_bool(baseline->unfinished), arg_bool(baseline->delivered),
		arg_bool(baseline->inherits), arg_bool(baseline->outdated), arg_bool(baseline->spares));
}

List *
state_param_names(const char *graph, bool *has_states)
{
	SluiceBatch *rows = catalog_query(
		"SELECT DISTINCT name FROM sluice.baseline_data LEFT JOIN jsonb_object_keys(params) name ON true WHERE graph = $1",
		arg_text(graph));
	List *names = NIL;

	*has_states = rows->nrows > 0;
	for (int row = 0; row < rows->nrows; row++)
		if (!rows->nulls[row])
			names = lappend(names, TextDatumGetCString(rows->values[row]));
	return names;
}

void
state_add_params(const char *graph, int64 state_id, Jsonb *values)
{
	catalog_query("UPDATE sluice.baseline_data SET params = coalesce(params, '{}') || $3"
				  " WHERE graph = $1 AND state_id = $2 AND (params @> $3) IS NOT TRUE",
				  arg_text(graph), arg_int(state_id), arg_jsonb(values));
}

/*
 * The record of runs tells, if it is complete.  A purge goes by age and spares
 * only runs with rejects, so it has taken no later run if it has left the full
 * one, and that had none.
 */
bool
state_may_have_served(const char *graph, Jsonb *values)
{
	SluiceBatch *rows = catalog_query(
		"SELECT NOT EXISTS (SELECT FROM sluice.baseline_data b JOIN sluice.run_data r USING (graph, run_id)"
		" WHERE graph = $1 AND b.params IS NULL AND r.rows_rejected = 0)"
		" OR EXISTS (SELECT FROM sluice.run_data r WHERE graph = $1 AND NOT dry_run AND rows_read + rows_written > 0"
		" AND NOT EXISTS (SELECT FROM jsonb_each_text($2) p WHERE r.params ->> p.key <> p.value))",
		arg_text(graph), arg_jsonb(values));

	return DatumGetBool(rows->values[0]);
}

void
state_inherit(const char *graph, int64 state_id)
{
	catalog_query("WITH claims AS (INSERT INTO sluice.claim_data (graph, state_id, target, run_id)"
				  " SELECT graph, $2, target, run_id FROM sluice.claim_data WHERE graph = $1 AND state_id = $3)"
				  " INSERT INTO sluice.node_state_data (graph, state_id, node, state)"
				  " SELECT graph, $2, node, state FROM sluice.node_state_data WHERE graph = $1 AND state_id = $3",
				  arg_text(graph), arg_int(state_id), arg_int(FIRST_STATE));
}

void
state_keep(const char *graph, Jsonb *outline)
{
	catalog_query("UPDATE sluice.baseline_data SET outline = $2 WHERE graph = $1", arg_text(graph), arg_jsonb(outline));
}

void
state_note_delivery(const char *graph, int64 state_id)
{
	catalog_query(
		"UPDATE sluice.baseline_data SET delivered = true WHERE graph = $1 AND state_id = $2 AND NOT delivered",
		arg_text(graph), arg_int(state_id));
}

void
state_note_outdated(const char *graph, int64 state_id)
{
	catalog_query("UPDATE sluice.baseline_data SET outdated = true WHERE graph = $1 AND state_id = $2 AND NOT outdated",
				  arg_text(graph), arg_int(state_id));
}

/* ---------------------------------------------------------------- full runs */

static void
forget_claims(const char *graph, int64 state_id)
{
	catalog_query("DELETE FROM sluice.claim_data WHERE graph = $1 AND state_id = $2", arg_text(graph),
				  arg_int(state_id));
}

void
state_finish_full(const char *graph, int64 state_id)
{
	catalog_query("UPDATE sluice.baseline_data SET unfinished = false WHERE graph = $1 AND state_id = $2",
				  arg_text(graph), arg_int(state_id));
	forget_claims(graph, state_id);
}

void
state_forget(const char *graph, int64 state_id)
{
	catalog_query("DELETE FROM sluice.node_state_data WHERE graph = $1 AND state_id = $2", arg_text(graph),
				  arg_int(state_id));
	files_forget(graph, state_id);
	forget_claims(graph, state_id);
}

void
state_drop(const char *graph, int64 state_id)
{
	state_forget(graph, state_id);
	catalog_query("DELETE FROM sluice.baseline_data WHERE graph = $1 AND state_id = $2", arg_text(graph),
				  arg_int(state_id));
}

bool
state_claim(const char *graph, int64 state_id, Oid table, int64 run_id)
{
	SluiceBatch *rows =
		catalog_query("SELECT run_id FROM sluice.claim_data WHERE graph = $1 AND state_id = $2 AND target = $3",
					  arg_text(graph), arg_int(state_id), arg_table(table));

	if (rows->nrows > 0)
		return DatumGetInt64(rows->values[0]) == run_id;
	catalog_query("INSERT INTO sluice.claim_data (graph, state_id, target, run_id) VALUES ($1, $2, $3, $4)",
				  arg_text(graph), arg_int(state_id), arg_table(table), arg_int(run_id));
	return true;
}

/* -------------------------------------------------------------------- nodes */

Jsonb *
state_fetch_node(const char *graph, int64 state_id, const char *node)
{
	SluiceBatch *rows =
		catalog_query("SELECT state FROM sluice.node_state_data WHERE graph = $1 AND state_id = $2 AND node = $3",
					  arg_text(graph), arg_int(state_id), arg_text(node));

	return rows->nrows == 0 ? NULL : DatumGetJsonbPCopy(rows->values[0]);
}

void
state_store_node(const char *graph, int64 state_id, const char *node, Jsonb *state)
{
	if (state == NULL)
		catalog_query("DELETE FROM sluice.node_state_data WHERE graph = $1 AND state_id = $2 AND node = $3",
					  arg_text(graph), arg_int(state_id), arg_text(node));
	else
		catalog_query("INSERT INTO sluice.node_state_data AS s (graph, state_id, node, state) VALUES ($1, $2, $3, $4)"
					  " ON CONFLICT (graph, state_id, node) DO UPDATE SET state = $4 WHERE s.state::text <> $4::text",
					  arg_text(graph), arg_int(state_id), arg_text(node), arg_jsonb(state));
}

bool
state_has_node(const char *graph, int64 state_id, const char *node)
{
	SluiceBatch *rows = catalog_query(
		"SELECT EXISTS (SELECT FROM sluice.node_state_data WHERE graph = $1 AND state_id = $2 AND node = $3)"
		" OR EXISTS (SELECT FROM sluice.file_data WHERE graph = $1 AND state_id = $2 AND node = $3)",
		arg_text(graph), arg_int(state_id), arg_text(node));

	return DatumGetBool(rows->values[0]);
}

/*
 * Two nodes may swap their names, and a primary key is checked row by row.  So
 * each name first gets a dot in front, which no node's name can have.  Rows that
 * then still have one of the new names are those of a node that is gone.
 */
#define RENAME_NODES(table, ...)                                                                                       \
	do                                                                                                                 \
	{                                                                                                                  \
		catalog_query("UPDATE " table " SET node = '.' || node WHERE graph = $1 AND state_id = $2 AND $3 ? node",      \
					  __VA_ARGS__);                                                                                    \
		catalog_query("DELETE FROM " table                                                                             \
					  " WHERE graph = $1 AND state_id = $2 AND node IN (SELECT value FROM jsonb_each_text($3))",       \
					  __VA_ARGS__);                                                                                    \
		catalog_query("UPDATE " table                                                                                  \
					  " SET node = $3 ->> substr(node, 2) WHERE graph = $1 AND state_id = $2 AND node LIKE '.%'",      \
					  __VA_ARGS__);                                                                                    \
	} while (0)

void
state_rename_nodes(const char *graph, int64 state_id, Jsonb *names)
{
	RENAME_NODES("sluice.node_state_data", arg_text(graph), arg_int(state_id), arg_jsonb(names));
	RENAME_NODES("sluice.file_data", arg_text(graph), arg_int(state_id), arg_jsonb(names));
}
