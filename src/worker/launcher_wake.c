/*
 * launcher_wake.c
 *	  Ask for a worker, from a session that has made work for one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "worker/launcher.h"
#include "worker/run_worker.h"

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
