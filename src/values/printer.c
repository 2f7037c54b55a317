/*
 * printer.c
 *	  From Datums to fields: directly where possible, else by the output function.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "core/absent.h"
#include "core/cancellable.h"
#include "core/guard.h"
#include "core/identity.h"
#include "values/print_direct.h"
#include "values/printer.h"
#include "values/style_options.h"

typedef struct ColumnPrinter
{
	const char *name;
	Oid type;
	int16 typlen;
	ValueFamily family;
	PrintedKind kind;
	DirectPrinter direct; /* or NULL */
	FmgrInfo function;	  /* the output function, or one that makes JSON */
	bool makes_json;
	bool decimal_comma;
	const DateFormat *date_format; /* or NULL */
	bool adds_time;				   /* the time of day follows a template that has none */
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
	{
		date_format_check_printable(style->date_format);
		column->date_format = style->date_format;
	}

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
	{
		printer->columns[i].name = NameStr(TupleDescAttr(columns, i)->attname);
		prepare_column(&printer->columns[i], getBaseType(TupleDescAttr(columns, i)->atttypid), notation, &styles[i]);

		/* One template for the whole file says how days are spelled, not that timestamps are to be cut to them. */
		if (styles[i].date_format != NULL && !JB_ROOT_IS_OBJECT(options->date_format))
			printer->columns[i].adds_time = styles[i].date_format->has_day && !styles[i].date_format->has_hour;
	}
	return printer;
}

PrintedKind
printer_kind(const Printer *printer, int column)
{
	return printer->columns[column].kind;
}

bool
printer_is_quantity(const Printer *printer, int column)
{
	TYPCATEGORY category = TypeCategory(printer->columns[column].type);

	return printer->columns[column].kind == PRINTED_NUMBER || printer->columns[column].type == MONEYOID ||
		   category == TYPCATEGORY_DATETIME || category == TYPCATEGORY_TIMESPAN;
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

/* Would the day alone be read as this time?  Where the clocks go back to midnight, a day has two. */
static bool
is_start_of_day(const ColumnPrinter *column, struct pg_tm *time, fsec_t microseconds, int zone)
{
	return time->tm_hour == 0 && time->tm_min == 0 && time->tm_sec == 0 && microseconds == 0 &&
		   (column->type != TIMESTAMPTZOID || DetermineTimeZoneOffset(time, session_timezone) == zone);
}

/* Returns false if the template cannot spell the value. */
static bool
print_by_date_format(const ColumnPrinter *column, Datum value, StringInfo out)
{
	const DateFormat *format = column->date_format;
	struct pg_tm time = {0};
	fsec_t microseconds = 0;
	int zone = 0;

	if (column->type == DATEOID ? DATE_NOT_FINITE(DatumGetDateADT(value))
								: TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)))
		return false;
	if (column->type == DATEOID)
		j2date(DatumGetDateADT(value) + POSTGRES_EPOCH_JDATE, &time.tm_year, &time.tm_mon, &time.tm_mday);
	else if (timestamp2tm(DatumGetTimestamp(value), column->type == TIMESTAMPTZOID ? &zone : NULL, &time, &microseconds,
						  NULL, NULL) != 0)
		return false;

	/* A value without a zone gets the one that a cast would give it. */
	if (column->type != TIMESTAMPTZOID && format->has_zone)
		zone = DetermineTimeZoneOffset(&time, session_timezone);

	/* When the clocks go back, only its offset tells a time from the same one an hour later. */
	if (column->type == TIMESTAMPTZOID && format->has_hour && !format->has_zone &&
		DetermineTimeZoneOffset(&time, session_timezone) != zone)
		return false;
	if (!date_format_print(format, &time, microseconds, zone, out))
		return false;
	if (column->adds_time && !is_start_of_day(column, &time, microseconds, zone))
	{
		char time_of_day[MAXDATELEN + 1];

		EncodeTimeOnly(&time, microseconds, column->type == TIMESTAMPTZOID && !format->has_zone, zone, USE_ISO_DATES,
					   time_of_day);
		appendStringInfo(out, " %s", time_of_day);
	}
	return true;
}

/* What the template cannot spell is written in ISO form, provided that a reader with that template takes it so. */
static void
check_reads_as_iso(const ColumnPrinter *column, const char *text)
{
	StringInfo read = makeStringInfo();
	SluiceError *error = NULL;
	Verdict verdict = respell_date(&(ValueStyle){.date_format = column->date_format}, value_type_find(column->type),
								   field_of_string(text), read, &error);

	if (verdict == VERDICT_UNCHANGED || (verdict == VERDICT_RESPELLED && !column->date_format->hides_iso &&
										 strncmp(read->data, text, strlen("YYYY-MM-DD")) == 0))
		return;
	ereport(ERROR, errcode(ERRCODE_DATETIME_FIELD_OVERFLOW),
			errmsg("date \"%s\" does not fit \"date_format\" %s", text, column->date_format->text),
			err_generic_string(PG_DIAG_COLUMN_NAME, column->name));
}

static FieldText
print_by_function(ColumnPrinter *column, Notation notation, Datum value)
{
	char *text;

	if (column->makes_json)
		return field_of_text(FunctionCall1(&column->function, value));
	if (column->date_format != NULL)
	{
		StringInfo spelling = makeStringInfo();

		if (print_by_date_format(column, value, spelling))
			return (FieldText){spelling->data, spelling->len};
	}
	if (column->family == FAMILY_DATE && notation != NOTATION_PLAIN)
		text = JsonEncodeDateTime(NULL, value, column->type, NULL);
	else
		text = OutputFunctionCall(&column->function, value);
	if (column->date_format != NULL)
		check_reads_as_iso(column, text);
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
			{
				if (null_kind(values[field], true) != NULL_GIVEN)
					fields[field] = FIELD_ABSENT;
				continue;
			}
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
