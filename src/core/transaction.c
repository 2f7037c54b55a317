/*
 * transaction.c
 *	  The session and the transactions of a background worker.
 *
 * A worker cannot connect as the role that it serves: it learns the role from
 * the database, and before PostgreSQL 17 the role would need LOGIN.  So it
 * connects as the bootstrap superuser, and then sets its session authorization.
 * The server would let such a session change back, except within a local change
 * of user id.  Each transaction therefore is one, up to the end of its commit.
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
#include "utils/syscache.h"

#include "core/session_settings.h"
#include "core/transaction.h"

/* MERGED transaction.c */

static Oid session_role = InvalidOid;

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

void
transaction_become(Oid role)
{
	volatile PgBackendStatus *status = MyBEEntry;

	transaction_begin();
	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(role)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the graph's owner no longer exists"));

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

Oid
transaction_session_role(void)
{
	return session_role;
}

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

/* MERGED at_commit.c: Put work off until the current transaction commits. */

typedef struct Pending
{
	SubTransactionId asked_in;
	XactEvent due_at;
	GuardedWork work;
	void *arg;
} Pending;

/* In the order of asking, and in TopTransactionContext. */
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
		const Pending *entry = lfirst(cell);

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
	while (event == SUBXACT_EVENT_ABORT_SUB && pending != NIL && ((Pending *) llast(pending))->asked_in >= ending)
		pending = list_delete_last(pending);
}

static void
put_off(XactEvent due_at, GuardedWork work, void *arg)
{
	static bool registered = false;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Pending *entry = palloc(sizeof(Pending));

	if (!registered)
	{
		RegisterXactCallback(at_transaction_event, NULL);
		RegisterSubXactCallback(at_subtransaction_event, NULL);
		registered = true;
	}
	*entry = (Pending){GetCurrentSubTransactionId(), due_at, work, arg};
	pending = lappend(pending, entry);
	MemoryContextSwitchTo(caller);
}

void
before_commit(GuardedWork work, void *arg)
{
	put_off(XACT_EVENT_PRE_COMMIT, work, arg);
}

void
after_commit(GuardedWork work, void *arg)
{
	put_off(XACT_EVENT_COMMIT, work, arg);
}

/* MERGED lasting.c: A resource owner for temporary files that must outlive transactions. */

static ResourceOwner lasting = NULL;

ResourceOwner
lasting_owner(void)
{
	if (lasting == NULL)
		lasting = ResourceOwnerCreate(NULL, "sluice");
	return lasting;
}

bool
is_lasting(ResourceOwner owner)
{
	return owner == lasting;
}

static void
restore_tablespace(void *arg)
{
	MyDatabaseTableSpace = ((LastingWrite *) arg)->database_tablespace;
}

/*
 * The server puts a file that outlives its transaction in the database's own
 * tablespace, and offers no way to choose.  So for the length of the call, the
 * next temporary tablespace passes for the database's.  An error ends that
 * before any other context callback can read a catalog.
 */
void
lasting_write_begin(LastingWrite *write)
{
	Oid tablespace = InvalidOid;

	/* Only a process that has lasting files pays for the look-up. */
	if (lasting != NULL)
	{
		PrepareTempTablespaces();
		tablespace = GetNextTempTableSpace();
	}
	*write = (LastingWrite){
		.on_error = {.previous = error_context_stack, .callback = restore_tablespace, .arg = write},
		.database_tablespace = MyDatabaseTableSpace,
	};
	error_context_stack = &write->on_error;
	if (OidIsValid(tablespace))
		MyDatabaseTableSpace = tablespace;
}

void
lasting_write_end(LastingWrite *write)
{
	restore_tablespace(write);
	error_context_stack = write->on_error.previous;
}

/* MERGED locks.c: The tags of sluice's advisory locks. */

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
