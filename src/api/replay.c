/*
 * replay.c
 *	  sluice.replay() and sluice.set_replay_options().
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/arguments.h"

PG_FUNCTION_INFO_V1(sluice_replay);
PG_FUNCTION_INFO_V1(sluice_set_replay_options);

Datum
sluice_replay(PG_FUNCTION_ARGS)
{
	RunRequest request;
	RunRecord record;

	PreventCommandIfReadOnly("sluice.replay()");
	request = replay_request(argument_int64(fcinfo, 0, "run_id"));
	request.raise = argument_choice(fcinfo, 1, "on_failure", on_failure_names) == ON_FAILURE_RAISE;
	record = run_execute(&request);
	return result_summary(fcinfo, &record);
}

Datum
sluice_set_replay_options(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("sluice.set_replay_options()");
	replay_set_options(argument_int64(fcinfo, 0, "run_id"), argument_object(fcinfo, 1, "options"));
	PG_RETURN_VOID();
}
