/*
 * values_test.c
 *	  Run the converters on given spellings, beside the type's input function.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "core/columns.h"
#include "core/guard.h"
#include "values/converter.h"
#include "values/date_format.h"

PG_FUNCTION_INFO_V1(sluice_test_values);
PG_FUNCTION_INFO_V1(fuzz_date_format);

typedef struct Outcome
{
	Form_pg_attribute column;
	char *text;
	Datum value;
	SluiceError *error;
} Outcome;

static void
call_input_function(void *arg)
{
	Outcome *outcome = arg;
	Oid function;
	Oid ioparam;

	getTypeInputInfo(outcome->column->atttypid, &function, &ioparam);
	outcome->value = OidInputFunctionCall(function, outcome->text, ioparam, outcome->column->atttypmod);
}

static void
take_soft_error(void *arg)
{
	Outcome *outcome = arg;
	Oid function;
	Oid ioparam;
	FmgrInfo input;
	ErrorData *error;

	getTypeInputInfo(outcome->column->atttypid, &function, &ioparam);
	fmgr_info(function, &input);
	error = input_function_call_soft(&input, outcome->text, ioparam, outcome->column->atttypmod, &outcome->value);
	outcome->error = error ? error_from_data(error) : NULL;
}

static bool
same_text(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "") == 0;
}

/* Compares the bytes of values, and all but the hints of errors. */
static const char *
compare(const Outcome *expected, Datum value, const SluiceError *error)
{
	if (expected->error == NULL && error != NULL)
		return "refuses";
	if (expected->error != NULL && error == NULL)
		return "accepts";
	if (error == NULL)
		return datumIsEqual(expected->value, value, expected->column->attbyval, expected->column->attlen)
				   ? "same"
				   : "other value";
	if (error->sqlerrcode == expected->error->sqlerrcode && same_text(error->message, expected->error->message) &&
		same_text(error->detail, expected->error->detail))
		return "same";
	return "other error";
}

/* A field with digits around it, which would change the result if they were read. */
static FieldText
surrounded(const char *text)
{
	return (FieldText){psprintf("77777777%s77777777", text) + 8, strlen(text)};
}

static void
set_text(Datum *values, bool *nulls, int position, const char *text)
{
	nulls[position] = text == NULL;
	values[position] = text == NULL ? (Datum) 0 : CStringGetTextDatum(text);
}

static void
add_result(ReturnSetInfo *result, Form_pg_attribute column, char *text, Datum converted, const SluiceError *error)
{
	const ValueType *type = value_type_find(column->atttypid);
	FieldText field = surrounded(text);
	Outcome expected = {.column = column, .text = text};
	DirectState state = {
		.typmod = column->atttypmod, .decimal_mark = '.', .arena = palloc(field.length + 1024 + nested_room(field))};
	Outcome unraised = expected;
	Datum direct;
	Datum values[5];
	bool nulls[5];

	expected.error = guard(call_input_function, &expected);
	if (HAVE_SOFT_INPUT_ERRORS)
		guard(take_soft_error, &unraised);
	else
		unraised.error = predict_input_error(type, column->atttypmod, field);
	set_text(values, nulls, 0, text);
	values[1] = BoolGetDatum(expected.error == NULL);
	nulls[1] = false;
	set_text(values, nulls, 2,
			 direct_one(type->direct, &state, field, &direct) ? compare(&expected, direct, NULL) : NULL);
	set_text(values, nulls, 3, unraised.error ? compare(&expected, (Datum) 0, unraised.error) : NULL);
	set_text(values, nulls, 4, compare(&expected, converted, error));
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static Jsonb *
json_string(const char *text)
{
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("\"%s\"", text))));
}

/*
 * (type text, spellings text[], date_order text) returns for each spelling
 * whether the input function takes it, and how three things compare with that
 * function: the direct converter and the error that is had without raising it,
 * each NULL if there is none, and the converter as a whole.
 */
Datum
sluice_test_values(PG_FUNCTION_ARGS)
{
	TupleDesc columns = columns_parse(psprintf("value %s", text_to_cstring(PG_GETARG_TEXT_PP(0))));
	ConverterOptions options = {.decimal = json_string("."),
								.date_order = json_string(text_to_cstring(PG_GETARG_TEXT_PP(2)))};
	Converter *converter = converter_create(columns, &options);
	Datum *spellings;
	int count;

	InitMaterializedSRF(fcinfo, 0);
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TEXTOID, -1, false, TYPALIGN_INT, &spellings, NULL, &count);
	converter_begin(converter, "spellings", NULL, 1, NUMBERS_USUALLY_POINT);
	for (int first = 0; first < count; first += SLUICE_BATCH_ROWS)
	{
		int nrows = Min(count - first, SLUICE_BATCH_ROWS);
		FieldText fields[SLUICE_BATCH_ROWS];
		Datum values[SLUICE_BATCH_ROWS];
		bool nulls[SLUICE_BATCH_ROWS];
		SluiceError *errors[SLUICE_BATCH_ROWS] = {0};

		for (int row = 0; row < nrows; row++)
			fields[row] = surrounded(TextDatumGetCString(spellings[first + row]));
		converter_convert(converter, fields, nrows, values, nulls, errors);
		for (int row = 0; row < nrows; row++)
			add_result((ReturnSetInfo *) fcinfo->resultinfo, TupleDescAttr(columns, 0),
					   TextDatumGetCString(spellings[first + row]), values[row], errors[row]);
	}
	return (Datum) 0;
}

/*
 * fuzz_date_format(input bytea): a line with a template, and then a value.  If the template reads the value and can
 * print it, then it must read the same day from what it printed.
 */
Datum
fuzz_date_format(PG_FUNCTION_ARGS)
{
	bytea *input = PG_GETARG_BYTEA_PP(0);
	const char *data = VARDATA_ANY(input);
	int size = VARSIZE_ANY_EXHDR(input);
	const char *newline = memchr(data, '\n', size);
	StringInfo first = makeStringInfo();
	StringInfo printed = makeStringInfo();
	StringInfo second = makeStringInfo();
	int zone = (size % 49 - 24) * SECS_PER_HOUR / 2;
	const DateFormat *format;
	Datum timestamp;
	struct pg_tm time;
	fsec_t microseconds;

	pg_verifymbstr(data, size, false);
	if (newline == NULL)
		PG_RETURN_VOID();
	format = date_format_compile(pnstrdup(data, newline - data));
	if (!date_format_apply(format, (FieldText){newline + 1, data + size - newline - 1}, first))
		PG_RETURN_VOID();

	timestamp = DirectFunctionCall3(timestamp_in, CStringGetDatum(first->data), 0, Int32GetDatum(-1));
	if (timestamp2tm(DatumGetTimestamp(timestamp), NULL, &time, &microseconds, NULL, NULL) != 0 ||
		!date_format_print(format, &time, microseconds, zone, printed))
		PG_RETURN_VOID();
	if (!date_format_apply(format, (FieldText){printed->data, printed->len}, second) ||
		strncmp(second->data, psprintf("%04d-%02d-%02d", time.tm_year, time.tm_mon, time.tm_mday),
				strlen(format->has_day ? "YYYY-MM-DD" : "YYYY-MM")) != 0)
		elog(ERROR, "\"%s\" is printed as \"%s\", which is read as \"%s\"", first->data, printed->data, second->data);
	PG_RETURN_VOID();
}
