/*
 * write_file.c
 *	  The consumer that writes a server file.
 *
 * This file deals with options and rejects.  values/ spells the fields,
 * formats/ joins them, and io/ sees to it that the file is whole or absent.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/renames.h"
#include "core/batch.h"
#include "core/batch_queue.h"
#include "core/guard.h"
#include "formats/format.h"
#include "operators/file/read_file_options.h"
#include "operators/registry.h"
#include "storage/storage.h"
#include "streams/encoding.h"

/* Few enough that their text is still in the cache when it is joined. */
#define FIELDS_AT_ONCE 4096

#define FLUSH_BYTES (128 * 1024)

typedef struct WriteFile
{
	WriteRequest request;
	const OutputFormat *format;
	void *writer;
	StringInfoData text; /* whole records, not yet written */
	bool has_records;
	int64 nguarded;

	/* Records that are blank lines wait for one that is not. */
	bool null_is_blank;
	Queue *blanks; /* made when first needed */
	int64 nblanks;

	const char *encoding;
	Encoder *encoder; /* NULL, like the next, if there is nothing to convert */
	Encoder *trial_encoder;
	PendingFile *file; /* NULL, like the next, until the file is begun */
	OutputStream *output;
} WriteFile;

static const char *const format_choices[] = {"csv", "fixed", "json", "jsonl", "xml", NULL};

/* Only the first two apply to every format. */
#define COMMON_OPTIONS 2

static const SluiceOption write_file_options[] = {
	{"path", SLUICE_OPTION_PATH, "the file; a name that ends in .gz or .zst is compressed", .required = true},
	{"format", SLUICE_OPTION_CHOICE, "the file format; by default that of the extension, else csv",
	 .choices = format_choices},
	{"header", SLUICE_OPTION_BOOLEAN,
	 .description = "whether a first record names the columns; by default only in csv"},
	{"delimiter", SLUICE_OPTION_TEXT,
	 .description = "what separates fields; by default a comma, or a tab in a .tsv file"},
	{"quote", SLUICE_OPTION_TEXT, "the character around a field that needs it; empty for none",
	 .default_json = "\"\\\"\""},
	{"escape", SLUICE_OPTION_TEXT, .description = "the character before a quote inside quotes; by default the quote"},
	{"null", SLUICE_OPTION_LIST, .description = "what stands for NULL; of a list, the first; by default nothing"},
	{"encoding", SLUICE_OPTION_TEXT, "the file's character encoding", .default_json = "\"UTF8\""},
	{"decimal", SLUICE_OPTION_JSON, .description = "the decimal mark, or an object from columns to marks"},
	{"date_format", SLUICE_OPTION_JSON, .description = "a date template, or an object from columns to templates"},
	{"spreadsheet", SLUICE_OPTION_BOOLEAN, "put an apostrophe before text that a spreadsheet would evaluate",
	 .default_json = "true", .neutral = true},
	{"widths", SLUICE_OPTION_JSON, .description = "for each column of a fixed file, a width or [start, width]"},
	{"root", SLUICE_OPTION_TEXT, "the XML element around all records", .default_json = "\"records\""},
	{"record", SLUICE_OPTION_TEXT, "the XML element that is one record", .default_json = "\"record\""},
	{0},
};

/* ----------------------------------------------------------------- options */

static void
check_options_apply(SluiceNode *node, const OutputFormat *format)
{
	for (const SluiceOption *option = write_file_options + COMMON_OPTIONS; option->name != NULL; option++)
	{
		const char *const *known = format->options;

		while (*known != NULL && strcmp(*known, option->name) != 0)
			known++;
		if (*known == NULL)
			dialect_refuse_option(node, option->name, format->name);
	}
}

static WriteRequest
parse_request(SluiceNode *node, const OutputFormat *format, const char *path)
{
	const SluiceValue *header = sluice_option(node, "header");
	List *markers = sluice_option(node, "null")->list;
	const char *marker = markers != NIL ? linitial(markers) : "";
	WriteRequest request = {
		.path = path,
		.columns = node->inputs[0].columns,
		.header = header->given ? header->boolean : format->header_by_default,
		.dialect = dialect_from_options(node),
		.null_marker = {marker, (int) strlen(marker)},
		.spreadsheet = sluice_option(node, "spreadsheet")->boolean,
		.widths = sluice_option(node, "widths")->json,
		.root = sluice_option(node, "root")->text,
		.record = sluice_option(node, "record")->text,
	};

	if (request.dialect.delimiter == NULL)
		request.dialect.delimiter = pg_strcasecmp(path_extension(path), "tsv") == 0 ? "\t" : ",";
	dialect_check(&request.dialect);
	return request;
}

/* A replay has only the mended records, so it must not replace the file that has the rest. */
static char *
replay_path(const char *path, int64 run_id)
{
	const char *end = compression_extension(path);
	Size extension_length = strlen(path_extension(path));

	if (extension_length > 0)
		end -= extension_length + 1;
	return psprintf("%.*s.replay-%lld%s", (int) (end - path), path, (long long) run_id, end);
}

static bool
is_encodable(const WriteFile *state, int start)
{
	return state->encoder == NULL ||
		   encoder_keeps(state->trial_encoder, state->text.data + start, state->text.len - start);
}

static void
prepare_writer(SluiceNode *node, WriteFile *state)
{
	WriteRequest *request = &state->request;
	ConverterOptions styles = {
		.decimal = sluice_option(node, "decimal")->json,
		.date_format = sluice_option(node, "date_format")->json,
	};

	if (request->columns->natts == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("cannot write a file of no columns"));
	if (!state->format->makes_utf8)
	{
		state->encoder = encoder_create(state->encoding);
		state->trial_encoder = encoder_create(state->encoding);
	}
	request->nguarded = &state->nguarded;
	request->printer = printer_create(request->columns, state->format->notation, &styles);
	initStringInfo(&state->text);
	state->writer = state->format->open(request, &state->text);
	state->null_is_blank = state->format->null_is_blank != NULL && state->format->null_is_blank(state->writer);
	if (!is_encodable(state, 0))
		ereport(ERROR, errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
				errmsg("header has a character that encoding \"%s\" lacks", state->encoding));
}

static void
write_file_resolve(SluiceNode *node)
{
	WriteFile *state = palloc0(sizeof(WriteFile));
	const char *path = sluice_option(node, "path")->text;
	const char *format = sluice_option(node, "format")->text;

	node->state = state;
	state->encoding = sluice_option(node, "encoding")->text;
	encoding_check_name(state->encoding);
	state->format = output_format_choose(format, path);
	check_options_apply(node, state->format);
	state->request = parse_request(node, state->format, path);
	if (state->request.columns != NULL)
		prepare_writer(node, state);
}

/* ----------------------------------------------------------------- writing */

/* A number that is the same in all of a run's workers, and differs for any other run of any server. */
static uint64
author_of(SluiceNode *node)
{
	uint64 *author = sluice_run_storage(node, "write_file author", sizeof(uint64));
	int64 run[] = {PgStartTime, MyDatabaseId, node->run_id};

	/* A read-only transaction gives its run no id. */
	if (*author == 0)
		*author = node->run_id != 0 ? hash_bytes_extended((const unsigned char *) run, sizeof(run), 0)
									: pg_prng_uint64(&pg_global_prng_state);
	return *author;
}

static void
open_file(SluiceNode *node, WriteFile *state)
{
	MemoryContext caller = MemoryContextSwitchTo(node->context);
	const char *path = state->request.path;

	state->file = storage_create(path, author_of(node), !node->increments.gets_increments, node->dry_run);
	state->output = stream_compress(state->file->output, path);
	MemoryContextSwitchTo(caller);
}

/* A replay, or a run that finds nothing new, makes no file.  A new item has its file, even an empty one. */
static bool
needs_records(const SluiceNode *node)
{
	return node->replay != NULL || (node->increments.gets_increments && !node->increments.item_is_new);
}

static void
write_file_begin(SluiceNode *node, SluiceMode mode)
{
	WriteFile *state = node->state;

	if (node->replay != NULL)
		state->request.path = replay_path(state->request.path, node->run_id);
	else if (needs_records(node))
		storage_check_create(state->request.path);
	else
		open_file(node, state);
}

static void
flush_text(SluiceNode *node, WriteFile *state)
{
	StringInfo bytes = &state->text;

	if (state->output == NULL)
		open_file(node, state);
	if (state->encoder != NULL)
		bytes = encoder_convert(state->encoder, bytes->data, bytes->len);
	if (bytes == NULL)
		elog(ERROR, "could not convert records that were convertible one by one");
	state->output->write(state->output, bytes->data, bytes->len);
	resetStringInfo(&state->text);
}

static SluiceError *
encoding_error(const WriteFile *state, const FieldText *fields)
{
	SluiceError *error = error_make(ERRCODE_UNTRANSLATABLE_CHARACTER,
									"value has a character that encoding \"%s\" lacks", state->encoding);

	for (int i = 0; i < state->request.columns->natts; i++)
	{
		if (fields[i].data != NULL && !encoder_keeps(state->trial_encoder, fields[i].data, fields[i].length))
			return blame_field(error, &state->request, i, "Check the option \"encoding\".");
	}
	return error;
}

static SluiceError *
blank_line_error(const WriteFile *state)
{
	return blame_field(error_make(ERRCODE_NULL_VALUE_NOT_ALLOWED,
								  "NULL would be a blank line at the start or end of the file, which is not a record"),
					   &state->request, 0, "Set the option \"null\".");
}

/* A reader takes a blank line for NULL only between other lines. */
static SluiceError *
hold_blank(SluiceNode *node, WriteFile *state, const SluiceBatch *batch, int row)
{
	SluiceBatch record = batch_slice(batch, row, 1);
	MemoryContext caller;

	if (!state->has_records && !state->request.header)
		return blank_line_error(state);
	caller = MemoryContextSwitchTo(node->context);
	if (state->blanks == NULL)
		state->blanks = queue_create(state->request.columns, SLUICE_BATCH_BYTES);
	MemoryContextSwitchTo(caller);
	queue_put(state->blanks, &record);
	state->nblanks++;
	return NULL;
}

/* Before the record that starts there. */
static void
insert_blanks(WriteFile *state, int start)
{
	StringInfo text = &state->text;

	enlargeStringInfo(text, (int) Min(state->nblanks, PG_INT32_MAX));
	memmove(text->data + start + state->nblanks, text->data + start, text->len - start);
	memset(text->data + start, '\n', state->nblanks);
	text->len += (int) state->nblanks;
	for (; state->nblanks > 0; state->nblanks--)
	{
		queue_peek(state->blanks);
		queue_advance(state->blanks, 1);
	}
}

static void
reject_blanks(SluiceNode *node, WriteFile *state)
{
	const SluiceError *error = blank_line_error(state);

	for (; state->nblanks > 0; state->nblanks--)
	{
		sluice_reject(node, 0, queue_peek(state->blanks), 0, error);
		queue_advance(state->blanks, 1);
	}
	queue_destroy(state->blanks);
}

static SluiceError *
append_record(WriteFile *state, const FieldText *fields)
{
	int start = state->text.len;
	int64 nguarded = state->nguarded;
	SluiceError *error = state->format->write(state->writer, fields, !state->has_records, &state->text);

	if (error == NULL && !is_encodable(state, start))
		error = encoding_error(state, fields);
	if (error != NULL)
	{
		state->text.len = start;
		state->nguarded = nguarded;
		return error;
	}
	if (unlikely(state->nblanks > 0))
		insert_blanks(state, start);
	state->has_records = true;
	return NULL;
}

static void
write_rows(SluiceNode *node, WriteFile *state, const SluiceBatch *batch, int first, int count)
{
	SluiceError **errors = palloc(sizeof(SluiceError *) * count);
	const FieldText *fields = printer_print(state->request.printer, batch, first, count, errors);

	for (int row = 0; row < count; row++, fields += batch->ncolumns)
	{
		const SluiceError *error = errors[row];

		if (error == NULL)
			error = unlikely(state->null_is_blank) && fields[0].data == NULL
						? hold_blank(node, state, batch, first + row)
						: append_record(state, fields);
		if (error != NULL)
			sluice_reject(node, 0, batch, first + row, error);
		if (state->text.len >= FLUSH_BYTES)
			flush_text(node, state);
	}
}

static int
write_file_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	int step = Max(FIELDS_AT_ONCE / batch->ncolumns, 1);

	for (int first = 0; first < batch->nrows; first += step)
	{
		CHECK_FOR_INTERRUPTS();
		write_rows(node, node->state, batch, first, Min(step, batch->nrows - first));
	}
	return batch->nrows;
}

/* A background run has no client to tell. */
static void
report_guarded(const WriteFile *state)
{
	ereport(MyBackendType == B_BG_WORKER ? LOG : NOTICE,
			errmsg_plural("%lld value in file \"%s\" got an apostrophe, so that no spreadsheet evaluates it",
						  "%lld values in file \"%s\" got an apostrophe, so that no spreadsheet evaluates them",
						  state->nguarded, (long long) state->nguarded, state->request.path),
			errhint("Set \"spreadsheet\" to false for the exact text."));
}

static void
write_file_input_closed(SluiceNode *node, int input)
{
	WriteFile *state = node->state;

	if (state->blanks != NULL)
		reject_blanks(node, state);
	if (needs_records(node) && !state->has_records)
		return;
	if (state->format->close != NULL)
		state->format->close(state->writer, &state->text);
	flush_text(node, state);
	state->output->finish(state->output);

	/* A read-only transaction commits nothing that would depend on the file. */
	if (pending_file_complete(state->file) && node->run_id != 0)
		renames_add(state->file);
	if (state->nguarded > 0)
		report_guarded(state);
	if (node->replay != NULL)
		ereport(NOTICE, errmsg("replayed records go to file \"%s\"", state->request.path));
}

const SluiceOperator write_file_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "write_file",
	.description = "writes records to a file on the server",
	.kind = SLUICE_CONSUMER,
	.options = write_file_options,
	.replayable = true,
	.resolve = write_file_resolve,
	.begin = write_file_begin,
	.process = write_file_process,
	.input_closed = write_file_input_closed,
};
