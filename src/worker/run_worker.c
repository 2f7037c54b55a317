/*
 * run_worker.c
 *	  A process that looks for work in one database, and does at most one run there.
 *
 * No session state can thus pass from one owner's graph to another's.  The worker looks
 * for work as the bootstrap superuser, and the run then makes the session its owner's for
 * good; see core/transaction.c.
 *
 * The workers of a database know of each other through advisory locks, which need no
 * preloading, outlive an abort and end with their process, however that ends.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/run_queue.h"
#include "catalog/runs.h"
#include "core/transaction.h"
#include "executor/parallel/parallel.h"
#include "settings.h"
#include "worker/launcher.h"
#include "worker/run_worker.h"
#include "worker/scheduler.h"

/* The delay until the next wakeup, after one that failed or that had to leave work undone. */
#define AFTER_FAILURE_MS 5000
#define AFTER_CONFLICT_MS 250
#define NO_WAKEUP (-1)

/* A run waits a little for slots, since a worker that only looks for work soon gives up its own. */
#define SLOT_WAIT_MS 200
#define SLOT_RETRY_MS 10

#define LOST_RUN "the run was cut off by a server crash or shutdown, or its worker was terminated"

/* What a worker has found in its database's queue of runs. */
typedef struct QueueCheck
{
	bool has_extension;
	RunRecord *run; /* the one that it has taken, or NULL */
	bool more_queued;
} QueueCheck;

/* When this database would need its next wakeup, if the process exited now. */
static int next_wakeup_ms = AFTER_FAILURE_MS;

/* The numbers of the slots that this process has locked. */
static List *held_slots = NIL;

/* ------------------------------------------------------------------ slots */

/* Without a launcher to count them, each of sluice.max_workers is a lock.  Take one, if any is free. */
static bool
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

static int
reserve_free_slots(int wanted)
{
	int count = 0;

	if (launcher_is_preloaded())
		return launcher_reserve_slots(wanted);
	while (count < wanted && lock_free_slot())
		count++;
	return count;
}

/* The leader of parallel iterations only waits, so one worker has its slot.  A single worker would gain nothing. */
static int
reserve_iteration_slots(int wanted)
{
	int count = 1 + reserve_free_slots(wanted - 1);

	for (int waited = 0; count < Min(wanted, max_run_workers) && waited < SLOT_WAIT_MS; waited += SLOT_RETRY_MS)
	{
		pg_usleep(SLOT_RETRY_MS * 1000L);
		count += reserve_free_slots(wanted - count);
	}
	return count > 1 ? count : 0;
}

static void
release_iteration_slots(int count)
{
	if (launcher_is_preloaded())
	{
		launcher_release_slots(count - 1);
		return;
	}
	for (; count > 1; count--)
	{
		LOCKTAG tag = lock_tag(LOCK_SLOT, llast_int(held_slots));

		LockRelease(&tag, ExclusiveLock, true);
		held_slots = list_delete_last(held_slots);
	}
}

static const WorkerSlots iteration_slots = {reserve_iteration_slots, release_iteration_slots};

/* ------------------------------------------------------------- the worker */

/*
 * Returns false if max_worker_processes leaves no room.  A caller that asks for
 * the handle has its latch set when the worker exits.  With "checks_roles", the
 * worker first disowns the rows of roles that have been dropped.
 */
bool
run_worker_start(Oid database, bool checks_roles, BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = worker_definition("sluice worker", "sluice_run_worker_main", ObjectIdGetDatum(database));

	worker.bgw_extra[0] = (char) checks_roles;
	worker.bgw_notify_pid = handle ? MyProcPid : 0;
	return RegisterDynamicBackgroundWorker(&worker, handle);
}

/* A worker counts as alive while it holds the lock on its pid. */
bool
worker_is_alive(int pid)
{
	LOCKTAG tag = lock_tag(LOCK_ALIVE, pid);

	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ShareLock, false);
	return false;
}

/* Without a launcher, only a wakeup that is due at once can be had. */
static void
request_wakeup(Oid database, int delay_ms)
{
	if (delay_ms != NO_WAKEUP && launcher_is_preloaded())
		launcher_request_wakeup(database, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay_ms));
	else if (delay_ms == 0)
		run_worker_start(database, false, NULL);
}

/* By now this worker's locks are released, so the next one finds its slot free and its run, if unfinished, lost. */
static void
at_exit(int code, Datum database)
{
	request_wakeup(DatumGetObjectId(database), next_wakeup_ms);
}

static void
fail_run_of(int pid, const char *error)
{
	int64 run_id = run_queue_fail_running(pid, error);

	if (run_id != 0)
		notify_run_ended(run_id);
}

/* Call this before this worker counts as alive, since a lost worker may have had its pid. */
static void
fail_lost_runs(void)
{
	List *pids = run_queue_running_pids();
	ListCell *cell;

	foreach(cell, pids)
		if (!worker_is_alive(lfirst_int(cell)))
			fail_run_of(lfirst_int(cell), LOST_RUN);
}

/* Clean up after lost workers and dropped roles, and take a queued run if there is a slot for it. */
static void
check_queue(QueueCheck *check)
{
	LOCKTAG queue = lock_tag(LOCK_QUEUE, 0);
	LOCKTAG alive = lock_tag(LOCK_ALIVE, MyProcPid);

	check->has_extension = OidIsValid(get_extension_oid("sluice", true));
	if (!check->has_extension)
		return;
	if (MyBgworkerEntry->bgw_extra[0])
		owners_forget_dropped();

	/* Only one worker at a time looks at the queue. */
	LockAcquire(&queue, ExclusiveLock, false, false);
	fail_lost_runs();
	LockAcquire(&alive, ExclusiveLock, true, false);
	if (run_queue_is_empty())
		return;

	/* Where there is a launcher, it keeps the count. */
	if (launcher_is_preloaded() || lock_free_slot())
	{
		check->run = run_queue_take();
		check->more_queued = !run_queue_is_empty();
	}
}

/* Run the graph as it is defined now, unless its name has passed to another owner. */
static void
execute_queued(void *arg)
{
	const RunRecord *queued = arg;
	RunRequest request = {.params = queued->params, .mode = queued->mode, .run_id = queued->run_id};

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

/* Return the milliseconds until the next work that no worker has taken, or NO_WAKEUP. */
static int
until_next_work(const QueueCheck *check)
{
	TimestampTz start = launcher_is_preloaded() ? scheduler_next_start() : DT_NOEND;
	int delay =
		start == DT_NOEND ? NO_WAKEUP : (int) Min(TimestampDifferenceMilliseconds(clock_now(), start), PG_INT32_MAX);

	if (!check->more_queued)
		return delay;
	if (check->run)
		return 0;
	return delay == NO_WAKEUP ? AFTER_CONFLICT_MS : Min(delay, AFTER_CONFLICT_MS);
}

static void
find_and_do_work(void)
{
	QueueCheck check = {0};
	Schedule *schedule = NULL;
	int delay;

	transaction_begin();
	check_queue(&check);
	transaction_commit();
	if (!check.has_extension)
	{
		next_wakeup_ms = NO_WAKEUP;
		return;
	}
	if (check.run == NULL && launcher_is_preloaded())
		schedule = scheduler_lock_due();
	delay = until_next_work(&check);
	if (check.run == NULL && schedule == NULL)
	{
		/* A schedule that is due and cannot be locked must not make the launcher spin. */
		next_wakeup_ms = delay == 0 ? AFTER_CONFLICT_MS : delay;
		return;
	}

	request_wakeup(MyDatabaseId, delay);
	next_wakeup_ms = 0;
	if (check.run)
		run_queued(check.run);
	else
		scheduler_run(schedule);
}

void
sluice_run_worker_main(Datum database)
{
	on_shmem_exit(at_exit, database);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	transaction_connect(DatumGetObjectId(database), false);
	parallel_enable(&iteration_slots);
	find_and_do_work();
	pgstat_report_stat(true);
}
