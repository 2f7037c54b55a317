/*
 * launcher.c
 *	  Start workers in the databases that have work for them.
 *
 * A process that is connected to a database keeps it from being dropped or copied, so the
 * launcher connects to none.  All it knows is when each database next needs a worker.
 * Sessions and workers request these wakeups through a queue in shared memory.
 *
 * A request is only a hint.  The work itself is in each database's tables, so a wakeup of
 * every database makes up for any requests that were lost.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "core/worker_process.h"
#include "settings.h"
#include "worker/launcher.h"
#include "worker/run_worker.h"

#define LAUNCHER_NAME "sluice launcher"
#define MAX_REQUESTS 128
#define RESTART_SECONDS 1

/* Nothing tells us when another extension's worker frees its process. */
#define NO_PROCESS_RETRY_MS 250

/* A worker's exit sets the latch, but all databases would wait for ever if that signal were lost. */
#define NO_SLOT_RETRY_MS 5000

/* A sleep does not notice that the system's clock was set. */
#define LONGEST_SLEEP_MS 60000

#define UNTIL_WOKEN (-1)

/* A worker should look into that database no later than that time. */
typedef struct DatabaseWakeup
{
	Oid database;
	TimestampTz due;
	bool checks_roles; /* a role may have been dropped since the last wakeup */
} DatabaseWakeup;

typedef struct RequestQueue
{
	bool wake_all; /* requests were lost, or a role was dropped */
	int count;
	DatabaseWakeup wakeups[MAX_REQUESTS];
} RequestQueue;

typedef struct LauncherShared
{
	LWLock *lock; /* protects all the rest */
	Latch *latch; /* the launcher's, or NULL while there is none */
	RequestQueue requests;

	/* The launcher's workers and the slots that runs reserve for their iterations share sluice.max_workers. */
	int workers;
	int reserved;
} LauncherShared;

static LauncherShared *shared = NULL;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;
static object_access_hook_type next_access_hook;

/* The databases to wake when the current transaction commits. */
static List *databases_to_wake = NIL;

/* Only the launcher has these, in TopMemoryContext. */
static List *wakeups = NIL; /* of DatabaseWakeup, at most one for each database */
static List *workers = NIL; /* of BackgroundWorkerHandle */

/* ---------------------------------------------------------- shared memory */

static void
request_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(LauncherShared));
	RequestNamedLWLockTranche(LAUNCHER_NAME, 1);
}

static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct(LAUNCHER_NAME, sizeof(LauncherShared), &found);
	if (!found)
		*shared = (LauncherShared){.lock = &GetNamedLWLockTranche(LAUNCHER_NAME)->lock};
	LWLockRelease(AddinShmemInitLock);
}

/* For _PG_init(), while the library is being preloaded. */
void
launcher_register(void)
{
	BackgroundWorker launcher = worker_definition(LAUNCHER_NAME, "sluice_launcher_main", (Datum) 0);

	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
	launcher.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&launcher);
}

/* Unless the library is preloaded there is no launcher, and no schedule fires. */
bool
launcher_is_preloaded(void)
{
	return shared != NULL;
}

/* InvalidOid asks for a wakeup of every database at once.  This raises no error, so it may follow a commit. */
void
launcher_request_wakeup(Oid database, TimestampTz due)
{
	RequestQueue *requests = &shared->requests;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (OidIsValid(database) && requests->count < MAX_REQUESTS)
		requests->wakeups[requests->count++] = (DatabaseWakeup){.database = database, .due = due};
	else
		requests->wake_all = true;
	if (shared->latch)
		SetLatch(shared->latch);
	LWLockRelease(shared->lock);
}

static void
publish_worker_count(void)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	shared->workers = list_length(workers);
	LWLockRelease(shared->lock);
}

/* Take up to "wanted" of the free slots, add them to "*taken", and return how many they are. */
static int
take_slots(int *taken, int wanted)
{
	int count;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	count = Max(Min(wanted, max_run_workers - shared->workers - shared->reserved), 0);
	*taken += count;
	LWLockRelease(shared->lock);
	return count;
}

int
launcher_reserve_slots(int wanted)
{
	return take_slots(&shared->reserved, wanted);
}

void
launcher_release_slots(int count)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	shared->reserved -= count;
	if (shared->latch)
		SetLatch(shared->latch);
	LWLockRelease(shared->lock);
}

/* ----------------------------------------------------------- the launcher */

static List *
connectable_databases(void)
{
	List *databases = NIL;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext transaction = MemoryContextSwitchTo(TopMemoryContext);

		if (database->datallowconn && !database_is_invalid_form(database))
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(transaction);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
	return databases;
}

/* The earlier of two wakeups is enough, since its worker asks for the next. */
static void
plan_wakeup(DatabaseWakeup request)
{
	foreach_ptr(DatabaseWakeup, wakeup, wakeups)
	{
		if (wakeup->database == request.database)
		{
			wakeup->due = Min(wakeup->due, request.due);
			wakeup->checks_roles |= request.checks_roles;
			return;
		}
	}
	wakeups = lappend(wakeups, memcpy(palloc(sizeof(request)), &request, sizeof(request)));
}

static void
plan_all_wakeups(void)
{
	List *databases = connectable_databases();
	ListCell *cell;

	foreach(cell, databases)
		plan_wakeup((DatabaseWakeup){.database = lfirst_oid(cell), .due = GetCurrentTimestamp(), .checks_roles = true});
	list_free(databases);
}

static void
take_requests(void)
{
	RequestQueue requests;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	requests = shared->requests;
	shared->requests.count = 0;
	shared->requests.wake_all = false;
	LWLockRelease(shared->lock);

	for (int i = 0; i < requests.count; i++)
		plan_wakeup(requests.wakeups[i]);
	if (requests.wake_all)
		plan_all_wakeups();
}

static void
forget_stopped_workers(void)
{
	ListCell *cell;

	foreach(cell, workers)
	{
		BackgroundWorkerHandle *worker = lfirst(cell);
		pid_t pid;

		if (GetBackgroundWorkerPid(worker, &pid) == BGWH_STOPPED)
		{
			workers = foreach_delete_current(workers, cell);
			pfree(worker);
		}
	}
}

static int
compare_due(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((DatabaseWakeup *) lfirst(a))->due, ((DatabaseWakeup *) lfirst(b))->due);
}

/* Returns false if the server has no process to spare.  A database that is gone needs no worker. */
static bool
start_worker(const DatabaseWakeup *wakeup)
{
	List *databases = connectable_databases();
	bool is_open = list_member_oid(databases, wakeup->database);
	BackgroundWorkerHandle *worker;

	list_free(databases);
	if (!is_open)
		return true;
	if (!run_worker_start(wakeup->database, wakeup->checks_roles, &worker))
		return false;
	workers = lappend(workers, worker);
	return true;
}

/* Serve the databases that have waited longest, and return how many milliseconds to sleep. */
static long
start_due_workers(void)
{
	list_sort(wakeups, compare_due);
	while (wakeups != NIL)
	{
		DatabaseWakeup *wakeup = linitial(wakeups);
		long delay = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), wakeup->due);

		if (delay > 0)
			return Min(delay, LONGEST_SLEEP_MS);
		if (take_slots(&shared->workers, 1) == 0)
			return NO_SLOT_RETRY_MS;
		if (!start_worker(wakeup))
			return NO_PROCESS_RETRY_MS;
		wakeups = list_delete_first(wakeups);
		pfree(wakeup);
	}
	return UNTIL_WOKEN;
}

/* Advertise the latch that requests should set.  This is also an exit callback, whose argument is NULL. */
static void
set_shared_latch(int code, Datum latch)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	shared->latch = (Latch *) DatumGetPointer(latch);
	LWLockRelease(shared->lock);
}

void
sluice_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	MemoryContextSwitchTo(TopMemoryContext);
	before_shmem_exit(set_shared_latch, PointerGetDatum(NULL));
	set_shared_latch(0, PointerGetDatum(MyLatch));

	/* The requests that an earlier launcher has taken are lost. */
	launcher_request_wakeup(InvalidOid, 0);

	for (;;)
	{
		long sleep;

		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);

			/* This finds the work that a change of the clock has brought. */
			plan_all_wakeups();
		}
		take_requests();
		forget_stopped_workers();
		publish_worker_count();
		sleep = start_due_workers();
		publish_worker_count();

		/* The postmaster sets the latch when one of our workers exits. */
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (sleep == UNTIL_WOKEN ? 0 : WL_TIMEOUT), sleep,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}

/* ------------------------------------------------- requests from sessions */

static void
wake(Oid database)
{
	if (launcher_is_preloaded())
		launcher_request_wakeup(database, GetCurrentTimestamp());
	else
		run_worker_start(database, false, NULL);
}

/* Have a worker look at this database's queue and schedules now. */
void
launcher_wake(void)
{
	wake(MyDatabaseId);
}

/* A request from a subtransaction that was undone costs only a needless wakeup. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	ListCell *cell;

	if (event == XACT_EVENT_PRE_PREPARE && list_member_oid(databases_to_wake, MyDatabaseId))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has submitted or scheduled a run"));
	if (event == XACT_EVENT_COMMIT)
		foreach(cell, databases_to_wake)
			wake(lfirst_oid(cell));
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		databases_to_wake = NIL;
}

static void
wake_at_commit(Oid database)
{
	static bool registered = false;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (!registered)
		RegisterXactCallback(at_transaction_end, NULL);
	registered = true;
	databases_to_wake = list_append_unique_oid(databases_to_wake, database);
	MemoryContextSwitchTo(caller);
}

void
launcher_wake_at_commit(void)
{
	wake_at_commit(MyDatabaseId);
}

/*
 * A database may have work if it is copied from one that has, or allows connections again.  A
 * dropped role may have left rows in any database.
 */
static void
at_object_access(ObjectAccessType access, Oid catalog, Oid object, int part, void *arg)
{
	if (next_access_hook)
		next_access_hook(access, catalog, object, part, arg);
	if (catalog == DatabaseRelationId && (access == OAT_POST_CREATE || access == OAT_POST_ALTER) &&
		object != MyDatabaseId)
		wake_at_commit(object);
	if (catalog == AuthIdRelationId && access == OAT_DROP)
		wake_at_commit(InvalidOid);
}

/* For _PG_init(), while the library is being preloaded. */
void
launcher_watch_databases(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = at_object_access;
}
