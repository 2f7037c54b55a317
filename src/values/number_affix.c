/*
 * number_affix.c
 *	  What stands around a number's digits: its sign, a currency, a percent sign.
 *
 * Programs put these in any order, as in -$5, $-5, ($5), $(5) and 5- EUR, so
 * they are taken off both ends in turn.  Each may occur once.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/pg_locale.h"

#include "values/ascii.h"
#include "values/number_affix.h"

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
	if (style->percent != PERCENT_REFUSED && take_unit(text, "%"))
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

/* The length of the currency sign or three-letter code that the text begins with, or 0. */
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

const char *
money_symbol(void)
{
	const char *symbol = PGLC_localeconv()->currency_symbol;

	return symbol[0] != '\0' ? symbol : "$";
}

/* The only currency or percent sign in something that is otherwise made like a number. */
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

SluiceError *
refuse_unit(const ValueStyle *style, const ValueType *type, FieldText text)
{
	NumberAffixes affixes;
	FieldText unit = find_unit(strip_affixes(style, text, &affixes));
	SluiceError *error;

	if (unit.data == NULL ||
		(style->currency == NULL && type->oid == MONEYOID && fields_are_same(unit, field_of_string(money_symbol()))))
		return NULL;
	error = error_invalid_syntax(ERRCODE_INVALID_TEXT_REPRESENTATION, text, type->name);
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
