/*
 * shape.c
 *	  What a value looks like, and what a type would lose of it.
 *
 * Input functions are too generous to guess by: they take "007" for 7, "today"
 * for a date, and drop a time or a zone.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"

#include "core/error.h"
#include "core/text.h"
#include "values/ascii.h"
#include "values/number_affix.h"
#include "values/shape.h"

/* After a plus sign, this many characters without a decimal mark are a telephone number. */
#define MIN_PHONE_LENGTH 7

#define UUID_TEXT_LENGTH 36

static bool
is_not_digit(char c)
{
	return !is_digit(c);
}

static int
count_char(FieldText text, char c)
{
	int count = 0;

	for (int i = 0; i < text.length; i++)
		count += text.data[i] == c;
	return count;
}

/* Does it begin as no quantity does: 007, 0x1F, +4930123456? */
static bool
is_code(FieldText text)
{
	char second;

	if (field_take_any(&text, "+-") == '+' && text.length >= MIN_PHONE_LENGTH && !field_contains(text, '.') &&
		!field_contains(text, ','))
		return true;
	second = field_at(text, 1);
	if (field_at(text, 0) != '0' || second == '\0' || strchr(".,eE", second) != NULL)
		return false;

	/* A workbook hands over 0.98 as 098e-2. */
	return !field_starts_with(field_skip(text, field_span(text, is_digit)), "e-");
}

/* 12E3 is more often a part number, and four dotted groups an address. */
static bool
looks_like_number(FieldText text)
{
	bool has_mark = field_contains(text, '.') || field_contains(text, ',');

	if (is_code(text) || (count_char(text, '.') == 3 && !field_contains(text, ',')))
		return false;
	for (int i = 0; i < text.length; i++)
	{
		char c = text.data[i];

		if (c == 'e' || c == 'E')
			return i > 0 && (has_mark || field_at(text, i + 1) == '-' || field_at(text, i + 1) == '+');
		if (!is_digit(c) && !IS_HIGHBIT_SET(c) && strchr("+-.,' ", c) == NULL)
			return false;
	}
	return field_span(text, is_not_digit) < text.length;
}

/* Without a point, a comma or a unit, (1) may be a footnote and 2- a school grade. */
static bool
looks_like_amount(const ValueStyle *style, FieldText text)
{
	NumberAffixes affixes;
	FieldText digits = strip_affixes(style, text, &affixes);

	if (affixes.has_unit || (affixes.accounting && (field_contains(digits, '.') || field_contains(digits, ','))))
		return looks_like_number(digits);
	return !affixes.accounting && looks_like_number(text);
}

static bool
looks_like_boolean(FieldText text)
{
	StringInfoData spelling;

	if (text.length == 1)
		return text.data[0] == 't' || text.data[0] == 'f';
	if (field_equals(text, "true") || field_equals(text, "false") || field_equals(text, "yes") ||
		field_equals(text, "no"))
		return true;
	if (!is_letter(field_at(text, 0)))
		return false;
	initStringInfo(&spelling);
	return respell_boolean(text, &spelling) == VERDICT_RESPELLED;
}

/* Three numbers with the same sign between them, or a month's name and two numbers. */
static bool
looks_like_date(FieldText text)
{
	int numbers[3];
	int digits[3];
	char signs[3];
	bool named = false;

	take_weekday_name(&text);
	field_take_any(&text, ",.");
	text = field_trim(text);
	for (int i = 0; i < 3; i++)
	{
		digits[i] = field_take_number(&text, 4, &numbers[i]);
		if (digits[i] == 0 && take_month_name(&text) == 0)
			return false;
		named |= digits[i] == 0;
		(void) (field_take(&text, "st") || field_take(&text, "nd") || field_take(&text, "rd") ||
				field_take(&text, "th"));
		signs[i] = field_take_any(&text, "/.-, ");
		text = field_trim(text);
	}
	if (named)
		return true;

	/* 1.2.10 is a version. */
	if (signs[0] == '.' && digits[0] < 4 && digits[2] < 4 && (digits[0] < 2 || digits[1] < 2))
		return false;
	return signs[0] == signs[1] && (signs[0] == '/' || signs[0] == '.' || signs[0] == '-') && digits[1] <= 2 &&
		   digits[0] != 3 && digits[2] != 3;
}

/* Does anything but AM or PM follow the time of day? */
static bool
has_zone(FieldText text)
{
	const char *colon = memchr(text.data, ':', text.length);

	if (colon == NULL)
		return false;
	text = field_skip(text, colon - text.data);
	while (field_take_any(&text, "0123456789:., ") || field_take(&text, "am") || field_take(&text, "pm"))
		continue;
	return text.length > 0;
}

static Oid
date_type(FieldText text)
{
	if (has_zone(text))
		return TIMESTAMPTZOID;
	return field_contains(text, ':') ? TIMESTAMPOID : DATEOID;
}

/* Respell a value that fits the column's date_format. */
static bool
apply_date_format(const ValueStyle *style, FieldText *text)
{
	StringInfoData spelling;

	if (style->date_format == NULL)
		return false;
	initStringInfo(&spelling);
	if (!date_format_apply(style->date_format, *text, &spelling))
		return false;
	*text = (FieldText){spelling.data, spelling.len};
	return true;
}

Oid
shape_of(const ValueStyle *style, FieldText text)
{
	text = field_trim(text);
	if (text.length == 0)
		return TEXTOID;
	if (text.data[0] == '{' || text.data[0] == '[')
		return JSONBOID;
	if (text.length == UUID_TEXT_LENGTH && text.data[8] == '-' && count_char(text, '-') == 4)
		return UUIDOID;
	if (apply_date_format(style, &text) || looks_like_date(text))
		return date_type(text);
	if (looks_like_amount(style, text))
		return NUMERICOID;

	/* 12:30 may as well be minutes or a score. */
	if (is_digit(text.data[0]) && field_at(text, 2) == ':' && field_at(text, 5) == ':' && !has_zone(text))
		return TIMEOID;
	return looks_like_boolean(text) ? BOOLOID : TEXTOID;
}

static const char *
find_loss(const ValueStyle *style, const ValueType *type, FieldText text)
{
	NumberAffixes affixes;

	/* 12E3 was no reason to guess a number, so it must not pass for one later. */
	if (type->family == FAMILY_INTEGER && style->currency == NULL && field_contains(text, 'E') &&
		!looks_like_number(text))
		return "its letter";
	if (value_type_is_number(type))
		return is_code(text) || (!is_digit(field_at(text, 0)) && is_code(strip_affixes(style, text, &affixes)))
				   ? "its leading characters"
				   : NULL;
	if (type->family == FAMILY_DATE)
	{
		apply_date_format(style, &text);
		if (text.length > 0 && field_span(text, is_not_digit) == text.length)
			return "its wording";
		if (type->oid == DATEOID && date_type(text) != DATEOID)
			return "its time of day";
	}
	return (type->oid == TIMESTAMPOID || type->oid == TIMEOID) && has_zone(text) ? "what follows its time of day"
																				 : NULL;
}

SluiceError *
shape_check(const ValueStyle *style, const ValueType *type, FieldText text)
{
	const char *loss = find_loss(style, type, field_trim(text));
	SluiceError *error;

	if (likely(loss == NULL))
		return NULL;
	error = error_make(ERRCODE_INVALID_TEXT_REPRESENTATION, "value \"%s\" would lose %s as type %s",
					   text_excerpt(text.data, text.length), loss, type->name);
	error->hint = "Give the column a type that holds the value, or set \"strict\" to false.";
	return error;
}
