/*
 * printer.c
 *	  From Datums to fields: directly where possible, else by the output function.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "core/cancellable.h"
#include "core/guard.h"
#include "core/identity.h"
#include "values/print_direct.h"
#include "values/printer.h"
#include "values/style_options.h"

typedef struct ColumnPrinter
{
	Oid type;
	int16 typlen;
	ValueFamily family;
	PrintedKind kind;
	DirectPrinter direct; /* or NULL */
	FmgrInfo function;	  /* the output function, or one that makes JSON */
	bool makes_json;
	bool decimal_comma;
	text *date_format; /* or NULL */
} ColumnPrinter;

struct Printer
{
	Notation notation;
	int ncolumns;
	ColumnPrinter columns[FLEXIBLE_ARRAY_MEMBER];
};

/* Rows with values that the direct pass left without text. */
typedef struct Leftovers
{
	Printer *printer;
	const SluiceBatch *batch;
	int first;
	FieldText *fields;
} Leftovers;

static PrintedKind
kind_of_type(Oid type, ValueFamily family)
{
	if (type == JSONOID || type == JSONBOID)
		return PRINTED_JSON;
	if (family == FAMILY_INTEGER || (family == FAMILY_DECIMAL && type != MONEYOID))
		return PRINTED_NUMBER;
	if (family == FAMILY_BOOLEAN)
		return PRINTED_BOOLEAN;
	return TypeCategory(type) == TYPCATEGORY_STRING ? PRINTED_TEXT : PRINTED_OTHER;
}

static void
prepare_column(ColumnPrinter *column, Oid type, Notation notation, const ValueStyle *style)
{
	Oid function;
	bool is_varlena;

	column->type = type;
	column->typlen = get_typlen(type);
	column->family = value_type_find(type)->family;
	column->kind = kind_of_type(type, column->family);
	column->direct = direct_printer_find(type, notation != NOTATION_PLAIN);
	column->decimal_comma = column->kind == PRINTED_NUMBER && style->decimal == DECIMAL_COMMA;
	if (column->family == FAMILY_DATE && style->date_format != NULL)
		column->date_format = cstring_to_text(style->date_format->text);

	getTypeOutputInfo(type, &function, &is_varlena);
	if (notation == NOTATION_JSON && (type_is_array(type) || type_is_rowtype(type)))
	{
		function = type_is_rowtype(type) ? F_ROW_TO_JSON_RECORD : F_ARRAY_TO_JSON_ANYARRAY;
		column->makes_json = true;
		column->kind = PRINTED_JSON;
	}
	fmgr_info(function, &column->function);
}

Printer *
printer_create(TupleDesc columns, Notation notation, const ConverterOptions *options)
{
	Printer *printer = palloc0(offsetof(Printer, columns) + sizeof(ColumnPrinter) * columns->natts);
	const ValueStyle *styles = styles_from_options(columns, options);

	printer->notation = notation;
	printer->ncolumns = columns->natts;
	for (int i = 0; i < columns->natts; i++)
		prepare_column(&printer->columns[i], getBaseType(TupleDescAttr(columns, i)->atttypid), notation, &styles[i]);
	return printer;
}

PrintedKind
printer_kind(const Printer *printer, int column)
{
	return printer->columns[column].kind;
}

bool
printer_may_use(const Printer *printer, int column, unsigned char byte)
{
	const ColumnPrinter *own = &printer->columns[column];

	if (own->direct == NULL || own->date_format != NULL)
		return true;
	return isalnum(byte) || (byte != '\0' && strchr(own->decimal_comma ? "+-," : "+-.: ", byte) != NULL);
}

static inline FieldText
field_of_text(Datum value)
{
	text *string = (text *) DatumGetPointer(value);

	if (unlikely(VARATT_IS_COMPRESSED(string)))
		string = DatumGetTextPP(value);
	return (FieldText){VARDATA_ANY(string), (int) VARSIZE_ANY_EXHDR(string)};
}

static inline FieldText
finish_field(const ColumnPrinter *column, char *text, Size length)
{
	char *point = unlikely(column->decimal_comma) ? memchr(text, '.', length) : NULL;

	if (point != NULL)
		*point = ',';
	return (FieldText){text, (int) length};
}

static FieldText
print_by_date_format(const ColumnPrinter *column, Datum value)
{
	if (column->type == DATEOID)
		value = DirectFunctionCall1(date_timestamp, value);
	return field_of_text(DirectFunctionCall2(column->type == TIMESTAMPTZOID ? timestamptz_to_char : timestamp_to_char,
											 value, PointerGetDatum(column->date_format)));
}

/* A pattern would lose the era, and has nothing to say about infinity. */
static bool
suits_date_format(const ColumnPrinter *column, Datum value)
{
	char text[DIRECT_PRINT_ROOM];

	return direct_printer_find(column->type == DATEOID ? DATEOID : TIMESTAMPOID, false)(value, text) != NULL;
}

static FieldText
print_by_function(ColumnPrinter *column, Notation notation, Datum value)
{
	char *text;

	if (column->makes_json)
		return field_of_text(FunctionCall1(&column->function, value));
	if (column->date_format != NULL && suits_date_format(column, value))
		return print_by_date_format(column, value);
	if (column->family == FAMILY_DATE && notation != NOTATION_PLAIN)
		text = JsonEncodeDateTime(NULL, value, column->type, NULL);
	else
		text = OutputFunctionCall(&column->function, value);
	return finish_field(column, text, strlen(text));
}

static void
print_leftover_row(void *arg, int row)
{
	const Leftovers *leftovers = arg;
	Printer *printer = leftovers->printer;
	const Datum *values = sluice_row_values(leftovers->batch, leftovers->first + row);
	const bool *nulls = sluice_row_nulls(leftovers->batch, leftovers->first + row);
	FieldText *fields = leftovers->fields + (Size) row * printer->ncolumns;

	for (int i = 0; i < printer->ncolumns; i++)
	{
		MemoryContext caller;

		if (fields[i].data != NULL || nulls[i])
			continue;
		caller = cancellable_begin_for(values[i], printer->columns[i].typlen);
		fields[i] = print_by_function(&printer->columns[i], printer->notation, values[i]);
		MemoryContextSwitchTo(caller);
	}
}

/* The settings last no longer than this, because other nodes' SQL must not see them. */
static void
print_leftovers(Leftovers *leftovers, int count, SluiceError **errors)
{
	int level = NewGUCNestLevel();

	identity_set("DateStyle", "ISO");
	identity_set("IntervalStyle", "postgres");
	identity_set("extra_float_digits", "1");
	identity_set("bytea_output", "hex");
	guard_rows(print_leftover_row, leftovers, count, false, errors);
	AtEOXact_GUC(true, level);
}

FieldText *
printer_print(Printer *printer, const SluiceBatch *batch, int first, int count, SluiceError **errors)
{
	int ncolumns = printer->ncolumns;
	int nfields = count * ncolumns;
	const Datum *values = sluice_row_values(batch, first);
	const bool *nulls = sluice_row_nulls(batch, first);
	FieldText *fields = palloc0(sizeof(FieldText) * nfields);
	char *out = palloc((Size) DIRECT_PRINT_ROOM * nfields);
	bool complete = true;

	for (int i = 0; i < ncolumns; i++)
	{
		const ColumnPrinter *column = &printer->columns[i];
		DirectPrinter direct = column->date_format == NULL ? column->direct : NULL;

		for (int field = i; field < nfields; field += ncolumns)
		{
			char *end;

			if (nulls[field])
				continue;
			if (column->family == FAMILY_STRING)
			{
				fields[field] = field_of_text(values[field]);
				continue;
			}
			end = direct != NULL ? direct(values[field], out) : NULL;
			if (end == NULL)
			{
				complete = false;
				continue;
			}
			fields[field] = finish_field(column, out, end - out);
			out = end;
		}
	}

	if (complete)
		memset(errors, 0, sizeof(SluiceError *) * count);
	else
		print_leftovers(&(Leftovers){printer, batch, first, fields}, count, errors);
	return fields;
}
