/*
 * cancel.c
 *	  Cancel a run that no worker has taken.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/access.h"
#include "catalog/cancel.h"
#include "catalog/notify.h"
#include "catalog/runs.h"

bool
cancel_is_possible(int64 run_id)
{
	SluiceBatch *rows =
		catalog_query("SELECT 1 FROM sluice.run_data"
					  " WHERE run_id = $1 AND status IN ('queued', 'running') AND pg_has_role($2, owner, 'USAGE')",
					  arg_int(run_id), arg_role(GetUserId()));

	return rows->nrows > 0;
}

bool
cancel_queued(int64 run_id)
{
	SluiceBatch *rows = catalog_query(
		"UPDATE sluice.run_data SET status = 'cancelled', error = 'cancelled before it started', finished_at = $2"
		" WHERE run_id = (SELECT run_id FROM sluice.run_data WHERE run_id = $1 AND status = 'queued'"
		" FOR UPDATE SKIP LOCKED) RETURNING 1",
		arg_int(run_id), arg_time(GetCurrentTimestamp()));

	if (rows->nrows > 0)
		notify_run_ended(run_id);
	return rows->nrows > 0;
}
