/*
 * release.c
 *	  sluice.release(), for all that is held and for one run.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/arguments.h"
#include "catalog/held.h"
#include "worker/launcher.h"

PG_FUNCTION_INFO_V1(sluice_release);
PG_FUNCTION_INFO_V1(sluice_release_run);

Datum
sluice_release(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("sluice.release()");
	launcher_wake_at_commit();
	PG_RETURN_INT64(held_release_all());
}

Datum
sluice_release_run(PG_FUNCTION_ARGS)
{
	const RunRecord *run;

	PreventCommandIfReadOnly("sluice.release()");
	run = runs_fetch(argument_int64(fcinfo, 0, "run_id"));
	launcher_wake_at_commit();
	PG_RETURN_BOOL(held_release_run(run->run_id));
}
