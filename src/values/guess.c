/*
 * guess.c
 *	  Choose the types of a file's columns from its first values.
 *
 * The shapes of the values propose a type, the evidence gives it a reading, and
 * converting the values decides.  Text loses nothing, so any doubt leads there.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "core/columns.h"
#include "core/error.h"
#include "core/text.h"
#include "values/ascii.h"
#include "values/column_input.h"
#include "values/guess.h"
#include "values/shape.h"
#include "values/style_options.h"

static Oid
common_type(Oid a, Oid b)
{
	if (a == b || !OidIsValid(a))
		return b;
	if (value_type_find(a)->family != FAMILY_DATE || value_type_find(b)->family != FAMILY_DATE)
		return TEXTOID;
	return a == TIMESTAMPTZOID || b == TIMESTAMPTZOID ? TIMESTAMPTZOID : TIMESTAMPOID;
}

typedef struct Guess
{
	TupleDesc names;
	GuessedColumn *columns;
	ValueStyle *styles;
	NumberOrigin numbers;
	Evidence *evidence;
	Reasons *reasons;
} Guess;

static void
take_as_text(Guess *guess, int position, const char *why)
{
	guess->columns[position].type = TEXTOID;
	guess->evidence->columns[position] = (Tally){0};
	reasons_add(guess->reasons, "Column \"%s\" is text, since %s.", column_name(guess->names, position), why);
}

static char *
blame_value(const GuessedColumn *column, int row, const char *fault)
{
	return psprintf("\"%s\" on line " INT64_FORMAT " %s",
					text_excerpt(column->values[row].data, column->values[row].length), column->lines[row], fault);
}

/* Could it be a code that merely looks like a value of the type?  One that cannot speaks for its column. */
static bool
could_be_code(const GuessedColumn *column, int row, const ValueStyle *style)
{
	FieldText text = field_trim(column->values[row]);

	/* A country and a sex; a sort code such as 20-11-05; telephone numbers, which are all equally long. */
	if (column->type == BOOLOID)
		return field_equals(text, "no") || field_equals(text, "f");

	/* (1,2) is also how a point or a pair is written. */
	if (column->type == NUMERICOID && text.data[0] == '(' && !field_contains(text, '.') && style->currency == NULL)
		return true;
	if (column->type == DATEOID)
		return style_lacks_date_order(style, value_type_find(DATEOID)) && text.length == 8 && text.data[2] == '-' &&
			   text.data[5] == '-';
	return column->type == NUMERICOID && text.length > 8 && text.length == column->values[0].length &&
		   field_contains(text, ' ') && !field_contains(text, '.') && !field_contains(text, ',');
}

/* Where the file tells numbers from strings, 1e3 is no part number. */
static Oid
type_of_value(const Guess *guess, int position, FieldText text)
{
	FieldText rest = text;

	field_take_any(&rest, "-");
	rest = field_skip(rest, field_span(rest, is_digit));
	if (guess->numbers == NUMBERS_NATIVE && !OidIsValid(guess->columns[position].native_type) &&
		field_take_any(&rest, "eE") && field_span(rest, is_digit) == rest.length)
		return NUMERICOID;
	return shape_of(&guess->styles[position], text);
}

/* Set the type that all the values look like, and count them as evidence. */
static void
propose_type(Guess *guess, int position)
{
	GuessedColumn *column = &guess->columns[position];
	ValueStyle *style = &guess->styles[position];
	Tally *tally = &guess->evidence->columns[position];
	bool all_codes = true;

	for (int row = 0; row < column->count; row++)
	{
		column->type = common_type(column->type, type_of_value(guess, position, column->values[row]));
		if (column->type == TEXTOID)
		{
			take_as_text(guess, position,
						 blame_value(column, row,
									 row == 0 ? "fits no other type" : "does not fit the type of the values above it"));
			return;
		}
		all_codes &= could_be_code(column, row, style);
	}

	if (column->count == 0)
		take_as_text(guess, position, "the sample has no value for it");
	else if (all_codes)
		take_as_text(guess, position, blame_value(column, 0, "may be a code"));
	else if (column->native_type == TEXTOID &&
			 (column->type == NUMERICOID || column->type == BOOLOID || column->type == JSONBOID))
		take_as_text(guess, position, "the file has its values as strings");
	else if (style_open(style, value_type_find(column->type), guess->numbers == NUMBERS_NATIVE))
	{
		tally->type = value_type_find(column->type);
		for (int row = 0; row < column->count; row++)
			evidence_add(tally, style, column->values[row], column->lines[row]);
	}
}

/* The first value that the type refuses, or -1. */
static int
find_misfit(const GuessedColumn *column, Oid type, ValueStyle style)
{
	TupleDesc attribute = CreateTemplateTupleDesc(1);
	SluiceError **errors = palloc0(sizeof(SluiceError *) * column->count);
	DirectColumn view = {
		.nrows = column->count,
		.fields = column->values,
		.field_stride = 1,
		.values = palloc(sizeof(Datum) * column->count),
		.nulls = palloc(sizeof(bool) * column->count),
		.value_stride = 1,
		.errors = errors,
		.declined = palloc(sizeof(int) * column->count),
	};
	ColumnInput input;

	TupleDescInitEntry(attribute, 1, "value", type, -1, 0);
	column_input_init(&input, TupleDescAttr(attribute, 0));
	input.style = style;
	view.state = column_input_state(&input);
	view.state.arena = palloc(value_type_room(input.type, &view));
	column_input_convert(&input, &view, errors);

	for (int row = 0; row < column->count; row++)
	{
		if (errors[row] != NULL)
			return row;
	}
	return -1;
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
	if (find_misfit(column, INT4OID, style) < 0)
		return INT4OID;
	return find_misfit(column, INT8OID, style) < 0 ? INT8OID : NUMERICOID;
}

/* Why the decision will not do for a guess, or NULL. */
static SluiceError *
find_doubt(const Guess *guess, const Tally *tally, Decision decision)
{
	SluiceError *error;

	if (decision.basis == BASIS_LACKING || decision.basis == BASIS_CONTRADICTORY)
		return evidence_problem(tally);
	if (guess->numbers != NUMBERS_USUALLY_POINT || !value_type_is_number(tally->type) ||
		decision.reading != DECIMAL_COMMA || decision.basis != BASIS_OWN_VALUES || tally->shows_groups[DECIMAL_COMMA])
		return NULL;
	error = error_make(ERRCODE_INVALID_TEXT_REPRESENTATION, "\"%s\" may be a list or a number",
					   tally->proof[DECIMAL_COMMA].text);
	error->hint = "Set \"decimal\" to \",\" if the comma is the decimal mark.";
	return error;
}

static void
confirm_type(Guess *guess, int position, Decision decision)
{
	GuessedColumn *column = &guess->columns[position];
	const Tally *tally = &guess->evidence->columns[position];
	const char *name = column_name(guess->names, position);
	SluiceError *doubt = tally->type != NULL ? find_doubt(guess, tally, decision) : NULL;
	ValueStyle style = guess->styles[position];
	int misfit;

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
	misfit = find_misfit(column, column->type, style);
	if (misfit >= 0)
	{
		take_as_text(guess, position,
					 blame_value(column, misfit, psprintf("is no valid %s", format_type_be(column->type))));
		return;
	}

	column->reading = decision.reading;
	column->remarkable = decision.reading != 0 && evidence_is_remarkable(tally, decision.reading);
	if (column->type == NUMERICOID)
		column->type = narrowest_number(column, style);
	reasons_add(guess->reasons, "Column \"%s\" is %s, the narrowest type that holds all its values in the sample.",
				name, format_type_be(column->type));
	evidence_explain(tally, decision, name, guess->reasons);
}

void
guess_types(TupleDesc names, const ConverterOptions *options, NumberOrigin numbers, GuessedColumn *columns,
			Reasons *reasons)
{
	Guess guess = {names,  columns, styles_from_options(names, options), numbers, palloc0(evidence_size(names->natts)),
				   reasons};
	bool *borrows = palloc0(sizeof(bool) * names->natts);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice guess", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	guess.evidence->ncolumns = names->natts;
	guess.evidence->usually_point = numbers == NUMBERS_USUALLY_POINT;
	for (int i = 0; i < names->natts; i++)
	{
		Decision decision = {0};

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(scratch);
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
		borrows[i] = decision.basis > BASIS_MAJORITY;
		if (columns[i].type != TEXTOID && !borrows[i])
			confirm_type(&guess, i, decision);
	}

	/* Only now is it known which columns are numbers and dates, and so count as evidence for these. */
	for (int i = 0; i < names->natts; i++)
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(scratch);
		if (borrows[i])
			confirm_type(&guess, i, evidence_decide(guess.evidence, i, NULL));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
