/*
 * converter.c
 *	  Turn the fields of a file's records into Datums, a batch at a time.
 *
 * This file keeps what belongs to a file or a batch.  column_input.c does the
 * converting, in the styles that settle.c sets.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "core/text.h"
#include "values/column_input.h"
#include "values/converter.h"
#include "values/infer_type.h"
#include "values/style_options.h"

struct Converter
{
	MemoryContext context;
	TupleDesc columns;
	ConverterOptions options;
	const ValueStyle *given_styles;
	int ncolumns;
	ColumnInput *inputs;
	bool *is_text;

	/* Of the current file. */
	char *source;
	int nfields;
	int *field_of_column; /* or -1 */
	Settler settler;
	char *ambiguous_string; /* for converter_watch_string(); each is NULL or an example */
	char *comma_string;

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
	converter->columns = columns;
	converter->options = *options;
	converter->given_styles = styles_from_options(columns, options);
	converter->ncolumns = columns->natts;
	converter->inputs = palloc(columns->natts * sizeof(ColumnInput));
	converter->is_text = palloc(columns->natts * sizeof(bool));
	converter->source = pstrdup("");
	converter->field_of_column = palloc(columns->natts * sizeof(int));
	converter->settler = (Settler){.inputs = converter->inputs, .evidence = palloc(evidence_size(columns->natts))};
	converter->settler.evidence->ncolumns = columns->natts;
	converter->arena = palloc(0);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(columns, i);
		char category;
		bool preferred;

		column_input_init(&converter->inputs[i], attribute);
		get_type_category_preferred(attribute->atttypid, &category, &preferred);
		converter->is_text[i] = category == TYPCATEGORY_STRING;
	}
	return converter;
}

Converter *
converter_copy(const Converter *converter)
{
	return converter_create(converter->columns, &converter->options);
}

void
converter_begin(Converter *converter, const char *source, const int *field_of_column, int nfields, NumberOrigin numbers)
{
	pfree(converter->source);
	converter->source = MemoryContextStrdup(converter->context, source);
	converter->nfields = nfields;
	converter->ambiguous_string = converter->comma_string = NULL;
	for (int i = 0; i < converter->ncolumns; i++)
	{
		int field = field_of_column != NULL ? field_of_column[i] : i;

		converter->field_of_column[i] = field < nfields ? field : -1;
		converter->inputs[i].style = converter->given_styles[i];
		converter->inputs[i].style.fixed = converter->options.unstyled;
	}
	settler_begin(&converter->settler, converter->source, numbers == NUMBERS_NATIVE);
	converter->settler.evidence->usually_point = numbers == NUMBERS_USUALLY_POINT;
}

Settler *
converter_settler(Converter *converter)
{
	return &converter->settler;
}

void
converter_watch_string(Converter *converter, int column, FieldText text)
{
	const ColumnInput *input = &converter->inputs[column];
	char **example;
	Fit fit;

	if (!value_type_is_number(input->type) || converter->given_styles[column].decimal != DECIMAL_UNSETTLED)
		return;
	fit = number_fit(&converter->given_styles[column], input->type, text);
	if (fit.readings == READING_BIT(DECIMAL_COMMA))
		example = &converter->comma_string;
	else if (fit.ambiguous && fit.grouping == DECIMAL_COMMA)
		example = &converter->ambiguous_string;
	else
		return;
	if (*example == NULL)
		*example = MemoryContextStrdup(converter->context, text_excerpt(text.data, text.length));
	if (converter->ambiguous_string != NULL && converter->comma_string != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("number \"%s\" in \"%s\" is ambiguous without the option \"decimal\"",
					   converter->ambiguous_string, converter->source),
				errdetail("The file also has \"%s\", with a decimal comma.", converter->comma_string),
				errhint("Set \"decimal\" to the decimal mark of the numbers that are written as strings."));
}

bool
converter_wants_comma(const Converter *converter, int column)
{
	return value_type_is_number(converter->inputs[column].type) &&
		   converter->given_styles[column].decimal == DECIMAL_COMMA;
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
	DirectColumn view = *batch;

	view.state = column_input_state(&converter->inputs[position]);
	view.fields += converter->field_of_column[position];
	view.values += position;
	view.nulls += position;
	return view;
}

static int64
line_of(const SluiceBatch *rows, int row)
{
	return rows->origins != NULL ? rows->origins[row].line : 0;
}

void
converter_examine(Converter *converter, const FieldText *fields, const SluiceBatch *rows, SluiceError *const *errors)
{
	Evidence *evidence = converter->settler.evidence;

	for (int i = 0; i < converter->ncolumns; i++)
	{
		if (evidence->columns[i].type == NULL || converter->field_of_column[i] < 0)
			continue;
		CHECK_FOR_INTERRUPTS();
		for (int row = 0; row < rows->nrows; row++)
		{
			const FieldText *field = &fields[(Size) row * converter->nfields + converter->field_of_column[i]];

			if (errors[row] == NULL && field->data != NULL)
				evidence_add(&evidence->columns[i], &converter->given_styles[i], *field, line_of(rows, row));
		}
	}
	evidence->nrecords += rows->nrows;
}

static void
examine_first_batch(Converter *converter, const FieldText *fields, const SluiceBatch *rows, SluiceError **errors)
{
	converter_examine(converter, fields, rows, errors);
	for (int i = 0; i < converter->ncolumns; i++)
	{
		if (converter->settler.evidence->columns[i].type != NULL)
			settler_update(&converter->settler, i);
	}
}

/* Count the values that the direct converter has left, unless reading ahead has counted them already. */
static void
examine_declined(Converter *converter, int position, const DirectColumn *view, int ndeclined, const SluiceBatch *rows)
{
	Settler *settler = &converter->settler;
	Tally *tally = &settler->evidence->columns[position];

	if (tally->type == NULL)
		return;
	if (settler->nrecords > settler->evidence->nrecords)
	{
		tally->nvalues += view->nrows - ndeclined;
		for (int i = 0; i < ndeclined; i++)
			evidence_add(tally, &converter->given_styles[position],
						 view->fields[(Size) view->declined[i] * view->field_stride], line_of(rows, view->declined[i]));
	}
	if (ndeclined > 0)
		settler_update(settler, position);
}

/* Only direct conversion stores strings, whose room depends on their fields. */
static void
reserve_arena(Converter *converter, const DirectColumn *batch, bool direct)
{
	Size size = 0;

	for (int i = 0; i < converter->ncolumns; i++)
	{
		if (converter->field_of_column[i] >= 0)
		{
			DirectColumn column = column_of_batch(converter, batch, i);
			const ValueType *type = converter->inputs[i].type;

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

int
converter_complete(Converter *converter, const FieldText *fields, SluiceBatch *rows, SluiceError **errors,
				   const LeftValues *left)
{
	LeftValues rest = left != NULL ? *left : (LeftValues){0};
	DirectColumn batch = view_batch(converter, fields, rows, errors);
	char *arena;

	Assert(left == NULL || (converter->settler.nrecords > 0 && !converter->options.strict));
	converter->settler.nrecords += rows->nrows;
	if (converter->settler.nrecords == rows->nrows)
		examine_first_batch(converter, fields, rows, errors);
	reserve_arena(converter, &batch, left == NULL);

	arena = converter->arena;
	for (int i = 0; i < converter->ncolumns; i++)
	{
		ColumnInput *input = &converter->inputs[i];
		DirectColumn view;
		int ndeclined;

		CHECK_FOR_INTERRUPTS();
		if (converter->field_of_column[i] < 0)
		{
			set_nulls(rows->values + i, rows->nulls + i, rows->nrows, rows->ncolumns, SLUICE_ABSENT);
			continue;
		}
		view = column_of_batch(converter, &batch, i);
		view.state.arena = arena;
		ndeclined = left != NULL ? take_left(&rest, i, &view) : column_input_direct(input, &view);
		examine_declined(converter, i, &view, ndeclined, rows);
		column_input_complete(input, &view, ndeclined, errors);
		if (converter->options.strict && !converter->is_text[i])
			reject_losses(input, &view, errors);
		arena = view.state.arena;
	}
	if (converter->options.absent_as_null)
		make_absent_values_null(rows);
	return clear_bad_rows(rows, errors);
}

int
converter_convert(Converter *converter, const FieldText *fields, int nrows, Datum *values, bool *nulls,
				  SluiceError **errors)
{
	SluiceBatch rows = {.nrows = nrows, .ncolumns = converter->ncolumns, .values = values, .nulls = nulls};

	return converter_complete(converter, fields, &rows, errors, NULL);
}

void
converter_convert_directly(Converter *converter, const FieldText *fields, SluiceBatch *rows, SluiceError **errors,
						   LeftValues *left)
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

		if (converter->field_of_column[i] < 0)
		{
			set_nulls(rows->values + i, rows->nulls + i, rows->nrows, rows->ncolumns, SLUICE_ABSENT);
			continue;
		}
		view = column_of_batch(converter, &batch, i);
		view.state.arena = arena;
		ndeclined = column_input_direct(&converter->inputs[i], &view);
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
		if (OidIsValid(converter->inputs[i].domain))
			return true;
	}
	return false;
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
	column_input_convert(input, &column, &error);
	return error == NULL;
}

bool
converter_accepts(Converter *converter, int column, FieldText field)
{
	ColumnInput input = converter->inputs[column];
	Fit fit = input.type->family == FAMILY_DATE ? date_fit(field) : (Fit){0};

	if (converter_is_null_marker(converter, column, field))
		return true;

	/* A value that breaks a domain's constraint is still no header. */
	input.domain = InvalidOid;
	input.style = converter->given_styles[column];
	input.style.decimal = DECIMAL_POINT;
	input.style.date_order = fit.readings != 0 ? pg_rightmost_one_pos32(fit.readings) : ORDER_UNSETTLED;
	if (accepts_in_style(&input, field))
		return true;
	input.style.decimal = DECIMAL_COMMA;
	return value_type_is_number(input.type) && accepts_in_style(&input, field);
}

bool
converter_has_null_markers(const Converter *converter, int column)
{
	return converter->given_styles[column].null_markers != NIL;
}

bool
converter_is_null_marker(const Converter *converter, int column, FieldText field)
{
	ListCell *cell;

	foreach(cell, converter->given_styles[column].null_markers)
	{
		if (fields_are_same(field, field_of_string(lfirst(cell))))
			return true;
	}
	return false;
}

void
converter_apply_null_markers(const Converter *converter, FieldText *fields, int nrows, SluiceError *const *errors)
{
	for (int column = 0; column < converter->ncolumns; column++)
	{
		if (!converter_has_null_markers(converter, column) || converter->field_of_column[column] < 0)
			continue;
		for (int row = 0; row < nrows; row++)
		{
			FieldText *field = &fields[(Size) row * converter->nfields + converter->field_of_column[column]];

			if (errors[row] == NULL && field->data != NULL && converter_is_null_marker(converter, column, *field))
				*field = (FieldText){0};
		}
	}
}

bool
converter_is_text(const Converter *converter, int column)
{
	return converter->is_text[column];
}
