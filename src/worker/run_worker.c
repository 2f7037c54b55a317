/*
 * run_worker.c
 *	  A process that visits one database, and does at most one run there.
 *
 * No session state can thus pass from one owner's graph to another's.  The
 * worker looks for work as the bootstrap superuser, and the run then makes the
 * session its owner's for good; see core/transaction.c.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/run_queue.h"
#include "catalog/runs.h"
#include "core/transaction.h"
#include "executor/run.h"
#include "settings.h"
#include "worker/launcher.h"
#include "worker/parallel_main.h"
#include "worker/run_worker.h"
#include "worker/scheduler.h"

/* MERGED queue_locks.c: The locks by which the workers of one database know of each other.
 *
 * They are advisory locks, which need no preloading, outlive an abort and end
 * with their process, however that ends. */

static List *held_slots = NIL;

void
lock_queue(void)
{
	LOCKTAG tag = lock_tag(LOCK_QUEUE, 0);

	LockAcquire(&tag, ExclusiveLock, false, false);
}

bool
lock_free_slot(void)
{
	for (int slot = 0; slot < max_run_workers; slot++)
	{
		LOCKTAG tag = lock_tag(LOCK_SLOT, slot);

		if (!list_member_int(held_slots, slot) && LockAcquire(&tag, ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL)
		{
			MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

			held_slots = lappend_int(held_slots, slot);
			MemoryContextSwitchTo(caller);
			return true;
		}
	}
	return false;
}

void
unlock_last_slots(int count)
{
	for (; count > 0; count--)
	{
		LOCKTAG tag = lock_tag(LOCK_SLOT, llast_int(held_slots));

		LockRelease(&tag, ExclusiveLock, true);
		held_slots = list_delete_last(held_slots);
	}
}

void
lock_as_alive(void)
{
	LOCKTAG tag = lock_tag(LOCK_ALIVE, MyProcPid);

	LockAcquire(&tag, ExclusiveLock, true, false);
}

bool
worker_is_alive(int pid)
{
	LOCKTAG tag = lock_tag(LOCK_ALIVE, pid);

	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ShareLock, false);
	return false;
}

/* MERGED run_worker.c */

/* Until the next visit, after one that failed or that had to leave work undone. */
#define AFTER_FAILURE_MS 5000
#define AFTER_CONFLICT_MS 250

#define LOST_RUN "the run was cut off by a server crash or shutdown, or its worker was terminated"

typedef struct Survey
{
	bool has_extension;
	RunRecord *run; /* taken from the queue, or NULL */
	bool more_queued;
} Survey;

/* When this database needs its next visit, were the process to exit now. */
static int next_visit_ms = AFTER_FAILURE_MS;
#define NO_VISIT (-1)

bool
run_worker_start(Oid database, bool checks_roles, BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = {
		.bgw_name = "sluice worker",
		.bgw_type = "sluice worker",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "sluice",
		.bgw_function_name = "sluice_run_worker_main",
		.bgw_main_arg = ObjectIdGetDatum(database),
		.bgw_extra = {(char) checks_roles},
		.bgw_notify_pid = handle ? MyProcPid : 0,
	};

	return RegisterDynamicBackgroundWorker(&worker, handle);
}

/* Without a launcher there is nobody to keep a later appointment. */
static void
request_visit(Oid database, int delay_ms)
{
	if (delay_ms != NO_VISIT && launcher_is_preloaded())
		mailbox_post(database, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay_ms));
	else if (delay_ms == 0)
		run_worker_start(database, false, NULL);
}

/* By now our locks are released, so the next worker finds our slot free and our run lost. */
static void
at_exit(int code, Datum database)
{
	request_visit(DatumGetObjectId(database), next_visit_ms);
}

static void
fail_run_of(int pid, const char *error)
{
	int64 run_id = run_queue_fail_running(pid, error);

	if (run_id != 0)
		notify_run_ended(run_id);
}

/* This comes before we count as alive, since a lost worker may have had our pid. */
static void
fail_lost_runs(void)
{
	List *pids = run_queue_running_pids();
	ListCell *cell;

	foreach(cell, pids)
		if (!worker_is_alive(lfirst_int(cell)))
			fail_run_of(lfirst_int(cell), LOST_RUN);
}

static void
survey_queue(Survey *survey)
{
	survey->has_extension = OidIsValid(get_extension_oid("sluice", true));
	if (!survey->has_extension)
		return;
	if (MyBgworkerEntry->bgw_extra[0])
		owners_forget_dropped();
	lock_queue();
	fail_lost_runs();
	lock_as_alive();

	if (run_queue_is_empty())
		return;

	/* Where there is a launcher, it keeps the count. */
	if (launcher_is_preloaded() || lock_free_slot())
	{
		survey->run = run_queue_take();
		survey->more_queued = !run_queue_is_empty();
	}
}

/* It runs the graph as that is now, unless the name has passed to another owner. */
static void
execute_queued(void *arg)
{
	const RunRecord *queued = arg;
	RunRequest request = {
		.params = queued->params, .mode = queued->mode, .run_id = queued->run_id, .staffing = &crew_staffing};

	transaction_begin();
	request.stored = graphs_fetch(queued->graph->name, true);
	if (request.stored == NULL || request.stored->identity.role != queued->graph->identity.role)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("graph \"%s\" was dropped while the run was queued", queued->graph->name));
	request.graph = graph_parse(request.stored->definition);
	transaction_commit();
	run_in_background(&request);
}

static void
run_queued(RunRecord *queued)
{
	ErrorData *error = transaction_guard(execute_queued, queued);

	if (error)
	{
		fail_run_of(MyProcPid, run_describe_failure(error));
		transaction_commit();
	}
}

/* The delay until the next work that no worker has taken, or NO_VISIT. */
static int
until_next_work(const Survey *survey)
{
	TimestampTz start = launcher_is_preloaded() ? scheduler_next_start() : DT_NOEND;
	int delay =
		start == DT_NOEND ? NO_VISIT : (int) Min(TimestampDifferenceMilliseconds(clock_now(), start), PG_INT32_MAX);

	if (!survey->more_queued)
		return delay;
	if (survey->run)
		return 0;
	return delay == NO_VISIT ? AFTER_CONFLICT_MS : Min(delay, AFTER_CONFLICT_MS);
}

static void
visit(void)
{
	Survey survey = {0};
	Schedule *schedule = NULL;
	int delay;

	transaction_begin();
	survey_queue(&survey);
	transaction_commit();
	if (!survey.has_extension)
	{
		next_visit_ms = NO_VISIT;
		return;
	}
	if (survey.run == NULL && launcher_is_preloaded())
		schedule = scheduler_claim();
	delay = until_next_work(&survey);
	if (survey.run == NULL && schedule == NULL)
	{
		/* A schedule that is due and cannot be claimed must not make the launcher spin. */
		next_visit_ms = delay == 0 ? AFTER_CONFLICT_MS : delay;
		return;
	}

	request_visit(MyDatabaseId, delay);
	next_visit_ms = 0;
	if (survey.run)
		run_queued(survey.run);
	else
		scheduler_run(schedule);
}

void
run_worker_connect(Oid database)
{
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	transaction_connect(database, false);
}

void
sluice_run_worker_main(Datum database)
{
	on_shmem_exit(at_exit, database);
	run_worker_connect(DatumGetObjectId(database));
	visit();
	pgstat_report_stat(true);
}
