/*
 * background.c
 *	  sluice.submit() and sluice.wait().
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "tcop/utility.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "api/arguments.h"
#include "catalog/queue.h"
#include "graph/params.h"
#include "worker/launcher.h"
#include "worker/queue_locks.h"

/* wait() looks often at first, for the sake of short runs. */
#define FIRST_POLL_MS 2
#define LONGEST_POLL_MS 100

/* How often wait() asks for a worker while its run has none. */
#define REMINDER_MS 1000

PG_FUNCTION_INFO_V1(sluice_submit);
PG_FUNCTION_INFO_V1(sluice_wait);

Datum
sluice_submit(PG_FUNCTION_ARGS)
{
	char *name = argument_text(fcinfo, 0, "graph");
	Jsonb *params = argument_object(fcinfo, 1, "params");
	SluiceMode mode = argument_choice(fcinfo, 2, "mode", run_mode_names);
	RunRequest request;

	PreventCommandIfReadOnly("sluice.submit()");
	if (graph_text_is_definition(name))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("only a stored graph can run in the background"),
				errhint("Store the definition with sluice.create_graph(), and submit its name."));
	request = request_for_graph(name);
	params = params_bind(request.graph->params, params);
	launcher_wake_at_commit();
	PG_RETURN_INT64(run_queue_add(request.stored, params, mode));
}

static TimestampTz
argument_deadline(FunctionCallInfo fcinfo, int position)
{
	if (PG_ARGISNULL(position))
		return DT_NOEND;
	return DatumGetTimestampTz(DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(GetCurrentTimestamp()),
												   PG_GETARG_DATUM(position)));
}

/* Allocates in the current memory context, which it resets between looks. */
static RunRecord
await_run(int64 run_id, TimestampTz deadline)
{
	TimestampTz reminded_at = GetCurrentTimestamp();

	for (long poll = FIRST_POLL_MS;; poll = Min(poll + poll / 2, LONGEST_POLL_MS))
	{
		AwaitedRun run = run_queue_look_up(run_id);
		bool queued = strcmp(run.summary.status, "queued") == 0;
		TimestampTz now = GetCurrentTimestamp();

		if (!queued && strcmp(run.summary.status, "running") != 0)
			return run.summary;
		if (run.uncommitted)
			ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
					errmsg("cannot wait for run %lld in the transaction that submitted it", (long long) run_id),
					errhint("The run starts when this transaction commits."));
		if (run.held && deadline == DT_NOEND)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot wait for run %lld, which is held", (long long) run_id),
					errdetail("The database was restored or copied after the run was submitted."),
					errhint("Let it start with sluice.release(), or cancel it."));
		if (now >= deadline)
			return run.summary;

		/* Without a launcher, nobody else may be left to start the run or to declare it lost. */
		if (TimestampDifferenceExceeds(reminded_at, now, REMINDER_MS) && !RecoveryInProgress())
		{
			if (queued || !worker_is_alive(run.pid))
				launcher_wake();
			reminded_at = now;
		}

		MemoryContextReset(CurrentMemoryContext);
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, poll, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

Datum
sluice_wait(PG_FUNCTION_ARGS)
{
	int64 run_id = argument_int64(fcinfo, 0, "run_id");
	TimestampTz deadline = argument_deadline(fcinfo, 1);
	MemoryContext caller;
	RunRecord summary;

	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot wait for a run at an isolation level above READ COMMITTED"),
				errdetail("The transaction's snapshot would never show the end of the run."));

	caller = MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "sluice wait", ALLOCSET_SMALL_SIZES));
	summary = await_run(run_id, deadline);
	MemoryContextSwitchTo(caller);
	return result_summary(fcinfo, &summary);
}
