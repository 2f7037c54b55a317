/*
 * sniffer.c
 *	  Find the columns and dialect of a file, of any format, from its start.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/heap.h"
#include "catalog/pg_type_d.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "core/columns.h"
#include "core/document.h"
#include "formats/text/sniffer.h"
#include "formats/text/text_reader.h"
#include "values/infer_type.h"

/* The sample ends with the batch that reaches any of these. */
#define SAMPLE_RECORDS 10000
#define SAMPLE_FIELDS (256 * 1024)
#define SAMPLE_BYTES ((Size) 4 * 1024 * 1024)

static Input *
open_input(const Survey *survey)
{
	return input_open(tape_rewind(survey->tape), survey->encoding, survey->max_record_size);
}

static TupleDesc
text_columns(List *names, const char *path)
{
	TupleDesc columns;
	ListCell *cell;

	if (list_length(names) > MaxHeapAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("file \"%s\" has %d fields, but a row can have at most %d columns", path, list_length(names),
					   MaxHeapAttributeNumber),
				errhint("Choose some with \"columns\", and set \"extra_columns\" to \"ignore\"."));

	columns = CreateTemplateTupleDesc(list_length(names));
	foreach(cell, names)
		TupleDescInitEntry(columns, (AttrNumber) (foreach_current_index(cell) + 1), lfirst(cell), TEXTOID, -1, 0);
	return columns;
}

bool
survey_names(Survey *survey)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice survey", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ReadRequest request = {.input = open_input(survey), .options = survey->options, .reasons = survey->reasons};
	bool has_header = false;
	List *names = survey->format->describe(&request, &has_header);

	MemoryContextSwitchTo(caller);
	if (names != NIL)
	{
		survey->columns = text_columns(names, request.input->name);

		/* Read every file the way that these names were taken. */
		survey->options->header_was_found |= survey->options->header == HEADER_AUTO;
		survey->options->header = has_header ? HEADER_PRESENT : HEADER_ABSENT;
	}
	MemoryContextDelete(scratch);
	return names != NIL;
}

/* Copy a batch's values, and return their size.  Quoted, an empty field or a marker is still NULL in any type but text. */
static Size
keep_values(const Reader *reader, int column, GuessedColumn *kept)
{
	const RecordBatch *records = &reader->records;
	const FormatReader *file = reader->format_reader;
	int field = file->field_of_column[column];
	Size size = 0;

	for (int row = 0; field >= 0 && row < records->nrows; row++)
	{
		FieldText text = records->fields[(Size) row * file->nfields + field];

		if (records->errors[row] != NULL || text.data == NULL || text.length == 0 ||
			is_null_marker(reader->request->options, text))
			continue;
		kept->lines[kept->count] = records->raw[row].line;
		kept->values[kept->count++] = (FieldText){pnstrdup(text.data, text.length), text.length};
		size += text.length;
	}
	return size;
}

static GuessedColumn *
take_sample(Reader *reader, int ncolumns)
{
	GuessedColumn *columns = palloc0(sizeof(GuessedColumn) * ncolumns);
	int wanted = Min(SAMPLE_RECORDS, SAMPLE_FIELDS / ncolumns);
	int nrecords = 0;
	Size size = 0;

	for (int i = 0; i < ncolumns; i++)
	{
		columns[i].values = palloc(sizeof(FieldText) * (wanted + reader->records.capacity));
		columns[i].lines = palloc(sizeof(int64) * (wanted + reader->records.capacity));
	}
	while (nrecords < wanted && size < SAMPLE_BYTES && reader_read(reader))
	{
		for (int i = 0; i < ncolumns; i++)
			size += keep_values(reader, i, &columns[i]);
		nrecords += reader->records.nrows;
	}
	for (int i = 0; reader->format->native_type != NULL && i < ncolumns; i++)
		columns[i].native_type = reader->format->native_type(reader->format_reader, i);
	return columns;
}

static Jsonb *
dialect_of(const Reader *reader)
{
	const Format *format = reader->format;
	Jsonb *options = doc_with(NULL, "format", doc_string(format->name));

	if (format_takes_option(format, "header"))
		options = doc_with(options, "header", doc_parse(reader->has_header ? "true" : "false"));
	if (format_takes_option(format, "delimiter"))
		options = doc_with(options, "delimiter", doc_field(format->save(reader->format_reader), "delimiter"));
	return options;
}

/* Add the readings of the dates, or of the numbers: as one string if the columns agree, and else by column. */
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
		if (!dates && !guessed[i].remarkable)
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

static void
set_type(TupleDesc columns, int column, Oid type)
{
	const char *name = column_name(columns, column);

	/* No table can have a column named xmin.  Names match without regard to punctuation. */
	name = psprintf("%s%s", name, SystemAttributeByName(name) != NULL ? "_" : "");
	TupleDescInitEntry(columns, (AttrNumber) (column + 1), name, type, -1, 0);
}

/* A reader of the survey's columns, in the current memory context. */
static Reader *
open_reader(const Survey *survey, bool sampling, Reasons *reasons)
{
	ReadRequest *request = palloc(sizeof(ReadRequest));

	*request = (ReadRequest){
		.input = open_input(survey),
		.options = survey->options,
		.columns = survey->columns,
		.converter = converter_create(survey->columns, survey->styles),
		.sampling = sampling,
		.reasons = reasons,
	};
	return reader_open_quietly(survey->format, request);
}

void
survey_structure(Survey *survey)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice survey", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TupleDesc columns = survey->columns;
	const GuessedColumn *sample = take_sample(open_reader(survey, true, NULL), columns->natts);

	for (int i = 0; i < columns->natts; i++)
	{
		if (OidIsValid(sample[i].native_type))
			set_type(columns, i, sample[i].native_type);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

void
survey_records(Survey *survey, bool guess)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice survey", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TupleDesc columns = survey->columns;
	Reader *reader = open_reader(survey, guess, survey->reasons);
	Jsonb *found = dialect_of(reader);

	if (guess)
	{
		GuessedColumn *guessed = take_sample(reader, columns->natts);

		guess_types(columns, survey->styles, reader->numbers, guessed, survey->reasons);
		for (int i = 0; i < columns->natts; i++)
			set_type(columns, i, guessed[i].type);
		found = with_readings(with_readings(found, columns, guessed, false), columns, guessed, true);
		found = doc_with(found, "strict", doc_parse("true"));
		survey->has_values = reader->record_no > 0;
	}

	MemoryContextSwitchTo(caller);
	survey->found = DatumGetJsonbPCopy(JsonbPGetDatum(found));
	MemoryContextDelete(scratch);
}
