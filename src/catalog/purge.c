/*
 * purge.c
 *	  Forget old runs, and roles that have been dropped.
 *
 * Whatever belongs to a run references its row of run_data with ON DELETE CASCADE.  Only the fact
 * that it wrote to a table outlasts it, since that keeps the replay of an older record from undoing
 * the write.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"

#include "catalog/access.h"
#include "catalog/runs.h"

/*
 * Leave the rows of dropped roles without an owner, so that only superusers see them, and delete
 * their grants.  DROP ROLE knows nothing of these rows, and their OID could come to mean another
 * role once the counter wraps around.  The launcher has this called in each database when a role is
 * dropped.
 *
 * A locked row is left for the next time, since a worker that waited would hold up its database's
 * queue.
 */
void
owners_forget_dropped(void)
{
	static const char *const tables[] = {"graph_data", "schedule_data", "run_data"};

	for (int i = 0; i < (int) lengthof(tables); i++)
		catalog_query(
			psprintf("UPDATE sluice.%s SET owner = $1 WHERE ctid = ANY (ARRAY(SELECT ctid FROM sluice.%s"
					 " WHERE owner <> $1 AND owner NOT IN (SELECT oid FROM pg_roles) FOR NO KEY UPDATE SKIP LOCKED))",
					 tables[i], tables[i]),
			arg_role(InvalidOid));
	catalog_execute(
		"DELETE FROM sluice.directory_grant_data WHERE ctid = ANY (ARRAY(SELECT ctid FROM sluice.directory_grant_data"
		" WHERE grantee NOT IN (SELECT oid FROM pg_roles) FOR UPDATE SKIP LOCKED))",
		NO_ARGS);
}

#define OLD_RUNS "FROM sluice.run_data r WHERE pg_has_role($1, owner, 'USAGE') AND finished_at < $2"

/* A run and its replays are needed for as long as any of them may have an open reject. */
#define RESOLVED_RUNS                                                                                                                \
	"resolved AS (SELECT run_id, first_run " OLD_RUNS " AND ($3 OR run_id IN (SELECT unnest($4))"                                    \
	" OR NOT EXISTS (SELECT FROM pg_class WHERE oid = r.reject_table) AND NOT " HAS_OPEN_REJECTS ")),"                               \
	" needed AS (SELECT first_run FROM sluice.run_data r WHERE NOT $3 AND NOT EXISTS (SELECT FROM resolved WHERE run_id = r.run_id)" \
	" AND (" HAS_OPEN_REJECTS " OR rows_rejected > 0 AND EXISTS (SELECT FROM pg_class WHERE oid = r.reject_table)))"
#define HAS_OPEN_REJECTS "EXISTS (SELECT FROM sluice.reject_data WHERE run_id = r.run_id AND replayed_by IS NULL)"

/* The notes of a run's writes pass to a replay of it that stays, or else become notes that belong to no run. */
#define KEEP_WRITES                                                                                                                          \
	"writes AS (SELECT n.ctid AS tid, target, first_run, heir FROM sluice.node_data n JOIN gone USING (run_id)"                              \
	" LEFT JOIN (SELECT first_run, max(run_id) AS heir FROM sluice.run_data r"                                                               \
	" WHERE NOT EXISTS (SELECT FROM gone WHERE run_id = r.run_id) GROUP BY first_run) AS heirs USING (first_run) WHERE target IS NOT NULL)," \
	" passed AS (UPDATE sluice.node_data SET run_id = heir FROM writes WHERE ctid = tid AND heir IS NOT NULL),"                              \
	" noted AS (INSERT INTO sluice.node_data (iteration, node, target, deleted, end_xid, purged_run)"                                        \
	" SELECT 0, '', target, false, 0, max(first_run) FROM writes WHERE heir IS NULL GROUP BY target)"

/*
 * Add to an array of ids the old runs whose own reject tables have no open reject of theirs.  Only
 * a run's owner may look into that table; if it no longer can, the run stays.
 */
static Datum
add_resolved_in_user_tables(Datum runs, TimestampTz before)
{
	SluiceBatch *tables = catalog_query(
		"SELECT reject_table, owner, min(search_path), min(time_zone), array_agg(run_id) " OLD_RUNS
		" AND owner <> 0 AND has_table_privilege(owner, reject_table, 'SELECT') GROUP BY reject_table, owner",
		arg_role(GetUserId()), arg_time(before));

	for (int row = 0; row < tables->nrows; row++)
	{
		Datum *values = sluice_row_values(tables, row);
		char *table = catalog_table_name(DatumGetObjectId(values[0]));
		Identity owner = {.role = DatumGetObjectId(values[1]),
						  .search_path = TextDatumGetCString(values[2]),
						  .time_zone = TextDatumGetCString(values[3])};
		SluiceBatch *resolved;

		if (table == NULL)
			continue;
		resolved = catalog_execute_as(&owner,
									  psprintf("SELECT ARRAY(SELECT pg_catalog.unnest($1)"
											   " EXCEPT SELECT run_id::bigint FROM %s WHERE replayed_by IS NULL)",
											   table),
									  CATALOG_ARGS({INT8ARRAYOID, values[4], false}), NULL);
		runs = DirectFunctionCall2(array_cat, runs, resolved->values[0]);
	}
	return runs;
}

/* A table needs only the last note of a purged writer, and none once it is dropped or no earlier run is left. */
static void
forget_needless_writers(void)
{
	catalog_execute(
		"DELETE FROM sluice.node_data WHERE ctid = ANY (ARRAY(SELECT ctid FROM sluice.node_data n WHERE run_id IS NULL"
		" AND (NOT EXISTS (SELECT FROM pg_class WHERE oid = n.target)"
		" OR (purged_run > (SELECT min(first_run) FROM sluice.run_data)) IS NOT TRUE"
		" OR EXISTS (SELECT FROM sluice.node_data WHERE target = n.target AND run_id IS NULL AND purged_run > n.purged_run))"
		" FOR UPDATE SKIP LOCKED))",
		NO_ARGS);
}

/*
 * Delete the current user's runs that finished before a time, and return how many.  Those with open
 * rejects are deleted only if "open_rejects" is set.
 */
int64
purge_runs(TimestampTz before, bool open_rejects)
{
	Datum resolved = PointerGetDatum(construct_empty_array(INT8OID));
	SluiceBatch *count;

	owners_forget_dropped();
	if (!open_rejects)
		resolved = add_resolved_in_user_tables(resolved, before);
	count = catalog_query(
		"WITH " RESOLVED_RUNS ", gone AS (DELETE FROM sluice.run_data WHERE run_id IN"
		" (SELECT run_id FROM resolved s WHERE NOT EXISTS (SELECT FROM needed WHERE first_run = s.first_run))"
		" RETURNING run_id, first_run), " KEEP_WRITES " SELECT count(*) FROM gone",
		arg_role(GetUserId()), arg_time(before), arg_bool(open_rejects), {INT8ARRAYOID, resolved, false});
	forget_needless_writers();
	return DatumGetInt64(count->values[0]);
}
