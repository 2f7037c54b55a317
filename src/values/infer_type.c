/*
 * infer_type.c
 *	  Choose the types of a file's columns from its first values, and hold later values to them.
 *
 * Input functions are too generous to guess by: they take "007" for 7 and "today"
 * for a date, and drop a time or a zone.  So the look of the values proposes a
 * type, the evidence gives it a reading, and converting the values confirms it.
 * Text loses nothing, so a column that is in any doubt becomes text.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "core/columns.h"
#include "core/guard.h"
#include "core/text.h"
#include "values/ascii.h"
#include "values/infer_type.h"

/* -------------------------------------------------- what a value looks like */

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

/* 12E3 does not, being more often a part number; nor do four dotted groups, which are an address. */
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
	static const char *const english[] = {"true", "false", "yes", "no", NULL};
	StringInfoData spelling;

	if (text.length == 1)
		return text.data[0] == 't' || text.data[0] == 'f';
	if (field_is_among(text, english))
		return true;
	if (!is_letter(field_at(text, 0)))
		return false;
	initStringInfo(&spelling);
	return respell_boolean(text, &spelling) == RESPELL_CHANGED;
}

/* A date is three numbers with the same sign between them, or the name of a month and two numbers. */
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

/*
 * Return the type that a value looks like, with numeric for any number, or else text.  The value may still be
 * invalid.
 */
static Oid
apparent_type(const ValueStyle *style, FieldText text)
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

/* Return a phrase for what the type would lose of a value, or NULL. */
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

/* Are there values that the option "strict" refuses for the type? */
bool
strict_applies_to(const ValueType *type)
{
	return value_type_is_number(type) || type->family == FAMILY_DATE || type->oid == TIMEOID;
}

/* Tell at a glance the commonest values in which find_loss() would find none. */
static inline bool
is_plainly_whole(const ValueStyle *style, const ValueType *type, FieldText text)
{
	if (text.length == 0 || !is_digit(text.data[0]))
		return false;
	if (type->family == FAMILY_INTEGER)
		return text.data[0] != '0' && field_span(text, is_digit) == text.length;
	if (type->family == FAMILY_DECIMAL)
		return text.data[0] != '0' || field_at(text, 1) == '.';
	return type->oid == TIMESTAMPTZOID ||
		   (type->oid == DATEOID && style->date_format == NULL && !field_contains(text, ':'));
}

/* For the option "strict": return the error for a value that its type would take only in part, or NULL. */
SluiceError *
check_strict_value(const ValueStyle *style, const ValueType *type, FieldText text)
{
	const char *loss = is_plainly_whole(style, type, text) ? NULL : find_loss(style, type, field_trim(text));
	SluiceError *error;

	if (likely(loss == NULL))
		return NULL;
	error = error_make(ERRCODE_INVALID_TEXT_REPRESENTATION, "value \"%s\" would lose %s as type %s",
					   text_excerpt(text.data, text.length), loss, type->name);
	error->hint = "Give the column a type that holds the value, or set \"strict\" to false.";
	return error;
}

/* ----------------------------------------------------------------- guessing */

static Oid
common_type(Oid a, Oid b)
{
	if (a == b || !OidIsValid(a))
		return b;
	if (value_type_find(a)->family != FAMILY_DATE || value_type_find(b)->family != FAMILY_DATE)
		return TEXTOID;
	return a == TIMESTAMPTZOID || b == TIMESTAMPTZOID ? TIMESTAMPTZOID : TIMESTAMPOID;
}

typedef struct TypeGuess
{
	TupleDesc names;
	GuessedColumn *columns;
	ValueStyle *styles;
	NumberOrigin numbers;
	Evidence *evidence;
	Reasons *reasons;
} TypeGuess;

static void
take_as_text(TypeGuess *guess, int position, const char *why)
{
	guess->columns[position].type = TEXTOID;
	guess->evidence->columns[position] = (ColumnEvidence){0};
	reasons_add(guess->reasons, "Column \"%s\" is text, since %s.", column_name(guess->names, position), why);
}

static char *
describe_value(const GuessedColumn *column, int row, const char *fault)
{
	return psprintf("\"%s\" on line " INT64_FORMAT " %s",
					text_excerpt(column->values[row].data, column->values[row].length), column->lines[row], fault);
}

/* Could the value be a code that merely looks like the type?  A column needs at least one value that could not. */
static bool
could_be_code(const GuessedColumn *column, int row, const ValueStyle *style)
{
	FieldText text = field_trim(column->values[row]);

	/* "NO" may be a country, and "F" a sex. */
	if (column->type == BOOLOID)
		return field_equals(text, "no") || field_equals(text, "f");

	/* (1,2) is also how a point or a pair is written. */
	if (column->type == NUMERICOID && text.data[0] == '(' && !field_contains(text, '.') && style->currency == NULL)
		return true;

	/* 20-11-05 may be a sort code, and numbers with spaces that are all equally long may be telephone numbers. */
	if (column->type == DATEOID)
		return style_lacks_date_order(style, value_type_find(DATEOID)) && text.length == 8 && text.data[2] == '-' &&
			   text.data[5] == '-';
	return column->type == NUMERICOID && text.length > 8 && text.length == column->values[0].length &&
		   field_contains(text, ' ') && !field_contains(text, '.') && !field_contains(text, ',');
}

/* Return the type that a value proposes.  Where the format tells numbers from strings, 1e3 is not a part number. */
static Oid
type_of_value(const TypeGuess *guess, int position, FieldText text)
{
	FieldText rest = text;

	field_take_any(&rest, "-");
	rest = field_skip(rest, field_span(rest, is_digit));
	if (guess->numbers == NUMBERS_NATIVE && !OidIsValid(guess->columns[position].native_type) &&
		field_take_any(&rest, "eE") && field_span(rest, is_digit) == rest.length)
		return NUMERICOID;
	return apparent_type(&guess->styles[position], text);
}

/* Set the type that all the values look like, and count them as evidence. */
static void
propose_type(TypeGuess *guess, int position)
{
	GuessedColumn *column = &guess->columns[position];
	ValueStyle *style = &guess->styles[position];
	ColumnEvidence *counts = &guess->evidence->columns[position];
	bool all_codes = true;

	for (int row = 0; row < column->count; row++)
	{
		column->type = common_type(column->type, type_of_value(guess, position, column->values[row]));
		if (column->type == TEXTOID)
		{
			take_as_text(
				guess, position,
				describe_value(column, row,
							   row == 0 ? "fits no other type" : "does not fit the type of the values above it"));
			return;
		}
		all_codes &= could_be_code(column, row, style);
	}

	if (column->count == 0)
		take_as_text(guess, position, "the sample has no value for it");
	else if (all_codes)
		take_as_text(guess, position, describe_value(column, 0, "may be a code"));
	else if (column->native_type == TEXTOID &&
			 (column->type == NUMERICOID || column->type == BOOLOID || column->type == JSONBOID))
		take_as_text(guess, position, "the file has its values as strings");
	else if (style_open(style, value_type_find(column->type), guess->numbers == NUMBERS_NATIVE))
	{
		counts->type = value_type_find(column->type);
		for (int row = 0; row < column->count; row++)
			evidence_add(counts, style, column->values[row], column->lines[row]);
	}
}

/* Return the position of the first value that is invalid for a type, or -1. */
static int
first_invalid_value(const GuessedColumn *column, Oid type, ValueStyle style)
{
	TupleDesc attribute = CreateTemplateTupleDesc(1);
	ColumnInput input;

	TupleDescInitEntry(attribute, 1, "value", type, -1, 0);
	column_input_init(&input, TupleDescAttr(attribute, 0));
	input.style = style;
	return column_input_first_invalid(&input, column->values, column->count);
}

/* A column that shows a fraction, if only .0, is likely to have others further down. */
static Oid
narrowest_number(const GuessedColumn *column, ValueStyle style)
{
	for (int row = 0; row < column->count; row++)
	{
		FieldText text = column->values[row];

		if (field_contains(text, style.decimal == DECIMAL_COMMA ? ',' : '.') || field_contains(text, 'e') ||
			field_contains(text, 'E') || (style.percent == PERCENT_FRACTION && field_contains(text, '%')))
			return NUMERICOID;
	}
	if (first_invalid_value(column, INT4OID, style) < 0)
		return INT4OID;
	return first_invalid_value(column, INT8OID, style) < 0 ? INT8OID : NUMERICOID;
}

/* Return the reason why a decision is too weak to guess a type by, or NULL. */
static SluiceError *
find_doubt(const TypeGuess *guess, const ColumnEvidence *counts, ReadingDecision decision)
{
	SluiceError *error;

	if (decision.basis == BASIS_LACKING || decision.basis == BASIS_CONTRADICTORY)
		return evidence_problem(counts);
	if (guess->numbers != NUMBERS_USUALLY_POINT || !value_type_is_number(counts->type) ||
		decision.reading != DECIMAL_COMMA || decision.basis != BASIS_OWN_VALUES || counts->shows_groups[DECIMAL_COMMA])
		return NULL;
	error = error_make(ERRCODE_INVALID_TEXT_REPRESENTATION, "\"%s\" may be a list or a number",
					   counts->proof[DECIMAL_COMMA].text);
	error->hint = "Set \"decimal\" to \",\" if the comma is the decimal mark.";
	return error;
}

/* Keep the proposed type only if the column has a reading in which all its values convert; otherwise make it text. */
static void
confirm_type(TypeGuess *guess, int position, ReadingDecision decision)
{
	GuessedColumn *column = &guess->columns[position];
	const ColumnEvidence *counts = &guess->evidence->columns[position];
	const char *name = column_name(guess->names, position);
	SluiceError *doubt = counts->type != NULL ? find_doubt(guess, counts, decision) : NULL;
	ValueStyle style = guess->styles[position];
	int invalid;

	if (doubt != NULL)
	{
		ereport(NOTICE, errmsg("column \"%s\" is taken as text: %s", name, doubt->message), errhint("%s", doubt->hint));
		take_as_text(guess, position, doubt->message);
		return;
	}
	if (decision.basis == BASIS_MAJORITY)
	{
		take_as_text(guess, position, "its values are written in different styles");
		return;
	}
	if (decision.reading != 0)
		style_set_reading(&style, value_type_find(column->type), decision.reading);
	invalid = first_invalid_value(column, column->type, style);
	if (invalid >= 0)
	{
		take_as_text(guess, position,
					 describe_value(column, invalid, psprintf("is no valid %s", format_type_be(column->type))));
		return;
	}

	column->reading = decision.reading;
	column->needs_notice = decision.reading != 0 && evidence_needs_notice(counts, decision.reading);
	if (column->type == NUMERICOID)
		column->type = narrowest_number(column, style);
	reasons_add(guess->reasons, "Column \"%s\" is %s, the narrowest type that holds all its values in the sample.",
				name, format_type_be(column->type));
	evidence_explain(counts, decision, name, guess->reasons);
}

/* Give each column the narrowest type that takes all its values whole, in the reading that they prove. */
void
guess_types(TupleDesc names, const ConverterOptions *options, NumberOrigin numbers, GuessedColumn *columns,
			Reasons *reasons)
{
	TypeGuess guess = {
		names, columns, styles_from_options(names, options), numbers, palloc0(evidence_size(names->natts)), reasons};
	bool *needs_others = palloc0(sizeof(bool) * names->natts);
	MemoryContext column_context = AllocSetContextCreate(CurrentMemoryContext, "sluice guess", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(column_context);

	guess.evidence->ncolumns = names->natts;
	guess.evidence->usually_point = numbers == NUMBERS_USUALLY_POINT;
	for (int i = 0; i < names->natts; i++)
	{
		ReadingDecision decision = {0};

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(column_context);
		if (OidIsValid(columns[i].native_type) && columns[i].native_type != TEXTOID)
		{
			columns[i].type = columns[i].native_type;
			reasons_add(reasons, "Column \"%s\" is %s, which the structure of its values calls for.",
						column_name(names, i), format_type_be(columns[i].type));
			continue;
		}
		propose_type(&guess, i);
		if (guess.evidence->columns[i].type != NULL)
			decision = evidence_decide(guess.evidence, i, NULL);
		needs_others[i] = decision.basis > BASIS_MAJORITY;
		if (columns[i].type != TEXTOID && !needs_others[i])
			confirm_type(&guess, i, decision);
	}

	/* Only now is it known which columns are numbers and dates, and so count as evidence for these. */
	for (int i = 0; i < names->natts; i++)
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(column_context);
		if (needs_others[i])
			confirm_type(&guess, i, evidence_decide(guess.evidence, i, NULL));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(column_context);
}
