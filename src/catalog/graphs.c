/*
 * graphs.c
 *	  Stored graphs, and the state that they keep between runs.
 *
 * The table baseline_data has a LastFullRun for each state of a graph.  While a full run is
 * unfinished, claim_data lists the tables that it has begun to reload, so that a run that continues
 * it does not empty them again.  node_state_data holds what the nodes save.
 *
 * In baseline_data, the column "outline" holds the fingerprint, and "spares" holds keeps_other_rows.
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

/* Fetch a graph.  Raises an error unless the current user has its owner's privileges. */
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

/* Store a graph.  Returns false if the name is taken, unless "replace" is set and the owner is the same. */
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

/* ----------------------------------------------------------------- locking */

/* Wait for a graph's runs and keep others out, until the transaction ends or else until state_unlock_graph(). */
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

/* Update the graph's row, so as to fail to serialize if the graph or its state has changed since our snapshot. */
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

/* ---------------------------------------------------------------- last full runs */

/* Return the LastFullRun of each state whose parameters agree with these values, the latest first. */
List *
state_fetch_last_full_runs(const char *graph, Jsonb *values)
{
	SluiceBatch *rows =
		catalog_query("SELECT state_id, params, outline, unfinished, delivered, inherits, outdated, spares"
					  " FROM (SELECT DISTINCT ON (state_id) * FROM sluice.baseline_data WHERE graph = $1"
					  " AND NOT EXISTS (SELECT FROM jsonb_each(params) p WHERE $2 -> p.key <> p.value)"
					  " ORDER BY state_id, run_id DESC) latest ORDER BY run_id DESC",
					  arg_text(graph), arg_jsonb(values));
	List *result = NIL;

	for (int row = 0; row < rows->nrows; row++)
	{
		const Datum *columns = sluice_row_values(rows, row);
		LastFullRun *last = palloc(sizeof(LastFullRun));

		*last = (LastFullRun){
			.state_id = DatumGetInt64(columns[0]),
			.params = sluice_row_nulls(rows, row)[1] ? NULL : DatumGetJsonbPCopy(columns[1]),
			.fingerprint = DatumGetJsonbPCopy(columns[2]),
			.unfinished = DatumGetBool(columns[3]),
			.delivered = DatumGetBool(columns[4]),
			.inherits = DatumGetBool(columns[5]),
			.outdated = DatumGetBool(columns[6]),
			.keeps_other_rows = DatumGetBool(columns[7]),
		};
		result = lappend(result, last);
	}
	return result;
}

/* Replace a state's LastFullRun.  Runs of a graph without state may overlap, so this waits for no lock. */
void
state_store_last_full_run(const char *graph, int64 run_id, const LastFullRun *last)
{
	catalog_query(
		"DELETE FROM sluice.baseline_data WHERE graph = $1"
		" AND run_id IN (SELECT run_id FROM sluice.baseline_data WHERE graph = $1 AND state_id = $2 FOR UPDATE SKIP LOCKED)",
		arg_text(graph), arg_int(last->state_id));
	catalog_query(
		"INSERT INTO sluice.baseline_data (graph, run_id, state_id, params, outline, unfinished, delivered, inherits, outdated, spares)"
		" VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
		arg_text(graph), arg_int(run_id), arg_int(last->state_id), arg_jsonb(last->params),
		arg_jsonb(last->fingerprint), arg_bool(last->unfinished), arg_bool(last->delivered), arg_bool(last->inherits),
		arg_bool(last->outdated), arg_bool(last->keeps_other_rows));
}

/* Return the names of the parameters by which the graph's states are told apart. */
List *
state_param_names(const char *graph, bool *has_states)
{
	SluiceBatch *rows = catalog_query(
		"SELECT DISTINCT name FROM sluice.baseline_data LEFT JOIN jsonb_object_keys(params) name ON true WHERE graph = $1",
		arg_text(graph));

	*has_states = rows->nrows > 0;
	return catalog_strings(rows);
}

/* Note more parameters, with their values, that have turned out to affect a state's data. */
void
state_add_params(const char *graph, int64 state_id, Jsonb *values)
{
	catalog_query("UPDATE sluice.baseline_data SET params = coalesce(params, '{}') || $3"
				  " WHERE graph = $1 AND state_id = $2 AND (params @> $3) IS NOT TRUE",
				  arg_text(graph), arg_int(state_id), arg_jsonb(values));
}

/*
 * Can a run with these values have contributed to the one state that 0.1.0 kept for all values?
 *
 * The stored runs tell, if none is missing.  A purge goes by age and keeps only runs with rejects.
 * So if the full run is still there and had no rejects, no later run has been purged.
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

/* Copy all but the file history from the state that 0.1.0 kept. */
void
state_inherit(const char *graph, int64 state_id)
{
	catalog_query("WITH reloaded AS (INSERT INTO sluice.claim_data (graph, state_id, target, run_id)"
				  " SELECT graph, $2, target, run_id FROM sluice.claim_data WHERE graph = $1 AND state_id = $3)"
				  " INSERT INTO sluice.node_state_data (graph, state_id, node, state)"
				  " SELECT graph, $2, node, state FROM sluice.node_state_data WHERE graph = $1 AND state_id = $3",
				  arg_text(graph), arg_int(state_id), arg_int(FIRST_STATE));
}

/* Give all of a graph's states a new fingerprint, so that a change of its definition causes no full run. */
void
state_keep(const char *graph, Jsonb *fingerprint)
{
	catalog_query("UPDATE sluice.baseline_data SET outline = $2 WHERE graph = $1", arg_text(graph),
				  arg_jsonb(fingerprint));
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

/* ---------------------------------------------------------------- resetting a state */

static void
forget_reloaded_tables(const char *graph, int64 state_id)
{
	catalog_query("DELETE FROM sluice.claim_data WHERE graph = $1 AND state_id = $2", arg_text(graph),
				  arg_int(state_id));
}

void
state_finish_full(const char *graph, int64 state_id)
{
	catalog_query("UPDATE sluice.baseline_data SET unfinished = false WHERE graph = $1 AND state_id = $2",
				  arg_text(graph), arg_int(state_id));
	forget_reloaded_tables(graph, state_id);
}

/* Forget what the nodes have saved and which tables were reloaded, but keep the LastFullRun. */
void
state_forget(const char *graph, int64 state_id)
{
	catalog_query("DELETE FROM sluice.node_state_data WHERE graph = $1 AND state_id = $2", arg_text(graph),
				  arg_int(state_id));
	files_forget(graph, state_id);
	forget_reloaded_tables(graph, state_id);
}

void
state_drop(const char *graph, int64 state_id)
{
	state_forget(graph, state_id);
	catalog_query("DELETE FROM sluice.baseline_data WHERE graph = $1 AND state_id = $2", arg_text(graph),
				  arg_int(state_id));
}

/* Note that a run is reloading a table.  Returns false if another run has done so since the full run began. */
bool
state_note_reload(const char *graph, int64 state_id, Oid table, int64 run_id)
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

/* Return what a node has saved, or NULL. */
Jsonb *
state_fetch_node(const char *graph, int64 state_id, const char *node)
{
	SluiceBatch *rows =
		catalog_query("SELECT state FROM sluice.node_state_data WHERE graph = $1 AND state_id = $2 AND node = $3",
					  arg_text(graph), arg_int(state_id), arg_text(node));

	return rows->nrows == 0 ? NULL : DatumGetJsonbPCopy(rows->values[0]);
}

/* Save a node's state, or with NULL delete it. */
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

/* Does the node have a saved value or a file history? */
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
static void
rename_nodes_in(const char *table, const CatalogArg *args)
{
	const char *state = "graph = $1 AND state_id = $2";

	catalog_execute(psprintf("UPDATE %s SET node = '.' || node WHERE %s AND $3 ? node", table, state), args);
	catalog_execute(
		psprintf("DELETE FROM %s WHERE %s AND node IN (SELECT value FROM jsonb_each_text($3))", table, state), args);
	catalog_execute(psprintf("UPDATE %s SET node = $3 ->> substr(node, 2) WHERE %s AND node LIKE '.%%'", table, state),
					args);
}

/* Give what some nodes have saved to others.  "names" is an object from old names to new ones. */
void
state_rename_nodes(const char *graph, int64 state_id, Jsonb *names)
{
	const CatalogArg *args = CATALOG_ARGS(arg_text(graph), arg_int(state_id), arg_jsonb(names));

	rename_nodes_in("sluice.node_state_data", args);
	rename_nodes_in("sluice.file_data", args);
}
