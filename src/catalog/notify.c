/*
 * notify.c
 *	  NOTIFY sluice, when a run ends.
 *
 * A transaction that has executed NOTIFY cannot be prepared, so the ids wait
 * until it is known to end in a plain commit.
 */
#include "postgres.h"

#include "commands/async.h"
#include "utils/memutils.h"

#include "catalog/notify.h"
#include "core/at_commit.h"
#include "settings.h"

#define CHANNEL "sluice"

static void
send_notification(void *payload)
{
	Async_Notify(CHANNEL, payload);
}

void
notify_run_ended(int64 run_id)
{
	if (notify_enabled)
		before_commit(send_notification,
					  MemoryContextStrdup(TopTransactionContext, psprintf("%lld", (long long) run_id)));
}
