/*
 * text_input.c
 *	  A window on a file's text, which grows for a long record.
 *
 * This is what the formats read.  It stacks decompression and decoding on the
 * file's stream.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "commands/tablespace.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "streams/text_input.h"

/* This holds about a batch of ordinary records, and fits well inside the second-level cache. */
#define WINDOW_SIZE ((Size) 128 * 1024)

/* A record's end is certain only with its line end in view, which may be CRLF. */
#define LINE_END_SIZE 2

#define MAX_WINDOW_SIZE (MaxAllocSize - INPUT_PADDING)

#define CTRL_Z '\x1A'

typedef struct TemporaryCopy
{
	Stream stream;
	int fd;
	MemoryContextCallback cleanup;
} TemporaryCopy;

/* DOS programs mark the end of a text file with Ctrl-Z.  An editor may have made a line of it. */
static void
drop_end_mark(Input *input)
{
	const char *data = input->data;
	Size text_end = input->length;
	Size mark;

	while (text_end > 0 && (data[text_end - 1] == '\n' || data[text_end - 1] == '\r'))
		text_end--;
	mark = text_end;
	while (mark > 0 && data[mark - 1] == CTRL_Z)
		mark--;
	if (mark < text_end && (text_end == input->length || mark == 0 || data[mark - 1] == '\n' || data[mark - 1] == '\r'))
		input->length = mark;
}

/* Move the window to the front of the buffer, and extend it to "size" bytes. */
static void
fill_window(Input *input, Size size)
{
	MemoryContext caller_context = MemoryContextSwitchTo(input->context);

	memmove(input->buffer, input->data, input->length);
	if (size > input->capacity)
	{
		input->buffer = repalloc(input->buffer, size + INPUT_PADDING);
		input->capacity = size;
	}
	input->data = input->buffer;
	input->length += stream_read(input->stream, input->data + input->length, size - input->length);
	input->at_end = input->length < size;
	if (input->at_end && !input->binary)
		drop_end_mark(input);
	memset(input->data + input->length, 0, INPUT_PADDING);

	MemoryContextSwitchTo(caller_context);
}

/*
 * Fill the window from a stream, which must outlive the input.  The input lasts
 * until it is closed or the current memory context is reset, whatever becomes of
 * the transaction.
 */
Input *
input_open(Stream *source, const char *encoding, Size max_record_size)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "sluice input", ALLOCSET_SMALL_SIZES);
	MemoryContext caller_context = MemoryContextSwitchTo(context);
	Input *input = palloc0(sizeof(Input));

	input->name = source->name;
	input->context = context;
	if (encoding != NULL && strcmp(encoding, INPUT_BINARY) == 0)
	{
		input->encoding = "UTF8";
		input->binary = true;
		input->stream = stream_decompress(source, true);
	}
	else
	{
		input->encoding = encoding != NULL ? pstrdup(encoding) : NULL;
		input->stream = stream_decode(stream_decompress(source, false), &input->encoding);
	}
	input->max_record_size = Min(max_record_size, MAX_WINDOW_SIZE - LINE_END_SIZE);
	input->capacity = WINDOW_SIZE;
	input->buffer = palloc(WINDOW_SIZE + INPUT_PADDING);
	input->data = input->buffer;
	MemoryContextSwitchTo(caller_context);

	fill_window(input, WINDOW_SIZE);
	return input;
}

/* Make an input without text, for a file that was read earlier and may be gone.  It serves input_check_text(). */
Input *
input_recall(const char *name, const char *encoding)
{
	Input *input = palloc(sizeof(Input));

	*input = (Input){.name = name, .encoding = encoding, .at_end = true};
	return input;
}

void
input_close(Input *input)
{
	MemoryContextDelete(input->context);
}

/*
 * Add text to the window, which moves it.  Returns false if the input had ended.
 *
 * The window must hold the start of one record, which begins on "line"; if that
 * is already too long, this raises an error.  The window at least doubles, so
 * scanning a long record from its start after each call takes linear time.
 */
bool
input_refill(Input *input, int64 line)
{
	Size limit = input->max_record_size + LINE_END_SIZE;

	if (input->at_end)
		return false;
	if (input->length >= limit)
		input_record_too_long(input, line);
	fill_window(input, Max(WINDOW_SIZE, Min(2 * input->length, limit)));
	return true;
}

/* Make the window hold "length" bytes, or all that are left, in order to look ahead. */
void
input_require(Input *input, Size length)
{
	/* Doubling keeps a series of slightly larger requests linear. */
	while (input->length < length && !input->at_end)
	{
		if (input->length == MAX_WINDOW_SIZE)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("cannot look more than 1 GB ahead in file \"%s\"", input->name));
		fill_window(input, Max(WINDOW_SIZE, Min(2 * input->length, MAX_WINDOW_SIZE)));
	}
}

/* Prepare for input_span(), or raise an error if the encoding does not allow it. */
void
input_count_bytes(Input *input)
{
	if (!byte_counter_init(&input->counter, input->encoding))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot use \"record_length\" for file \"%s\" in encoding \"%s\"", input->name, input->encoding),
			errhint(
				"The file must be in the database's encoding, in one with a byte for each character or, for a UTF8 database, in UTF-16."));
}

void
input_record_too_long(const Input *input, int64 line)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("record at line %lld of file \"%s\" is longer than max_record_size (%zu bytes)", (long long) line,
				   input->name, input->max_record_size),
			input->has_quotes
				? errhint("Look for a quote that is never closed, or raise the option \"max_record_size\".")
				: errhint("Raise the option \"max_record_size\"."));
}

static Size
copy_read_at(Stream *stream, char *buffer, Size size, int64 offset)
{
	ssize_t length = pread(((TemporaryCopy *) stream)->fd, buffer, size, offset);

	if (length < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read the temporary copy of file \"%s\": %m", stream->name));
	return length;
}

static void
copy_close(void *copy)
{
	close(((TemporaryCopy *) copy)->fd);
	ReleaseExternalFD();
}

/*
 * Return a stream with "read_at" and a size, for a binary input of which nothing
 * is consumed.  If the file itself cannot seek, this copies it to a temporary
 * file, which lasts as long as the current memory context.
 */
Stream *
input_seekable(Input *input)
{
	TemporaryCopy *copy;
	File file;

	Assert(input->binary);
	if (input->stream->read_at != NULL)
		return input->stream;

	copy = palloc(sizeof(TemporaryCopy));
	copy->stream = (Stream){.name = input->name, .read_at = copy_read_at};
	PrepareTempTablespaces();
	file = OpenTemporaryFile(false);
	while (input->length > 0)
	{
		ssize_t written =
			FileWrite(file, input->data, (int) input->length, copy->stream.size, WAIT_EVENT_BUFFILE_WRITE);

		if (written <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not copy file \"%s\" to a temporary file: %m", input->name));
		copy->stream.size += written;
		input_consume(input, written);
		input_require(input, 1);
	}

	/* A descriptor of its own keeps the deleted copy readable, whatever becomes of the transaction. */
	copy->fd = BasicOpenFile(FilePathName(file), O_RDONLY | O_CLOEXEC);
	if (copy->fd < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not open the temporary copy of file \"%s\": %m", input->name));
	ReserveExternalFD();
	copy->cleanup = (MemoryContextCallback){.func = copy_close, .arg = copy};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &copy->cleanup);
	FileClose(file);
	return &copy->stream;
}
