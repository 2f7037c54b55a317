/*
 * purge.c
 *	  Forget old runs.
 *
 * Whatever belongs to a run references its row of run_data with ON DELETE
 * CASCADE.  Only the fact that it wrote to a table outlasts it, since that keeps
 * the replay of an older record from undoing the write.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"

#include "catalog/access.h"
#include "catalog/owners.h"
#include "catalog/purge.h"

#define OLD_RUNS "FROM sluice.run_data r WHERE pg_has_role($1, owner, 'USAGE') AND finished_at < $2"

/* A run and its replays are needed for as long as any of them may have an open reject. */
#define SETTLED_RUNS                                                                                                                \
	"settled AS (SELECT run_id, first_run " OLD_RUNS " AND ($3 OR run_id IN (SELECT unnest($4))"                                    \
	" OR NOT EXISTS (SELECT FROM pg_class WHERE oid = r.reject_table) AND NOT " HAS_OPEN_REJECTS ")),"                              \
	" needed AS (SELECT first_run FROM sluice.run_data r WHERE NOT $3 AND NOT EXISTS (SELECT FROM settled WHERE run_id = r.run_id)" \
	" AND (" HAS_OPEN_REJECTS " OR rows_rejected > 0 AND EXISTS (SELECT FROM pg_class WHERE oid = r.reject_table)))"
#define HAS_OPEN_REJECTS "EXISTS (SELECT FROM sluice.reject_data WHERE run_id = r.run_id AND replayed_by IS NULL)"

/* What a run has written passes to a replay of it that stays, and is otherwise noted for the tables alone. */
#define KEEP_WRITES                                                                                                                          \
	"writes AS (SELECT n.ctid AS place, target, first_run, heir FROM sluice.node_data n JOIN gone USING (run_id)"                            \
	" LEFT JOIN (SELECT first_run, max(run_id) AS heir FROM sluice.run_data r"                                                               \
	" WHERE NOT EXISTS (SELECT FROM gone WHERE run_id = r.run_id) GROUP BY first_run) AS heirs USING (first_run) WHERE target IS NOT NULL)," \
	" passed AS (UPDATE sluice.node_data SET run_id = heir FROM writes WHERE ctid = place AND heir IS NOT NULL),"                            \
	" noted AS (INSERT INTO sluice.node_data (iteration, node, target, deleted, end_xid, purged_run)"                                        \
	" SELECT 0, '', target, false, 0, max(first_run) FROM writes WHERE heir IS NULL GROUP BY target)"

/* Only a run's owner may look into its reject table.  If it no longer can, the run stays. */
static Datum
add_settled_in_user_tables(Datum runs, TimestampTz before)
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
		SluiceBatch *settled;

		if (table == NULL)
			continue;
		settled = catalog_execute_as(&owner,
									 psprintf("SELECT ARRAY(SELECT pg_catalog.unnest($1)"
											  " EXCEPT SELECT run_id::bigint FROM %s WHERE replayed_by IS NULL)",
											  table),
									 (const CatalogArg[]){{INT8ARRAYOID, values[4], false}, {0}}, NULL);
		runs = DirectFunctionCall2(array_cat, runs, settled->values[0]);
	}
	return runs;
}

/* A table needs only its last such note, and none once it is gone or no earlier run is left. */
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

int64
purge_runs(TimestampTz before, bool open_rejects)
{
	Datum settled = PointerGetDatum(construct_empty_array(INT8OID));
	SluiceBatch *count;

	owners_forget_dropped();
	if (!open_rejects)
		settled = add_settled_in_user_tables(settled, before);
	count = catalog_query(
		"WITH " SETTLED_RUNS ", gone AS (DELETE FROM sluice.run_data WHERE run_id IN"
		" (SELECT run_id FROM settled s WHERE NOT EXISTS (SELECT FROM needed WHERE first_run = s.first_run))"
		" RETURNING run_id, first_run), " KEEP_WRITES " SELECT count(*) FROM gone",
		arg_role(GetUserId()), arg_time(before), arg_bool(open_rejects), {INT8ARRAYOID, settled, false});
	forget_needless_writers();
	return DatumGetInt64(count->values[0]);
}
