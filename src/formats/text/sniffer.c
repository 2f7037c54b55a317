/*
 * sniffer.c
 *	  The describe() callback of all text formats: find the columns of a file from its start.
 *
 * One pass takes names from the header.  Another reads a sample as text, in the
 * same way as a load would, and infers each column's type from its values.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/heap.h"
#include "catalog/pg_type_d.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "compat.h"
#include "core/columns.h"
#include "core/document.h"
#include "formats/text/text_reader.h"
#include "values/infer_type.h"

/* The sample ends with the batch that reaches any of these. */
#define TYPE_SAMPLE_RECORDS 10000
#define TYPE_SAMPLE_FIELDS (256 * 1024)
#define TYPE_SAMPLE_BYTES ((Size) 4 * 1024 * 1024)

/* Go back to the start of the file, and free what the previous pass allocated in the current memory context. */
static void
begin_pass(TextRequest *request, TupleDesc columns)
{
	const FileScan *scan = request->scan;

	MemoryContextReset(CurrentMemoryContext);
	request->input = text_open_input(request, scan->reopen(scan, CURRENT_FILE));
	request->columns = columns;
	request->converter = columns != NULL ? converter_create(columns, &scan->text->styles) : NULL;
}

/* Return a text column for each of the file's fields, in that memory context; or NULL if it has no record. */
static TupleDesc
find_names(TextRequest request, MemoryContext context)
{
	TextOptions *options = &request.scan->text->options;
	bool has_header = false;
	MemoryContext caller;
	TupleDesc columns;
	List *names;

	begin_pass(&request, NULL);
	request.reasons = request.scan->reasons;
	names = request.format->text->field_names(&request, &has_header);
	if (names == NIL)
		return NULL;
	if (list_length(names) > MaxHeapAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("file \"%s\" has %d fields, but a row can have at most %d columns", request.input->name,
					   list_length(names), MaxHeapAttributeNumber),
				errhint("Choose some with \"columns\", and set \"extra_columns\" to \"ignore\"."));

	/* Read every file of the scan in the way that these names were taken. */
	options->header_was_found |= options->header == HEADER_AUTO;
	options->header = has_header ? HEADER_PRESENT : HEADER_ABSENT;

	caller = MemoryContextSwitchTo(context);
	columns = CreateTemplateTupleDesc(list_length(names));
	MemoryContextSwitchTo(caller);
	foreach_ptr(char, name, names)
		TupleDescInitEntry(columns, (AttrNumber) (foreach_current_index(name) + 1), name, TEXTOID, -1, 0);
	return columns;
}

/*
 * Copy a column's values from the current batch, and return their size.  Empty
 * fields and markers are left out even if quoted, as they are NULL in any type but text.
 */
static Size
keep_values(const TextReader *reader, int column, GuessedColumn *kept)
{
	const RecordBatch *records = &reader->records;
	int field = reader->parser->field_of_column[column];
	Size size = 0;

	for (int row = 0; field >= 0 && row < records->nrows; row++)
	{
		FieldText text = records->fields[(Size) row * reader->parser->nfields + field];

		if (records->errors[row] != NULL || text.data == NULL || text.length == 0 ||
			is_null_marker(reader->request.options, text))
			continue;
		kept->lines[kept->count] = records->raw[row].line;
		kept->values[kept->count++] = (FieldText){pnstrdup(text.data, text.length), text.length};
		size += text.length;
	}
	return size;
}

static GuessedColumn *
take_sample(TextReader *reader)
{
	const TextFormat *text = reader->base.format->text;
	int ncolumns = reader->request.columns->natts;
	GuessedColumn *columns = palloc0(sizeof(GuessedColumn) * ncolumns);
	int wanted = Min(TYPE_SAMPLE_RECORDS, TYPE_SAMPLE_FIELDS / ncolumns);
	Size size = 0;

	for (int i = 0; i < ncolumns; i++)
	{
		columns[i].values = palloc(sizeof(FieldText) * (wanted + reader->records.capacity));
		columns[i].lines = palloc(sizeof(int64) * (wanted + reader->records.capacity));
	}
	while (reader->base.record_no < wanted && size < TYPE_SAMPLE_BYTES && text_reader_split(reader))
	{
		for (int i = 0; i < ncolumns; i++)
			size += keep_values(reader, i, &columns[i]);
	}
	for (int i = 0; text->native_type != NULL && i < ncolumns; i++)
		columns[i].native_type = text->native_type(reader->parser, i);
	return columns;
}

static void
set_type(TupleDesc columns, int column, Oid type)
{
	const char *name = column_name(columns, column);

	/* No table can have a column named xmin.  An underscore does no harm, since names match without it. */
	name = psprintf("%s%s", name, SystemAttributeByName(name) != NULL ? "_" : "");
	TupleDescInitEntry(columns, (AttrNumber) (column + 1), name, type, -1, 0);
}

/* Without guessing, change the types of just those text columns that would reject nested or repeated elements. */
static void
find_native_types(TextRequest request, TupleDesc columns)
{
	const GuessedColumn *sample;

	begin_pass(&request, columns);
	request.sampling = true;
	sample = take_sample(text_reader_open_quietly(&request));
	for (int i = 0; i < columns->natts; i++)
	{
		if (OidIsValid(sample[i].native_type))
			set_type(columns, i, sample[i].native_type);
	}
}

/* Add the option "date_order" or "decimal": as one string if the columns agree, and otherwise by column. */
static Jsonb *
with_readings(Jsonb *options, TupleDesc columns, const GuessedColumn *guessed, bool dates)
{
	Jsonb *by_column = NULL;
	Jsonb *common = NULL;
	int readings = 0;

	for (int i = 0; i < columns->natts; i++)
	{
		int reading = guessed[i].reading;

		if (reading == 0 || (value_type_find(guessed[i].type)->family == FAMILY_DATE) != dates)
			continue;
		readings |= READING_BIT(reading);
		if (!dates && !guessed[i].needs_notice)
			continue;
		if (dates)
			common = doc_string(date_order_names[reading]);
		else
			common = doc_string(reading == DECIMAL_COMMA ? "," : ".");
		by_column = doc_with(by_column, column_name(columns, i), common);
	}
	return common == NULL
			   ? options
			   : doc_with(options, dates ? "date_order" : "decimal", pg_popcount32(readings) == 1 ? common : by_column);
}

/* Find the options with which the file is read and, if the description asks for it, the types of its columns. */
static void
find_options_and_types(TextRequest request, FileDescription *description)
{
	const FormatRoutine *format = request.format;
	TupleDesc columns = description->columns;
	Jsonb *found = NULL;
	TextReader *reader;

	begin_pass(&request, columns);
	request.sampling = description->guess_types;
	request.reasons = request.scan->reasons;
	reader = text_reader_open_quietly(&request);

	found = doc_with(found, "format", doc_string(format->name));
	if (format_takes_option(format, "header"))
		found = doc_with(found, "header", doc_parse(reader->base.has_header ? "true" : "false"));
	if (format_takes_option(format, "delimiter"))
		found = doc_with(found, "delimiter", doc_field(format->text->save(reader->parser), "delimiter"));
	if (description->guess_types)
	{
		GuessedColumn *guessed = take_sample(reader);

		guess_types(columns, &request.scan->text->styles, reader->numbers, guessed, request.reasons);
		for (int i = 0; i < columns->natts; i++)
			set_type(columns, i, guessed[i].type);
		found = with_readings(with_readings(found, columns, guessed, false), columns, guessed, true);
		found = doc_with(found, "strict", doc_parse("true"));
		description->has_types = reader->base.record_no > 0;
	}
	description->options = found;
}

/* Each pass may hold as much memory as a load does, so they take turns in one context.  The caller frees the last. */
bool
text_describe(const FormatRoutine *format, const FileScan *scan, Stream *file, FileDescription *description)
{
	MemoryContext caller =
		MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "sluice sniffer", ALLOCSET_DEFAULT_SIZES));
	TextRequest request = text_request_create(format, scan, file);

	if (description->columns == NULL)
	{
		description->columns = find_names(request, caller);
		if (description->columns != NULL && !description->guess_types && request.format->text->needs_native_types)
			find_native_types(request, description->columns);
	}
	if (description->columns != NULL && (description->guess_types || scan->reasons != NULL))
		find_options_and_types(request, description);
	MemoryContextSwitchTo(caller);
	return description->columns != NULL;
}
