/*
 * polling.c
 *	  Look again and again for something, until a timeout.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "operators/option_values.h"
#include "operators/polling.h"

double
seconds_since(TimestampTz moment)
{
	return ((double) GetCurrentTimestamp() - (double) moment) / USECS_PER_SEC;
}

void
sleep_seconds(double seconds)
{
	TimestampTz started_at = GetCurrentTimestamp();
	double left = seconds;

	/* The latch is also set for reasons that are none of ours. */
	while (left > 0)
	{
		long milliseconds = (long) ceil(Min(left, SECS_PER_HOUR) * 1000);

		CHECK_FOR_INTERRUPTS();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		left = seconds - seconds_since(started_at);
	}
	CHECK_FOR_INTERRUPTS();
}

Polling
polling_start(SluiceNode *node)
{
	Polling polling = {
		.pause = option_seconds(node, "poll"),
		.timeout = option_seconds(node, "timeout"),
		.started_at = GetCurrentTimestamp(),
	};

	if (polling.pause < 0.001)
	{
		node->current_option = "poll";
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expected at least a millisecond, not \"%s\"", sluice_option(node, "poll")->text));
	}
	return polling;
}

void
polling_pause(SluiceNode *node, const Polling *polling, const char *awaited)
{
	double waited = seconds_since(polling->started_at);
	double due = Min(waited + polling->pause, polling->timeout);

	/* Not "query_canceled", which would pass for a cancel rather than a failure. */
	if (waited >= polling->timeout)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("timed out waiting for %s", awaited),
				errdetail("The option \"timeout\" is \"%s\".", sluice_option(node, "timeout")->text));

	sleep_seconds(due - waited);
}
