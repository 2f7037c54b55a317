/*
 * direct_datetime.c
 *	  Direct converters for ISO 8601 dates, times and timestamps.
 *
 * Leap seconds, 24:00, years outside 1 to 9999 and named zones are declined.
 */
#include "postgres.h"

#include "pgtime.h"
#include "utils/date.h"
#include "utils/datetime.h"

#include "values/ascii.h"
#include "values/direct.h"

#define DATE_LENGTH 10
#define DAYS_FROM_MARCH_0000_TO_2000 730425

/* From the first of March, so that a leap day ends its year. */
static const int16 days_before_month[] = {0, 306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275};
static const uint8 most_days_in_month[] = {0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
static const int32 fraction_units[] = {1000000000, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};

/*
 * Match eight characters against a shape such as "00:00:00", where "limits"
 * has the highest digit for each place and 0 for punctuation.  Each byte of
 * the result is the two-digit number that begins there.
 */
static pg_attribute_always_inline bool
match_shape(uint64 word, const char *shape, const char *limits, uint64 *pairs)
{
	word ^= load_word(shape);
	*pairs = word * 10 + (word >> 8);
	return bytes_within(word, load_word(limits) ^ EACH_BYTE('0'));
}

static inline unsigned
pair_at(uint64 pairs, int position)
{
	return (uint8) (pairs >> (8 * position));
}

static pg_attribute_always_inline bool
take_date(FieldText *text, DateADT *date)
{
	uint64 front;
	uint64 back;
	unsigned year;
	unsigned month;
	unsigned day;

	if (text->length < DATE_LENGTH || !match_shape(load_word(text->data), "0000-00-", "99990190", &front) ||
		!match_shape(load_word(text->data + 2), "00-00-00", "99019039", &back))
		return false;

	year = pair_at(front, 0) * 100 + pair_at(front, 2);
	month = pair_at(back, 3);
	day = pair_at(back, 6);
	if (year == 0 || month > MONTHS_PER_YEAR || day - 1 >= most_days_in_month[month])
		return false;
	if (unlikely((month << 8 | day) == (2 << 8 | 29)) && !isleap(year))
		return false;

	year -= month <= 2;
	*date = (DateADT) (year * 365 + year / 4 - year / 100 + year / 400 + days_before_month[month] + day - 1) -
			DAYS_FROM_MARCH_0000_TO_2000;
	*text = field_skip(*text, DATE_LENGTH);
	return true;
}

/* Up to nine digits.  An exact half is declined: the input functions round it in binary. */
static inline bool
take_fraction(FieldText *text, int *microseconds)
{
	int number;
	int digits = field_take_number(text, 9, &number);
	int nanoseconds = number * fraction_units[digits];

	*microseconds = (nanoseconds + 500) / 1000;
	return digits > 0 && nanoseconds % 1000 != 500;
}

/* HH:MM, with optional seconds and fraction. */
static pg_attribute_always_inline bool
take_time(FieldText *text, int *seconds, int *microseconds)
{
	int length = field_at(*text, 5) == ':' ? 8 : 5;
	uint64 word;
	uint64 pairs;

	if (text->length < length)
		return false;
	word = likely(length == 8) ? load_word(text->data) : load_short_word(text->data, 5) | load_word("\0\0\0\0\0:00");
	if (!match_shape(word, "00:00:00", "29059059", &pairs) || pair_at(pairs, 0) >= HOURS_PER_DAY)
		return false;

	*seconds = pair_at(pairs, 0) * SECS_PER_HOUR + pair_at(pairs, 3) * SECS_PER_MINUTE + pair_at(pairs, 6);
	*microseconds = 0;
	*text = field_skip(*text, length);
	if (field_at(*text, 0) != '.' || length != 8)
		return true;
	*text = field_skip(*text, 1);
	return take_fraction(text, microseconds);
}

/* Two digits as a number, or more than 99 if they are not digits. */
static inline unsigned
two_digits(const char *data)
{
	return is_digit(data[0]) && is_digit(data[1]) ? (data[0] - '0') * 10 + (data[1] - '0') : 100;
}

/* All that is left must be Z, +HH, +HHMM or +HH:MM, perhaps after a space. */
static pg_attribute_always_inline bool
parse_offset(FieldText text, int *seconds_east)
{
	unsigned hours;
	unsigned minutes = 0;

	if (unlikely(text.data[0] == ' '))
		text = field_skip(text, 1);
	if (text.length < 3 || (text.data[0] != '+' && text.data[0] != '-'))
	{
		*seconds_east = 0;
		return (text.length == 1 && text.data[0] == 'Z') || (text.length == 3 && memcmp(text.data, "UTC", 3) == 0);
	}

	hours = two_digits(text.data + 1);
	if (text.length != 3)
	{
		if (text.length != (field_at(text, 3) == ':' ? 6 : 5))
			return false;
		minutes = two_digits(text.data + text.length - 2);
	}
	*seconds_east = (int) (hours * SECS_PER_HOUR + minutes * SECS_PER_MINUTE) * (text.data[0] == '-' ? -1 : 1);
	return hours <= MAX_TZDISP_HOUR && minutes < MINS_PER_HOUR;
}

/* The session zone's offset at a local time; the server decides the hours that a change skips or repeats. */
static pg_noinline int
session_seconds_east(DateADT date, int seconds)
{
	struct pg_tm local = {
		.tm_hour = seconds / SECS_PER_HOUR,
		.tm_min = seconds / SECS_PER_MINUTE % MINS_PER_HOUR,
		.tm_sec = seconds % SECS_PER_MINUTE,
	};
	long fixed;

	if (pg_get_timezone_offset(session_timezone, &fixed))
		return (int) fixed;
	j2date(date + POSTGRES_EPOCH_JDATE, &local.tm_year, &local.tm_mon, &local.tm_mday);
	return -DetermineTimeZoneOffset(&local, session_timezone);
}

/* Halves go away from zero, which for a timestamp is the year 2000. */
static inline int64
round_to_precision(int64 microseconds, int32 typmod)
{
	int64 unit;

	if (likely(typmod < 0 || typmod >= MAX_TIMESTAMP_PRECISION))
		return microseconds;
	unit = fraction_units[typmod] / 1000;
	return (microseconds + (microseconds < 0 ? -unit : unit) / 2) / unit * unit;
}

static pg_attribute_always_inline bool
parse_date(FieldText text, DirectState *state, Datum *value)
{
	DateADT date;

	if (!take_date(&text, &date) || text.length > 0)
		return false;
	*value = DateADTGetDatum(date);
	return true;
}

static pg_attribute_always_inline bool
parse_time(FieldText text, DirectState *state, Datum *value)
{
	int seconds;
	int microseconds;

	if (!take_time(&text, &seconds, &microseconds) || text.length > 0)
		return false;
	*value = TimeADTGetDatum(round_to_precision(seconds * USECS_PER_SEC + microseconds, state->typmod));
	return true;
}

static pg_attribute_always_inline bool
parse_date_and_time(FieldText text, int32 typmod, bool zoned, Datum *value)
{
	DateADT date;
	int seconds = 0;
	int microseconds = 0;
	int seconds_east = 0;

	if (!take_date(&text, &date))
		return false;
	if (text.length > 0)
	{
		if (text.data[0] != ' ' && text.data[0] != 'T')
			return false;
		text = field_skip(text, 1);
		if (!take_time(&text, &seconds, &microseconds))
			return false;
	}
	if (text.length > 0)
	{
		if (!parse_offset(text, &seconds_east))
			return false;
	}
	else if (zoned)
		seconds_east = session_seconds_east(date, seconds);

	if (zoned)
		seconds -= seconds_east;
	*value =
		TimestampGetDatum(round_to_precision(date * USECS_PER_DAY + seconds * USECS_PER_SEC + microseconds, typmod));
	return true;
}

static pg_attribute_always_inline bool
parse_timestamp(FieldText text, DirectState *state, Datum *value)
{
	return parse_date_and_time(text, state->typmod, false, value);
}

static pg_attribute_always_inline bool
parse_timestamptz(FieldText text, DirectState *state, Datum *value)
{
	return parse_date_and_time(text, state->typmod, true, value);
}

int
direct_date(DirectColumn *column)
{
	return direct_loop(column, parse_date);
}

int
direct_time(DirectColumn *column)
{
	return direct_loop(column, parse_time);
}

int
direct_timestamp(DirectColumn *column)
{
	return direct_loop(column, parse_timestamp);
}

int
direct_timestamptz(DirectColumn *column)
{
	return direct_loop(column, parse_timestamptz);
}
