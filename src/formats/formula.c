/*
 * formula.c
 *	  Tell text that a spreadsheet would evaluate.
 *
 * Such text starts with a sign.  What is let through all the same has no letter
 * that could name a function, a cell or a program.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "formats/formula.h"
#include "values/ascii.h"

static bool
starts_with_sign(FieldText text)
{
	/* Spreadsheets for East Asia take these as well. */
	static const char *const full_width[] = {"\xEF\xBC\x9D", "\xEF\xBC\x8B", "\xEF\xBC\x8D", "\xEF\xBC\xA0"};

	for (size_t i = 0; i < lengthof(full_width) && GetDatabaseEncoding() == PG_UTF8; i++)
	{
		if (text.length >= 3 && memcmp(text.data, full_width[i], 3) == 0)
			return true;
	}
	return field_take_any(&text, "=+-@") != '\0';
}

static bool
is_dash(char c)
{
	return c == '-';
}

static bool
is_in_number(char c)
{
	return is_digit(c) || c == '.' || c == ',' || c == ' ';
}

static bool
is_in_phone_number(char c)
{
	return is_digit(c) || c == '.' || c == ' ' || c == '-' || c == '/' || c == '(' || c == ')';
}

/* Take characters of a class; false unless the last, spaces aside, is a digit. */
static bool
take_digits(FieldText *text, bool (*in_class)(char))
{
	FieldText taken = {text->data, field_span(*text, in_class)};

	*text = field_skip(*text, taken.length);
	taken = field_trim(taken);
	return taken.length > 0 && is_digit(taken.data[taken.length - 1]);
}

/* Such as -1,234.50, -$5, +3% or -1e-7. */
static bool
is_signed_number(FieldText text)
{
	if (!field_take_any(&text, "+-"))
		return false;
	field_take_any(&text, "$");
	if (!take_digits(&text, is_in_number))
		return false;
	if (field_take_any(&text, "eE"))
	{
		field_take_any(&text, "+-");
		return take_digits(&text, is_digit) && text.length == 0;
	}
	field_take_any(&text, "%");
	return text.length == 0;
}

/* Such as +1 (555) 010-0199, perhaps with an extension. */
static bool
is_phone_number(FieldText text)
{
	if (!field_take(&text, "+") || !take_digits(&text, is_in_phone_number))
		return false;
	if ((field_take(&text, "ext") || field_take(&text, "x")) && !take_digits(&text, is_in_number))
		return false;
	return text.length == 0;
}

bool
is_formula(FieldText text)
{
	text = field_trim(text);
	return text.length > 1 && starts_with_sign(text) && field_span(text, is_dash) < text.length &&
		   !is_signed_number(text) && !is_phone_number(text);
}

bool
has_inner_formula(FieldText text)
{
	bool starts_cell = false;

	for (; text.length > 0; text = field_skip(text, 1))
	{
		if (starts_cell && starts_with_sign(text))
			return true;
		starts_cell = strchr(CELL_SEPARATORS, text.data[0]) != NULL || (starts_cell && is_space(text.data[0]));
	}
	return false;
}
