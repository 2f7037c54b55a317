/*
 * run.c
 *	  sluice.run(), sluice.load() and sluice.param().
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/arguments.h"
#include "api/load.h"
#include "graph/debug.h"
#include "engine/engine.h"

PG_FUNCTION_INFO_V1(sluice_run);
PG_FUNCTION_INFO_V1(sluice_load);
PG_FUNCTION_INFO_V1(sluice_param);

Datum
sluice_run(PG_FUNCTION_ARGS)
{
	RunRequest request = request_for_graph(argument_text(fcinfo, 0, "graph"));
	RunRecord record;

	request.params = argument_object(fcinfo, 1, "params");
	request.mode = argument_choice(fcinfo, 2, "mode", run_mode_names);
	request.raise = argument_choice(fcinfo, 3, "on_failure", on_failure_names) == ON_FAILURE_RAISE;
	request.dry_run = argument_bool(fcinfo, 4, "dry_run");
	if (!PG_ARGISNULL(5))
		debug_settings_request(request.graph, PG_GETARG_JSONB_P(5));
	record = run_execute(&request);
	return result_summary(fcinfo, &record);
}

Datum
sluice_load(PG_FUNCTION_ARGS)
{
	char *target = argument_text(fcinfo, 0, "target");
	char *path = argument_text(fcinfo, 1, "path");
	RunRequest request = request_for_file(target, path, argument_object(fcinfo, 2, "options"));
	RunRecord record = run_execute(&request);

	return result_summary(fcinfo, &record);
}

Datum
sluice_param(PG_FUNCTION_ARGS)
{
	char *name = argument_text(fcinfo, 0, "name");
	char *value;

	if (run_current_params() == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("sluice.param() can only be called during a run"));
	value = run_read_param(name);
	if (value == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(value));
}
