/*
 * reject_funcs.c
 *	  The functions that replay and discard rejects.
 */
#include "postgres.h"

#include "catalog/rejects.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "api/arguments.h"
#include "core/document.h"
#include "core/guard.h"
#include "table/match_key.h"
#include "table/replay_conflicts.h"
#include "executor/replay/replay.h"

PG_FUNCTION_INFO_V1(sluice_replay);
PG_FUNCTION_INFO_V1(sluice_set_replay_options);
PG_FUNCTION_INFO_V1(sluice_discard);
PG_FUNCTION_INFO_V1(sluice_describe_keys);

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

Datum
sluice_discard(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("sluice.discard()");
	PG_RETURN_INT64(discard_rejects(runs_fetch(argument_int64(fcinfo, 0, "run_id")), argument_text_or_null(fcinfo, 1),
									argument_text_or_null(fcinfo, 2)));
}

#define MAX_DESCRIBED_ROWS 4000000

typedef struct KeyRequest
{
	Identity identity;
	Oid table;
	List *key;
	Jsonb *description;
} KeyRequest;

static void
describe_keys(void *arg)
{
	KeyRequest *request = arg;
	Target *target = target_open(
		makeRangeVar(get_namespace_name(get_rel_namespace(request->table)), get_rel_name(request->table), -1),
		WRITE_UPSERT);

	target->key = match_key_create(target, request->key);
	if (replay_conflicts_obstacle(target) == NULL)
		request->description = saved_keys_describe(target, MAX_DESCRIBED_ROWS, &(RejectedKeys){0});
	target_close(target);
}

static void
describe_as_owner(void *arg)
{
	as_identity(&((KeyRequest *) arg)->identity, describe_keys, arg);
}

/*
 * Describe the keys of an upsert's table, for a run of 0.1.0, which did not do so itself.  Returns NULL if the
 * upsert could no longer run, which must not fail the update.
 *
 * Only the script that updates from 0.1.0 declares this function.  It cannot read the table in SQL, since that
 * might run a user's code as a superuser.
 */
Datum
sluice_describe_keys(PG_FUNCTION_ARGS)
{
	KeyRequest request = {
		.identity =
			{
				.role = DatumGetObjectId(argument_datum(fcinfo, 0, "owner")),
				.search_path = argument_text(fcinfo, 1, "search_path"),
				.time_zone = argument_text(fcinfo, 2, "time_zone"),
				.settings = doc_parse("{}"),
			},
		.table = DatumGetObjectId(argument_datum(fcinfo, 3, "target")),
	};
	Jsonb *key = PG_ARGISNULL(4) ? NULL : PG_GETARG_JSONB_P(4);
	ErrorData *error;
	ListCell *cell;

	if (get_rel_name(request.table) == NULL)
		PG_RETURN_NULL();
	if (key != NULL && doc_type(key) != jbvNull)
		foreach(cell, doc_type(key) == jbvArray ? doc_elements(key) : list_make1(key))
			request.key = lappend(request.key, doc_text(lfirst(cell)));

	error = guard_all(describe_as_owner, &request);
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (error != NULL || request.description == NULL)
		PG_RETURN_NULL();
	PG_RETURN_JSONB_P(request.description);
}
