/*
 * style_number.c
 *	  Respell numbers that have a decimal comma, thousands separators, a currency or a percent sign.
 *
 * Separators count only between groups of exactly three digits, which is what
 * lets most values prove which of the point and the comma is the decimal mark.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/pg_locale.h"

#include "core/guard.h"
#include "values/ascii.h"
#include "values/style.h"

/* ------------------------------------------------------------------ affixes */

static bool
take_front(FieldText *text, const char *affix)
{
	FieldText wanted = field_of_string(affix);

	if (text->length < wanted.length || memcmp(text->data, affix, wanted.length) != 0)
		return false;
	*text = field_skip(*text, wanted.length);
	return true;
}

static bool
take_back(FieldText *text, const char *affix)
{
	FieldText wanted = field_of_string(affix);

	if (text->length < wanted.length || memcmp(text->data + text->length - wanted.length, affix, wanted.length) != 0)
		return false;
	text->length -= wanted.length;
	return true;
}

/* Spreadsheets set a unit apart with a no-break space, or a narrow one. */
static bool
take_unit(FieldText *text, const char *unit)
{
	if (take_front(text, unit))
		(void) (take_front(text, UTF8_NO_BREAK_SPACE) || take_front(text, UTF8_NARROW_NO_BREAK_SPACE));
	else if (take_back(text, unit))
		(void) (take_back(text, UTF8_NO_BREAK_SPACE) || take_back(text, UTF8_NARROW_NO_BREAK_SPACE));
	else
		return false;
	*text = field_trim(*text);
	return true;
}

static bool
take_allowed_unit(const ValueStyle *style, FieldText *text, NumberAffixes *affixes)
{
	if (style->percent != PERCENT_NOT_ALLOWED && take_unit(text, "%"))
	{
		affixes->hundredths = style->percent == PERCENT_FRACTION;
		return true;
	}
	return style->currency != NULL && take_unit(text, style->currency);
}

static bool
take_sign(FieldText *text, NumberAffixes *affixes)
{
	FieldText rest = *text;

	if (take_front(text, "+"))
		return true;
	if (take_front(text, "-") || take_front(text, UTF8_MINUS_SIGN))
	{
		affixes->negative = true;
		return true;
	}
	if (take_front(&rest, "(") ? !take_back(&rest, ")") : !take_back(&rest, "-") && !take_back(&rest, UTF8_MINUS_SIGN))
		return false;

	/* On a price tag, 5,- is five and no cents. */
	rest = field_trim(rest);
	if (rest.length == 0 || rest.data[rest.length - 1] == ',' || rest.data[rest.length - 1] == '.')
		return false;
	*text = rest;
	affixes->negative = true;
	affixes->accounting = true;
	return true;
}

/*
 * Return the text without the sign, and the currency or percent sign, that the style allows.  What is left
 * need not be a number.
 *
 * Programs write these in any order, as in -$5, $-5, ($5), $(5) and 5- EUR, so they are taken off both ends in
 * turn.  Each may occur once.
 */
FieldText
strip_affixes(const ValueStyle *style, FieldText text, NumberAffixes *affixes)
{
	bool has_sign;

	*affixes = (NumberAffixes){0};
	text = field_trim(text);
	has_sign = take_sign(&text, affixes);
	affixes->has_unit = take_allowed_unit(style, &text, affixes);
	if (affixes->has_unit && !has_sign)
		take_sign(&text, affixes);
	return text;
}

/* Return the length of the currency sign or three-letter code that the text begins with, or 0. */
static int
currency_length(FieldText text)
{
	unsigned char second = field_at(text, 1);
	int capitals = field_span(text, is_capital);

	/* A dollar may say whose it is, as in US$. */
	if (capitals <= 2 && field_at(text, capitals) == '$')
		return capitals + 1;

	/* In UTF-8, these are the cent, pound and yen, and the block of currency symbols. */
	if (text.data[0] == '\xC2' && second >= 0xA2 && second <= 0xA5)
		return 2;
	if (text.data[0] == '\xE2' && second == 0x82 && (unsigned char) field_at(text, 2) >= 0xA0)
		return 3;
	return capitals == 3 && !is_letter(field_at(text, 3)) ? 3 : 0;
}

/* Return the currency sign that the input function of money reads by itself. */
static const char *
money_symbol(void)
{
	const char *symbol = PGLC_localeconv()->currency_symbol;

	return symbol[0] != '\0' ? symbol : "$";
}

/* If the text is made like a number but for one currency or percent sign, return that. */
static FieldText
find_unit(FieldText text)
{
	const FieldText none = {0};
	FieldText unit = none;
	bool has_digits = false;

	while (text.length > 0)
	{
		int length = text.data[0] == '%' ? 1 : currency_length(text);

		if (length > 0 ? unit.data != NULL : is_letter(text.data[0]))
			return none;
		if (length > 0)
			unit = (FieldText){text.data, length};
		has_digits |= is_digit(text.data[0]);
		text = field_skip(text, Max(length, 1));
	}
	return has_digits ? unit : none;
}

/* Return the error for a number with a currency or a percent sign that the style does not allow, or NULL. */
static SluiceError *
unit_error(const ValueStyle *style, const ValueType *type, FieldText text)
{
	NumberAffixes affixes;
	FieldText unit = find_unit(strip_affixes(style, text, &affixes));
	SluiceError *error;

	if (unit.data == NULL ||
		(style->currency == NULL && type->oid == MONEYOID && fields_are_same(unit, field_of_string(money_symbol()))))
		return NULL;
	error = error_invalid_syntax(type, text);
	if (unit.data[0] == '%')
		error->hint =
			"Set the option \"percent\" to \"number\" to read 12% as 12, or to \"fraction\" to read it as 0.12.";
	else if (style->currency == NULL)
		error->hint =
			psprintf("If all amounts in the column are in this currency, set the option \"currency\" to \"%.*s\".",
					 unit.length, unit.data);
	else
	{
		error->detail = psprintf("The option \"currency\" says that the column's amounts are in %s.", style->currency);
		error->hint = "Read a column of several currencies as text, and split it in a map node.";
	}
	return error;
}

/* ------------------------------------------------------------------- digits */

/* An exponent is cut to this, which is beyond the length of any field. */
#define MAX_EXPONENT ((int64) PG_INT32_MAX)

/* This is more digits than the widest integer type holds. */
#define MAX_INTEGER_DIGITS 20

/* A number without its affixes, as it reads with a given decimal mark. */
typedef struct NumberParts
{
	FieldText whole; /* with its separators */
	bool has_mark;
	FieldText fraction;
	FieldText exponent; /* with its letter; or empty */
} NumberParts;

/* Take a thousands separator, if a digit follows it, and return its spelling. */
static const char *
take_separator(FieldText *text, char mark)
{
	/* The last four are the no-break, narrow no-break and thin space, and the curly apostrophe. */
	static const char *const separators[] = {
		",", ".", " ", "'", UTF8_NO_BREAK_SPACE, UTF8_NARROW_NO_BREAK_SPACE, "\xE2\x80\x89", "\xE2\x80\x99"};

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

/* Take the digits before the decimal mark.  Returns false if their separators do not make groups of three. */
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
	if (!take_whole(&text, mark, &parts->whole))
		return false;
	parts->has_mark = field_at(text, 0) == mark;
	text = field_skip(text, parts->has_mark);
	parts->fraction = (FieldText){text.data, field_span(text, is_digit)};
	text = field_skip(text, parts->fraction.length);
	parts->exponent = text;
	if (field_take_any(&text, "eE"))
	{
		field_take_any(&text, "+-");
		if (text.length == 0)
			return false;
		text = field_skip(text, field_span(text, is_digit));
	}
	return text.length == 0 && parts->whole.length + parts->fraction.length > 0;
}

static int64
exponent_of(const NumberParts *parts)
{
	int64 exponent = 0;

	for (int i = 0; i < parts->exponent.length; i++)
	{
		if (is_digit(parts->exponent.data[i]))
			exponent = Min(exponent * 10 + (parts->exponent.data[i] - '0'), MAX_EXPONENT);
	}
	return field_at(parts->exponent, 1) == '-' ? -exponent : exponent;
}

/* Return by how many digits a percent sign moves the decimal mark to the left. */
static int
percent_shift(const NumberAffixes *affixes)
{
	return affixes->hundredths ? 2 : 0;
}

/* Return how many of the last digits lie after the true decimal mark.  Below zero, that many zeros are missing. */
static int64
scale_of(const NumberParts *parts, const NumberAffixes *affixes)
{
	return parts->fraction.length + percent_shift(affixes) - exponent_of(parts);
}

/* Take up to "count" digits off the end, and say whether they were all zeros. */
static bool
ends_in_zeros(FieldText digits, int64 *count)
{
	for (int i = digits.length - 1; i >= 0 && *count > 0; i--)
	{
		if (is_digit(digits.data[i]) && digits.data[i] != '0')
			return false;
		*count -= digits.data[i] == '0';
	}
	return true;
}

/* An integer column takes exactly whole values, and rounds nothing. */
static bool
suits_type(const NumberParts *parts, const NumberAffixes *affixes, const ValueType *type)
{
	int64 scale = scale_of(parts, affixes);

	return type->family != FAMILY_INTEGER ||
		   (ends_in_zeros(parts->fraction, &scale) && ends_in_zeros(parts->whole, &scale));
}

/* money's input function expects the mark of lc_monetary. */
static char
native_mark(const ValueType *type)
{
	const char *mark = type->oid == MONEYOID ? PGLC_localeconv()->mon_decimal_point : ".";

	return strlen(mark) == 1 ? mark[0] : '.';
}

/* Append at least that many digits of the whole part, and then those of the fraction. */
static void
append_digits(StringInfo out, const NumberParts *parts, int least)
{
	for (int i = parts->whole.length; i < least; i++)
		appendStringInfoChar(out, '0');
	for (int i = 0; i < parts->whole.length; i++)
	{
		if (is_digit(parts->whole.data[i]))
			appendStringInfoCharMacro(out, parts->whole.data[i]);
	}
	appendBinaryStringInfo(out, parts->fraction.data, parts->fraction.length);
}

/* Spell a whole value, such as 3.0 or 1e3, as an integer.  Returns false if it is too large for any integer type. */
static bool
append_integer(StringInfo out, const NumberParts *parts, int64 scale)
{
	int start = out->len;

	append_digits(out, parts, 0);
	if (out->data[start + strspn(out->data + start, "0")] == '\0')
		scale = out->len - start - 1;
	if (-scale > MAX_INTEGER_DIGITS)
		return false;
	for (; scale < 0; scale++)
		appendStringInfoChar(out, '0');
	out->len -= (int) scale;
	out->data[out->len] = '\0';
	return true;
}

/* Moving the mark, unlike dividing, is exact in every type. */
static void
append_decimal(StringInfo out, const NumberParts *parts, int shift, char mark)
{
	int scale = parts->fraction.length + shift;

	append_digits(out, parts, shift + 1);
	if (scale > 0)
	{
		appendStringInfoChar(out, mark);
		memmove(out->data + out->len - scale, out->data + out->len - scale - 1, scale);
		out->data[out->len - scale - 1] = mark;
	}
	appendBinaryStringInfo(out, parts->exponent.data, parts->exponent.length);
}

/* Do the work of number_fit() for any spelling. */
static ReadingFit
fit_any_number(const ValueStyle *style, const ValueType *type, FieldText text)
{
	NumberAffixes affixes;
	FieldText digits = strip_affixes(style, text, &affixes);
	bool has_point = field_contains(digits, '.');
	bool has_comma = field_contains(digits, ',');
	NumberParts with_point;
	NumberParts with_comma;
	bool fits_point = (has_point || has_comma) && split_number(digits, '.', &with_point);
	bool fits_comma = (has_point || has_comma) && split_number(digits, ',', &with_comma);

	if (fits_point && fits_comma)
		return (ReadingFit){READING_BIT(DECIMAL_POINT) | READING_BIT(DECIMAL_COMMA), true,
							has_comma ? DECIMAL_POINT : DECIMAL_COMMA};
	if (fits_point && suits_type(&with_point, &affixes, type))
		return (ReadingFit){READING_BIT(DECIMAL_POINT), false, has_comma ? DECIMAL_POINT : 0};
	if (fits_comma && suits_type(&with_comma, &affixes, type))
		return (ReadingFit){READING_BIT(DECIMAL_COMMA), false, has_point ? DECIMAL_COMMA : 0};
	return (ReadingFit){0};
}

/*
 * Return the decimal marks that a value fits.  The type never chooses between two: 1.125 in a column of
 * integers may be a mistake as well as mean 1125.
 */
ReadingFit
number_fit(const ValueStyle *style, const ValueType *type, FieldText text)
{
	int whole = field_span(text, is_digit);
	int fraction = text.length - whole - 1;

	/* Every number of a file's first batch comes here, and most are as plain as 15 or 1.25. */
	if (whole == text.length)
		return (ReadingFit){0};
	if (text.data[whole] == '.' && fraction > 0 && fraction != 3 && type->family != FAMILY_INTEGER &&
		style->currency == NULL && field_span(field_skip(text, whole + 1), is_digit) == fraction)
	{
		Assert(fit_any_number(style, type, text).readings == READING_BIT(DECIMAL_POINT));
		return (ReadingFit){.readings = READING_BIT(DECIMAL_POINT)};
	}
	return fit_any_number(style, type, text);
}

static RespellResult
append_number(StringInfo out, const NumberParts *parts, const NumberAffixes *affixes, const ValueType *type,
			  FieldText text, SluiceError **error)
{
	if (affixes->negative)
		appendStringInfoChar(out, '-');
	if (type->family != FAMILY_INTEGER)
		append_decimal(out, parts, percent_shift(affixes), native_mark(type));
	else if (!append_integer(out, parts, scale_of(parts, affixes)))
	{
		*error = error_make(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "value \"%.*s\" is out of range for type %s",
							text.length, text.data, type->name);
		return RESPELL_INVALID;
	}
	return RESPELL_CHANGED;
}

/*
 * Would the input function read the text in the same way?  Then it is left alone, so that an error shows it as
 * written.
 */
static bool
is_native(const NumberParts *parts, const NumberAffixes *affixes, const ValueType *type, FieldText text)
{
	if (affixes->accounting || affixes->has_unit || field_contains(text, UTF8_MINUS_SIGN[0]) ||
		field_span(parts->whole, is_digit) < parts->whole.length)
		return false;
	if (type->family == FAMILY_INTEGER)
		return !parts->has_mark && parts->exponent.length == 0;
	return native_mark(type) == '.' && !field_contains(text, ',');
}

/* The input function of money skips the other mark wherever it is, and so would read $1,5 as 15. */
static bool
misleads_money(const ValueType *type, FieldText text)
{
	NumberAffixes affixes;
	NumberParts parts;
	char mark = native_mark(type);

	if (type->oid != MONEYOID)
		return false;
	text = strip_affixes(&(ValueStyle){.currency = money_symbol()}, text, &affixes);
	return !split_number(text, mark, &parts) && split_number(text, mark == '.' ? ',' : '.', &parts);
}

/* Respell a number that is written in the style, so that the type's input function reads it correctly. */
RespellResult
respell_number(const ValueStyle *style, const ValueType *type, FieldText text, StringInfo out, SluiceError **error)
{
	NumberAffixes affixes;
	FieldText digits = strip_affixes(style, text, &affixes);
	bool has_comma = field_contains(digits, ',');
	bool open = style->decimal == DECIMAL_OPEN;
	NumberParts parts;
	bool fits = split_number(digits, '.', &parts) && suits_type(&parts, &affixes, type);

	/* Where the point is merely the default, 3.000 must not be read as the integer 3. */
	bool doubtful = style->decimal == DECIMAL_UNSETTLED && (has_comma || (fits && type->family == FAMILY_INTEGER));
	ReadingFit fit = open || doubtful ? number_fit(style, type, text) : (ReadingFit){0};
	bool comma = style->decimal == DECIMAL_COMMA || (open && fit.readings == READING_BIT(DECIMAL_COMMA));

	if (fit.ambiguous)
	{
		*error = error_ambiguous(type, psprintf("\"%.*s\"", text.length, text.data));
		return RESPELL_AMBIGUOUS;
	}
	if (comma)
		fits = split_number(digits, ',', &parts) && suits_type(&parts, &affixes, type);
	if (fits)
		return is_native(&parts, &affixes, type, text) ? RESPELL_UNCHANGED
													   : append_number(out, &parts, &affixes, type, text, error);
	if ((*error = unit_error(style, type, text)) != NULL)
		return RESPELL_INVALID;

	/* The input function would take a point for the decimal mark, and money's skips any comma. */
	if (comma ? has_comma || field_contains(digits, '.')
			  : (has_comma && split_number(digits, ',', &parts)) || misleads_money(type, text))
	{
		*error = error_invalid_syntax(type, text);
		(*error)->detail = comma ? "The column is read with a decimal comma; the option \"decimal\" sets the mark."
								 : "The column is read with a decimal point; the option \"decimal\" sets the mark.";
		return RESPELL_INVALID;
	}
	return RESPELL_UNCHANGED;
}
