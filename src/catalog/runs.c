/*
 * runs.c
 *	  The rows of sluice.runs.
 */
#include "postgres.h"

#include "commands/sequence.h"
#include "miscadmin.h"

#include "catalog/access.h"
#include "catalog/runs.h"
#include "core/graph_settings.h"
#include "core/locks.h"

const char *const run_mode_names[] = {"incremental", "full", NULL};

int64
runs_next_id(void)
{
	return nextval_internal(catalog_relid("run_ids"), false);
}

void
runs_report_missing(int64 run_id)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("run %lld does not exist", (long long) run_id),
			errhint("The view sluice.runs shows the runs that you may use."));
}

RunRecord *
runs_fetch(int64 run_id)
{
	SluiceBatch *rows =
		catalog_query("SELECT graph, definition, owner, search_path, time_zone, params, mode = 'full', dry_run,"
					  " coalesce(reject_table::oid, 0), status, started_at, finished_at, first_run,"
					  " CASE installation WHEN (TABLE sluice.installation_data) THEN first_xid ELSE 0 END,"
					  " committed_iteration, committed_reject, settings"
					  " FROM sluice.run_data WHERE run_id = $1 AND pg_has_role($2, owner, 'USAGE')",
					  arg_int(run_id), arg_role(GetUserId()));
	const Datum *values = rows->values;
	StoredGraph *graph = palloc(sizeof(StoredGraph));
	RunRecord *run = palloc(sizeof(RunRecord));

	if (rows->nrows == 0)
		runs_report_missing(run_id);

	*graph = (StoredGraph){
		.name = rows->nulls[0] ? NULL : TextDatumGetCString(values[0]),
		.definition = DatumGetJsonbPCopy(values[1]),
		.identity = {.role = DatumGetObjectId(values[2]),
					 .search_path = TextDatumGetCString(values[3]),
					 .time_zone = TextDatumGetCString(values[4])},
	};
	graph->identity.settings = graph_settings_complete(DatumGetJsonbPCopy(values[16]), graph->identity.role);
	*run = (RunRecord){
		.run_id = run_id,
		.graph = graph,
		.params = DatumGetJsonbPCopy(values[5]),
		.mode = DatumGetBool(values[6]) ? SLUICE_FULL : SLUICE_INCREMENTAL,
		.dry_run = DatumGetBool(values[7]),
		.reject_table = DatumGetObjectId(values[8]),
		.status = TextDatumGetCString(values[9]),
		.started_at = DatumGetTimestampTz(values[10]),
		.finished_at = DatumGetTimestampTz(values[11]),
		.lineage = {.first_run = DatumGetInt64(values[12]),
					.first_xid = FullTransactionIdFromU64(DatumGetInt64(values[13]))},
		.committed_iteration = DatumGetInt64(values[14]),
		.committed_reject = DatumGetInt64(values[15]),
	};
	return run;
}

void
runs_store(const RunRecord *run)
{
	const Identity *identity = &run->graph->identity;

	catalog_query(
		"INSERT INTO sluice.run_data (run_id, status, error, rows_read, rows_written, rows_dropped, rows_rejected,"
		" started_at, finished_at, elapsed, graph, definition, params, mode, dry_run, owner, search_path, time_zone,"
		" reject_table, replay_of, first_run, first_xid, mode_reason, schedule, attempt, settings, installation)"
		" VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9 - $8, $10, $11, $12, $13, $14, $15, $16, $17, $18, nullif($19, 0), $20, $21, $22, $23, $24, $25,"
		" (TABLE sluice.installation_data))"
		" ON CONFLICT (run_id) DO UPDATE SET status = $2, error = $3, rows_read = $4, rows_written = $5, rows_dropped = $6,"
		" rows_rejected = $7, started_at = $8, finished_at = $9, elapsed = $9 - $8, definition = $11, params = $12, mode = $13,"
		" owner = $15, search_path = $16, time_zone = $17, reject_table = $18, first_run = $20, first_xid = $21, mode_reason = $22,"
		" settings = $25, installation = excluded.installation",
		arg_int(run->run_id), arg_text(run->status), arg_text(run->error), arg_int(run->rows_read),
		arg_int(run->rows_written), arg_int(run->rows_dropped), arg_int(run->rows_rejected), arg_time(run->started_at),
		(CatalogArg){TIMESTAMPTZOID, TimestampTzGetDatum(run->finished_at), run->finished_at == 0},
		arg_text(run->graph->name), arg_jsonb(run->graph->definition), arg_jsonb(run->params),
		arg_text(run_mode_names[run->mode]), arg_bool(run->dry_run), arg_role(identity->role),
		arg_text(identity->search_path), arg_text(identity->time_zone), arg_table(run->reject_table),
		arg_int(run->replay_of), arg_int(run->lineage.first_run),
		arg_int(U64FromFullTransactionId(run->lineage.first_xid)), arg_text(run->mode_reason), arg_text(run->schedule),
		arg_int(run->attempt), arg_jsonb(identity->settings));
}

void
runs_store_progress(const RunRecord *run)
{
	catalog_query(
		"UPDATE sluice.run_data SET rows_read = $2, rows_written = $3, rows_dropped = $4, rows_rejected = $5,"
		" committed_iteration = $6, committed_reject = $7, mode = $8, mode_reason = coalesce($9, mode_reason) WHERE run_id = $1",
		arg_int(run->run_id), arg_int(run->rows_read), arg_int(run->rows_written), arg_int(run->rows_dropped),
		arg_int(run->rows_rejected), arg_int(run->committed_iteration), arg_int(run->committed_reject),
		arg_text(run_mode_names[run->mode]), arg_text(run->mode_reason));
}

void
runs_lock_commits(int64 run_id)
{
	LOCKTAG tag = lock_tag(LOCK_COMMITS, run_id);

	(void) LockAcquire(&tag, ExclusiveLock, false, false);
}

void
runs_forget(int64 run_id)
{
	catalog_query("DELETE FROM sluice.run_data WHERE run_id = $1", arg_int(run_id));
}
