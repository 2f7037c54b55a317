/*
 * schedules.c
 *	  Stored schedules, and the runs that they fire.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/access.h"
#include "catalog/run_queue.h"
#include "catalog/schedules.h"
#include "core/text.h"

#define SELECT_SCHEDULE                                                                                                \
	"SELECT name, owner, graph, spec, params, time_zone, retries, timeout, origin,"                                    \
	" next_run_at, reason, attempt, last_run_id, run_floor FROM sluice.schedule_data WHERE name = $1"

static StoredSchedule *
schedule_from(const SluiceBatch *rows)
{
	const Datum *values = rows->values;
	StoredSchedule *schedule;

	if (rows->nrows == 0)
		return NULL;
	schedule = palloc(sizeof(StoredSchedule));
	*schedule = (StoredSchedule){
		.name = TextDatumGetCString(values[0]),
		.owner = DatumGetObjectId(values[1]),
		.graph = TextDatumGetCString(values[2]),
		.spec = TextDatumGetCString(values[3]),
		.params = DatumGetJsonbPCopy(values[4]),
		.time_zone = TextDatumGetCString(values[5]),
		.retries = DatumGetInt32(values[6]),
		.timeout = rows->nulls[7] ? NULL : DatumGetIntervalP(values[7]),
		.origin = DatumGetTimestampTz(values[8]),
		.next_run_at = DatumGetTimestampTz(values[9]),
		.reason = rows->nulls[10] ? NULL : TextDatumGetCString(values[10]),
		.attempt = DatumGetInt32(values[11]),
		.last_run_id = DatumGetInt64(values[12]),
		.run_floor = DatumGetInt64(values[13]),
	};
	return schedule;
}

/* Fetch and lock a schedule.  One whose owner's privileges the current user lacks counts as missing. */
StoredSchedule *
schedules_fetch(const char *name, bool missing_ok)
{
	StoredSchedule *schedule = schedule_from(catalog_query(
		SELECT_SCHEDULE " AND pg_has_role($2, owner, 'USAGE') FOR UPDATE", arg_text(name), arg_role(GetUserId())));

	if (schedule == NULL && !missing_ok)
	{
		List *names = catalog_visible_names("schedule_data");

		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("schedule \"%s\" does not exist", text_excerpt(name, strlen(name))),
				errhint_nearest(name, names));
	}
	return schedule;
}

/* Fetch and lock any role's schedule.  Returns NULL if it is missing, or another transaction has locked it. */
StoredSchedule *
schedules_fetch_unless_locked(const char *name)
{
	return schedule_from(catalog_query(SELECT_SCHEDULE " FOR UPDATE SKIP LOCKED", arg_text(name)));
}

/* Return a ScheduleStart for each schedule that is due some time or under way, and not held; the earliest first. */
List *
schedules_starts(void)
{
	SluiceBatch *rows =
		catalog_query("SELECT name, CASE run_floor WHEN 0 THEN next_run_at ELSE '-infinity' END"
					  " FROM sluice.schedule_data WHERE (next_run_at < $1 OR run_floor <> 0) AND home = " THIS_DATABASE
					  " ORDER BY 2, 1",
					  arg_time(DT_NOEND));
	List *starts = NIL;

	for (int row = 0; row < rows->nrows; row++)
	{
		const Datum *values = sluice_row_values(rows, row);
		ScheduleStart *start = palloc(sizeof(ScheduleStart));

		*start = (ScheduleStart){TextDatumGetCString(values[0]), DatumGetTimestampTz(values[1])};
		starts = lappend(starts, start);
	}
	return starts;
}

/* Store a schedule's definition.  Any existing one of that name must have the owner "replaces". */
void
schedules_store(const StoredSchedule *schedule, Oid replaces)
{
	SluiceBatch *stored = catalog_query(
		"INSERT INTO sluice.schedule_data AS s"
		" (name, owner, graph, spec, params, time_zone, retries, timeout, origin, next_run_at, home)"
		" VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, " THIS_DATABASE ")"
		" ON CONFLICT (name) DO UPDATE SET owner = $2, graph = $3, spec = $4, params = $5, time_zone = $6,"
		" retries = $7, timeout = $8, origin = $9, next_run_at = $10, reason = NULL, attempt = 1, home = excluded.home"
		" WHERE s.owner = $11 RETURNING true",
		arg_text(schedule->name), arg_role(schedule->owner), arg_text(schedule->graph), arg_text(schedule->spec),
		arg_jsonb(schedule->params), arg_text(schedule->time_zone), arg_int(schedule->retries),
		{INTERVALOID, PointerGetDatum(schedule->timeout), schedule->timeout == NULL}, arg_time(schedule->origin),
		arg_time(schedule->next_run_at), arg_role(replaces));

	if (stored->nrows == 0)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("schedule \"%s\" already exists", schedule->name),
				errdetail("It belongs to another role."));
}

void
schedules_store_state(const StoredSchedule *schedule)
{
	catalog_query(
		"UPDATE sluice.schedule_data SET next_run_at = $2, reason = $3, attempt = $4, last_run_id = $5, run_floor = $6 WHERE name = $1",
		arg_text(schedule->name), arg_time(schedule->next_run_at), arg_text(schedule->reason),
		arg_int(schedule->attempt), arg_int(schedule->last_run_id), arg_int(schedule->run_floor));
}

void
schedules_delete(const char *name)
{
	catalog_query("DELETE FROM sluice.schedule_data WHERE name = $1", arg_text(name));
}

bool
schedules_zone_exists(const char *name)
{
	return catalog_query("SELECT true FROM pg_timezone_names WHERE lower(name COLLATE \"C\") = lower($1 COLLATE \"C\")",
						 arg_text(name))
			   ->nrows > 0;
}

/* Return a lower bound for the id of a run that starts now. */
int64
schedules_run_floor(void)
{
	return DatumGetInt64(
		catalog_execute("SELECT coalesce(max(run_id), 0) + 1 FROM sluice.run_data", NO_ARGS)->values[0]);
}

/* Return the run that the attempt under way has recorded, or 0. */
int64
schedules_find_run(const StoredSchedule *schedule)
{
	return DatumGetInt64(
		catalog_query("SELECT coalesce(max(run_id), 0) FROM sluice.run_data WHERE run_id >= $1 AND schedule = $2",
					  arg_int(schedule->run_floor), arg_text(schedule->name))
			->values[0]);
}

void
schedules_fail_run(int64 run_id, const char *error)
{
	catalog_query("UPDATE sluice.run_data SET status = 'failed', error = $2, finished_at = coalesce(finished_at, $3),"
				  " elapsed = coalesce(elapsed, $3 - started_at) WHERE run_id = $1",
				  arg_int(run_id), arg_text(error), arg_time(GetCurrentTimestamp()));
}

/* Note that another run would make the writes of this consumer again. */
void
schedules_add_repeated_node(int64 run_id, const char *node)
{
	catalog_query("UPDATE sluice.run_data SET repeated_nodes = repeated_nodes || $2 WHERE run_id = $1", arg_int(run_id),
				  arg_text(node));
}

/* Has such a consumer of a failed run committed rows?  If so, store with the run why it is not retried. */
bool
schedules_refuse_retry(int64 run_id)
{
	SluiceBatch *rows = catalog_query(
		"UPDATE sluice.run_data r SET reason = format($2, node) FROM sluice.node_stat_data n"
		" WHERE r.run_id = $1 AND n.run_id = $1 AND node = ANY (repeated_nodes) AND rows_passed > 0 RETURNING true",
		arg_int(run_id),
		arg_text("not retried, because node \"%s\" would write the records of the committed iterations again;"
				 " make its source incremental, or give it the mode \"upsert\" or \"skip\""));

	return rows->nrows > 0;
}
