/*
 * schedule_spec.c
 *	  When a schedule starts: by five cron fields in a time zone, or at an interval.
 *
 * A "wall" time here is what a local clock shows, as seconds since it showed 1970.
 */
#include "postgres.h"

#include <ctype.h>

#include "miscadmin.h"
#include "pgtime.h"
#include "port/pg_bitutils.h"
#include "utils/datetime.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "core/identity.h"
#include "core/text.h"
#include "worker/schedule_spec.h"

#define BIT(n) (UINT64CONST(1) << (n))
#define EVERY_HOUR (BIT(HOURS_PER_DAY) - 1)
#define SUNDAY_AGAIN 7
#define ABBREVIATION_LENGTH 3
#define MAX_INTERVAL_YEARS 100

/* No zone has set its clocks back by this much. */
#define LONGEST_CHANGE ((pg_time_t) 2 * SECS_PER_DAY)

typedef enum CronField
{
	CRON_MINUTE,
	CRON_HOUR,
	CRON_DAY,
	CRON_MONTH,
	CRON_WEEKDAY,
	CRON_FIELDS
} CronField;

typedef struct Cron
{
	uint64 allowed[CRON_FIELDS]; /* a bit for each value */
	bool either_day;			 /* the day of the month or of the week suffices */
} Cron;

typedef struct FieldKind
{
	const char *name;
	int min;
	int max;
	const char *const *words; /* for the values from "min" on */
} FieldKind;

static const char *const month_words[] = {"january", "february",  "march",	 "april",	 "may",		 "june", "july",
										  "august",	 "september", "october", "november", "december", NULL};
static const char *const weekday_words[] = {"sunday",	"monday", "tuesday",  "wednesday",
											"thursday", "friday", "saturday", NULL};

static const FieldKind field_kinds[CRON_FIELDS] = {
	{"minute", 0, 59, NULL},
	{"hour", 0, 23, NULL},
	{"day of the month", 1, 31, NULL},
	{"month", 1, 12, month_words},
	{"day of the week", 0, SUNDAY_AGAIN, weekday_words},
};

static const char *const shorthands[][2] = {
	{"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},	 {"@midnight", "0 0 * * *"}, {"@weekly", "0 0 * * 0"},
	{"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"},
};

typedef struct FieldParser
{
	const FieldKind *kind;
	const char *text;
	const char *next;
} FieldParser;

/* ------------------------------------------------------------ cron fields */

static void
refuse_field(const FieldParser *parser, const char *why)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("invalid %s \"%s\" in schedule", parser->kind->name, text_excerpt(parser->text, strlen(parser->text))),
		errdetail_internal("%s", why));
}

static bool
accept_char(FieldParser *parser, char c)
{
	if (*parser->next != c)
		return false;
	parser->next++;
	return true;
}

static int
parse_number(FieldParser *parser, const char *what, int min, int max)
{
	char *end;
	long number = strtol(parser->next, &end, 10);

	if (!isdigit((unsigned char) *parser->next) || number < min || number > max)
		refuse_field(parser, psprintf("The %s must be from %d to %d.", what, min, max));
	parser->next = end;
	return (int) number;
}

static int
parse_value(FieldParser *parser)
{
	const FieldKind *kind = parser->kind;
	size_t length = strcspn(parser->next, ",-/");

	for (int i = 0; kind->words && kind->words[i]; i++)
		if (length >= ABBREVIATION_LENGTH && pg_strncasecmp(parser->next, kind->words[i], length) == 0)
		{
			parser->next += length;
			return kind->min + i;
		}
	return parse_number(parser, kind->name, kind->min, kind->max);
}

/* Parse a star, a value or a range, perhaps with a step, into a bit for each value. */
static uint64
parse_item(FieldParser *parser)
{
	int first = parser->kind->min;
	int last = parser->kind->max;
	int step = 1;
	uint64 allowed = 0;

	if (!accept_char(parser, '*'))
	{
		first = parse_value(parser);
		if (accept_char(parser, '-'))
			last = parse_value(parser);
		else if (*parser->next != '/')
			last = first;
	}
	if (parser->kind == &field_kinds[CRON_WEEKDAY] && first > 0 && last == 0)
		last = SUNDAY_AGAIN;
	if (last < first)
		refuse_field(parser, "A range cannot run backwards; list two ranges instead.");
	if (accept_char(parser, '/'))
		step = parse_number(parser, "step", 1, parser->kind->max - parser->kind->min + 1);

	for (int value = first; value <= last; value += step)
		allowed |= BIT(value);
	return allowed;
}

static uint64
parse_field(CronField field, const char *text)
{
	FieldParser parser = {&field_kinds[field], text, text};
	uint64 allowed = 0;

	do
		allowed |= parse_item(&parser);
	while (accept_char(&parser, ','));
	if (*parser.next != '\0')
		refuse_field(&parser, "A field is a list of values, ranges and steps, such as 1,5-9,*/15.");
	return allowed;
}

static bool
allows(const Cron *cron, CronField field, int value)
{
	return (cron->allowed[field] & BIT(value)) != 0;
}

static bool
date_exists(const Cron *cron)
{
	int first_day = pg_rightmost_one_pos64(cron->allowed[CRON_DAY]);
	const int *leap_year = day_tab[1];

	for (int month = 1; month <= MONTHS_PER_YEAR; month++)
		if (allows(cron, CRON_MONTH, month) && first_day <= leap_year[month - 1])
			return true;
	return false;
}

static List *
split_fields(const char *spec)
{
	const char *blanks = " \t\r\n";
	List *fields = NIL;
	char *rest;

	for (char *field = strtok_r(pstrdup(spec), blanks, &rest); field; field = strtok_r(NULL, blanks, &rest))
		fields = lappend(fields, field);
	return fields;
}

static int
errhint_spec(void)
{
	return errhint(
		"Give five cron fields (minute, hour, day of the month, month, day of the week), or an interval such as \"10 seconds\".");
}

/* Raises an error for a bad field, or for a date that never comes. */
static Cron *
cron_parse(const char *spec)
{
	Cron *cron = palloc(sizeof(Cron));
	List *fields = split_fields(spec);
	const char *day;
	const char *weekday;

	for (size_t i = 0; i < lengthof(shorthands); i++)
		if (list_length(fields) == 1 && pg_strcasecmp(linitial(fields), shorthands[i][0]) == 0)
			fields = split_fields(shorthands[i][1]);
	if (list_length(fields) != CRON_FIELDS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid schedule \"%s\"", text_excerpt(spec, strlen(spec))), errhint_spec());

	for (int field = 0; field < CRON_FIELDS; field++)
		cron->allowed[field] = parse_field(field, list_nth(fields, field));
	if (allows(cron, CRON_WEEKDAY, SUNDAY_AGAIN))
		cron->allowed[CRON_WEEKDAY] |= BIT(0);

	day = list_nth(fields, CRON_DAY);
	weekday = list_nth(fields, CRON_WEEKDAY);
	cron->either_day = day[0] != '*' && weekday[0] != '*';
	if (!cron->either_day && !date_exists(cron))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("schedule \"%s\" names a date that does not exist", text_excerpt(spec, strlen(spec))));
	return cron;
}

static bool
allows_date(const Cron *cron, int julian)
{
	int year;
	int month;
	int day;
	bool by_day;
	bool by_weekday = allows(cron, CRON_WEEKDAY, j2day(julian));

	j2date(julian, &year, &month, &day);
	by_day = allows(cron, CRON_DAY, day);
	return allows(cron, CRON_MONTH, month) && (cron->either_day ? by_day || by_weekday : by_day && by_weekday);
}

/* The loop ends, because either a day of the week suffices, or the date exists and falls on each of them in time. */
static pg_time_t
first_wall_time_from(const Cron *cron, pg_time_t wall)
{
	pg_time_t day = wall / SECS_PER_DAY;
	int minute = (int) (wall % SECS_PER_DAY + SECS_PER_MINUTE - 1) / SECS_PER_MINUTE;

	for (;; day++, minute = 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (!allows_date(cron, (int) day + UNIX_EPOCH_JDATE))
			continue;
		for (; minute < HOURS_PER_DAY * MINS_PER_HOUR; minute++)
			if (allows(cron, CRON_HOUR, minute / MINS_PER_HOUR) && allows(cron, CRON_MINUTE, minute % MINS_PER_HOUR))
				return day * SECS_PER_DAY + (pg_time_t) minute * SECS_PER_MINUTE;
	}
}

/* Return the zone's offset at a moment, and until when it holds. */
static long
offset_at(const pg_tz *zone, pg_time_t moment, pg_time_t *until)
{
	long offset;
	long later_offset;
	int is_dst;
	int found = pg_next_dst_boundary(&moment, &offset, &is_dst, until, &later_offset, &is_dst, zone);

	if (found < 0)
		elog(ERROR, "could not find the next change of clocks");
	if (found == 0)
		*until = PG_INT64_MAX;
	return offset;
}

/*
 * Return the first start later than "after".  When clocks change, a time of day that is skipped
 * starts at the change, and one that is repeated starts the first time only.  A spec for every hour
 * just follows the clock.
 *
 * The loop goes through the spans between changes of clocks, in each of which wall time runs
 * evenly.
 */
static pg_time_t
cron_next(const Cron *cron, const pg_tz *zone, pg_time_t after)
{
	pg_time_t span_start = after - LONGEST_CHANGE;
	pg_time_t unseen = 0; /* the first wall time that clocks have not yet passed */

	for (;;)
	{
		pg_time_t span_end;
		long offset = offset_at(zone, span_start, &span_end);
		pg_time_t earliest = Max(span_start, after + 1);

		if (earliest < span_end)
		{
			pg_time_t start;

			if (cron->allowed[CRON_HOUR] == EVERY_HOUR)
				unseen = earliest + offset;
			else if (span_start < earliest)
				unseen = Max(unseen, earliest + offset);
			start = first_wall_time_from(cron, unseen) - offset;
			if (start < span_end)
				return Max(start, earliest);
		}
		unseen = Max(unseen, span_end + offset);
		span_start = span_end;
	}
}

/* -------------------------------------------------------------- intervals */

/* This takes a month as 30 days, and a day as 24 hours. */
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

/* Return the first start later than "after".  Raises an error for a bad spec. */
TimestampTz
schedule_next_start(const StoredSchedule *schedule, TimestampTz after)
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
