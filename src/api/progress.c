/*
 * progress.c
 *	  The rows of sluice.progress, and sluice.cancel().
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "catalog/cancel.h"
#include "core/text.h"
#include "engine/progress.h"

/* A run that a worker is just taking is neither in the queue nor under way. */
#define HANDOVER_MS 500
#define RETRY_MS 2

PG_FUNCTION_INFO_V1(sluice_runs_under_way);
PG_FUNCTION_INFO_V1(sluice_cancel);

Datum
sluice_runs_under_way(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, progress_list())
	{
		const RunProgress *run = lfirst(cell);
		Datum values[] = {
			Int64GetDatum(run->run_id),		  Int32GetDatum(run->pid),
			CStringGetTextDatum(run->graph),  CStringGetTextDatum(text_from_bytes(run->source, strlen(run->source))),
			Int64GetDatum(run->bytes_done),	  Int64GetDatum(run->bytes_total),
			Int64GetDatum(run->rows_read),	  Int64GetDatum(run->rows_rejected),
			Int64GetDatum(run->rows_written), TimestampTzGetDatum(run->started_at),
			ObjectIdGetDatum(run->owner),
		};
		bool nulls[lengthof(values)] = {run->run_id == 0,	   false,
										run->graph[0] == '\0', run->source[0] == '\0',
										run->bytes_done < 0,   run->bytes_total < 0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

Datum
sluice_cancel(PG_FUNCTION_ARGS)
{
	int64 run_id = argument_int64(fcinfo, 0, "run_id");
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), HANDOVER_MS);

	while (!progress_cancel(run_id))
	{
		if (!cancel_is_possible(run_id) || GetCurrentTimestamp() > deadline)
			PG_RETURN_BOOL(false);
		if (cancel_queued(run_id))
			break;
		pg_usleep(RETRY_MS * 1000L);
		CHECK_FOR_INTERRUPTS();
	}
	PG_RETURN_BOOL(true);
}
