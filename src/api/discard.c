/*
 * discard.c
 *	  sluice.discard().
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/arguments.h"
#include "catalog/discard.h"

PG_FUNCTION_INFO_V1(sluice_discard);

Datum
sluice_discard(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("sluice.discard()");
	PG_RETURN_INT64(discard_rejects(runs_fetch(argument_int64(fcinfo, 0, "run_id")), argument_text_or_null(fcinfo, 1),
									argument_text_or_null(fcinfo, 2)));
}
