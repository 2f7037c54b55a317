/*
 * transaction.c
 *	  A background worker's transactions, and what reaches beyond a transaction's end.
 *
 * A worker cannot connect as the role that it serves: it learns the role from the
 * database, and before PostgreSQL 17 the role would need LOGIN.  So it connects as the
 * bootstrap superuser, and then sets its session authorization.  The server would let
 * such a session change back, except within a local change of user id.  Each transaction
 * therefore is one, up to the end of its commit.
 *
 * Any process may use the rest of this file: work that waits for the commit, temporary
 * files that outlive it, and the tags of advisory locks.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/tablespace.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/fd.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "core/identity.h"
#include "core/session_settings.h"
#include "core/transaction.h"

static Oid session_role = InvalidOid;

/* Connect a background worker as the bootstrap superuser. */
void
transaction_connect(Oid database, bool read_only)
{
	role_settings_note_server();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);

	/* These hold whatever is set for the database or for a role. */
	SetConfigOption("search_path", "pg_catalog", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("role", "none", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_read_only", read_only ? "on" : "off", PGC_SUSET, PGC_S_OVERRIDE);

	MemoryContextSwitchTo(TopMemoryContext);
}

/*
 * Make the session that role's for good, with its settings.  Call this between transactions, before
 * any of its code runs.
 */
void
transaction_become(Oid role)
{
	volatile PgBackendStatus *status = MyBEEntry;

	transaction_begin();
	identity_check_exists(role);

	/* This source makes it the value that RESET gives, too. */
	SetConfigOption("session_authorization", GetUserNameFromId(role, false), PGC_SUSET, PGC_S_OVERRIDE);
	role_settings_adopt(role);
	transaction_commit();
	session_role = role;

	/* These decide who may signal the process, and whose it is in pg_stat_activity. */
	MyProc->roleId = role;
	PGSTAT_BEGIN_WRITE_ACTIVITY(status);
	status->st_userid = role;
	PGSTAT_END_WRITE_ACTIVITY(status);
}

/* Return the role that this worker has become, or InvalidOid in any other process. */
Oid
transaction_session_role(void)
{
	return session_role;
}

/* A snapshot is active from here until transaction_commit().  Neither changes the current memory context. */
void
transaction_begin(void)
{
	MemoryContext caller = CurrentMemoryContext;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	if (OidIsValid(session_role) && !superuser_arg(session_role))
		SetUserIdAndSecContext(session_role, SECURITY_LOCAL_USERID_CHANGE);
	PushActiveSnapshot(GetTransactionSnapshot());
	MemoryContextSwitchTo(caller);
}

void
transaction_commit(void)
{
	MemoryContext caller = CurrentMemoryContext;

	PopActiveSnapshot();
	CommitTransactionCommand();

	/* A transaction must start outside a change of user id.  An abort sees to that by itself. */
	SetUserIdAndSecContext(GetUserId(), 0);
	MemoryContextSwitchTo(caller);
	pgstat_report_stat(false);
}

/* Like guard_all(), for work that may commit.  After an error, a new transaction is open. */
ErrorData *
transaction_guard(GuardedWork work, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		guard_watch(work, arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = guard_take_error();
	}
	PG_END_TRY();
	if (error)
	{
		AbortOutOfAnyTransaction();
		MemoryContextSwitchTo(caller);
		transaction_begin();
	}
	return error;
}

/* --------------------------------------------------------- work at commit */

typedef struct CommitWork
{
	SubTransactionId subtransaction;
	XactEvent due_at;
	GuardedWork work;
	void *arg;
} CommitWork;

/* This list is in the order of the requests, and lives in TopTransactionContext. */
static List *pending = NIL;

static void
at_transaction_event(XactEvent event, void *unused)
{
	List *entries = pending;
	ListCell *cell;

	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		pending = NIL;
	foreach(cell, entries)
	{
		const CommitWork *entry = lfirst(cell);

		if (event == entry->due_at)
			entry->work(entry->arg);
		else if (event == XACT_EVENT_PRE_PREPARE && entry->due_at == XACT_EVENT_COMMIT)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot PREPARE a transaction in which a run has left work for after the commit"));
	}
}

/* Subtransactions are numbered as they start, so those inside one have higher numbers. */
static void
at_subtransaction_event(SubXactEvent event, SubTransactionId ending, SubTransactionId parent, void *unused)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && pending != NIL &&
		   ((CommitWork *) llast(pending))->subtransaction >= ending)
		pending = list_delete_last(pending);
}

static void
add_commit_work(XactEvent due_at, GuardedWork work, void *arg)
{
	static bool registered = false;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	CommitWork *entry = palloc(sizeof(CommitWork));

	if (!registered)
	{
		RegisterXactCallback(at_transaction_event, NULL);
		RegisterSubXactCallback(at_subtransaction_event, NULL);
		registered = true;
	}
	*entry = (CommitWork){GetCurrentSubTransactionId(), due_at, work, arg};
	pending = lappend(pending, entry);
	MemoryContextSwitchTo(caller);
}

/*
 * Do work just before the commit, which it can still fail.  It is dropped if the current
 * subtransaction is rolled back, and by PREPARE TRANSACTION.  Its argument must last as long as the
 * transaction.
 */
void
before_commit(GuardedWork work, void *arg)
{
	add_commit_work(XACT_EVENT_PRE_COMMIT, work, arg);
}

/*
 * Like before_commit(), but once the commit is certain, so the work must raise no error.  PREPARE
 * TRANSACTION is refused.
 */
void
after_commit(GuardedWork work, void *arg)
{
	add_commit_work(XACT_EVENT_COMMIT, work, arg);
}

/* --------------------------------------------- the session resource owner */

static ResourceOwner session_owner = NULL;

/*
 * A temporary file that is made under this owner outlives commits and aborts, until it is closed or
 * the process ends.
 */
ResourceOwner
session_resource_owner(void)
{
	if (session_owner == NULL)
		session_owner = ResourceOwnerCreate(NULL, "sluice");
	return session_owner;
}

bool
is_session_resource_owner(ResourceOwner owner)
{
	return owner == session_owner;
}

static void
restore_tablespace(void *arg)
{
	MyDatabaseTableSpace = ((TempFileWrite *) arg)->database_tablespace;
}

/*
 * Put this and temp_file_write_end() around a call that may create or extend a temporary file, so
 * that a file of the session resource owner obeys temp_tablespaces.  The call must not read a table
 * or a catalog.
 *
 * The server puts a file that outlives its transaction in the database's own tablespace, and offers
 * no way to choose.  So for the length of the call, the next temporary tablespace passes for the
 * database's.  An error ends that before any other context callback can read a catalog.
 */
void
temp_file_write_begin(TempFileWrite *write)
{
	Oid tablespace = InvalidOid;

	/* Only a process that has such files pays for the look-up. */
	if (session_owner != NULL)
	{
		PrepareTempTablespaces();
		tablespace = GetNextTempTableSpace();
	}
	*write = (TempFileWrite){
		.on_error = {.previous = error_context_stack, .callback = restore_tablespace, .arg = write},
		.database_tablespace = MyDatabaseTableSpace,
	};
	error_context_stack = &write->on_error;
	if (OidIsValid(tablespace))
		MyDatabaseTableSpace = tablespace;
}

void
temp_file_write_end(TempFileWrite *write)
{
	restore_tablespace(write);
	error_context_stack = write->on_error.previous;
}

/* --------------------------------------------------------- advisory locks */

/* The lock belongs to the current database. */
LOCKTAG
lock_tag(LockClass class, uint64 number)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (number >> 32), (uint32) number, class);
	return tag;
}

LOCKTAG
lock_tag_named(LockClass class, const char *name)
{
	return lock_tag(class, hash_bytes_extended((const unsigned char *) name, (int) strlen(name), 0));
}
