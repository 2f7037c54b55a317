/*
 * direct.c
 *	  Convert the common spellings of the common types, a column at a time.
 *
 * A direct converter gives the very bytes that the type's input function would,
 * or declines the value.  It allocates nothing, raises nothing and reads no
 * catalog, so a helper can run it.  Working down one column keeps the loop small
 * and its branches predictable.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "access/tupmacs.h"
#include "catalog/pg_type_d.h"
#include "mb/pg_wchar.h"
#include "pgtime.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/inet.h"
#include "utils/uuid.h"

#include "compat.h"
#include "values/ascii.h"
#include "values/direct.h"

/* ------------------------------------------------------------------ numbers */

/* As many digits as fit in 64 bits, the fraction's when padded to whole groups. */
#define MAX_WHOLE_DIGITS 19
#define MAX_FRACTION_DIGITS 16

typedef struct ParsedDecimal
{
	bool negative;
	uint64 whole;
	uint64 fraction;
	int whole_digits;
	int fraction_digits;
} ParsedDecimal;

/* clang-format off */
static const uint64 powers_of_ten[MAX_WHOLE_DIGITS + 1] = {
	1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000, 10000000000, 100000000000,
	1000000000000, 10000000000000, 100000000000000, 1000000000000000, 10000000000000000, 100000000000000000,
	1000000000000000000, 10000000000000000000U};
/* clang-format on */

/* Take a run of digits; the number wraps around if it is too long. */
static pg_attribute_always_inline int
take_digits(FieldText *text, uint64 *number)
{
	int count = 0;

	*number = 0;
	for (; count < text->length && is_digit(text->data[count]); count++)
		*number = *number * 10 + (text->data[count] - '0');
	*text = field_skip(*text, count);
	return count;
}

/* Take an optional sign, and say whether it was a minus. */
static pg_attribute_always_inline bool
take_sign(FieldText *text)
{
	char first = field_at(*text, 0);

	if (unlikely(first == '-' || first == '+'))
		*text = field_skip(*text, 1);
	return first == '-';
}

/* Parse one to eight digits at once: neighbors merge into pairs, then into fours, then into one number. */
static pg_attribute_always_inline bool
parse_short_digits(FieldText text, uint64 *number)
{
	uint64 word = (load_short_word(text.data, text.length) ^ EACH_BYTE('0')) << (8 * (8 - text.length));

	if (!bytes_within(word, EACH_BYTE(9)))
		return false;
	word = (word * (10 << 8 | 1)) >> 8 & UINT64CONST(0x00FF00FF00FF00FF);
	word = (word * (100 << 16 | 1)) >> 16 & UINT64CONST(0x0000FFFF0000FFFF);
	*number = (word * (UINT64CONST(10000) << 32 | 1)) >> 32;
	return true;
}

static pg_attribute_always_inline bool
parse_integer(FieldText text, uint64 max, Datum *value)
{
	uint64 number;
	bool negative = false;

	if (unlikely(text.length < 1 || text.length > 8 || !parse_short_digits(text, &number)))
	{
		int digits;

		negative = take_sign(&text);
		digits = take_digits(&text, &number);
		if (digits < 1 || digits > MAX_WHOLE_DIGITS || text.length > 0)
			return false;
	}
	if (number > max + negative)
		return false;
	if (negative)
		number = -number;
	*value = max > PG_INT32_MAX ? Int64GetDatum((int64) number) : Int32GetDatum((int32) number);
	return true;
}

static pg_attribute_always_inline bool
parse_int2(FieldText text, DirectState *state, Datum *value)
{
	return parse_integer(text, PG_INT16_MAX, value);
}

static pg_attribute_always_inline bool
parse_int4(FieldText text, DirectState *state, Datum *value)
{
	return parse_integer(text, PG_INT32_MAX, value);
}

static pg_attribute_always_inline bool
parse_int8(FieldText text, DirectState *state, Datum *value)
{
	return parse_integer(text, PG_INT64_MAX, value);
}

static pg_attribute_always_inline bool
parse_decimal(FieldText text, char mark, ParsedDecimal *decimal)
{
	decimal->negative = take_sign(&text);
	decimal->whole_digits = take_digits(&text, &decimal->whole);
	if (text.length > 0 && text.data[0] == mark)
		text = field_skip(text, 1);
	decimal->fraction_digits = take_digits(&text, &decimal->fraction);

	return text.length == 0 && decimal->whole_digits + decimal->fraction_digits > 0 &&
		   decimal->whole_digits <= MAX_WHOLE_DIGITS && decimal->fraction_digits <= MAX_FRACTION_DIGITS;
}

/* Round to a scale as numeric does, with halves going away from zero. */
static inline void
round_decimal(ParsedDecimal *decimal, int scale)
{
	uint64 unit = powers_of_ten[decimal->fraction_digits - scale];

	decimal->fraction = (decimal->fraction + unit / 2) / unit;
	decimal->fraction_digits = scale;
	if (decimal->fraction == powers_of_ten[scale])
	{
		decimal->fraction = 0;
		decimal->whole++;
	}
}

/* Write a number as exactly "count" groups, and return their end. */
static pg_attribute_always_inline int16 *
put_groups(int16 *groups, int count, uint64 number)
{
	for (int i = count - 1; i > 0; i--)
	{
		groups[i] = number % GROUP_BASE;
		number /= GROUP_BASE;
	}
	groups[0] = number;
	return groups + count;
}

/* Build a numeric in its short form in the arena. */
static pg_attribute_always_inline Datum
store_numeric(const ParsedDecimal *decimal, int scale, DirectState *state)
{
	char *result = state->arena;
	uint16 *header = (uint16 *) (result + VARHDRSZ);
	int16 *end = (int16 *) (header + 1);
	int fraction_groups = (decimal->fraction_digits + GROUP_DIGITS - 1U) / GROUP_DIGITS;
	uint64 fraction = decimal->fraction * powers_of_ten[fraction_groups * GROUP_DIGITS - decimal->fraction_digits];
	int weight = 0;

	*header = SHORT_FORM | scale << SHORT_SCALE_SHIFT;
	if (likely(decimal->whole != 0 || fraction != 0))
	{
		if (decimal->whole != 0)
		{
			for (uint64 rest = decimal->whole; rest >= GROUP_BASE; rest /= GROUP_BASE)
				weight++;
			end = put_groups(end, weight + 1, decimal->whole);
		}
		else
		{
			for (weight = -1; fraction < powers_of_ten[(fraction_groups - 1) * GROUP_DIGITS]; weight--)
				fraction_groups--;
		}
		if (fraction_groups > 0)
			end = put_groups(end, fraction_groups, fraction);
		while (end[-1] == 0)
			end--;
		*header |= (decimal->negative ? SHORT_NEGATIVE : 0) | (weight & SHORT_WEIGHT_MASK);
	}
	SET_VARSIZE(result, (char *) end - result);
	state->arena += INTALIGN((char *) end - result);
	return PointerGetDatum(result);
}

static pg_attribute_always_inline bool
parse_numeric(FieldText text, DirectState *state, Datum *value)
{
	ParsedDecimal decimal;
	int scale;

	if (!parse_decimal(text, state->decimal_mark, &decimal))
		return false;

	scale = decimal.fraction_digits;
	if (state->typmod >= VARHDRSZ)
	{
		int whole_digits;

		scale = numeric_scale_of(state->typmod);
		whole_digits = numeric_precision_of(state->typmod) - scale;
		if (scale < 0 || scale > SHORT_SCALE_MAX || whole_digits < 0)
			return false;
		if (unlikely(decimal.fraction_digits > scale))
			round_decimal(&decimal, scale);
		if (whole_digits <= MAX_WHOLE_DIGITS && decimal.whole >= powers_of_ten[whole_digits])
			return false;
	}
	*value = store_numeric(&decimal, scale, state);
	return true;
}

/* Convert a number that is part of another value. */
bool
direct_parse_numeric(FieldText text, DirectState *state, Datum *value)
{
	return parse_numeric(text, state, value);
}

/* Long fractions and exponents go to the C library, as in the input functions. */
static pg_noinline bool
parse_long_float(FieldText text, char mark, bool single, Datum *value)
{
	char copy[64];
	char *end;

	if (text.length < 1 || text.length >= (int) sizeof(copy))
		return false;
	for (int i = 0; i < text.length; i++)
	{
		char c = text.data[i];

		if (!is_digit(c) && c != mark && c != '-' && c != '+' && c != 'e' && c != 'E')
			return false;
		copy[i] = c == mark ? '.' : c;
	}
	copy[text.length] = '\0';

	errno = 0;
	*value = single ? Float4GetDatum(strtof(copy, &end)) : Float8GetDatum(strtod(copy, &end));
	return errno == 0 && *end == '\0';
}

/*
 * With few enough digits, both the digits and the power of ten are exact in
 * the type, so that a single division rounds correctly.
 */
static pg_attribute_always_inline bool
parse_float(FieldText text, char mark, bool single, Datum *value)
{
	ParsedDecimal decimal;
	int64 divisor;
	int64 digits;

	if (unlikely(!parse_decimal(text, mark, &decimal) ||
				 decimal.whole_digits + decimal.fraction_digits > (single ? 7 : 15)))
		return parse_long_float(text, mark, single, value);

	divisor = powers_of_ten[decimal.fraction_digits];
	digits = decimal.whole * divisor + decimal.fraction;
	if (decimal.negative)
		divisor = -divisor; /* rather than the digits, to keep the sign of zero */
	*value = single ? Float4GetDatum((float4) digits / (float4) divisor)
					: Float8GetDatum((float8) digits / (float8) divisor);
	return true;
}

static pg_attribute_always_inline bool
parse_float4(FieldText text, DirectState *state, Datum *value)
{
	return parse_float(text, state->decimal_mark, true, value);
}

static pg_attribute_always_inline bool
parse_float8(FieldText text, DirectState *state, Datum *value)
{
	return parse_float(text, state->decimal_mark, false, value);
}

/* ------------------------------------------------ strings, boolean and uuid */

static pg_attribute_always_inline Datum
store_string(FieldText text, int padding, DirectState *state)
{
	char *result = state->arena;
	int size = VARHDRSZ + text.length + padding;

	SET_VARSIZE(result, size);
	memcpy(result + VARHDRSZ, text.data, text.length);
	memset(result + VARHDRSZ + text.length, ' ', padding);
	state->arena += INTALIGN(size);
	return PointerGetDatum(result);
}

static pg_attribute_always_inline bool
parse_text(FieldText text, DirectState *state, Datum *value)
{
	*value = store_string(text, 0, state);
	return true;
}

static pg_attribute_always_inline bool
parse_varchar(FieldText text, DirectState *state, Datum *value)
{
	int limit = state->typmod - VARHDRSZ;

	if (limit >= 0 && text.length > limit && pg_mbstrlen_with_len(text.data, text.length) > limit)
		return false;
	return parse_text(text, state, value);
}

static pg_attribute_always_inline bool
parse_bpchar(FieldText text, DirectState *state, Datum *value)
{
	int width = state->typmod - VARHDRSZ;
	int padding = width < 0 ? 0 : width - pg_mbstrlen_with_len(text.data, text.length);

	if (padding < 0)
		return false;
	*value = store_string(text, padding, state);
	return true;
}

static pg_attribute_always_inline bool
parse_boolean(FieldText text, DirectState *state, Datum *value)
{
	uint64 word;
	bool truth;

	if (text.length < 1 || text.length > 5)
		return false;

	/* The usual words cost no branch on which of the two it is. */
	word = load_short_word(text.data, text.length);
	truth = (word == load_word("true\0\0\0")) | (word == 't');
	if (unlikely(!(truth | (word == load_word("false\0\0")) | (word == 'f'))))
	{
		char copy[6] = {0};
		bool parsed;

		memcpy(copy, text.data, text.length);
		if (!parse_bool_with_len(copy, text.length, &parsed))
			return false;
		truth = parsed;
	}
	*value = BoolGetDatum(truth);
	return true;
}

/*
 * Each entry is one more than a hexadecimal digit's value, or zero.  A table avoids a branch that
 * cannot be predicted.
 */
static const uint8 hex_digits[256] = {['0'] = 1, 2,	 3,	 4,	 5,	 6,			 7,	 8,	 9,	 10, ['A'] = 11,
									  12,		 13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16};

/* Parse 32 digits, either bare or in groups of 8-4-4-4-12. */
static pg_attribute_always_inline bool
parse_uuid(FieldText text, DirectState *state, Datum *value)
{
	const unsigned char *next = (const unsigned char *) text.data;
	bool grouped = text.length == 2 * UUID_LEN + 4;

	if (!grouped && text.length != 2 * UUID_LEN)
		return false;
	for (int i = 0; i < UUID_LEN; i++, next += 2)
	{
		if (grouped && (i == 4 || i == 6 || i == 8 || i == 10) && *next++ != '-')
			return false;
		if (hex_digits[next[0]] == 0 || hex_digits[next[1]] == 0)
			return false;
		state->arena[i] = (char) ((hex_digits[next[0]] - 1) << 4 | (hex_digits[next[1]] - 1));
	}
	*value = PointerGetDatum(state->arena);
	state->arena += UUID_LEN;
	return true;
}

static pg_attribute_always_inline bool
parse_nothing(FieldText text, DirectState *state, Datum *value)
{
	return false;
}

/* ------------------------------------------ addresses and arrays of integers */

#define IPV4_BYTES 4
#define IPV4_BITS 32
#define DIRECT_INET_ROOM INTALIGN(VARHDRSZ + offsetof(inet_struct, ipaddr) + IPV4_BYTES)

/* Take a number of at most "max" that has no leading zero. */
static inline bool
take_address_part(FieldText *text, int max, unsigned char *part)
{
	char first = field_at(*text, 0);
	int number;
	int digits = field_take_number(text, 3, &number);

	*part = (unsigned char) number;
	return digits > 0 && number <= max && (first != '0' || digits == 1);
}

/* Parse an IPv4 address of four parts, with or without the length of its mask. */
static pg_attribute_always_inline bool
parse_inet(FieldText text, DirectState *state, Datum *value)
{
	inet address = {.inet_data = {.family = PGSQL_AF_INET, .bits = IPV4_BITS}};

	for (int i = 0; i < IPV4_BYTES; i++)
	{
		if (i > 0 && !field_take_any(&text, "."))
			return false;
		if (!take_address_part(&text, PG_UINT8_MAX, &address.inet_data.ipaddr[i]))
			return false;
	}
	if (field_take_any(&text, "/") && !take_address_part(&text, IPV4_BITS, &address.inet_data.bits))
		return false;
	if (text.length > 0)
		return false;
	memcpy(state->arena, &address, DIRECT_INET_ROOM);
	SET_VARSIZE(state->arena, VARHDRSZ + offsetof(inet_struct, ipaddr) + IPV4_BYTES);
	*value = PointerGetDatum(state->arena);
	state->arena += DIRECT_INET_ROOM;
	return true;
}

/* Parse an array of one dimension that has no spaces, quotes or NULLs. */
static pg_attribute_always_inline bool
parse_integer_array(FieldText text, Oid type, int width, uint64 max, DirectState *state, Datum *value)
{
	ArrayType *array = (ArrayType *) MAXALIGN(state->arena);
	char *end = (char *) array + sizeof(ArrayType);
	int count = 0;

	if (text.length < 2 || text.length > MAX_NESTED_LENGTH || text.data[0] != '{' || text.data[text.length - 1] != '}')
		return false;
	if (text.length > 2)
		end = (char *) array + ARR_OVERHEAD_NONULLS(1);

	/* The text goes on from the brace or comma before each element. */
	for (text.length--; text.length > 1 || (count > 0 && text.length > 0); count++)
	{
		FieldText element = {text.data + 1, 0};
		Datum number;

		while (element.length + 1 < text.length && element.data[element.length] != ',')
			element.length++;
		if (!parse_integer(element, max, &number))
			return false;
		store_att_byval(end, number, width);
		end += width;
		text = field_skip(text, element.length + 1);
	}
	*array = (ArrayType){.ndim = count > 0, .elemtype = type};
	SET_VARSIZE(array, end - (char *) array);
	if (count > 0)
	{
		ARR_DIMS(array)[0] = count;
		ARR_LBOUND(array)[0] = 1;
	}
	*value = PointerGetDatum(array);
	state->arena = (char *) INTALIGN(end);
	return true;
}

static pg_attribute_always_inline bool
parse_int2_array(FieldText text, DirectState *state, Datum *value)
{
	return parse_integer_array(text, INT2OID, sizeof(int16), PG_INT16_MAX, state, value);
}

static pg_attribute_always_inline bool
parse_int4_array(FieldText text, DirectState *state, Datum *value)
{
	return parse_integer_array(text, INT4OID, sizeof(int32), PG_INT32_MAX, state, value);
}

static pg_attribute_always_inline bool
parse_int8_array(FieldText text, DirectState *state, Datum *value)
{
	return parse_integer_array(text, INT8OID, sizeof(int64), PG_INT64_MAX, state, value);
}

/* ---------------------------------------------------------- dates and times */

/* These take ISO 8601, but decline leap seconds, 24:00, years outside 1 to 9999 and named zones. */

#define DATE_LENGTH 10
#define DAYS_FROM_MARCH_0000_TO_2000 730425

/* These count from the first of March, so that a leap day ends its year. */
static const int16 days_before_month[] = {0, 306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275};
static const uint8 most_days_in_month[] = {0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
static const int32 fraction_units[] = {1000000000, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};

/*
 * Match eight characters against a pattern such as "00:00:00", where "limits"
 * has the highest digit for each position and 0 for punctuation.  Each byte of
 * the result is the two-digit number that begins there.
 */
static pg_attribute_always_inline bool
match_pattern(uint64 word, const char *pattern, const char *limits, uint64 *pairs)
{
	word ^= load_word(pattern);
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

	if (text->length < DATE_LENGTH || !match_pattern(load_word(text->data), "0000-00-", "99990190", &front) ||
		!match_pattern(load_word(text->data + 2), "00-00-00", "99019039", &back))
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

/* Take up to nine digits.  An exact half microsecond is declined, because the input functions round it in binary. */
static inline bool
take_fraction(FieldText *text, int *microseconds)
{
	int number;
	int digits = field_take_number(text, 9, &number);
	int nanoseconds = number * fraction_units[digits];

	*microseconds = (nanoseconds + 500) / 1000;
	return digits > 0 && nanoseconds % 1000 != 500;
}

/* Take HH:MM, with optional seconds and fraction. */
static pg_attribute_always_inline bool
take_time(FieldText *text, int *seconds, int *microseconds)
{
	int length = field_at(*text, 5) == ':' ? 8 : 5;
	uint64 word;
	uint64 pairs;

	if (text->length < length)
		return false;
	word = likely(length == 8) ? load_word(text->data) : load_short_word(text->data, 5) | load_word("\0\0\0\0\0:00");
	if (!match_pattern(word, "00:00:00", "29059059", &pairs) || pair_at(pairs, 0) >= HOURS_PER_DAY)
		return false;

	*seconds = pair_at(pairs, 0) * SECS_PER_HOUR + pair_at(pairs, 3) * SECS_PER_MINUTE + pair_at(pairs, 6);
	*microseconds = 0;
	*text = field_skip(*text, length);
	if (field_at(*text, 0) != '.' || length != 8)
		return true;
	*text = field_skip(*text, 1);
	return take_fraction(text, microseconds);
}

/* Return two digits as a number, or more than 99 if they are not digits. */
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

/* Return TimeZone's offset at a local time.  The server decides for the hours that a change skips or repeats. */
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

/* Round as the input functions do: halves go away from zero, which for a timestamp is the year 2000. */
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

/* ---------------------------------------------------------------- the types */

typedef bool (*DirectParser)(FieldText text, DirectState *state, Datum *value);

/* This is the body of every direct converter.  It is inlined, so that each has its parser inside the loop. */
static pg_attribute_always_inline int
direct_loop(DirectColumn *column, DirectParser parse)
{
	/* A copy can stay in registers, though the parser writes through a char pointer. */
	DirectColumn local = *column;
	int ndeclined = 0;

	for (int row = 0; row < local.nrows; row++)
	{
		if (likely(local.errors[row] == NULL))
		{
			FieldText text = *local.fields;

			*local.nulls = text.data == NULL;
			if (unlikely(text.data == NULL))
				*local.values = field_is_absent(text) ? SLUICE_ABSENT : (Datum) 0;
			else if (unlikely(!parse(text, &local.state, local.values)))
				local.declined[ndeclined++] = row;
		}
		local.fields += local.field_stride;
		local.values += local.value_stride;
		local.nulls += local.value_stride;
	}
	column->state.arena = local.state.arena;
	return ndeclined;
}

/* clang-format off */
#define DIRECT_CONVERTER(type) static int direct_##type(DirectColumn *column) { return direct_loop(column, parse_##type); }
DIRECT_CONVERTER(int2)
DIRECT_CONVERTER(int4)
DIRECT_CONVERTER(int8)
DIRECT_CONVERTER(numeric)
DIRECT_CONVERTER(float4)
DIRECT_CONVERTER(float8)
DIRECT_CONVERTER(text)
DIRECT_CONVERTER(varchar)
DIRECT_CONVERTER(bpchar)
DIRECT_CONVERTER(boolean)
DIRECT_CONVERTER(uuid)
DIRECT_CONVERTER(inet)
DIRECT_CONVERTER(int2_array)
DIRECT_CONVERTER(int4_array)
DIRECT_CONVERTER(int8_array)
DIRECT_CONVERTER(date)
DIRECT_CONVERTER(time)
DIRECT_CONVERTER(timestamp)
DIRECT_CONVERTER(timestamptz)
/* clang-format on */

static int
direct_jsonb(DirectColumn *column)
{
	return direct_loop(column, direct_parse_jsonb);
}

/* This is the converter of a type that has none: it declines all but NULL. */
int
direct_none(DirectColumn *column)
{
	return direct_loop(column, parse_nothing);
}

/* A string also needs arena for its length and its padding. */
#define DIRECT_STRING_ROOM (VARHDRSZ + ALIGNOF_INT)

static const ValueType known_types[] = {
	{INT2OID, FAMILY_INTEGER, "smallint", direct_int2, 0, false},
	{INT4OID, FAMILY_INTEGER, "integer", direct_int4, 0, false},
	{INT8OID, FAMILY_INTEGER, "bigint", direct_int8, 0, false},
	{NUMERICOID, FAMILY_DECIMAL, "numeric", direct_numeric, DIRECT_NUMERIC_ROOM, false},
	{FLOAT4OID, FAMILY_DECIMAL, "real", direct_float4, 0, false},
	{FLOAT8OID, FAMILY_DECIMAL, "double precision", direct_float8, 0, false},
	{MONEYOID, FAMILY_DECIMAL, "money", direct_none, 0, false},
	{BOOLOID, FAMILY_BOOLEAN, "boolean", direct_boolean, 0, false},
	{DATEOID, FAMILY_DATE, "date", direct_date, 0, false},
	{TIMESTAMPOID, FAMILY_DATE, "timestamp", direct_timestamp, 0, false},
	{TIMESTAMPTZOID, FAMILY_DATE, "timestamp with time zone", direct_timestamptz, 0, false},
	{TIMEOID, FAMILY_OTHER, "time", direct_time, 0, false},
	{UUIDOID, FAMILY_OTHER, "uuid", direct_uuid, UUID_LEN, false},
	{INETOID, FAMILY_OTHER, "inet", direct_inet, DIRECT_INET_ROOM, false},
	{JSONBOID, FAMILY_OTHER, "json", direct_jsonb, 0, true},
	{INT2ARRAYOID, FAMILY_OTHER, "smallint[]", direct_int2_array, 0, true},
	{INT4ARRAYOID, FAMILY_OTHER, "integer[]", direct_int4_array, 0, true},
	{INT8ARRAYOID, FAMILY_OTHER, "bigint[]", direct_int8_array, 0, true},
	{TEXTOID, FAMILY_STRING, "text", direct_text, DIRECT_STRING_ROOM, false},
	{VARCHAROID, FAMILY_STRING, "character varying", direct_varchar, DIRECT_STRING_ROOM, false},
	{BPCHAROID, FAMILY_STRING, "character", direct_bpchar, DIRECT_STRING_ROOM, false},
};

static const ValueType other_type = {.family = FAMILY_OTHER, .direct = direct_none};

/* Return what sluice knows about a base type.  Other types share an entry that leaves all to the input function. */
const ValueType *
value_type_find(Oid base_type)
{
	for (size_t i = 0; i < lengthof(known_types); i++)
	{
		if (known_types[i].oid == base_type)
			return &known_types[i];
	}
	return &other_type;
}

/* Return the most arena that the direct conversion of these rows can use. */
Size
value_type_room(const ValueType *type, const DirectColumn *column)
{
	Size room = (Size) column->nrows * type->room;
	Size padding = type->oid == BPCHAROID ? Max(column->state.typmod, 0) : 0;

	if (type->family != FAMILY_STRING && !type->is_nested)
		return room;
	for (int row = 0; row < column->nrows; row++)
	{
		const FieldText *field = &column->fields[(Size) row * column->field_stride];

		if (column->errors[row] == NULL && field->data != NULL)
			room += type->is_nested ? (Size) nested_room(*field) : field->length + padding;
	}
	return room;
}
