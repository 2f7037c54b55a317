/*
 * text_writer.c
 *	  The writing callbacks of all text formats.
 *
 * The printer of values/ spells Datums as fields, and a TextOutput joins those
 * into records.  This file collects the records and encodes them.  A record
 * that would not be read back as it was is rejected.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "core/batch.h"
#include "core/batch_queue.h"
#include "core/columns.h"
#include "core/guard.h"
#include "formats/text/text_format.h"

/* So few fields are printed at once that their text is still in the cache when it is joined. */
#define FIELDS_AT_ONCE 4096

#define FLUSH_BYTES (128 * 1024)

typedef struct TextWriter
{
	FileWriter base;
	TextTarget target;
	const TextOutput *output;
	void *state;		 /* of the output */
	StringInfoData text; /* whole records that are not yet in the file */

	/* Records that are blank lines wait here for one that is not. */
	Queue *blanks; /* made when first needed */
	int64 nblanks;

	const char *encoding;
	Encoder *encoder;	   /* NULL if there is nothing to convert */
	Encoder *test_encoder; /* tests single records, which would disturb the other's state */
} TextWriter;

/* Return the columns' names as a record, for a TextOutput's open(). */
FieldText *
header_fields(const TextTarget *target)
{
	FieldText *fields = palloc(sizeof(FieldText) * target->columns->natts);

	for (int i = 0; i < target->columns->natts; i++)
		fields[i] = field_of_string(column_name(target->columns, i));
	return fields;
}

/* A header cannot be rejected, so an error in writing it fails the run. */
void
check_header_written(const SluiceError *error)
{
	if (error != NULL)
		ereport(ERROR, errcode(error->sqlerrcode),
				errmsg("cannot write the name of column \"%s\": %s", error->column_name, error->message),
				errhint("Rename the column, or set \"header\" to false."));
}

/* Add a column's name and a hint to an error, and return it. */
SluiceError *
column_error(SluiceError *error, const TextTarget *target, int column, const char *hint)
{
	error->column_name = column_name(target->columns, column);
	error->hint = hint;
	return error;
}

/* Can the file's encoding hold the text from that offset on? */
static bool
is_encodable(const TextWriter *writer, int start)
{
	return writer->encoder == NULL ||
		   encoder_keeps(writer->test_encoder, writer->text.data + start, writer->text.len - start);
}

FileWriter *
text_open_writer(const FormatRoutine *format, const FileTarget *file)
{
	TextWriter *writer = palloc0(sizeof(TextWriter));
	const TextOutput *output = format->text_output;
	const SluiceValue *header = sluice_option(file->node, "header");
	List *markers = sluice_option(file->node, "null")->list;
	ConverterOptions styles = {
		.decimal = sluice_option(file->node, "decimal")->json,
		.date_format = sluice_option(file->node, "date_format")->json,
	};

	writer->encoding = sluice_option(file->node, "encoding")->text;
	encoding_check_name(writer->encoding);
	if (output->check_options != NULL)
		output->check_options(file);
	if (file->columns == NULL)
		return NULL;

	writer->base.format = format;
	writer->output = output;
	if (!output->makes_utf8)
	{
		writer->encoder = encoder_create(writer->encoding);
		writer->test_encoder = encoder_create(writer->encoding);
	}
	writer->target = (TextTarget){
		.file = file,
		.columns = file->columns,
		.printer = printer_create(file->columns, output->notation, &styles),
		.header = header->given ? header->boolean : output->header_by_default,
		.null_marker = field_of_string(markers != NIL ? linitial(markers) : ""),
	};
	initStringInfo(&writer->text);
	writer->state = output->open(&writer->target, &writer->text);
	if (!is_encodable(writer, 0))
		ereport(ERROR, errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
				errmsg("header has a character that encoding \"%s\" lacks", writer->encoding));
	return &writer->base;
}

static void
flush_text(TextWriter *writer)
{
	StringInfo bytes = &writer->text;

	if (writer->encoder != NULL)
		bytes = encoder_convert(writer->encoder, bytes->data, bytes->len);
	if (bytes == NULL)
		elog(ERROR, "could not convert records that were convertible one by one");
	writer->target.file->append(writer->target.file, bytes->data, bytes->len);
	resetStringInfo(&writer->text);
}

static SluiceError *
encoding_error(const TextWriter *writer, const FieldText *fields)
{
	SluiceError *error = error_make(ERRCODE_UNTRANSLATABLE_CHARACTER,
									"value has a character that encoding \"%s\" lacks", writer->encoding);

	for (int i = 0; i < writer->target.columns->natts; i++)
	{
		if (fields[i].data != NULL && !encoder_keeps(writer->test_encoder, fields[i].data, fields[i].length))
			return column_error(error, &writer->target, i, "Check the option \"encoding\".");
	}
	return error;
}

static SluiceError *
blank_line_error(const TextWriter *writer)
{
	return column_error(error_make(ERRCODE_NULL_VALUE_NOT_ALLOWED,
								   "NULL would be a blank line at the start or end of the file, which is not a record"),
						&writer->target, 0, "Set the option \"null\".");
}

/*
 * A reader takes a blank line for NULL only between other lines.  So keep such
 * a record until another follows it, or return an error if none precedes it.
 */
static SluiceError *
hold_blank(TextWriter *writer, const SluiceBatch *batch, int row)
{
	SluiceBatch record = batch_slice(batch, row, 1);
	MemoryContext caller;

	if (!writer->base.has_records && !writer->target.header)
		return blank_line_error(writer);
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(writer));
	if (writer->blanks == NULL)
		writer->blanks = queue_create(writer->target.columns, SLUICE_BATCH_BYTES);
	MemoryContextSwitchTo(caller);
	queue_put(writer->blanks, &record);
	writer->nblanks++;
	return NULL;
}

/* Write the blank lines that were held, in front of the record at that offset. */
static void
insert_blanks(TextWriter *writer, int start)
{
	StringInfo text = &writer->text;

	enlargeStringInfo(text, (int) Min(writer->nblanks, PG_INT32_MAX));
	memmove(text->data + start + writer->nblanks, text->data + start, text->len - start);
	memset(text->data + start, '\n', writer->nblanks);
	text->len += (int) writer->nblanks;
	for (; writer->nblanks > 0; writer->nblanks--)
	{
		queue_peek(writer->blanks);
		queue_advance(writer->blanks, 1);
	}
}

static void
reject_blanks(TextWriter *writer)
{
	const SluiceError *error = blank_line_error(writer);

	for (; writer->nblanks > 0; writer->nblanks--)
	{
		sluice_reject(writer->target.file->node, 0, queue_peek(writer->blanks), 0, error);
		queue_advance(writer->blanks, 1);
	}
	queue_destroy(writer->blanks);
}

/* Add a record to the text, or leave no trace of it and return its error. */
static SluiceError *
append_record(TextWriter *writer, const FieldText *fields)
{
	int start = writer->text.len;
	int64 nchanged = writer->target.nchanged;
	SluiceError *error = writer->output->write(writer->state, fields, !writer->base.has_records, &writer->text);

	if (error == NULL && !is_encodable(writer, start))
		error = encoding_error(writer, fields);
	if (error != NULL)
	{
		writer->text.len = start;
		writer->target.nchanged = nchanged;
		return error;
	}
	if (unlikely(writer->nblanks > 0))
		insert_blanks(writer, start);
	writer->base.has_records = true;
	return NULL;
}

static void
write_rows(TextWriter *writer, const SluiceBatch *batch, int first, int count)
{
	SluiceError **errors = palloc(sizeof(SluiceError *) * count);
	const FieldText *fields = printer_print(writer->target.printer, batch, first, count, errors);

	CHECK_FOR_INTERRUPTS();
	for (int row = 0; row < count; row++, fields += batch->ncolumns)
	{
		const SluiceError *error = errors[row];

		if (error == NULL)
			error = unlikely(writer->target.null_is_blank) && fields[0].data == NULL
						? hold_blank(writer, batch, first + row)
						: append_record(writer, fields);
		if (error != NULL)
			sluice_reject(writer->target.file->node, 0, batch, first + row, error);
		if (writer->text.len >= FLUSH_BYTES)
			flush_text(writer);
	}
}

void
text_write_batch(FileWriter *base, const SluiceBatch *batch)
{
	int step = Max(FIELDS_AT_ONCE / batch->ncolumns, 1);

	for (int first = 0; first < batch->nrows; first += step)
		write_rows((TextWriter *) base, batch, first, Min(step, batch->nrows - first));
}

void
text_close_writer(FileWriter *base, bool file_wanted)
{
	TextWriter *writer = (TextWriter *) base;

	if (writer->blanks != NULL)
		reject_blanks(writer);
	if (!file_wanted)
		return;
	if (writer->output->close != NULL)
		writer->output->close(writer->state, &writer->text);
	flush_text(writer);
}
