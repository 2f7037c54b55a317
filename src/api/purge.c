/*
 * purge.c
 *	  sluice.purge().
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "catalog/purge.h"

PG_FUNCTION_INFO_V1(sluice_purge);

Datum
sluice_purge(PG_FUNCTION_ARGS)
{
	TimestampTz now = GetCurrentTimestamp();
	Datum age = argument_datum(fcinfo, 0, "older_than");
	TimestampTz before =
		DatumGetTimestampTz(DirectFunctionCall2(timestamptz_mi_interval, TimestampTzGetDatum(now), age));

	/* '30 days ago' is negative, and would purge everything. */
	if (before > now)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("\"older_than\" must not be negative"));
	PG_RETURN_INT64(purge_runs(before, argument_bool(fcinfo, 1, "open_rejects")));
}
