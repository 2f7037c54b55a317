/*
 * print_direct.c
 *	  Spell the common types as their output functions do, only faster.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "common/shortest_dec.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/uuid.h"

#include "compat.h"
#include "values/numeric_form.h"
#include "values/print_direct.h"

/* The years 1 to 9999, in days from PostgreSQL's epoch. */
#define FIRST_PLAIN_DAY (-730119)
#define LAST_PLAIN_DAY 2921939

#define MARCH_OF_YEAR_ZERO (-730425)
#define DAYS_PER_400_YEARS 146097
#define DAYS_PER_4_YEARS 1461
#define DAYS_PER_5_MONTHS 153

#define UNIX_TO_POSTGRES_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

#define TEN_PAIRS(d) d "0" d "1" d "2" d "3" d "4" d "5" d "6" d "7" d "8" d "9"

static inline char *
put_two(char *out, uint32 number)
{
	static const char pairs[] = TEN_PAIRS("0") TEN_PAIRS("1") TEN_PAIRS("2") TEN_PAIRS("3") TEN_PAIRS("4")
		TEN_PAIRS("5") TEN_PAIRS("6") TEN_PAIRS("7") TEN_PAIRS("8") TEN_PAIRS("9");

	memcpy(out, pairs + (Size) 2 * number, 2);
	return out + 2;
}

static inline char *
put_four(char *out, uint32 number)
{
	return put_two(put_two(out, number / 100), number % 100);
}

/* A point and up to six digits, or nothing for zero. */
static inline char *
put_millionths(char *out, uint32 fraction)
{
	if (fraction == 0)
		return out;
	*out++ = '.';
	out = put_four(put_two(out, fraction / 10000), fraction % 10000);
	while (out[-1] == '0')
		out--;
	return out;
}

/* ----------------------------------------------------------------- numbers */

static char *
print_int2(Datum value, char *out)
{
	return out + pg_ltoa(DatumGetInt16(value), out);
}

static char *
print_int4(Datum value, char *out)
{
	return out + pg_ltoa(DatumGetInt32(value), out);
}

static char *
print_int8(Datum value, char *out)
{
	return out + pg_lltoa(DatumGetInt64(value), out);
}

static char *
print_float4(Datum value, char *out)
{
	return out + float_to_shortest_decimal_bufn(DatumGetFloat4(value), out);
}

/* No two decimals of up to 15 digits are the same double, so one that fits is the shortest. */
static char *
print_float8(Datum value, char *out)
{
	double number = DatumGetFloat8(value);
	double size = fabs(number);
	int64 millionths = size >= 1e-4 && size < 1e9 ? (int64) rint(size * 1e6) : 0;

	if ((double) millionths / 1e6 != size)
		return out + double_to_shortest_decimal_bufn(number, out);
	if (signbit(number))
		*out++ = '-';
	out += pg_ultoa_n((uint32) (millionths / 1000000), out);
	return put_millionths(out, (uint32) (millionths % 1000000));
}

/* A short varlena header leaves the digits unaligned. */
static inline uint32
numeric_group(const char *digits, int count, int index)
{
	uint16 digit = 0;

	if (index >= 0 && index < count)
		memcpy(&digit, digits + index * sizeof(digit), sizeof(digit));
	return digit;
}

static char *
print_numeric(Datum value, char *out)
{
	struct varlena *numeric = (struct varlena *) DatumGetPointer(value);
	uint16 header;
	const char *digits;
	int count;
	int scale;
	int weight;

	if (VARATT_IS_COMPRESSED(numeric))
		return NULL;
	memcpy(&header, VARDATA_ANY(numeric), sizeof(header));
	digits = VARDATA_ANY(numeric) + sizeof(header);
	count = (int) ((VARSIZE_ANY_EXHDR(numeric) - sizeof(header)) / sizeof(uint16));
	scale = (header >> SHORT_SCALE_SHIFT) & SHORT_SCALE_MAX;
	weight = ((header & SHORT_WEIGHT_MASK) ^ SHORT_WEIGHT_SIGN) - SHORT_WEIGHT_SIGN;

	/* Leave room for a sign, a point, and a last group that is cut short. */
	if ((header & FORM_MASK) != SHORT_FORM || (Max(weight, 0) + 2) * GROUP_DIGITS + scale + 2 > DIRECT_PRINT_ROOM)
		return NULL;

	if (header & SHORT_NEGATIVE)
		*out++ = '-';
	out += pg_ultoa_n(weight < 0 ? 0 : numeric_group(digits, count, 0), out);
	for (int i = 1; i <= weight; i++)
		out = put_four(out, numeric_group(digits, count, i));
	if (scale == 0)
		return out;

	*out++ = '.';
	for (int i = 0; i * GROUP_DIGITS < scale; i++)
		put_four(out + (Size) i * GROUP_DIGITS, numeric_group(digits, count, weight + 1 + i));
	return out + scale;
}

/* --------------------------------------------------------- dates and times */

/* Quicker than j2date(): years that begin in March have their leap day last. */
static char *
put_day(char *out, int64 days)
{
	uint32 quarter_days;
	uint32 century;
	uint32 year;
	uint32 day_of_year;
	uint32 month;

	if (days < FIRST_PLAIN_DAY || days > LAST_PLAIN_DAY)
		return NULL;
	quarter_days = 4 * (uint32) (days - MARCH_OF_YEAR_ZERO) + 3;
	century = quarter_days / DAYS_PER_400_YEARS;
	quarter_days = (quarter_days % DAYS_PER_400_YEARS) | 3;
	year = 100 * century + quarter_days / DAYS_PER_4_YEARS;
	day_of_year = quarter_days % DAYS_PER_4_YEARS / 4;
	month = (5 * day_of_year + 2) / DAYS_PER_5_MONTHS;

	out = put_four(out, year + (month >= 10));
	*out++ = '-';
	out = put_two(out, month >= 10 ? month - 9 : month + 3);
	*out++ = '-';
	return put_two(out, day_of_year - (DAYS_PER_5_MONTHS * month + 2) / 5 + 1);
}

static char *
put_time(char *out, int64 time)
{
	uint32 seconds = (uint32) (time / USECS_PER_SEC);
	uint32 fraction = (uint32) (time % USECS_PER_SEC);

	out = put_two(out, seconds / SECS_PER_HOUR);
	*out++ = ':';
	out = put_two(out, seconds / SECS_PER_MINUTE % MINS_PER_HOUR);
	*out++ = ':';
	out = put_two(out, seconds % SECS_PER_MINUTE);
	return put_millionths(out, fraction);
}

static inline int64
floor_divide(int64 number, int64 divisor)
{
	return number / divisor - (number % divisor < 0);
}

static char *
put_timestamp(char *out, Timestamp timestamp, bool standard)
{
	int64 days = floor_divide(timestamp, USECS_PER_DAY);

	out = put_day(out, days);
	if (out == NULL)
		return NULL;
	*out++ = standard ? 'T' : ' ';
	return put_time(out, timestamp - days * USECS_PER_DAY);
}

static char *
put_timestamptz(char *out, TimestampTz timestamp, bool standard)
{
	pg_time_t seconds = floor_divide(timestamp, USECS_PER_SEC) + UNIX_TO_POSTGRES_SECONDS;
	pg_time_t boundary;
	long offset;
	long next_offset;
	int is_dst;
	int next_is_dst;
	uint32 minutes;

	if (TIMESTAMP_NOT_FINITE(timestamp) ||
		pg_next_dst_boundary(&seconds, &offset, &is_dst, &boundary, &next_offset, &next_is_dst, session_timezone) < 0 ||
		offset % SECS_PER_MINUTE != 0 || labs(offset) >= SECS_PER_DAY)
		return NULL;
	out = put_timestamp(out, timestamp + offset * USECS_PER_SEC, standard);
	if (out == NULL)
		return NULL;

	minutes = labs(offset) / SECS_PER_MINUTE;
	*out++ = offset < 0 ? '-' : '+';
	out = put_two(out, minutes / MINS_PER_HOUR);
	if (!standard && minutes % MINS_PER_HOUR == 0)
		return out;
	*out++ = ':';
	return put_two(out, minutes % MINS_PER_HOUR);
}

static char *
print_date(Datum value, char *out)
{
	return put_day(out, DatumGetDateADT(value));
}

static char *
print_time(Datum value, char *out)
{
	return put_time(out, DatumGetTimeADT(value));
}

static char *
print_timestamp(Datum value, char *out)
{
	return put_timestamp(out, DatumGetTimestamp(value), false);
}

static char *
print_standard_timestamp(Datum value, char *out)
{
	return put_timestamp(out, DatumGetTimestamp(value), true);
}

static char *
print_timestamptz(Datum value, char *out)
{
	return put_timestamptz(out, DatumGetTimestampTz(value), false);
}

static char *
print_standard_timestamptz(Datum value, char *out)
{
	return put_timestamptz(out, DatumGetTimestampTz(value), true);
}

/* ---------------------------------------------------------------- the rest */

static char *
print_bool(Datum value, char *out)
{
	*out = DatumGetBool(value) ? 't' : 'f';
	return out + 1;
}

static char *
print_standard_bool(Datum value, char *out)
{
	return stpcpy(out, DatumGetBool(value) ? "true" : "false");
}

static char *
print_uuid(Datum value, char *out)
{
	static const int groups[] = {4, 2, 2, 2, 6};
	const char *bytes = (const char *) DatumGetUUIDP(value)->data;

	for (Size i = 0; i < lengthof(groups); i++)
	{
		if (i > 0)
			*out++ = '-';
		out += hex_encode(bytes, groups[i], out);
		bytes += groups[i];
	}
	return out;
}

static const struct
{
	Oid type;
	DirectPrinter plain;
	DirectPrinter standard;
} printers[] = {
	{INT2OID, print_int2, print_int2},
	{INT4OID, print_int4, print_int4},
	{INT8OID, print_int8, print_int8},
	{FLOAT4OID, print_float4, print_float4},
	{FLOAT8OID, print_float8, print_float8},
	{NUMERICOID, print_numeric, print_numeric},
	{DATEOID, print_date, print_date},
	{TIMEOID, print_time, print_time},
	{TIMESTAMPOID, print_timestamp, print_standard_timestamp},
	{TIMESTAMPTZOID, print_timestamptz, print_standard_timestamptz},
	{BOOLOID, print_bool, print_standard_bool},
	{UUIDOID, print_uuid, print_uuid},
};

DirectPrinter
direct_printer_find(Oid base_type, bool standard)
{
	for (Size i = 0; i < lengthof(printers); i++)
	{
		if (printers[i].type == base_type)
			return standard ? printers[i].standard : printers[i].plain;
	}
	return NULL;
}
