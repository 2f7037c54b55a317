/*
 * held.c
 *	  Release schedules and queued runs that have come from another database.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/access.h"
#include "catalog/held.h"

#define RELEASE(table, condition)                                                                                      \
	"UPDATE sluice." table " SET home = " THIS_HOME " WHERE home IS DISTINCT FROM " THIS_HOME " AND " condition        \
	" RETURNING true"

int64
held_release_all(void)
{
	CatalogArg role = arg_role(GetUserId());
	int64 schedules =
		catalog_query(RELEASE("schedule_data", "reason IS NULL AND pg_has_role($1, owner, 'USAGE')"), role)->nrows;

	return schedules +
		   catalog_query(RELEASE("run_data", "status = 'queued' AND pg_has_role($1, owner, 'USAGE')"), role)->nrows;
}

bool
held_release_run(int64 run_id)
{
	return catalog_query(RELEASE("run_data", "status = 'queued' AND run_id = $1"), arg_int(run_id))->nrows > 0;
}

bool
held_release_schedule(const char *name)
{
	return catalog_query(RELEASE("schedule_data", "name = $1"), arg_text(name))->nrows > 0;
}
