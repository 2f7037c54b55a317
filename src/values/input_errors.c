/*
 * input_errors.c
 *	  The errors of input functions, for values that are plainly invalid.
 *
 * These must hold on every server version, so they keep clear of what only
 * some accept: underscores, and the prefixes 0x, 0o and 0b.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/datetime.h"

#include "core/guard.h"
#include "values/ascii.h"
#include "values/direct.h"
#include "values/input_errors.h"

/* Too few digits to overflow or underflow a real, let alone the wider types. */
#define SAFE_DECIMAL_DIGITS 30

/* Short enough for the work buffer of every date and time type. */
#define SAFE_WORD_LENGTH 20

SluiceError *
error_invalid_syntax(int sqlerrcode, FieldText text, const char *type)
{
	return error_make(sqlerrcode, "invalid input syntax for type %s: \"%.*s\"", type, text.length, text.data);
}

SluiceError *
error_date_out_of_range(FieldText text)
{
	return error_make(ERRCODE_DATETIME_FIELD_OVERFLOW, "date/time field value out of range: \"%.*s\"", text.length,
					  text.data);
}

bool
date_exists(int year, int month, int day)
{
	return year >= 1 && month >= 1 && month <= MONTHS_PER_YEAR && day >= 1 && day <= day_tab[isleap(year)][month - 1];
}

static SluiceError *
invalid_text(FieldText text, const char *type)
{
	return error_invalid_syntax(ERRCODE_INVALID_TEXT_REPRESENTATION, text, type);
}

/* Take a run of digits. */
static FieldText
take_digit_run(FieldText *text)
{
	FieldText digits = {text->data, field_span(*text, is_digit)};

	*text = field_skip(*text, digits.length);
	return digits;
}

/* Given what follows a number's digits, is it sure not to continue the number? */
static bool
spoils_number(FieldText rest)
{
	return rest.length > 0 && !is_space(rest.data[0]) && field_take_any(&rest, "_xXoObBeE") == '\0';
}

/* "limit" is the magnitude of the type's lowest value, so anything above it overflows. */
static SluiceError *
refuse_integer(FieldText text, const char *type, const char *limit)
{
	int limit_length = strlen(limit);
	FieldText rest = text;
	FieldText digits;

	field_take_any(&rest, "+-");
	digits = take_digit_run(&rest);
	if (digits.length < limit_length)
		return spoils_number(rest) || text.length == 0 ? invalid_text(text, type) : NULL;
	if (rest.length == 0 && digits.data[0] != '0' &&
		(digits.length > limit_length || memcmp(digits.data, limit, limit_length) > 0))
		return error_make(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "value \"%.*s\" is out of range for type %s", text.length,
						  text.data, type);
	return NULL;
}

SluiceError *
refuse_int2(FieldText text, const char *type, int32 typmod)
{
	return refuse_integer(text, type, "32768");
}

SluiceError *
refuse_int4(FieldText text, const char *type, int32 typmod)
{
	return refuse_integer(text, type, "2147483648");
}

SluiceError *
refuse_int8(FieldText text, const char *type, int32 typmod)
{
	return refuse_integer(text, type, "9223372036854775808");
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

SluiceError *
refuse_float(FieldText text, const char *type, int32 typmod)
{
	FieldText rest = text;

	take_decimal(&rest);
	if (text.length - rest.length > SAFE_DECIMAL_DIGITS || field_starts_with(rest, "nan") ||
		field_starts_with(rest, "inf"))
		return NULL;
	return spoils_number(rest) || text.length == 0 ? invalid_text(text, type) : NULL;
}

SluiceError *
refuse_numeric(FieldText text, const char *type, int32 typmod)
{
	FieldText rest = text;
	FieldText whole = take_decimal(&rest);
	SluiceError *error;
	int precision;
	int scale;

	if (rest.length > 0 || typmod < VARHDRSZ || whole.length == 0)
		return refuse_float(text, type, typmod);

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

SluiceError *
refuse_bool(FieldText text, const char *type, int32 typmod)
{
	FieldText word = field_trim(text);
	bool truth;

	return parse_bool_with_len(pnstrdup(word.data, word.length), word.length, &truth) ? NULL : invalid_text(text, type);
}

/* Nothing, or one word that is none of the special values. */
static SluiceError *
refuse_datetime_word(FieldText text, const char *type)
{
	static const char *const specials[] = {EPOCH, LATE, NOW, TODAY, TOMORROW, YESTERDAY, "allballs"};

	if (text.length > SAFE_WORD_LENGTH || field_span(text, is_letter) < text.length)
		return NULL;
	for (size_t i = 0; i < lengthof(specials); i++)
	{
		if (field_equals(text, specials[i]))
			return NULL;
	}
	return error_invalid_syntax(ERRCODE_INVALID_DATETIME_FORMAT, text, type);
}

/* Is the text a valid time of day, with or without an offset? */
static bool
is_plain_time(FieldText text)
{
	char buffer[64] = "2000-01-01";
	FieldText field = field_of_string(buffer);
	Datum value;

	if (text.length > (int) sizeof(buffer) - field.length)
		return false;
	memcpy(buffer + field.length, text.data, text.length);
	field.length += text.length;
	return direct_one(direct_timestamp, &(DirectState){.typmod = -1}, field, &value);
}

SluiceError *
refuse_date(FieldText text, const char *type, int32 typmod)
{
	FieldText rest = text;
	int year;
	int month;
	int day;

	if (field_take_number(&rest, 4, &year) != 4 || !field_take_any(&rest, "-") ||
		field_take_number(&rest, 2, &month) != 2 || !field_take_any(&rest, "-") ||
		field_take_number(&rest, 2, &day) != 2)
		return refuse_datetime_word(text, type);
	return !date_exists(year, month, day) && is_plain_time(rest) ? error_date_out_of_range(text) : NULL;
}

SluiceError *
refuse_time(FieldText text, const char *type, int32 typmod)
{
	return refuse_datetime_word(text, type);
}

/* Spaces past the limit are cut off rather than refused. */
SluiceError *
refuse_string(FieldText text, const char *type, int32 typmod)
{
	int limit = typmod - VARHDRSZ;

	if (limit < 0 || pg_mbstrlen_with_len(text.data, text.length) <= limit || text.data[text.length - 1] == ' ')
		return NULL;
	return error_make(ERRCODE_STRING_DATA_RIGHT_TRUNCATION, "value too long for type %s(%d)", type, limit);
}

SluiceError *
refuse_uuid(FieldText text, const char *type, int32 typmod)
{
	FieldText rest = text;

	while (field_take_any(&rest, "0123456789abcdefABCDEF-{}"))
		;
	return rest.length > 0 || text.length < 32 ? invalid_text(text, type) : NULL;
}
