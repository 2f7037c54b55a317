/*
 * input_errors.c
 *	  Predict the errors of PostgreSQL 15's input functions.
 *
 * Raising and catching an error costs as much as loading dozens of records, and
 * 15 has no soft errors.  So for the usual bad values this file makes the error
 * that the input function is certain to raise.  Nothing calls it on a later
 * server, and it can go when support for 15 does.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/datetime.h"

#include "core/guard.h"
#include "values/ascii.h"
#include "values/style.h"

/* This many digits cannot overflow or underflow a real, let alone the wider types. */
#define SAFE_DECIMAL_DIGITS 30

/* A word of this length fits the work buffer of every date and time type. */
#define SAFE_WORD_LENGTH 20

static FieldText
take_digit_run(FieldText *text)
{
	FieldText digits = {text->data, field_span(*text, is_digit)};

	*text = field_skip(*text, digits.length);
	return digits;
}

/* Is the text after a number's digits sure not to continue the number? */
static bool
is_junk(FieldText rest)
{
	return rest.length > 0 && !is_space(rest.data[0]) && field_take_any(&rest, "xXeE") == '\0';
}

/* "limit" is the magnitude of the type's lowest value, so anything above it overflows. */
static SluiceError *
integer_error(FieldText text, const ValueType *type, const char *limit)
{
	int limit_length = strlen(limit);
	FieldText rest = text;
	FieldText digits;

	field_take_any(&rest, "+-");
	digits = take_digit_run(&rest);
	if (digits.length < limit_length)
		return is_junk(rest) || text.length == 0 ? error_invalid_syntax(type, text) : NULL;
	if (rest.length == 0 && digits.data[0] != '0' &&
		(digits.length > limit_length || memcmp(digits.data, limit, limit_length) > 0))
		return error_make(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "value \"%.*s\" is out of range for type %s", text.length,
						  text.data, type->name);
	return NULL;
}

/* Take a sign, digits and a fraction; returns the digits before the point. */
static FieldText
take_decimal(FieldText *text)
{
	FieldText whole;

	field_take_any(text, "+-");
	whole = take_digit_run(text);
	if (field_take_any(text, "."))
		take_digit_run(text);
	return whole;
}

static SluiceError *
float_error(FieldText text, const ValueType *type)
{
	FieldText rest = text;

	take_decimal(&rest);
	if (text.length - rest.length > SAFE_DECIMAL_DIGITS || field_starts_with(rest, "nan") ||
		field_starts_with(rest, "inf"))
		return NULL;
	return is_junk(rest) || text.length == 0 ? error_invalid_syntax(type, text) : NULL;
}

static SluiceError *
numeric_error(FieldText text, const ValueType *type, int32 typmod)
{
	FieldText rest = text;
	FieldText whole = take_decimal(&rest);
	SluiceError *error;
	int precision;
	int scale;

	if (rest.length > 0 || typmod < VARHDRSZ || whole.length == 0)
		return float_error(text, type);

	precision = numeric_precision_of(typmod);
	scale = numeric_scale_of(typmod);
	if (whole.data[0] == '0' || whole.length <= precision - scale || scale < 0 || scale >= precision ||
		text.length > SAFE_DECIMAL_DIGITS)
		return NULL;
	error = error_make(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow");
	error->detail = psprintf("A field with precision %d, scale %d must round to an absolute value less than 10^%d.",
							 precision, scale, precision - scale);
	return error;
}

/* Predict the error for a date or time that is empty, or is one word but none of the special values. */
static SluiceError *
datetime_word_error(FieldText text, const ValueType *type)
{
	static const char *const specials[] = {EPOCH, LATE, NOW, TODAY, TOMORROW, YESTERDAY, "allballs", NULL};

	if (text.length > SAFE_WORD_LENGTH || field_span(text, is_letter) < text.length || field_is_among(text, specials))
		return NULL;
	return error_invalid_syntax(type, text);
}

static SluiceError *
date_error(FieldText text, const ValueType *type)
{
	FieldText rest = text;
	int year;
	int month;
	int day;
	Datum value;

	if (field_take_number(&rest, 4, &year) != 4 || !field_take_any(&rest, "-") ||
		field_take_number(&rest, 2, &month) != 2 || !field_take_any(&rest, "-") ||
		field_take_number(&rest, 2, &day) != 2)
		return datetime_word_error(text, type);
	if (date_exists(year, month, day))
		return NULL;

	/* The error is about the day only if the rest would be valid after another day. */
	rest = field_of_string(psprintf("2000-01-01%.*s", rest.length, rest.data));
	if (!direct_one(value_type_find(TIMESTAMPOID)->direct, &(DirectState){.typmod = -1}, rest, &value))
		return NULL;
	return error_date_out_of_range(text);
}

/* Return the error that the type's input function is certain to raise for the text, or NULL if that is not certain. */
SluiceError *
predict_input_error(const ValueType *type, int32 typmod, FieldText text)
{
	FieldText rest = text;
	int limit = typmod - VARHDRSZ;
	bool truth;

	switch (type->oid)
	{
		case INT2OID:
			return integer_error(text, type, "32768");
		case INT4OID:
			return integer_error(text, type, "2147483648");
		case INT8OID:
			return integer_error(text, type, "9223372036854775808");
		case NUMERICOID:
			return numeric_error(text, type, typmod);
		case FLOAT4OID:
		case FLOAT8OID:
			return float_error(text, type);
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return date_error(text, type);
		case TIMEOID:
			return datetime_word_error(text, type);
		case BOOLOID:
			rest = field_trim(text);
			return parse_bool(pnstrdup(rest.data, rest.length), &truth) ? NULL : error_invalid_syntax(type, text);
		case UUIDOID:
			while (field_take_any(&rest, "0123456789abcdefABCDEF-{}"))
				continue;
			return rest.length > 0 || text.length < 32 ? error_invalid_syntax(type, text) : NULL;
		case VARCHAROID:
		case BPCHAROID:
			/* Spaces past the limit are cut off without an error. */
			if (limit < 0 || pg_mbstrlen_with_len(text.data, text.length) <= limit || text.data[text.length - 1] == ' ')
				return NULL;
			return error_make(ERRCODE_STRING_DATA_RIGHT_TRUNCATION, "value too long for type %s(%d)", type->name,
							  limit);
		default:
			return NULL;
	}
}
