/*
 * purge.c
 *	  Forget old runs.
 *
 * Only rows of run_data are deleted here.  Whatever else belongs to a run
 * references it with ON DELETE CASCADE.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/access.h"
#include "catalog/owners.h"
#include "catalog/purge.h"

#define OLD_RUNS "FROM sluice.run_data r WHERE pg_has_role($1, owner, 'USAGE') AND finished_at < $2"
#define DELETE_OLD_RUNS(condition) "WITH gone AS (DELETE " OLD_RUNS " AND " condition " RETURNING 1) SELECT count(*) FROM gone"

static int64
count_of(const SluiceBatch *result)
{
	return DatumGetInt64(result->values[0]);
}

/* Only a run's owner may look into its reject table.  If it no longer can, the run stays. */
static int64
purge_settled_in_user_tables(TimestampTz before)
{
	SluiceBatch *tables = catalog_query("SELECT reject_table, owner, min(search_path), min(time_zone), array_agg(run_id) " OLD_RUNS
										" AND owner <> 0 AND has_table_privilege(owner, reject_table, 'SELECT') GROUP BY reject_table, owner",
										arg_role(GetUserId()), arg_time(before));
	int64 count = 0;

	for (int row = 0; row < tables->nrows; row++)
	{
		Datum *values = sluice_row_values(tables, row);
		char *table = catalog_table_name(DatumGetObjectId(values[0]));
		Identity owner = {.role = DatumGetObjectId(values[1]), .search_path = TextDatumGetCString(values[2]), .time_zone = TextDatumGetCString(values[3])};
		SluiceBatch *settled;

		if (table == NULL)
			continue;
		settled = catalog_execute_as(&owner,
									 psprintf("SELECT ARRAY(SELECT pg_catalog.unnest($1)"
											  " EXCEPT SELECT run_id::bigint FROM %s WHERE replayed_by IS NULL)",
											  table),
									 (const CatalogArg[]){{INT8ARRAYOID, values[4], false}, {0}}, NULL);
		count += count_of(catalog_query(DELETE_OLD_RUNS("run_id = ANY ($3)"),
										arg_role(GetUserId()), arg_time(before), {INT8ARRAYOID, settled->values[0], false}));
	}
	return count;
}

int64
purge_runs(TimestampTz before, bool open_rejects)
{
	int64 count;

	owners_forget_dropped();
	count = open_rejects ? 0 : purge_settled_in_user_tables(before);
	return count + count_of(catalog_query(DELETE_OLD_RUNS("($3 OR NOT EXISTS (SELECT FROM pg_class WHERE oid = r.reject_table)"
														  " AND NOT EXISTS (SELECT FROM sluice.reject_data"
														  " WHERE run_id = r.run_id AND replayed_by IS NULL))"),
										  arg_role(GetUserId()), arg_time(before), arg_bool(open_rejects)));
}
