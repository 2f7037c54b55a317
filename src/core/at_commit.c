/*
 * at_commit.c
 *	  Put work off until the current transaction commits.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "core/at_commit.h"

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
