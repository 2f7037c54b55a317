/*
 * launcher.c
 *	  Start workers in the databases that have work for them.
 *
 * A process that is connected to a database keeps it from being dropped or
 * copied, so the launcher connects to none.  All it knows is when each needs
 * its next visit, which sessions and workers tell it through the mailbox.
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

#include "settings.h"
#include "worker/launcher.h"
#include "worker/run_worker.h"

/* MERGED launcher_mailbox.c: Requests for the launcher, in shared memory.
 *
 * A request is only a hint.  The work itself is in each database's tables, so
 * a visit to every database makes up for any that were lost. */

#define MAILBOX_NAME "sluice launcher"

typedef struct Mailbox
{
	LWLock *lock;
	Latch *reader; /* or NULL */
	Mail mail;
	int workers;
	int borrowed;
} Mailbox;

static Mailbox *mailbox = NULL;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
request_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(Mailbox));
	RequestNamedLWLockTranche(MAILBOX_NAME, 1);
}

static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	mailbox = ShmemInitStruct(MAILBOX_NAME, sizeof(Mailbox), &found);
	if (!found)
		*mailbox = (Mailbox){.lock = &GetNamedLWLockTranche(MAILBOX_NAME)->lock};
	LWLockRelease(AddinShmemInitLock);
}

void
mailbox_install(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

bool
mailbox_exists(void)
{
	return mailbox != NULL;
}

void
mailbox_post(Oid database, TimestampTz due)
{
	Mail *mail = &mailbox->mail;

	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	if (OidIsValid(database) && mail->count < MAILBOX_SIZE)
		mail->visits[mail->count++] = (Visit){.database = database, .due = due};
	else
		mail->incomplete = true;
	if (mailbox->reader)
		SetLatch(mailbox->reader);
	LWLockRelease(mailbox->lock);
}

static void
mailbox_close(int code, Datum arg)
{
	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	mailbox->reader = NULL;
	LWLockRelease(mailbox->lock);
}

void
mailbox_open(void)
{
	before_shmem_exit(mailbox_close, 0);
	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	mailbox->reader = MyLatch;
	mailbox->mail.incomplete = true;
	LWLockRelease(mailbox->lock);
}

Mail
mailbox_take(void)
{
	Mail mail;

	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	mail = mailbox->mail;
	mailbox->mail.count = 0;
	mailbox->mail.incomplete = false;
	LWLockRelease(mailbox->lock);
	return mail;
}

void
mailbox_count_workers(int count)
{
	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	mailbox->workers = count;
	LWLockRelease(mailbox->lock);
}

static int
take_slots(int *taken, int wanted)
{
	int count;

	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	count = Max(Min(wanted, max_run_workers - mailbox->workers - mailbox->borrowed), 0);
	*taken += count;
	LWLockRelease(mailbox->lock);
	return count;
}

bool
mailbox_reserve_slot(void)
{
	return take_slots(&mailbox->workers, 1) > 0;
}

int
mailbox_borrow_slots(int wanted)
{
	return take_slots(&mailbox->borrowed, wanted);
}

void
mailbox_give_back_slots(int count)
{
	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	mailbox->borrowed -= count;
	if (mailbox->reader)
		SetLatch(mailbox->reader);
	LWLockRelease(mailbox->lock);
}

/* MERGED launcher.c */

#define RESTART_SECONDS 1

/* Nothing tells us when another extension's worker frees its process. */
#define NO_PROCESS_RETRY_MS 250

/* A sleep does not notice that the system's clock was set. */
#define LONGEST_SLEEP_MS 60000

#define UNTIL_WOKEN (-1)

/* Both are in TopMemoryContext. */
static List *visits = NIL;	/* of Visit, at most one for each database */
static List *workers = NIL; /* of BackgroundWorkerHandle */

void
launcher_register(void)
{
	BackgroundWorker launcher = {
		.bgw_name = "sluice launcher",
		.bgw_type = "sluice launcher",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = RESTART_SECONDS,
		.bgw_library_name = "sluice",
		.bgw_function_name = "sluice_launcher_main",
	};

	mailbox_install();
	RegisterBackgroundWorker(&launcher);
}

/* The databases that a worker can connect to. */
static List *
open_databases(void)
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

/* The earlier of two visits is enough, since its worker asks for the next. */
static void
plan_visit(Visit request)
{
	Visit *visit;
	ListCell *cell;

	foreach(cell, visits)
	{
		visit = lfirst(cell);
		if (visit->database == request.database)
		{
			visit->due = Min(visit->due, request.due);
			visit->checks_roles |= request.checks_roles;
			return;
		}
	}
	visit = palloc(sizeof(Visit));
	*visit = request;
	visits = lappend(visits, visit);
}

static void
plan_visits_to_all(void)
{
	List *databases = open_databases();
	ListCell *cell;

	foreach(cell, databases)
		plan_visit((Visit){.database = lfirst_oid(cell), .due = GetCurrentTimestamp(), .checks_roles = true});
	list_free(databases);
}

static void
read_mail(void)
{
	Mail mail = mailbox_take();

	for (int i = 0; i < mail.count; i++)
		plan_visit(mail.visits[i]);
	if (mail.incomplete)
		plan_visits_to_all();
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
	return timestamp_cmp_internal(((Visit *) lfirst(a))->due, ((Visit *) lfirst(b))->due);
}

/* Returns false if the server has no process to spare.  A database that is gone needs none. */
static bool
start_worker(const Visit *visit)
{
	List *databases = open_databases();
	bool is_open = list_member_oid(databases, visit->database);
	BackgroundWorkerHandle *worker;

	list_free(databases);
	if (!is_open)
		return true;
	if (!run_worker_start(visit->database, visit->checks_roles, &worker))
		return false;
	workers = lappend(workers, worker);
	return true;
}

/* Serve the databases that have waited longest, and return how many milliseconds to sleep. */
static long
start_due_workers(void)
{
	list_sort(visits, compare_due);
	while (visits != NIL)
	{
		Visit *visit = linitial(visits);
		long delay = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), visit->due);

		if (delay > 0)
			return Min(delay, LONGEST_SLEEP_MS);
		if (!mailbox_reserve_slot())
			break;
		if (!start_worker(visit))
			return NO_PROCESS_RETRY_MS;
		visits = list_delete_first(visits);
		pfree(visit);
	}
	return UNTIL_WOKEN;
}

void
sluice_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	MemoryContextSwitchTo(TopMemoryContext);
	mailbox_open();

	for (;;)
	{
		long sleep;

		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);

			/* This finds the work that a change of the clock has brought. */
			plan_visits_to_all();
		}
		read_mail();
		forget_stopped_workers();
		mailbox_count_workers(list_length(workers));
		sleep = start_due_workers();
		mailbox_count_workers(list_length(workers));

		/* The postmaster sets the latch when one of our workers exits. */
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (sleep == UNTIL_WOKEN ? 0 : WL_TIMEOUT), sleep,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}

/* MERGED launcher_wake.c: Ask for a worker, from a session that has made work for one. */

static List *databases_to_wake = NIL; /* when this transaction commits */
static object_access_hook_type next_access_hook;

bool
launcher_is_preloaded(void)
{
	return mailbox_exists();
}

static void
wake(Oid database)
{
	if (launcher_is_preloaded())
		mailbox_post(database, GetCurrentTimestamp());
	else
		run_worker_start(database, false, NULL);
}

void
launcher_wake(void)
{
	wake(MyDatabaseId);
}

/* A request from a subtransaction that was undone costs only a needless visit. */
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

/* A database has work too if it is copied from one that has, or allows connections again.  A dropped role may have left rows in any. */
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

void
launcher_watch_databases(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = at_object_access;
}
