/*
 * cron_test.c
 *	  Call the search for a schedule's next start at any moment.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "worker/schedule_spec.h"

PG_FUNCTION_INFO_V1(next_start);

/* next_start(spec text, time_zone text, origin timestamptz, after timestamptz) */
Datum
next_start(PG_FUNCTION_ARGS)
{
	StoredSchedule schedule = {
		.spec = text_to_cstring(PG_GETARG_TEXT_PP(0)),
		.time_zone = text_to_cstring(PG_GETARG_TEXT_PP(1)),
		.origin = PG_GETARG_TIMESTAMPTZ(2),
	};

	PG_RETURN_TIMESTAMPTZ(schedule_next_start(&schedule, PG_GETARG_TIMESTAMPTZ(3)));
}
