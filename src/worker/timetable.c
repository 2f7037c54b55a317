/*
 * timetable.c
 *	  When a schedule starts: by cron fields, or at an interval.
 */
#include "postgres.h"

#include <ctype.h>

#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "core/identity.h"
#include "core/text.h"
#include "worker/cron.h"
#include "worker/timetable.h"

#define MAX_INTERVAL_YEARS 100

double
interval_seconds(const Interval *interval)
{
	return ((double) interval->month * DAYS_PER_MONTH + interval->day) * SECS_PER_DAY +
		   (double) interval->time / USECS_PER_SEC;
}

/* An interval has a unit or a colon in its first two words, which minutes and hours never have. */
static bool
is_interval(const char *spec)
{
	int words = 0;

	if (strpbrk(spec, "*@"))
		return false;
	for (const char *c = spec; *c && words < 2; c++)
	{
		if (isalpha((unsigned char) *c) || *c == ':')
			return true;
		if (!isspace((unsigned char) *c) && isspace((unsigned char) c[1]))
			words++;
	}
	return false;
}

/* The server would read "02:30" as two and a half hours, and "1,5 hours" as a day and five hours. */
static void
refuse_misleading_interval(const char *spec)
{
	const char *colon = strchr(spec, ':');

	if (colon && colon == strrchr(spec, ':'))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("schedule \"%s\" could be a time of day or an interval", text_excerpt(spec, strlen(spec))),
			errhint(
				"Write a time of day as cron fields, such as \"30 2 * * *\", and an interval with units, such as \"2 hours 30 minutes\"."));
	for (const char *c = spec; *c; c++)
		if (isdigit((unsigned char) c[0]) && c[1] == ',')
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid schedule \"%s\"", text_excerpt(spec, strlen(spec))),
					errdetail("A number in an interval has no comma."));
}

static void
add_hint(void *unused)
{
	errhint_spec();
}

static Interval *
read_interval(const char *spec)
{
	ErrorContextCallback hint = {.previous = error_context_stack, .callback = add_hint};
	Datum interval;

	refuse_misleading_interval(spec);
	error_context_stack = &hint;
	interval = DirectFunctionCall3(interval_in, CStringGetDatum(spec), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	error_context_stack = hint.previous;
	return DatumGetIntervalP(interval);
}

static Interval *
parse_interval(const char *spec)
{
	Interval *interval = read_interval(spec);
	const Interval longest = {.month = MAX_INTERVAL_YEARS * MONTHS_PER_YEAR};
	double seconds = interval_seconds(interval);

	if (interval->month < 0 || interval->day < 0 || interval->time < 0 || seconds < 1 ||
		seconds > interval_seconds(&longest))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid schedule \"%s\"", text_excerpt(spec, strlen(spec))),
				errdetail("An interval is from 1 second to %d years, and has no negative part.", MAX_INTERVAL_YEARS));
	return interval;
}

/* Multiplying, unlike repeated adding, comes back to the 31st after a short month. */
static TimestampTz
nth_tick(TimestampTz origin, const Interval *interval, int64 n)
{
	Interval distance = {
		.month = (int32) (interval->month * n), .day = (int32) (interval->day * n), .time = interval->time * n};

	return DatumGetTimestampTz(
		DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(origin), IntervalPGetDatum(&distance)));
}

static TimestampTz
next_tick(TimestampTz origin, const Interval *interval, TimestampTz after)
{
	int64 n = (int64) ((double) (after - origin) / USECS_PER_SEC / interval_seconds(interval));

	/* That was an estimate, since days and months vary in length. */
	while (nth_tick(origin, interval, n) > after)
		n--;
	while (nth_tick(origin, interval, n) <= after)
		n++;
	return nth_tick(origin, interval, n);
}

TimestampTz
timetable_next(const StoredSchedule *schedule, TimestampTz after)
{
	int settings = NewGUCNestLevel();
	TimestampTz next;

	identity_set("TimeZone", schedule->time_zone);
	if (is_interval(schedule->spec))
		next = next_tick(schedule->origin, parse_interval(schedule->spec), after);
	else
		next = time_t_to_timestamptz(
			cron_next(cron_parse(schedule->spec), session_timezone, timestamptz_to_time_t(after)));
	AtEOXact_GUC(false, settings);
	return next;
}
