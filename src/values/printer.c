/*
 * printer.c
 *	  Turn Datums into fields, whatever the session's settings.
 *
 * The common types have direct printers, which spell them as their output
 * functions do, only faster.  The output functions do the rest.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "compat.h"
#include "core/batch.h"
#include "core/cancellable.h"
#include "core/guard.h"
#include "core/identity.h"
#include "values/printer.h"

#define DIRECT_PRINT_ROOM 48

/*
 * A direct printer writes at most DIRECT_PRINT_ROOM bytes and returns their end, or NULL to leave
 * the value to the output function.
 */
typedef char *(*DirectPrinter)(Datum value, char *out);

/* The years 1 to 9999, in days from PostgreSQL's epoch. */
#define FIRST_PLAIN_DAY (-730119)
#define LAST_PLAIN_DAY 2921939

#define MARCH_OF_YEAR_ZERO (-730425)
#define DAYS_PER_400_YEARS 146097
#define DAYS_PER_4_YEARS 1461
#define DAYS_PER_5_MONTHS 153

#define UNIX_TO_POSTGRES_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

#define TEN_PAIRS(d) d "0" d "1" d "2" d "3" d "4" d "5" d "6" d "7" d "8" d "9"

static inline char *
put_two(char *out, uint32 number)
{
	static const char pairs[] = TEN_PAIRS("0") TEN_PAIRS("1") TEN_PAIRS("2") TEN_PAIRS("3") TEN_PAIRS("4")
		TEN_PAIRS("5") TEN_PAIRS("6") TEN_PAIRS("7") TEN_PAIRS("8") TEN_PAIRS("9");

	memcpy(out, pairs + (Size) 2 * number, 2);
	return out + 2;
}

static inline char *
put_four(char *out, uint32 number)
{
	return put_two(put_two(out, number / 100), number % 100);
}

/* Write a point and up to six digits, or nothing for zero. */
static inline char *
put_millionths(char *out, uint32 fraction)
{
	if (fraction == 0)
		return out;
	*out++ = '.';
	out = put_four(put_two(out, fraction / 10000), fraction % 10000);
	while (out[-1] == '0')
		out--;
	return out;
}

/* ----------------------------------------------------------------- numbers */

static char *
print_int2(Datum value, char *out)
{
	return out + pg_ltoa(DatumGetInt16(value), out);
}

static char *
print_int4(Datum value, char *out)
{
	return out + pg_ltoa(DatumGetInt32(value), out);
}

static char *
print_int8(Datum value, char *out)
{
	return out + pg_lltoa(DatumGetInt64(value), out);
}

static char *
print_float4(Datum value, char *out)
{
	return out + float_to_shortest_decimal_bufn(DatumGetFloat4(value), out);
}

/* No two decimals of up to 15 digits are the same double, so one that fits is the shortest. */
static char *
print_float8(Datum value, char *out)
{
	double number = DatumGetFloat8(value);
	double size = fabs(number);
	int64 millionths = size >= 1e-4 && size < 1e9 ? (int64) rint(size * 1e6) : 0;

	if ((double) millionths / 1e6 != size)
		return out + double_to_shortest_decimal_bufn(number, out);
	if (signbit(number))
		*out++ = '-';
	out += pg_ultoa_n((uint32) (millionths / 1000000), out);
	return put_millionths(out, (uint32) (millionths % 1000000));
}

/* A short varlena header leaves the digits unaligned. */
static inline uint32
numeric_group(const char *digits, int count, int index)
{
	uint16 digit = 0;

	if (index >= 0 && index < count)
		memcpy(&digit, digits + index * sizeof(digit), sizeof(digit));
	return digit;
}

static char *
print_numeric(Datum value, char *out)
{
	struct varlena *numeric = (struct varlena *) DatumGetPointer(value);
	uint16 header;
	const char *digits;
	int count;
	int scale;
	int weight;

	if (VARATT_IS_COMPRESSED(numeric))
		return NULL;
	memcpy(&header, VARDATA_ANY(numeric), sizeof(header));
	digits = VARDATA_ANY(numeric) + sizeof(header);
	count = (int) ((VARSIZE_ANY_EXHDR(numeric) - sizeof(header)) / sizeof(uint16));
	scale = (header >> SHORT_SCALE_SHIFT) & SHORT_SCALE_MAX;
	weight = ((header & SHORT_WEIGHT_MASK) ^ SHORT_WEIGHT_SIGN) - SHORT_WEIGHT_SIGN;

	/* Leave room for a sign, a point, and a last group that is cut short. */
	if ((header & FORM_MASK) != SHORT_FORM || (Max(weight, 0) + 2) * GROUP_DIGITS + scale + 2 > DIRECT_PRINT_ROOM)
		return NULL;

	if (header & SHORT_NEGATIVE)
		*out++ = '-';
	out += pg_ultoa_n(weight < 0 ? 0 : numeric_group(digits, count, 0), out);
	for (int i = 1; i <= weight; i++)
		out = put_four(out, numeric_group(digits, count, i));
	if (scale == 0)
		return out;

	*out++ = '.';
	for (int i = 0; i * GROUP_DIGITS < scale; i++)
		put_four(out + (Size) i * GROUP_DIGITS, numeric_group(digits, count, weight + 1 + i));
	return out + scale;
}

/* --------------------------------------------------------- dates and times */

/* Write an ISO date.  This is quicker than j2date(), because years that begin in March have their leap day last. */
static char *
put_day(char *out, int64 days)
{
	uint32 quarter_days;
	uint32 century;
	uint32 year;
	uint32 day_of_year;
	uint32 month;

	if (days < FIRST_PLAIN_DAY || days > LAST_PLAIN_DAY)
		return NULL;
	quarter_days = 4 * (uint32) (days - MARCH_OF_YEAR_ZERO) + 3;
	century = quarter_days / DAYS_PER_400_YEARS;
	quarter_days = (quarter_days % DAYS_PER_400_YEARS) | 3;
	year = 100 * century + quarter_days / DAYS_PER_4_YEARS;
	day_of_year = quarter_days % DAYS_PER_4_YEARS / 4;
	month = (5 * day_of_year + 2) / DAYS_PER_5_MONTHS;

	out = put_four(out, year + (month >= 10));
	*out++ = '-';
	out = put_two(out, month >= 10 ? month - 9 : month + 3);
	*out++ = '-';
	return put_two(out, day_of_year - (DAYS_PER_5_MONTHS * month + 2) / 5 + 1);
}

static char *
put_time(char *out, int64 time)
{
	uint32 seconds = (uint32) (time / USECS_PER_SEC);
	uint32 fraction = (uint32) (time % USECS_PER_SEC);

	out = put_two(out, seconds / SECS_PER_HOUR);
	*out++ = ':';
	out = put_two(out, seconds / SECS_PER_MINUTE % MINS_PER_HOUR);
	*out++ = ':';
	out = put_two(out, seconds % SECS_PER_MINUTE);
	return put_millionths(out, fraction);
}

static inline int64
floor_divide(int64 number, int64 divisor)
{
	return number / divisor - (number % divisor < 0);
}

static char *
put_timestamp(char *out, Timestamp timestamp, bool standard)
{
	int64 days = floor_divide(timestamp, USECS_PER_DAY);

	out = put_day(out, days);
	if (out == NULL)
		return NULL;
	*out++ = standard ? 'T' : ' ';
	return put_time(out, timestamp - days * USECS_PER_DAY);
}

static char *
put_timestamptz(char *out, TimestampTz timestamp, bool standard)
{
	pg_time_t seconds = floor_divide(timestamp, USECS_PER_SEC) + UNIX_TO_POSTGRES_SECONDS;
	pg_time_t boundary;
	long offset;
	long next_offset;
	int is_dst;
	int next_is_dst;
	uint32 minutes;

	if (TIMESTAMP_NOT_FINITE(timestamp) ||
		pg_next_dst_boundary(&seconds, &offset, &is_dst, &boundary, &next_offset, &next_is_dst, session_timezone) < 0 ||
		offset % SECS_PER_MINUTE != 0 || labs(offset) >= SECS_PER_DAY)
		return NULL;
	out = put_timestamp(out, timestamp + offset * USECS_PER_SEC, standard);
	if (out == NULL)
		return NULL;

	minutes = labs(offset) / SECS_PER_MINUTE;
	*out++ = offset < 0 ? '-' : '+';
	out = put_two(out, minutes / MINS_PER_HOUR);
	if (!standard && minutes % MINS_PER_HOUR == 0)
		return out;
	*out++ = ':';
	return put_two(out, minutes % MINS_PER_HOUR);
}

static char *
print_date(Datum value, char *out)
{
	return put_day(out, DatumGetDateADT(value));
}

static char *
print_time(Datum value, char *out)
{
	return put_time(out, DatumGetTimeADT(value));
}

static char *
print_timestamp(Datum value, char *out)
{
	return put_timestamp(out, DatumGetTimestamp(value), false);
}

static char *
print_standard_timestamp(Datum value, char *out)
{
	return put_timestamp(out, DatumGetTimestamp(value), true);
}

static char *
print_timestamptz(Datum value, char *out)
{
	return put_timestamptz(out, DatumGetTimestampTz(value), false);
}

static char *
print_standard_timestamptz(Datum value, char *out)
{
	return put_timestamptz(out, DatumGetTimestampTz(value), true);
}

/* ---------------------------------------------------------------- the rest */

static char *
print_bool(Datum value, char *out)
{
	*out = DatumGetBool(value) ? 't' : 'f';
	return out + 1;
}

static char *
print_standard_bool(Datum value, char *out)
{
	return stpcpy(out, DatumGetBool(value) ? "true" : "false");
}

static char *
print_uuid(Datum value, char *out)
{
	static const int groups[] = {4, 2, 2, 2, 6};
	const char *bytes = (const char *) DatumGetUUIDP(value)->data;

	for (Size i = 0; i < lengthof(groups); i++)
	{
		if (i > 0)
			*out++ = '-';
		out += hex_encode(bytes, groups[i], out);
		bytes += groups[i];
	}
	return out;
}

static const struct
{
	Oid type;
	DirectPrinter plain;
	DirectPrinter standard;
} printers[] = {
	{INT2OID, print_int2, print_int2},
	{INT4OID, print_int4, print_int4},
	{INT8OID, print_int8, print_int8},
	{FLOAT4OID, print_float4, print_float4},
	{FLOAT8OID, print_float8, print_float8},
	{NUMERICOID, print_numeric, print_numeric},
	{DATEOID, print_date, print_date},
	{TIMEOID, print_time, print_time},
	{TIMESTAMPOID, print_timestamp, print_standard_timestamp},
	{TIMESTAMPTZOID, print_timestamptz, print_standard_timestamptz},
	{BOOLOID, print_bool, print_standard_bool},
	{UUIDOID, print_uuid, print_uuid},
};

/* Return the direct printer of a type, or NULL.  "standard" asks for the spellings of JSON and XML Schema. */
static DirectPrinter
direct_printer_find(Oid base_type, bool standard)
{
	for (Size i = 0; i < lengthof(printers); i++)
	{
		if (printers[i].type == base_type)
			return standard ? printers[i].standard : printers[i].plain;
	}
	return NULL;
}

/* -------------------------------------------------------------- the printer */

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
typedef struct UnprintedRows
{
	Printer *printer;
	const SluiceBatch *batch;
	int first;
	FieldText *fields;
} UnprintedRows;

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

/* Is it a number, an amount, a time or an interval, whose text no user can choose? */
bool
printer_is_quantity(const Printer *printer, int column)
{
	TYPCATEGORY category = TypeCategory(printer->columns[column].type);

	return printer->columns[column].kind == PRINTED_NUMBER || printer->columns[column].type == MONEYOID ||
		   category == TYPCATEGORY_DATETIME || category == TYPCATEGORY_TIMESPAN;
}

/* Can the column's text hold this byte?  True when in doubt. */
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
	RespellResult result = respell_date(&(ValueStyle){.date_format = column->date_format},
										value_type_find(column->type), field_of_string(text), read, &error);

	if (result == RESPELL_UNCHANGED || (result == RESPELL_CHANGED && !column->date_format->hides_iso &&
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
complete_row(void *arg, int row)
{
	const UnprintedRows *unprinted = arg;
	Printer *printer = unprinted->printer;
	const Datum *values = sluice_row_values(unprinted->batch, unprinted->first + row);
	const bool *nulls = sluice_row_nulls(unprinted->batch, unprinted->first + row);
	FieldText *fields = unprinted->fields + (Size) row * printer->ncolumns;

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

/*
 * Print what the direct printers have left.  The settings last no longer, because other nodes' SQL must not
 * see them.
 */
static void
print_by_functions(UnprintedRows *unprinted, int count, SluiceError **errors)
{
	int level = NewGUCNestLevel();

	identity_set("DateStyle", "ISO");
	identity_set("IntervalStyle", "postgres");
	identity_set("extra_float_digits", "1");
	identity_set("bytea_output", "hex");
	guard_rows(complete_row, unprinted, count, false, errors);
	AtEOXact_GUC(true, level);
}

/*
 * Return the fields of some rows, row after row, and set the error of each row or NULL.  The fields are in the
 * current memory context, or point into the batch.
 */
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
		print_by_functions(&(UnprintedRows){printer, batch, first, fields}, count, errors);
	return fields;
}
