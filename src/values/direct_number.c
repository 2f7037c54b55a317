/*
 * direct_number.c
 *	  Direct converters for integers, numeric and floating point.
 */
#include "postgres.h"

#include "compat.h"
#include "values/ascii.h"
#include "values/direct.h"
#include "values/numeric_form.h"

/* As many digits as fit in 64 bits, the fraction's when padded to whole groups. */
#define MAX_WHOLE_DIGITS 19
#define MAX_FRACTION_DIGITS 16

typedef struct Decimal
{
	bool negative;
	uint64 whole;
	uint64 fraction;
	int whole_digits;
	int fraction_digits;
} Decimal;

static const uint64 powers_of_ten[MAX_WHOLE_DIGITS + 1] = {1,
														   10,
														   100,
														   1000,
														   10000,
														   100000,
														   1000000,
														   10000000,
														   100000000,
														   1000000000,
														   10000000000,
														   100000000000,
														   1000000000000,
														   10000000000000,
														   100000000000000,
														   1000000000000000,
														   10000000000000000,
														   100000000000000000,
														   1000000000000000000,
														   10000000000000000000U};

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

/* One to eight digits at once: neighbors merge into pairs, then fours, then all. */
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
parse_decimal(FieldText text, char mark, Decimal *decimal)
{
	decimal->negative = take_sign(&text);
	decimal->whole_digits = take_digits(&text, &decimal->whole);
	if (text.length > 0 && text.data[0] == mark)
		text = field_skip(text, 1);
	decimal->fraction_digits = take_digits(&text, &decimal->fraction);

	return text.length == 0 && decimal->whole_digits + decimal->fraction_digits > 0 &&
		   decimal->whole_digits <= MAX_WHOLE_DIGITS && decimal->fraction_digits <= MAX_FRACTION_DIGITS;
}

/* Halves go away from zero. */
static inline void
round_decimal(Decimal *decimal, int scale)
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

static pg_attribute_always_inline Datum
store_numeric(const Decimal *decimal, int scale, DirectState *state)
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
	Decimal decimal;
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
	Decimal decimal;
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

int
direct_int2(DirectColumn *column)
{
	return direct_loop(column, parse_int2);
}

int
direct_int4(DirectColumn *column)
{
	return direct_loop(column, parse_int4);
}

int
direct_int8(DirectColumn *column)
{
	return direct_loop(column, parse_int8);
}

int
direct_numeric(DirectColumn *column)
{
	return direct_loop(column, parse_numeric);
}

int
direct_float4(DirectColumn *column)
{
	return direct_loop(column, parse_float4);
}

int
direct_float8(DirectColumn *column)
{
	return direct_loop(column, parse_float8);
}
