/*
 * scheduler.c
 *	  Fire the schedules of the database that a worker is connected to.
 *
 * A worker holds a schedule's lock for as long as an attempt lasts, so no two attempts
 * overlap.  The attempt is also marked in the schedule's row before it begins.  A mark
 * without a lock therefore shows that the worker was lost.  Such a schedule is due at
 * once, and the next worker to lock it ends the lost attempt.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "catalog/runs.h"
#include "compat.h"
#include "core/transaction.h"
#include "executor/run.h"
#include "settings.h"
#include "worker/schedule_spec.h"
#include "worker/scheduler.h"

#define FIRST_BACKOFF_SECONDS 10
#define MAX_BACKOFF_SECONDS SECS_PER_HOUR

/* How soon to look again at a schedule that a user's open transaction has changed. */
#define LOCKED_ROW_DELAY USECS_PER_SEC

struct Schedule
{
	MemoryContext context;
	StoredSchedule *stored; /* as it was when the attempt began */
	StoredGraph *graph;
};

/* Return the time that schedules go by.  A test can stop it, and move it by reloading the configuration. */
TimestampTz
clock_now(void)
{
	double stopped_at = test_settings().clock;

	return stopped_at > 0 ? time_t_to_timestamptz((pg_time_t) stopped_at) : GetCurrentTimestamp();
}

static bool
try_lock(const char *name, LOCKMODE mode)
{
	LOCKTAG tag = lock_tag_named(LOCK_SCHEDULE, name);

	return LockAcquire(&tag, mode, true, true) != LOCKACQUIRE_NOT_AVAIL;
}

static void
unlock(const char *name, LOCKMODE mode)
{
	LOCKTAG tag = lock_tag_named(LOCK_SCHEDULE, name);

	LockRelease(&tag, mode, true);
}

static bool
is_running(const char *name)
{
	if (!try_lock(name, ShareLock))
		return true;
	unlock(name, ShareLock);
	return false;
}

/* Fetch a schedule's graph, or raise an error that says why the schedule can no longer run. */
StoredGraph *
scheduler_graph(const StoredSchedule *schedule)
{
	StoredGraph *graph;

	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(schedule->owner)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the schedule's owner no longer exists"));
	graph = graphs_fetch(schedule->graph, false);
	if (graph->identity.role != schedule->owner)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("graph \"%s\" now belongs to another role", schedule->graph));
	return graph;
}

void
scheduler_switch_off(StoredSchedule *schedule, const char *reason)
{
	schedule->reason = reason;
	schedule->next_run_at = DT_NOEND;
	schedules_store_state(schedule);
}

/*
 * Return the next start by clock_now(), or DT_NOEND.  This leaves out the schedules that are
 * running, so their workers must ask again when they end.  Call it outside a transaction.
 */
TimestampTz
scheduler_next_start(void)
{
	MemoryContext caller = CurrentMemoryContext;
	TimestampTz now = clock_now();
	TimestampTz next = DT_NOEND;

	transaction_begin();
	MemoryContextSwitchTo(CurTransactionContext);
	foreach_ptr(ScheduleStart, start, schedules_starts())
	{
		if (start->at >= next)
			break;
		if (start->at > now)
			next = start->at;
		else if (!is_running(start->name))
			next = schedules_fetch_unless_locked(start->name) ? now : now + LOCKED_ROW_DELAY;
		if (next == now)
			break;
	}
	MemoryContextSwitchTo(caller);
	transaction_commit();
	return next;
}

static bool
has_status(int64 run_id, const char *status)
{
	return run_id != 0 && strcmp(runs_fetch(run_id)->status, status) == 0;
}

static int64
add_failed_run(const Schedule *schedule, const char *error)
{
	RunRecord run = {
		.run_id = runs_next_id(),
		.graph = schedule->graph,
		.params = schedule->stored->params,
		.schedule = schedule->stored->name,
		.attempt = schedule->stored->attempt,
		.status = "failed",
		.error = error,
		.started_at = GetCurrentTimestamp(),
	};

	run.finished_at = run.started_at;
	run.replay_info.first_run = run.run_id;
	runs_store(&run);
	return run.run_id;
}

/*
 * Record that the attempt was cut off, and return its run's id.  An outcome that the run did record
 * is kept, since a success must not be done again.
 */
static int64
record_interruption(const Schedule *schedule, const char *error)
{
	int64 run_id = schedules_find_run(schedule->stored);

	if (has_status(run_id, "running"))
		schedules_fail_run(run_id, error);
	else if (run_id == 0 && schedule->graph)
		run_id = add_failed_run(schedule, error);
	else
		return run_id;
	notify_run_ended(run_id);
	return run_id;
}

/*
 * End the attempt under way, and plan a retry if it failed.  If the next regular start comes
 * sooner, that is the retry.
 */
static void
end_attempt(StoredSchedule *schedule, int64 run_id)
{
	if (has_status(run_id, "failed") && schedule->attempt <= schedule->retries && schedule->reason == NULL &&
		!schedules_refuse_retry(run_id))
	{
		double backoff = Min(ldexp(FIRST_BACKOFF_SECONDS, schedule->attempt - 1), MAX_BACKOFF_SECONDS);
		TimestampTz retry_at = clock_now() + (int64) backoff * USECS_PER_SEC;

		schedule->next_run_at = Min(schedule->next_run_at, retry_at);
		schedule->attempt++;
	}
	else
		schedule->attempt = 1;
	if (run_id != 0)
		schedule->last_run_id = run_id;
	schedule->run_floor = 0;
	schedules_store_state(schedule);
}

static void
check_schedule(void *arg)
{
	Schedule *schedule = arg;

	schedule_next_start(schedule->stored, clock_now());
	schedule->graph = scheduler_graph(schedule->stored);
}

/* Returns false if the schedule turns out not to be due, or can no longer run. */
static bool
begin_attempt(Schedule *schedule, const char *name)
{
	StoredSchedule *stored = schedules_fetch_unless_locked(name);
	ErrorData *error;

	if (stored == NULL)
		return false;
	*schedule = (Schedule){.context = schedule->context, .stored = stored};
	error = guard_all(check_schedule, schedule);
	if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (stored->run_floor != 0)
		end_attempt(stored, record_interruption(schedule, "the run was cut off by a crash or shutdown"));
	if (stored->next_run_at > clock_now())
		return false;
	if (error)
	{
		ereport(LOG, errmsg("sluice switched schedule \"%s\" off: %s", name, error->message));
		scheduler_switch_off(stored, error->message);
		return false;
	}

	stored->next_run_at = schedule_next_start(stored, clock_now());
	stored->run_floor = schedules_run_floor();
	schedules_store_state(stored);
	return true;
}

/* Outside a transaction, lock a schedule that is due and begin its attempt, or return NULL. */
Schedule *
scheduler_lock_due(void)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "sluice schedule", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Schedule *schedule = palloc0(sizeof(Schedule));
	bool locked = false;

	schedule->context = context;
	transaction_begin();
	foreach_ptr(ScheduleStart, start, schedules_starts())
	{
		if (locked || start->at > clock_now())
			break;
		if (!try_lock(start->name, ExclusiveLock))
			continue;
		locked = begin_attempt(schedule, start->name);
		if (!locked)
			unlock(start->name, ExclusiveLock);
	}
	transaction_commit();

	MemoryContextSwitchTo(caller);
	if (locked)
		return schedule;
	MemoryContextDelete(context);
	return NULL;
}

/* This begins and ends in a transaction. */
static void
run_graph(void *arg)
{
	const Schedule *schedule = arg;
	const StoredSchedule *stored = schedule->stored;
	RunRequest request = {
		.stored = schedule->graph,
		.graph = graph_parse(schedule->graph->definition),
		.params = stored->params,
		.schedule = stored->name,
		.attempt = stored->attempt,
	};

	transaction_commit();
	if (stored->timeout)
	{
		request.deadline = GetCurrentTimestamp() + (int64) (interval_seconds(stored->timeout) * USECS_PER_SEC);
		enable_timeout_at(STATEMENT_TIMEOUT, request.deadline);
	}
	run_in_background(&request);
	transaction_begin();
}

/* Run what scheduler_lock_due() has returned, set its next start and unlock it.  A failed run raises no error. */
void
scheduler_run(Schedule *schedule)
{
	MemoryContext caller = MemoryContextSwitchTo(schedule->context);
	const StoredSchedule *locked = schedule->stored;
	StoredSchedule *current;
	ErrorData *error;
	int64 run_id;

	transaction_begin();
	error = transaction_guard(run_graph, schedule);

	/* There is nothing left to cancel. */
	disable_timeout(STATEMENT_TIMEOUT, false);
	QueryCancelPending = false;

	run_id = error ? record_interruption(schedule, run_describe_failure(error)) : schedules_find_run(locked);

	/* Meanwhile it may have been paused, replaced or removed. */
	current = schedules_fetch(locked->name, true);

	/* A test may have moved the clock during the run, when the worker does not reload its configuration. */
	if (test_settings().clock > 0)
		ProcessConfigFile(PGC_SIGHUP);

	if (current && current->run_floor != 0)
	{
		if (current->reason == NULL)
			current->next_run_at = schedule_next_start(current, clock_now());
		end_attempt(current, run_id);
	}
	transaction_commit();

	unlock(locked->name, ExclusiveLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(schedule->context);
}
