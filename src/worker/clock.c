/*
 * clock.c
 *	  The time that schedules go by, which a test can replace.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/timestamp.h"

#include "worker/clock.h"

#define LATEST_TEST_CLOCK 1e11

static double test_clock = 0;

void
clock_define_setting(void)
{
	DefineCustomRealVariable("sluice.test_clock", "Stops the clock of schedules at this many seconds after 1970.",
							 "This is for testing.  Zero means the real time.", &test_clock, 0, 0, LATEST_TEST_CLOCK,
							 PGC_SIGHUP, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
}

TimestampTz
clock_now(void)
{
	return test_clock > 0 ? time_t_to_timestamptz((pg_time_t) test_clock) : GetCurrentTimestamp();
}

void
clock_catch_up(void)
{
	if (test_clock > 0)
		ProcessConfigFile(PGC_SIGHUP);
}
