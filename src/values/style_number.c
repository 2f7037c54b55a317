/*
 * style_number.c
 *	  Numbers with a decimal comma or with thousands separators.
 *
 * Separators count only between groups of exactly three digits, which is what
 * lets most values prove which of the point and the comma is the decimal mark.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/pg_locale.h"

#include "core/error.h"
#include "values/ascii.h"
#include "values/style.h"

#define UTF8_MINUS_SIGN "\xE2\x88\x92"

/* A number as it reads with a given decimal mark. */
typedef struct NumberParts
{
	bool negative;
	FieldText whole; /* with its separators */
	bool has_mark;
	FieldText tail; /* the fraction's digits and the exponent */
} NumberParts;

/* Take a thousands separator, if a digit follows it, and return its spelling. */
static const char *
take_separator(FieldText *text, char mark)
{
	/* The last four are the no-break, narrow no-break and thin space, and the curly apostrophe. */
	static const char *const separators[] = {",", ".", " ", "'", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x89", "\xE2\x80\x99"};

	if (text->length < 2 || text->data[0] == mark)
		return NULL;
	for (size_t i = 0; i < lengthof(separators); i++)
	{
		FieldText rest = *text;

		if (text->data[0] == separators[i][0] && field_take(&rest, separators[i]) && is_digit(field_at(rest, 0)))
		{
			*text = rest;
			return separators[i];
		}
	}
	return NULL;
}

static bool
take_whole(FieldText *text, char mark, FieldText *whole)
{
	int digits = field_span(*text, is_digit);
	const char *separator;

	whole->data = text->data;
	*text = field_skip(*text, digits);
	separator = take_separator(text, mark);
	if (separator != NULL && (digits < 1 || digits > 3 || whole->data[0] == '0'))
		return false;
	for (const char *next = separator; next != NULL; next = take_separator(text, mark))
	{
		if (next != separator || field_span(*text, is_digit) != 3)
			return false;
		*text = field_skip(*text, 3);
	}
	whole->length = text->data - whole->data;
	return true;
}

static bool
split_number(FieldText text, char mark, NumberParts *parts)
{
	int fraction_digits;

	text = field_trim(text);
	parts->negative = field_take(&text, UTF8_MINUS_SIGN) || field_take_any(&text, "+-") == '-';
	if (!take_whole(&text, mark, &parts->whole))
		return false;
	parts->has_mark = field_at(text, 0) == mark;
	parts->tail = field_skip(text, parts->has_mark);

	fraction_digits = field_span(parts->tail, is_digit);
	text = field_skip(parts->tail, fraction_digits);
	if (field_take_any(&text, "eE"))
	{
		field_take_any(&text, "+-");
		if (text.length == 0)
			return false;
		text = field_skip(text, field_span(text, is_digit));
	}
	return text.length == 0 && parts->whole.length + fraction_digits > 0;
}

/* An integer column has no use for a reading with a fraction. */
static bool
suits_type(const NumberParts *parts, const ValueType *type)
{
	return type->family != FAMILY_INTEGER || (!parts->has_mark && parts->tail.length == 0);
}

/* money's input function expects the mark of lc_monetary. */
static char
native_mark(const ValueType *type)
{
	const char *mark = type->oid == MONEYOID ? PGLC_localeconv()->mon_decimal_point : ".";

	return strlen(mark) == 1 ? mark[0] : '.';
}

static void
append_number(StringInfo out, const NumberParts *parts, const ValueType *type)
{
	if (parts->negative)
		appendStringInfoChar(out, '-');
	for (int i = 0; i < parts->whole.length; i++)
	{
		if (is_digit(parts->whole.data[i]))
			appendStringInfoCharMacro(out, parts->whole.data[i]);
	}
	if (parts->has_mark)
		appendStringInfoChar(out, native_mark(type));
	appendBinaryStringInfo(out, parts->tail.data, parts->tail.length);
}

/*
 * The type never chooses between two readings: 1.125 in a column of integers
 * may as well be a mistake as mean 1125.
 */
Fit
number_fit(const ValueType *type, FieldText text)
{
	bool has_point = field_contains(text, '.');
	bool has_comma = field_contains(text, ',');
	NumberParts with_point;
	NumberParts with_comma;
	bool fits_point = (has_point || has_comma) && split_number(text, '.', &with_point);
	bool fits_comma = (has_point || has_comma) && split_number(text, ',', &with_comma);

	if (fits_point && fits_comma)
		return (Fit){READING_BIT(DECIMAL_POINT) | READING_BIT(DECIMAL_COMMA), true, has_comma ? DECIMAL_POINT : DECIMAL_COMMA};
	if (fits_point && suits_type(&with_point, type))
		return (Fit){READING_BIT(DECIMAL_POINT), false, has_comma ? DECIMAL_POINT : 0};
	if (fits_comma && suits_type(&with_comma, type))
		return (Fit){READING_BIT(DECIMAL_COMMA), false, has_point ? DECIMAL_COMMA : 0};
	return (Fit){0};
}

SluiceError *
error_ambiguous(const ValueType *type, const char *example)
{
	SluiceError *error;

	if (type->family == FAMILY_DATE)
	{
		error = error_make(ERRCODE_INVALID_DATETIME_FORMAT, "date %s is ambiguous without the option \"date_order\"", example);
		error->hint = "Set \"date_order\" to \"dmy\", \"mdy\" or \"ymd\", or give a \"date_format\".";
	}
	else
	{
		error = error_make(ERRCODE_INVALID_TEXT_REPRESENTATION, "number %s is ambiguous without the option \"decimal\"", example);
		error->hint = "Set \"decimal\" to the decimal mark, \".\" or \",\"; the other of the two separates thousands.";
	}
	return error;
}

/* Whatever stands before the digits, such as the sign of a currency. */
static bool
has_decimal_comma(FieldText text)
{
	NumberParts parts;

	while (text.length > 0 && !is_digit(text.data[0]) && text.data[0] != ',')
		text = field_skip(text, 1);
	return split_number(text, ',', &parts) && !split_number(text, '.', &parts);
}

Verdict
respell_number(const ValueStyle *style, const ValueType *type, FieldText text, StringInfo out, SluiceError **error)
{
	bool has_comma = field_contains(text, ',');
	bool open = style->decimal == DECIMAL_OPEN;
	Fit fit = open || (style->decimal == DECIMAL_UNSETTLED && has_comma) ? number_fit(type, text) : (Fit){0};
	bool comma = style->decimal == DECIMAL_COMMA || (open && fit.readings == READING_BIT(DECIMAL_COMMA));
	NumberParts parts;

	if (fit.ambiguous)
	{
		*error = error_ambiguous(type, psprintf("\"%.*s\"", text.length, text.data));
		return VERDICT_AMBIGUOUS;
	}
	if (split_number(text, comma ? ',' : '.', &parts) && suits_type(&parts, type))
	{
		/* With nothing to take out, an error should show the value as it was written. */
		append_number(out, &parts, type);
		if (!comma && native_mark(type) == '.' && field_span(parts.whole, is_digit) == parts.whole.length && !field_contains(text, UTF8_MINUS_SIGN[0]))
			return VERDICT_UNCHANGED;
		return VERDICT_RESPELLED;
	}

	/* The input function would take a point for the decimal mark, and money's skips any comma. */
	if (comma ? has_comma || field_contains(text, '.') : has_comma && has_decimal_comma(text))
	{
		*error = error_invalid_syntax(ERRCODE_INVALID_TEXT_REPRESENTATION, text, type->name);
		(*error)->detail = comma ? "The column is read with a decimal comma; the option \"decimal\" sets the mark."
								 : "The column is read with a decimal point; the option \"decimal\" sets the mark.";
		return VERDICT_INVALID;
	}
	return VERDICT_UNCHANGED;
}
