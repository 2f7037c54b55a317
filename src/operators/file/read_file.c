/*
 * read_file.c
 *	  The producer that reads server files, one after another, or the client's.
 *
 * This file deals with ports and rejects; formats/ does the reading.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "core/columns.h"
#include "core/text.h"
#include "formats/detect.h"
#include "formats/text/sniffer.h"
#include "formats/text/text_reader.h"
#include "operators/file/file_history.h"
#include "operators/file/read_ahead.h"
#include "operators/file/read_file.h"
#include "operators/file/read_file_destination.h"
#include "operators/file/read_file_options.h"
#include "operators/operator_support.h"
#include "operators/registry.h"
#include "storage/storage.h"

/* MERGED read_file_format.c: Choose the format of one of read_file's files, and open it in that.
 *
 * The option "format" decides.  Without it the file's content does, unless
 * another option rules that format out; then its name; and then it is csv. */

/* The first option that was given and that the format does not take; or NULL. */
static const char *
unfit_option(SluiceNode *node, const Format *format)
{
	for (const SluiceOption *option = read_file_options; option->name != NULL; option++)
	{
		if (!format_takes_option(format, option->name) && sluice_option(node, option->name)->given)
			return option->name;
	}
	return NULL;
}

static void
check_options(SluiceNode *node, const Format *format)
{
	const char *option = unfit_option(node, format);

	if (option != NULL)
		dialect_refuse_option(node, option, format->name);
}

/* Each of the two JSON formats stands in for the other, if only it takes the options. */
static const Format *
fit_to_options(SluiceNode *node, const Format *format)
{
	const Format *other = format == &json_format ? &jsonl_format : &json_format;

	if (format == NULL || unfit_option(node, format) == NULL)
		return format;
	return (format == &json_format || format == &jsonl_format) && unfit_option(node, other) == NULL ? other : NULL;
}

void
read_file_check_format(SluiceNode *node, const char *path)
{
	const char *given = sluice_option(node, "format")->text;
	const Format *named = format_of_name(path);

	if (given != NULL)
		check_options(node, format_choose(given, path));
	else if (named != NULL && fit_to_options(node, named) == NULL)
		check_options(node, named);
}

const char *
read_file_input_encoding(SluiceNode *node, const Format *format)
{
	const SluiceValue *encoding = sluice_option(node, "encoding");

	if (format->binary)
		return INPUT_BINARY;
	return encoding->given ? encoding->text : NULL;
}

Input *
read_file_open(SluiceNode *node, const ReadOptions *options, Stream *source, const Format **format, Reasons *reasons)
{
	const char *given = sluice_option(node, "format")->text;
	const Format *named = format_choose(given, source->name);
	const Format *shown = detect_workbook(&source) && given == NULL ? &xlsx_format : NULL;
	Input *input;

	*format = shown != NULL ? shown : named;
	input =
		input_open(source, read_file_input_encoding(node, *format), sluice_option(node, "max_record_size")->integer);
	if (given == NULL && !(*format)->binary && *format != &fixed_format)
		shown = fit_to_options(node, detect_text_format(input, options));

	if (shown != NULL && shown != named)
	{
		*format = shown;
		reasons_add(reasons, "The format is %s, as the file's content shows, although its name does not.", shown->name);
	}
	check_options(node, *format);
	return input;
}

/* MERGED read_file.c */

typedef struct ReadFile
{
	ReadOptions options;
	ConverterOptions styles;
	Converter *converter;
	Stream *client; /* under COPY, the only file, which "path" merely names */
	List *paths;	/* of all the files to read */
	int nopened;
	uint8 *glob_readings;
	int64 remaining; /* records that "limit" still allows */
	bool seen_header;
	FileHistory *history;
	List *chosen; /* the NewFiles not yet read to their end, if the history chose them */

	/* The file that gave the columns, which is not opened a second time. */
	MemoryContext tape_context;
	Tape *tape;
	Stream *taped_file;

	/* The open file, if there is a reader. */
	MemoryContext file_context;
	Stream *file;
	ReadRequest request;
	Reader *reader;
	ColumnWatch *watch;
	ReadAhead *ahead; /* or NULL */
	GrownFile *grown; /* or NULL */
	bool described;
	const Jsonb *restored_from; /* in a replay */
	int32 margin_source;		/* skipped lines lack no columns, so they have their own; or 0 */
} ReadFile;

static const char *const ports[] = {"out", "preamble", "footer", NULL};

/* ----------------------------------------------------------------- columns */

static List *
list_files(SluiceNode *node, const ReadFile *state)
{
	const SluiceValue *path = sluice_option(node, "path");

	return state->client ? list_make1(pstrdup(state->client->name)) : storage_expand(path->text, path->pattern);
}

static Stream *
open_stream(const ReadFile *state, const char *path)
{
	return state->client ? state->client : storage_open(path);
}

static void
close_tape(ReadFile *state)
{
	if (state->tape != NULL)
		tape_close(state->tape);
	state->tape = NULL;
	MemoryContextReset(state->tape_context);
}

static void
open_tape(ReadFile *state, const char *path)
{
	MemoryContext caller = MemoryContextSwitchTo(state->tape_context);

	state->taped_file = open_stream(state, path);
	state->tape = tape_create(state->taped_file);
	MemoryContextSwitchTo(caller);
}

/* The client sends its file once, so that stays on a tape until its first batch has shown whether it must be read ahead. */
static Input *
open_input(SluiceNode *node, ReadFile *state, const char *path, const Format **format)
{
	Input *input;

	if (state->client && state->tape == NULL)
		open_tape(state, path);
	if (state->tape == NULL || strcmp(path, state->taped_file->name) != 0)
		return read_file_open(node, &state->options, state->file = open_stream(state, path), format, NULL);

	state->file = state->taped_file;
	input = read_file_open(node, &state->options, tape_rewind(state->tape), format, NULL);
	if (!state->client || (*format)->binary)
		tape_stop(state->tape);
	return input;
}

/* See ReadRequest.reopen. */
static Input *
reopen_input(void *arg, int file, const Format **format)
{
	SluiceNode *node = arg;
	ReadFile *state = node->state;
	const char *path;
	Stream *stream;

	if (file >= 0 && (file >= list_length(state->paths) || list_length(state->paths) == 1))
		return NULL;
	if (state->client)
		return tape_is_stopped(state->tape)
				   ? NULL
				   : read_file_open(node, &state->options, tape_rewind(state->tape), format, NULL);

	path = file < 0 ? state->file->name : list_nth(state->paths, file);
	stream = storage_open(path);
	if (file < 0 && strcmp(stream->identity, state->file->identity) != 0)
		return NULL;
	return read_file_open(node, &state->options, stream, format, NULL);
}

static void
choose_format(SluiceNode *node, Survey *survey)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice format", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	read_file_open(node, survey->options, tape_rewind(survey->tape), &survey->format, survey->reasons);
	survey->encoding = read_file_input_encoding(node, survey->format);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/*
 * Survey the first file that is not empty or, to guess types, the first that has
 * more than a header, and leave it open on its tape.  The columns may be NULL,
 * to take them from the file; they stay so if no file has a record.
 */
static Survey
survey_files(SluiceNode *node, ReadFile *state, TupleDesc columns, bool guess, Reasons *reasons)
{
	Survey found = {0};
	ListCell *cell;

	foreach(cell, list_files(node, state))
	{
		Survey survey = {
			.max_record_size = sluice_option(node, "max_record_size")->integer,
			.options = &state->options,
			.styles = &state->styles,
			.reasons = reasons,
			.columns = columns,
		};

		if (reasons != NULL)
			reasons->sentences = NIL;
		close_tape(state);
		open_tape(state, lfirst(cell));
		survey.tape = state->tape;
		choose_format(node, &survey);
		if (columns == NULL && !survey_names(&survey))
			continue;
		if (columns == NULL && !guess && survey.format == &xml_format)
			survey_structure(&survey);
		if (guess || reasons != NULL)
			survey_records(&survey, guess);
		if (found.columns == NULL || survey.has_values)
			found = survey;
		if (!guess || survey.has_values)
			break;
	}
	return found;
}

static Survey
require_survey(SluiceNode *node, ReadFile *state, TupleDesc columns, bool guess, Reasons *reasons)
{
	Survey found = survey_files(node, state, columns, guess, reasons);

	if (found.columns == NULL)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("file \"%s\" has no record to take columns from", sluice_option(node, "path")->text),
				errhint("Set the option \"columns\" or \"like\"."));
	return found;
}

/* The columns of the files, fitted to a table that lies behind other nodes. */
static TupleDesc
columns_of_files(SluiceNode *node, ReadFile *state)
{
	bool guess = sluice_option(node, "guess_types")->boolean;
	const Destination *destination = guess ? NULL : write_table_destination(node);
	ReadOptions given = state->options;
	TupleDesc columns;

	if (destination == NULL)
		return require_survey(node, state, NULL, guess, NULL).columns;

	state->options.renames = destination_renames(destination, given.renames);
	columns = survey_files(node, state, NULL, false, NULL).columns;
	state->options.renames = given.renames;
	if (columns != NULL && (columns = destination_columns(node, destination, columns)) != NULL)
		return columns;

	/* The files have no header, or no record, so read them as if nothing lay in between. */
	state->options = given;
	read_file_check_columns(node, destination->columns, &state->options);
	return destination->columns;
}

static ReadFile *
create_state(SluiceNode *node)
{
	ReadFile *state = palloc0(sizeof(ReadFile));

	state->client = node->state; /* see GraphNode.argument */
	node->state = state;
	state->file_context = AllocSetContextCreate(node->context, "sluice file", ALLOCSET_DEFAULT_SIZES);
	state->tape_context = AllocSetContextCreate(node->context, "sluice tape", ALLOCSET_DEFAULT_SIZES);
	state->styles = read_file_styles(node);
	read_file_parse_options(node, &state->options);
	state->options.strict = state->styles.strict;
	state->options.has_date_format = state->styles.date_format != NULL;
	return state;
}

TupleDesc
read_file_describe(SluiceNode *node, Jsonb **found, Reasons *reasons)
{
	ReadFile *state = create_state(node);
	TupleDesc declared = read_file_declared_columns(node);
	const SluiceValue *guess = sluice_option(node, "guess_types");
	Survey survey;

	if (declared != NULL)
		read_file_check_columns(node, declared, &state->options);
	survey = require_survey(node, state, declared, declared == NULL && (guess->boolean || !guess->given), reasons);
	close_tape(state);
	*found = survey.found;
	return survey.columns;
}

static void
read_file_resolve(SluiceNode *node)
{
	ReadFile *state = create_state(node);
	const char *path = sluice_option(node, "path")->text;
	TupleDesc columns;

	state->history = file_history_create(node, NULL);
	if (sluice_option(node, "incremental")->boolean && sluice_option(node, "limit")->given)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options \"incremental\" and \"limit\" cannot be used together"),
				errdetail("A file is taken whole, or not at all."));

	read_file_check_format(node, path);

	columns = read_file_declared_columns(node);
	if (columns != NULL)
		read_file_check_columns(node, columns, &state->options);
	else if (!node->checking)
		columns = columns_of_files(node, state);
	if (columns != NULL)
		state->converter = converter_create(columns, &state->styles);

	node->outputs[PORT_OUT].columns = columns;
	node->outputs[PORT_PREAMBLE].columns = columns_parse("line bigint, text text");
	node->outputs[PORT_FOOTER].columns = node->outputs[PORT_PREAMBLE].columns;
}

/* ----------------------------------------------------------------- reading */

static void
choose_files(SluiceNode *node, ReadFile *state)
{
	ListCell *cell;

	/* The file that gave the columns may have been replaced since. */
	close_tape(state);
	state->chosen = file_history_choose(state->history, !sluice_option(node, "min_age")->given, true);
	foreach(cell, state->chosen)
		state->paths = lappend(state->paths, pstrdup(((const NewFile *) lfirst(cell))->listed.path));
}

static void
read_file_begin(SluiceNode *node, SluiceMode mode)
{
	ReadFile *state = node->state;
	const SluiceValue *limit = sluice_option(node, "limit");

	state->remaining = limit->json != NULL ? limit->integer : PG_INT64_MAX;
	if (sluice_option(node, "incremental")->boolean || sluice_option(node, "min_age")->given)
		choose_files(node, state);
	else
		state->paths = list_files(node, state);
}

static void
emit_margin(void *arg, Margin margin, int64 line, const char *bytes, Size length)
{
	SluiceNode *node = arg;
	ReadFile *state = node->state;
	int port = margin == MARGIN_PREAMBLE ? PORT_PREAMBLE : PORT_FOOTER;
	const bool nulls[2] = {false, false};
	Datum values[2];
	char *valid;

	/* A file that has grown has had its preamble. */
	if (!node->outputs[port].wired || state->grown != NULL)
		return;
	if (state->margin_source == 0)
		state->margin_source = sluice_add_source(node, state->request.input->name, NIL)->id;

	valid = text_from_bytes(bytes, length);
	values[0] = Int64GetDatum(line);
	values[1] = CStringGetTextDatum(valid);
	sluice_emit(node, port, values, nulls, &(SluiceOrigin){.line = line, .source = state->margin_source});

	/* There may be any number of these lines in one call. */
	sluice_flush(node);
	pfree(DatumGetPointer(values[1]));
	pfree(valid);
}

static void
open_next_file(SluiceNode *node, ReadFile *state)
{
	const char *path = list_nth(state->paths, state->nopened++);
	NewFile *file = state->chosen != NIL && sluice_option(node, "incremental")->boolean ? linitial(state->chosen)
																						: each_file_current(node, path);
	MemoryContext caller = MemoryContextSwitchTo(state->file_context);
	const Format *format;
	SluiceSource *source;

	state->margin_source = 0;
	state->request = (ReadRequest){
		.options = &state->options,
		.columns = node->outputs[PORT_OUT].columns,
		.converter = state->converter,
		.withheld = node->outputs[PORT_OUT].withheld,
		.header_expected = state->seen_header,
		.on_margin = emit_margin,
		.on_margin_arg = node,
		.reopen = reopen_input,
		.reopen_arg = node,
		.glob_readings = &state->glob_readings,
		.ignored = makeStringInfo(),
	};
	state->grown = file != NULL ? grown_file_open(node, file, &state->request) : NULL;
	state->request.input = open_input(node, state, path, &format);
	state->reader = reader_open(format, &state->request);
	state->watch = column_watch_begin(node, state->reader);
	source = sluice_add_source(node, path, state->reader->lacks);
	source->may_rename = state->reader->has_header && missing_columns_option(node) != MISSING_COLUMNS_DEFAULT;
	state->reader->source = source->id;
	state->seen_header |= state->reader->has_header;
	MemoryContextSwitchTo(caller);
}

static void
close_file(ReadFile *state)
{
	state->reader = NULL;
	state->ahead = NULL;
	state->grown = NULL;
	state->described = false;
	MemoryContextReset(state->file_context);
}

/* Emit, reject or drop each of the reader's rows from "first" up to "nrows", in their order. */
static void
deliver_rows(SluiceNode *node, const Reader *reader, int first, int nrows)
{
	for (int row = first; reader->nerrors > 0 && row < nrows; row++)
	{
		const SluiceError *error = reader->records.errors[row];
		const RawRecord *raw = &reader->records.raw[row];

		if (error == NULL)
			continue;
		if (row > first)
			sluice_emit_rows(node, PORT_OUT, reader->rows, first, row - first);
		if (error == RECORD_DROPPED)
			sluice_drop(node, 0, 1);
		else
			sluice_reject_raw(node, &reader->rows->origins[row], raw->text, raw->length, error);
		first = row + 1;
	}
	if (nrows > first)
		sluice_emit_rows(node, PORT_OUT, reader->rows, first, nrows - first);
}

static void
describe_file(SluiceNode *node, ReadFile *state)
{
	sluice_describe_source(node, state->reader->source, reader_save(state->reader));
	state->described = true;
}

static void
report_progress(SluiceNode *node, const ReadFile *state)
{
	sluice_report_progress(node, state->file->name,
						   state->ahead ? read_ahead_position(state->ahead) : state->file->position, state->file->size);
}

/* A file's first batch settles how it is read, so a helper can start only after that. */
static bool
read_batch(SluiceNode *node, ReadFile *state)
{
	bool is_first = state->reader->record_no == 0;

	if (state->ahead != NULL)
		return read_ahead_next(state->ahead);
	if (!reader_next(state->reader))
		return false;
	if (state->client)
		tape_stop(state->tape);
	if (is_first && !state->client && state->grown == NULL && state->remaining > state->reader->rows->nrows)
	{
		MemoryContext caller = MemoryContextSwitchTo(state->file_context);

		state->ahead = read_ahead_start(node, state->reader, state->file);
		MemoryContextSwitchTo(caller);
	}
	return true;
}

static SluiceProgress
read_file_produce(SluiceNode *node)
{
	ReadFile *state = node->state;

	if (state->remaining == 0 || (state->reader == NULL && state->nopened == list_length(state->paths)))
	{
		close_file(state);
		return SLUICE_END_OF_DATA;
	}
	if (state->reader == NULL)
		open_next_file(node, state);

	/* A whole batch is converted, so that a limit does not change how the file is read. */
	if (read_batch(node, state))
	{
		int nrows = (int) Min(state->reader->rows->nrows, state->remaining);
		int first = state->grown != NULL ? grown_file_old_rows(state->grown, state->reader) : 0;

		report_progress(node, state);
		column_watch_batch(state->watch);
		if (state->reader->nerrors > 0 && !state->described)
			describe_file(node, state);
		state->remaining -= nrows;
		deliver_rows(node, state->reader, first, nrows);
	}
	else
	{
		if (state->grown != NULL)
			grown_file_old_rows(state->grown, state->reader);
		column_watch_end(state->watch);

		/* A column may have been settled since the first reject. */
		if (state->described && state->reader->record_no > state->reader->records.capacity)
			describe_file(node, state);
		close_file(state);
		if (state->chosen != NIL)
		{
			file_history_loaded(state->history, linitial(state->chosen));
			state->chosen = list_delete_first(state->chosen);
		}
	}
	return SLUICE_MORE;
}

static void
read_file_end(SluiceNode *node, SluiceOutcome outcome)
{
	if (outcome == SLUICE_OUTCOME_SUCCEEDED)
		close_tape(node->state);
}

/* --------------------------------------------------------------- replaying */

static void
restore_file(SluiceNode *node, ReadFile *state, const char *path, Jsonb *description)
{
	MemoryContext caller;

	close_file(state);
	caller = MemoryContextSwitchTo(state->file_context);
	state->request = (ReadRequest){
		.options = &state->options, .columns = node->outputs[PORT_OUT].columns, .converter = state->converter};
	state->reader = reader_restore(&state->request, path, description);
	state->reader->source = sluice_add_source(node, path, state->reader->lacks)->id;
	state->restored_from = description;
	describe_file(node, state);
	MemoryContextSwitchTo(caller);
}

static void
read_file_reparse(SluiceNode *node, const char *path, Jsonb *description, const SluiceRawRecord *records, int count)
{
	ReadFile *state = node->state;

	if (state->restored_from != description)
		restore_file(node, state, path, description);
	for (int done = 0; done < count; done += state->reader->rows->nrows)
	{
		reader_reparse(state->reader, records + done, count - done);
		deliver_rows(node, state->reader, 0, state->reader->rows->nrows);
		sluice_flush(node);
	}
}

const SluiceOperator read_file_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "read_file",
	.description = "reads records from files on the server",
	.kind = SLUICE_PRODUCER,
	.options = read_file_options,
	.ports = ports,
	.resolve = read_file_resolve,
	.begin = read_file_begin,
	.produce = read_file_produce,
	.end = read_file_end,
	.reparse = read_file_reparse,
};
