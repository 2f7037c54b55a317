/*
 * converter.c
 *	  Turn the fields of a file's records into Datums, a batch at a time.
 *
 * This file keeps what belongs to a file or a batch: the style, the watch for
 * ambiguous columns and the arena.  column_input.c does the converting.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "core/document.h"
#include "values/column_input.h"
#include "values/converter.h"
#include "values/shape.h"
#include "values/style_options.h"

/* A column that begins with this many ambiguous values fails the run without waiting for the rest. */
#define HOPELESS_AMBIGUITY 100

typedef struct ConverterColumn
{
	ColumnInput input;
	bool is_text;
	int field; /* in the current file, or -1 */

	/* Until the file shows a value that is not ambiguous: how many were, and the first one's error. */
	bool watched;
	int64 ambiguous;
	char *ambiguity_message;
	const char *ambiguity_hint;
} ConverterColumn;

struct Converter
{
	MemoryContext context;
	int ncolumns;
	ConverterColumn *columns;
	const ValueStyle *given_styles;
	bool strict;
	bool unstyled;
	bool absent_as_null;

	MemoryContext file_context;
	char *source;
	int nfields;
	bool settled;
	bool keeps_decimal;
	DecimalStyle decimal;
	DateOrderStyle date_order;

	/* Kept from batch to batch, so that it stays in the processor's cache. */
	char *arena;
	Size arena_size;
	int declined[SLUICE_BATCH_ROWS];
};

Converter *
converter_create(TupleDesc columns, const ConverterOptions *options)
{
	Converter *converter = palloc0(sizeof(Converter));

	converter->context = CurrentMemoryContext;
	converter->file_context = AllocSetContextCreate(CurrentMemoryContext, "sluice converter", ALLOCSET_SMALL_SIZES);
	converter->ncolumns = columns->natts;
	converter->columns = palloc0(columns->natts * sizeof(ConverterColumn));
	converter->given_styles = styles_from_options(columns, options);
	converter->strict = options->strict;
	converter->unstyled = options->unstyled;
	converter->absent_as_null = options->absent_as_null;
	converter->arena = palloc(0);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(columns, i);
		char category;
		bool preferred;

		column_input_init(&converter->columns[i].input, attribute);
		get_type_category_preferred(attribute->atttypid, &category, &preferred);
		converter->columns[i].is_text = category == TYPCATEGORY_STRING;
	}
	return converter;
}

void
converter_begin(Converter *converter, const char *source, const int *field_of_column, int nfields)
{
	MemoryContextReset(converter->file_context);
	converter->source = MemoryContextStrdup(converter->file_context, source);
	converter->nfields = nfields;
	converter->settled = false;
	converter->keeps_decimal = false;
	for (int i = 0; i < converter->ncolumns; i++)
	{
		ConverterColumn *column = &converter->columns[i];
		int field = field_of_column != NULL ? field_of_column[i] : i;

		column->field = field < nfields ? field : -1;
		column->input.style = converter->given_styles[i];
		column->input.style.fixed = converter->unstyled;
		column->watched = value_type_is_number(column->input.type) || column->input.type->family == FAMILY_DATE;
		column->ambiguous = 0;
	}
}

void
converter_keep_decimal(Converter *converter)
{
	converter->keeps_decimal = true;
}

bool
converter_wants_comma(const Converter *converter, int column)
{
	return value_type_is_number(converter->columns[column].input.type) && converter->given_styles[column].decimal == DECIMAL_COMMA;
}

/* The field of a column, or NULL if it is NULL or its row already has an error. */
static const FieldText *
present_field(const DirectColumn *column, int row)
{
	const FieldText *field = &column->fields[(Size) row * column->field_stride];

	return column->errors[row] == NULL && field->data != NULL ? field : NULL;
}

/* One column's view of a batch, given the view of the whole. */
static DirectColumn
column_of_batch(const Converter *converter, const DirectColumn *batch, int position)
{
	const ConverterColumn *column = &converter->columns[position];
	DirectColumn view = *batch;

	view.state = column_input_state(&column->input);
	view.fields += column->field;
	view.values += position;
	view.nulls += position;
	return view;
}

static ColumnSample *
take_sample(const Converter *converter, const DirectColumn *batch, int position)
{
	DirectColumn column = column_of_batch(converter, batch, position);
	ColumnSample *sample = palloc0(sizeof(ColumnSample));

	sample->type = converter->columns[position].input.type;
	sample->values = palloc(column.nrows * sizeof(FieldText));
	for (int row = 0; row < column.nrows; row++)
	{
		const FieldText *field = present_field(&column, row);

		if (field != NULL)
			sample->values[sample->count++] = *field;
	}
	return sample;
}

static void
report_style(const char *source, DecimalStyle decimal, DateOrderStyle order)
{
	static const char *const orders[] = {[ORDER_DMY] = "day, month, year", [ORDER_MDY] = "month, day, year", [ORDER_YMD] = "year, month, day"};

	if (decimal != DECIMAL_UNSETTLED)
		ereport(NOTICE,
				decimal == DECIMAL_COMMA ? errmsg("reading numbers in \"%s\" with a decimal comma", source)
										 : errmsg("reading numbers in \"%s\" with commas between thousands", source),
				errhint("The option \"decimal\" overrides this."));
	if (order != ORDER_UNSETTLED)
		ereport(NOTICE,
				errmsg("reading dates in \"%s\" as %s", source, orders[order]),
				errhint("The option \"date_order\" overrides this."));
}

static void
adopt_style(Converter *converter, DecimalStyle decimal, DateOrderStyle order)
{
	for (int i = 0; i < converter->ncolumns; i++)
		style_complete(&converter->columns[i].input.style, decimal, order);
	converter->settled = true;
	converter->decimal = decimal;
	converter->date_order = order;
}

/* The columns that the options leave open are the evidence, and all take its result. */
static void
settle_style(Converter *converter, const DirectColumn *batch)
{
	List *numbers = NIL;
	List *dates = NIL;

	for (int i = 0; i < converter->ncolumns; i++)
	{
		const ColumnInput *input = &converter->columns[i].input;

		if (converter->columns[i].field < 0)
			continue;
		if (style_lacks_decimal(&input->style, input->type) && !converter->keeps_decimal)
			numbers = lappend(numbers, take_sample(converter, batch, i));
		if (style_lacks_date_order(&input->style, input->type))
			dates = lappend(dates, take_sample(converter, batch, i));
	}
	adopt_style(converter, settle_decimal(numbers), settle_date_order(dates));
	report_style(converter->source, converter->decimal, converter->date_order);
}

Jsonb *
converter_save(const Converter *converter)
{
	return doc_with(doc_with(NULL, "decimal", doc_integer(converter->decimal)), "date_order", doc_integer(converter->date_order));
}

void
converter_restore(Converter *converter, Jsonb *saved)
{
	adopt_style(converter, doc_integer_field(saved, "decimal"), doc_integer_field(saved, "date_order"));
	for (int i = 0; i < converter->ncolumns; i++)
		converter->columns[i].watched = false;
}

/* Only direct conversion stores strings, whose room depends on their fields. */
static void
reserve_arena(Converter *converter, const DirectColumn *batch, bool direct)
{
	Size size = 0;

	for (int i = 0; i < converter->ncolumns; i++)
	{
		if (converter->columns[i].field >= 0)
		{
			DirectColumn column = column_of_batch(converter, batch, i);
			const ValueType *type = converter->columns[i].input.type;

			size += direct ? value_type_room(type, &column) : (Size) batch->nrows * type->room;
		}
	}
	if (size > converter->arena_size)
	{
		pfree(converter->arena);
		converter->arena_size = size + size / 8;
		converter->arena = MemoryContextAllocHuge(converter->context, converter->arena_size);
	}
}

static void
refuse_ambiguous_column(const Converter *converter, const ConverterColumn *column)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot read column \"%s\" of \"%s\": %s", column->input.name, converter->source, column->ambiguity_message),
			errdetail("The column has no value that shows how to read it."),
			errhint("%s", column->ambiguity_hint));
}

/* Complete a column that may yet prove to hold nothing but ambiguous values. */
static void
complete_watched(Converter *converter, ConverterColumn *column, DirectColumn *view, int ndeclined, SluiceError **errors)
{
	int present = 0;
	Ambiguity ambiguity;

	for (int row = 0; row < view->nrows; row++)
		present += errors[row] == NULL && !view->nulls[(Size) row * view->value_stride];
	ambiguity = column_input_complete(&column->input, view, ndeclined, errors);

	column->watched = present == ambiguity.rejected + ambiguity.coinciding;
	if (column->ambiguous == 0 && ambiguity.first != NULL)
	{
		column->ambiguity_message = MemoryContextStrdup(converter->file_context, ambiguity.first->message);
		column->ambiguity_hint = MemoryContextStrdup(converter->file_context, ambiguity.first->hint);
	}
	column->ambiguous += ambiguity.rejected;
	if (column->watched && column->ambiguous >= HOPELESS_AMBIGUITY)
		refuse_ambiguous_column(converter, column);
}

static void
reject_losses(const ColumnInput *input, const DirectColumn *view, SluiceError **errors)
{
	for (int row = 0; row < view->nrows; row++)
	{
		const FieldText *field = present_field(view, row);

		if (field != NULL && (errors[row] = shape_check(&input->style, input->type, *field)) != NULL)
			errors[row]->column_name = input->name;
	}
}

static void
set_nulls(Datum *values, bool *nulls, int count, int stride, Datum value)
{
	for (int i = 0; i < count; i++)
	{
		values[(Size) i * stride] = value;
		nulls[(Size) i * stride] = true;
	}
}

static DirectColumn
view_batch(Converter *converter, const FieldText *fields, const SluiceBatch *rows, SluiceError **errors)
{
	Assert(rows->nrows <= SLUICE_BATCH_ROWS);
	return (DirectColumn){
		.nrows = rows->nrows,
		.fields = fields,
		.field_stride = converter->nfields,
		.values = rows->values,
		.nulls = rows->nulls,
		.value_stride = converter->ncolumns,
		.errors = errors,
		.declined = converter->declined,
	};
}

/* Make NULL the rows that have an error, and count them. */
static int
clear_bad_rows(const SluiceBatch *rows, SluiceError **errors)
{
	int nerrors = 0;

	for (int row = 0; row < rows->nrows; row++)
	{
		if (unlikely(errors[row] != NULL))
		{
			set_nulls(sluice_row_values(rows, row), sluice_row_nulls(rows, row), rows->ncolumns, 1, (Datum) 0);
			nerrors++;
		}
	}
	return nerrors;
}

/* Stand in for direct conversion of a column, with the front of what was left. */
static int
take_left(LeftValues *left, int position, DirectColumn *view)
{
	int ndeclined = 0;

	for (; left->count > 0 && left->places->column == position; left->places++, left->count--)
	{
		int row = left->places->row;

		view->nulls[(Size) row * view->value_stride] = false;
		if (view->errors[row] == NULL)
			view->declined[ndeclined++] = row;
	}
	return ndeclined;
}

static void
make_absent_values_null(const SluiceBatch *rows)
{
	for (Size cell = 0; cell < (Size) rows->nrows * rows->ncolumns; cell++)
	{
		if (rows->nulls[cell])
			rows->values[cell] = (Datum) 0;
	}
}

/* "left" is NULL unless the direct converters have run already. */
static int
convert(Converter *converter, const FieldText *fields, SluiceBatch *rows, SluiceError **errors, LeftValues *left)
{
	DirectColumn batch = view_batch(converter, fields, rows, errors);
	char *arena;

	if (!converter->settled && rows->nrows > 0)
		settle_style(converter, &batch);
	reserve_arena(converter, &batch, left == NULL);

	arena = converter->arena;
	for (int i = 0; i < converter->ncolumns; i++)
	{
		ConverterColumn *column = &converter->columns[i];
		DirectColumn view;
		int ndeclined;

		CHECK_FOR_INTERRUPTS();
		if (column->field < 0)
		{
			set_nulls(rows->values + i, rows->nulls + i, rows->nrows, rows->ncolumns, SLUICE_ABSENT);
			continue;
		}
		view = column_of_batch(converter, &batch, i);
		view.state.arena = arena;
		ndeclined = left != NULL ? take_left(left, i, &view) : column_input_direct(&column->input, &view);
		if (column->watched)
			complete_watched(converter, column, &view, ndeclined, errors);
		else
			column_input_complete(&column->input, &view, ndeclined, errors);
		if (converter->strict && !column->is_text)
			reject_losses(&column->input, &view, errors);
		arena = view.state.arena;
	}
	if (converter->absent_as_null)
		make_absent_values_null(rows);
	return clear_bad_rows(rows, errors);
}

int
converter_convert(Converter *converter, const FieldText *fields, int nrows, Datum *values, bool *nulls, SluiceError **errors)
{
	SluiceBatch rows = {.nrows = nrows, .ncolumns = converter->ncolumns, .values = values, .nulls = nulls};

	return convert(converter, fields, &rows, errors, NULL);
}

int
converter_complete(Converter *converter, const FieldText *fields, SluiceBatch *rows, SluiceError **errors, const LeftValues *left)
{
	LeftValues rest = *left;

	Assert(converter->settled && !converter->strict);
	return convert(converter, fields, rows, errors, &rest);
}

void
converter_convert_directly(Converter *converter, const FieldText *fields, SluiceBatch *rows, SluiceError **errors, LeftValues *left)
{
	DirectColumn batch = view_batch(converter, fields, rows, errors);
	char *arena;

	reserve_arena(converter, &batch, true);
	arena = converter->arena;
	left->count = 0;
	for (int i = 0; i < converter->ncolumns; i++)
	{
		DirectColumn view;
		int ndeclined;

		if (converter->columns[i].field < 0)
		{
			set_nulls(rows->values + i, rows->nulls + i, rows->nrows, rows->ncolumns, SLUICE_ABSENT);
			continue;
		}
		view = column_of_batch(converter, &batch, i);
		view.state.arena = arena;
		ndeclined = column_input_direct(&converter->columns[i].input, &view);
		arena = view.state.arena;
		for (const int *row = view.declined; row < view.declined + ndeclined; row++)
		{
			sluice_row_nulls(rows, *row)[i] = true;
			left->places[left->count++] = (ValuePlace){*row, i};
		}
	}
	clear_bad_rows(rows, errors);
}

bool
converter_checks_domains(const Converter *converter)
{
	for (int i = 0; i < converter->ncolumns; i++)
	{
		if (OidIsValid(converter->columns[i].input.domain))
			return true;
	}
	return false;
}

void
converter_finish(Converter *converter)
{
	for (int i = 0; i < converter->ncolumns; i++)
	{
		if (converter->columns[i].watched && converter->columns[i].ambiguous > 0)
			refuse_ambiguous_column(converter, &converter->columns[i]);
	}
}

static bool
accepts_in_style(ColumnInput *input, FieldText field)
{
	SluiceError *error = NULL;
	Datum value;
	bool isnull;
	int declined;
	DirectColumn column = {
		.state = column_input_state(input),
		.nrows = 1,
		.fields = &field,
		.values = &value,
		.nulls = &isnull,
		.errors = &error,
		.declined = &declined,
	};

	column.state.arena = palloc(value_type_room(input->type, &column));
	return column_input_convert(input, &column, &error).rejected > 0 || error == NULL;
}

bool
converter_accepts(Converter *converter, int column, FieldText field)
{
	ColumnInput input = converter->columns[column].input;

	/* A value that breaks a domain's constraint is still no header. */
	input.domain = InvalidOid;
	input.style = (ValueStyle){.date_format = converter->given_styles[column].date_format};
	if (accepts_in_style(&input, field))
		return true;
	input.style.decimal = DECIMAL_COMMA;
	return value_type_is_number(input.type) && accepts_in_style(&input, field);
}

bool
converter_is_text(const Converter *converter, int column)
{
	return converter->columns[column].is_text;
}
