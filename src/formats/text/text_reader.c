/*
 * text_reader.c
 *	  Join a format, which finds fields, to the converter, which types them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/guard.h"
#include "core/identity.h"
#include "formats/text/text_reader.h"
#include "values/ascii.h"

/* MERGED total_row.c: Recognize the row of totals that closes many a report.
 *
 * Loaded as data, it would double every sum.  A record can look like one by
 * chance, so it is rejected rather than dropped, and a replay loads it. */

static bool
is_label(FieldText text)
{
	static const char *const labels[] = {"total",  "totals", "grand total", "total general",  "sum",
										 "summe",  "gesamt", "gesamtsumme", "gesamtergebnis", "insgesamt",
										 "totaal", "totale", "totalt",		"totaux",		  "summa",
										 "suma",   "razem",	 "celkem"};

	text = field_trim(text);
	if (text.length > 0 && text.data[text.length - 1] == ':')
		text.length--;
	for (size_t i = 0; i < lengthof(labels); i++)
	{
		if (field_equals(text, labels[i]))
			return true;
	}
	return false;
}

static bool
is_filled(FieldText field)
{
	return field.data != NULL && field_trim(field).length > 0;
}

/* A number in any style, perhaps with a sign or a unit. */
static bool
is_figure(FieldText field)
{
	field = field_trim(field);
	return !is_letter(field.data[0]) && strpbrk(pnstrdup(field.data, field.length), "0123456789") != NULL;
}

SluiceError *
total_row_check(const RecordBatch *batch, int nfields)
{
	int last = batch->nrows - 1;
	const FieldText *fields = batch->fields + (Size) last * nfields;
	int label = 0;
	int nfigures = 0;
	int nwords = 0;
	SluiceError *error;

	if (batch->errors[last] != NULL)
		return NULL;
	while (label < nfields && !is_filled(fields[label]))
		label++;
	if (label == nfields || !is_label(fields[label]))
		return NULL;

	/* Totals have nothing but figures, or leave the other fields empty. */
	for (int field = label + 1; field < nfields; field++)
	{
		nfigures += is_filled(fields[field]) && is_figure(fields[field]);
		nwords += is_filled(fields[field]) && !is_figure(fields[field]);
	}
	if (nfigures == 0 || (nwords > 0 && 1 + nfigures + nwords == nfields))
		return NULL;

	/* In statistics, "Total" is a category like any other. */
	for (int row = 0; row < last; row++)
	{
		FieldText above = batch->fields[(Size) row * nfields + label];

		if (batch->errors[row] == NULL && above.data != NULL && fields_are_same(above, fields[label]))
			return NULL;
	}

	error = error_make(ERRCODE_BAD_COPY_FILE_FORMAT, "last record looks like a row of totals");
	error->hint = "Set \"skip_footer\" to 1 to leave it out, or to 0 if it is data.";
	return error;
}

/* MERGED reader.c */

/* Very wide files get fewer rows in a batch, so that its arrays stay small. */
#define BATCH_FIELDS (128 * 1024)

static RecordBatch
create_records(int capacity, int nfields)
{
	return (RecordBatch){
		.capacity = capacity,
		.raw = palloc(sizeof(RawRecord) * capacity),
		.fields = palloc(sizeof(FieldText) * capacity * nfields),
		.errors = palloc(sizeof(SluiceError *) * capacity),
	};
}

static Reader *
create_reader(const Format *format, FormatReader *file, const ReadRequest *request)
{
	Reader *reader = palloc0(sizeof(Reader));
	int ncolumns = request->columns->natts;
	int capacity = Min(SLUICE_BATCH_ROWS, BATCH_FIELDS / Max(file->nfields, ncolumns));

	reader->has_header = file->has_header;
	reader->format = format;
	reader->format_reader = file;
	reader->request = request;
	reader->rows = batch_create(ncolumns, capacity);
	reader->records = create_records(capacity, file->nfields);
	reader->seeks_totals = !request->options->footer_given && format_takes_option(format, "header");

	for (int column = 0; column < ncolumns; column++)
	{
		if (file->field_of_column[column] < 0)
			reader->lacks = lappend(reader->lacks, pstrdup(column_name(request->columns, column)));
	}
	if (format->native_numbers)
		reader->numbers = NUMBERS_NATIVE;
	else if (format->usually_point || file->comma_delimited)
		reader->numbers = NUMBERS_USUALLY_POINT;
	converter_begin(request->converter, request->input->name, file->field_of_column, file->nfields, reader->numbers);
	return reader;
}

Reader *
reader_open_quietly(const Format *format, const ReadRequest *request)
{
	int nest_level = NewGUCNestLevel();
	Reader *reader;

	identity_set("client_min_messages", "error");
	reader = create_reader(format, format->open(request), request);
	AtEOXact_GUC(true, nest_level);
	return reader;
}

static bool
any_in_doubt(Evidence *evidence)
{
	for (int column = 0; column < evidence->ncolumns; column++)
	{
		if (evidence_in_doubt(evidence, column))
			return true;
	}
	return false;
}

/* Count the values of one of the glob's files with a reader of its own; see Examiner.reread. */
static bool
examine_file(const Reader *first, int file, int64 nrecords, Evidence *result)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "sluice evidence", ALLOCSET_DEFAULT_SIZES);
	MemoryContext batch_context = AllocSetContextCreate(context, "sluice batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ReadRequest request = *first->request;
	const Format *format = first->format;

	request.input = request.reopen(request.reopen_arg, file, &format);
	if (request.input != NULL)
	{
		Evidence *evidence;
		Reader *reader;

		request.converter = converter_copy(request.converter);
		request.on_margin = NULL;
		reader = reader_open_quietly(format, &request);
		evidence = converter_settler(request.converter)->evidence;
		MemoryContextSwitchTo(batch_context);
		while (!evidence->complete && (evidence->nrecords < nrecords || any_in_doubt(evidence)))
		{
			CHECK_FOR_INTERRUPTS();
			MemoryContextReset(batch_context);
			evidence->complete = !reader_read(reader);
			converter_examine(request.converter, reader->records.fields, reader->rows, reader->records.errors);
		}
		memcpy(result, evidence, evidence_size(evidence->ncolumns));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return request.input != NULL;
}

static bool
reread(void *arg, int64 nrecords, Evidence *evidence)
{
	return examine_file(arg, -1, nrecords, evidence);
}

static const uint8 *
examine_glob(void *arg)
{
	const Reader *reader = arg;
	uint8 **readings = reader->request->glob_readings;
	int ncolumns = reader->request->columns->natts;

	if (*readings == NULL)
	{
		Evidence *evidence = palloc(evidence_size(ncolumns));

		*readings = MemoryContextAllocZero(GetMemoryChunkContext(reader->request->converter), ncolumns);
		for (int file = 0; examine_file(reader, file, SLUICE_BATCH_ROWS, evidence); file++)
			evidence_collect(evidence, *readings);
	}
	return *readings;
}

Reader *
reader_open(const Format *format, const ReadRequest *request)
{
	Reader *reader = create_reader(format, format->open(request), request);

	if (request->reopen != NULL)
		converter_settler(request->converter)->examiner = (Examiner){reread, examine_glob, reader};
	return reader;
}

static void
convert_records(Reader *reader)
{
	RecordBatch *records = &reader->records;
	SluiceBatch *rows = reader->rows;

	rows->nrows = records->nrows;
	reader->nerrors = converter_complete(reader->request->converter, records->fields, rows, records->errors, NULL);
}

static const char *
copy_bytes(const char *bytes, Size length)
{
	return bytes != NULL ? memcpy(palloc(length + 1), bytes, length) : NULL;
}

/* Copy the texts of a batch to the current memory context, so that they outlast the next read. */
static void
detach_records(RecordBatch *records, int nfields)
{
	for (int row = 0; row < records->nrows; row++)
	{
		FieldText *fields = records->fields + (Size) row * nfields;

		records->raw[row].text = copy_bytes(records->raw[row].text, records->raw[row].length);
		if (records->errors[row] != NULL && records->errors[row] != RECORD_DROPPED)
			records->errors[row] = error_copy(records->errors[row]);
		for (int field = 0; records->errors[row] == NULL && field < nfields; field++)
			fields[field].data = copy_bytes(fields[field].data, fields[field].length);
	}
}

/* Only the next batch can show whether this is the last, so read that now and keep it for the next call. */
static bool
is_last_batch(Reader *reader)
{
	int nfields = reader->format_reader->nfields;
	MemoryContext caller;

	detach_records(&reader->records, nfields);
	if (reader->next_context == NULL)
		reader->next_context =
			AllocSetContextCreate(GetMemoryChunkContext(reader), "sluice next batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(reader->next_context);
	caller = MemoryContextSwitchTo(reader->next_context);
	reader->next = palloc(sizeof(RecordBatch));
	*reader->next = create_records(reader->records.capacity, nfields);
	reader->format->read(reader->format_reader, reader->next);
	MemoryContextSwitchTo(caller);
	return reader->next->nrows == 0;
}

static void
read_records(Reader *reader)
{
	RecordBatch *records = &reader->records;
	const RecordBatch *next = reader->next;
	int nfields = reader->format_reader->nfields;
	SluiceError *total = NULL;

	records->nrows = next != NULL ? next->nrows : 0;
	if (next == NULL)
		reader->format->read(reader->format_reader, records);
	else
	{
		memcpy(records->raw, next->raw, sizeof(RawRecord) * next->nrows);
		memcpy(records->fields, next->fields, sizeof(FieldText) * next->nrows * nfields);
		memcpy(records->errors, next->errors, sizeof(SluiceError *) * next->nrows);
		reader->next = NULL;
	}

	if (reader->seeks_totals && records->nrows > 0 && reader->record_no + records->nrows > 1)
		total = total_row_check(records, nfields);
	if (total != NULL && is_last_batch(reader))
		records->errors[records->nrows - 1] = total;
}

bool
reader_read(Reader *reader)
{
	RecordBatch *records = &reader->records;
	SluiceBatch *rows = reader->rows;

	read_records(reader);
	converter_apply_null_markers(reader->request->converter, records->fields, records->nrows, records->errors);
	rows->nrows = records->nrows;
	for (int row = 0; row < records->nrows; row++)
	{
		rows->origins[row] = (SluiceOrigin){
			.line = records->raw[row].line,
			.record_no = ++reader->record_no,
			.source = reader->source,
		};
	}
	return records->nrows > 0;
}

bool
reader_next(Reader *reader)
{
	if (!reader_read(reader))
		return false;
	convert_records(reader);
	return true;
}

/* Fields are saved by their columns' names, since a table may gain or move columns. */
Jsonb *
reader_save(const Reader *reader)
{
	const ReadRequest *request = reader->request;
	const FormatReader *file = reader->format_reader;
	List *fields = NIL;
	Jsonb *saved = doc_with(NULL, "format", doc_string(reader->format->name));

	for (int column = 0; column < request->columns->natts; column++)
	{
		int field = file->field_of_column[column];

		if (field >= 0)
			fields =
				lappend(fields, doc_with(doc_with(NULL, "column", doc_string(column_name(request->columns, column))),
										 "field", doc_integer(field)));
	}
	saved = doc_with(saved, "encoding", doc_string(input_encoding(request->input)));
	saved = doc_with(saved, "layout", reader->format->save(file));
	saved = doc_with(saved, "styles",
					 reader->saved_styles != NULL ? reader->saved_styles
												  : settler_save(converter_settler(request->converter)));
	saved = doc_with(saved, "nfields", doc_integer(file->nfields));
	return doc_with(saved, "fields", doc_array(fields));
}

bool
reader_agree(Reader *reader, Jsonb *saved)
{
	Jsonb *styles = doc_field(saved, "styles");

	settler_restore(converter_settler(reader->request->converter), styles, false);
	return compareJsonbContainers(&doc_with(reader_save(reader), "styles", styles)->root, &saved->root) == 0;
}

static int *
restore_fields(TupleDesc columns, const char *source, Jsonb *fields)
{
	int *field_of_column = palloc(sizeof(int) * columns->natts);
	ListCell *cell;

	memset(field_of_column, -1, sizeof(int) * columns->natts);
	foreach(cell, doc_elements(fields))
	{
		const char *name = doc_text(doc_field(lfirst(cell), "column"));
		int column = columns_find(columns, name);

		if (column < 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\", which file \"%s\" supplied, no longer exists", name, source));
		field_of_column[column] = doc_integer_field(lfirst(cell), "field");
	}
	return field_of_column;
}

Reader *
reader_restore(ReadRequest *request, const char *name, Jsonb *saved)
{
	const Format *format = format_choose(doc_text(doc_field(saved, "format")), name);
	FormatReader base = {
		.nfields = doc_integer_field(saved, "nfields"),
		.field_of_column = restore_fields(request->columns, name, doc_field(saved, "fields")),
	};
	Reader *reader;

	request->input = input_recall(name, doc_text(doc_field(saved, "encoding")));
	reader = create_reader(format, format->restore(request, &base, doc_field(saved, "layout")), request);
	settler_restore(converter_settler(request->converter), doc_field(saved, "styles"), true);
	reader->saved_styles = doc_field(saved, "styles");
	return reader;
}

void
reader_reparse(Reader *reader, const SluiceRawRecord *records, int count)
{
	RecordBatch *batch = &reader->records;
	FormatReader *file = reader->format_reader;

	batch->nrows = Min(count, batch->capacity);
	for (int row = 0; row < batch->nrows; row++)
	{
		const SluiceRawRecord *record = &records[row];

		batch->raw[row] = (RawRecord){record->line, record->text, record->length};
		batch->errors[row] = reader->format->split(file, &batch->raw[row], batch->fields + (Size) row * file->nfields);
		reader->rows->origins[row] =
			(SluiceOrigin){.line = record->line, .record_no = record->record_no, .source = reader->source};
	}
	converter_apply_null_markers(reader->request->converter, batch->fields, batch->nrows, batch->errors);
	convert_records(reader);
}
