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
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "core/role_settings.h"
#include "core/transaction.h"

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
