/*
 * transcode.c
 *	  Streams that convert from one encoding to another.
 */
#include "postgres.h"

#include <iconv.h>

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "streams/stream.h"
#include "streams/transcode.h"

#define NO_ICONV ((iconv_t) -1)

typedef struct Transcoder Transcoder;

struct Transcoder
{
	StreamFilter filter;

	/* Fill "output" from the available bytes, as far as they are valid. */
	void (*convert)(Transcoder *transcoder);

	/* How many bytes to give up on, when none could be converted. */
	Size (*bad_length)(const Transcoder *transcoder);

	/* for PostgreSQL's conversions */
	Oid function;
	int from;
	int to;

	/* for iconv */
	iconv_t handle;
	Size unit_size;
	bool ebcdic;
	MemoryContextCallback cleanup;

	Size output_length;
	Size output_position;
	char output[FILTER_BUFFER_SIZE];
};

int
transcode_mark(const char *bytes, int length, char *mark)
{
	char *out = mark;

	*out++ = '\0';

	/* A NUL speaks for itself, and may be the mark of an earlier conversion. */
	if (length > 1 || *bytes != '\0')
	{
		*out++ = '<';
		out += hex_encode(bytes, length, out);
		*out++ = '>';
	}
	return (int) (out - mark);
}

static void
mark_bad_bytes(Transcoder *transcoder)
{
	StreamFilter *filter = &transcoder->filter;
	Size length = transcoder->bad_length(transcoder);

	length = Min(length, filter->available);
	transcoder->output_length = transcode_mark(filter->next, (int) length, transcoder->output);
	filter_consume(filter, length);
}

static Size
transcoder_read(Stream *stream, char *buffer, Size size)
{
	Transcoder *transcoder = (Transcoder *) stream;
	StreamFilter *filter = &transcoder->filter;

	while (transcoder->output_position == transcoder->output_length)
	{
		Size available;

		/* With a whole character at hand, no progress means a bad one. */
		filter_require(filter, MAX_CONVERSION_INPUT_LENGTH);
		available = filter->available;
		transcoder->output_position = 0;
		transcoder->convert(transcoder);
		if (transcoder->output_length > 0 || filter->available < available)
			continue;
		if (available == 0)
			return 0;
		mark_bad_bytes(transcoder);
	}

	size = Min(size, transcoder->output_length - transcoder->output_position);
	memcpy(buffer, transcoder->output + transcoder->output_position, size);
	transcoder->output_position += size;
	return size;
}

/* ------------------------------------------------ PostgreSQL's conversions */

static void
builtin_convert(Transcoder *transcoder)
{
	StreamFilter *filter = &transcoder->filter;
	int used = pg_do_encoding_conversion_buf(transcoder->function, transcoder->from, transcoder->to,
											 (unsigned char *) filter->next, filter->available,
											 (unsigned char *) transcoder->output, sizeof(transcoder->output), true);

	filter_consume(filter, used);
	transcoder->output_length = strlen(transcoder->output);
}

/* The bad character, short of any byte that could be a line break or a quote. */
static Size
builtin_bad_length(const Transcoder *transcoder)
{
	const StreamFilter *filter = &transcoder->filter;
	int claimed = pg_encoding_verifymbchar(transcoder->from, filter->next, filter->available);
	int length = 1;

	while (length < claimed && (unsigned char) filter->next[length] >= '0')
		length++;
	return length;
}

Stream *
transcode_builtin(Stream *source, int from, int to)
{
	Transcoder *transcoder = filter_create(sizeof(Transcoder), source, transcoder_read);

	transcoder->convert = builtin_convert;
	transcoder->bad_length = builtin_bad_length;
	transcoder->from = from;
	transcoder->to = to;
	transcoder->function = FindDefaultConversionProc(from, to);
	if (!OidIsValid(transcoder->function))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("cannot convert file \"%s\" from encoding \"%s\" to \"%s\"", source->name,
					   pg_encoding_to_char(from), pg_encoding_to_char(to)));
	return &transcoder->filter.stream;
}

/* ------------------------------------------------------------------- iconv */

/* Encode a line feed; returns its length, or 0 for an unknown encoding. */
static int
encode_line_feed(const char *encoding, char *first_byte)
{
	iconv_t handle = iconv_open(encoding, "UTF-8");
	char encoded[MAX_CONVERSION_INPUT_LENGTH] = {0};
	int length = 0;

	if (handle == NO_ICONV)
		return 0;

	/* The first may come with a byte-order mark or a shift sequence. */
	for (int i = 0; i < 2; i++)
	{
		char line_feed = '\n';
		char *in = &line_feed;
		char *out = encoded;
		size_t in_left = 1;
		size_t out_left = sizeof(encoded);

		iconv(handle, &in, &in_left, &out, &out_left);
		length = out - encoded;
	}
	iconv_close(handle);
	*first_byte = encoded[0];
	return length;
}

int
iconv_unit_size(const char *encoding)
{
	char first_byte;

	return encode_line_feed(encoding, &first_byte);
}

bool
iconv_is_ebcdic(const char *encoding)
{
	char line_feed;

	return encode_line_feed(encoding, &line_feed) == 1 && line_feed != '\n';
}

bool
iconv_is_single_byte(const char *encoding)
{
	iconv_t handle = iconv_open("UTF-32LE", encoding);
	bool single = true;

	if (handle == NO_ICONV)
		return false;

	/* Each byte must be a character or invalid: not a shift, nor the start of more. */
	for (int value = 0; value <= UCHAR_MAX && single; value++)
	{
		char byte = (char) value;
		char decoded[sizeof(uint32)];
		char *in = &byte;
		char *out = decoded;
		size_t in_left = 1;
		size_t out_left = sizeof(decoded);

		single = iconv(handle, &in, &in_left, &out, &out_left) == (size_t) -1 ? errno == EILSEQ : out_left == 0;
	}
	iconv_close(handle);
	return single;
}

/* Mainframes end lines with NEL, which is U+0085.  Returns the new length. */
static Size
replace_next_lines(char *text, Size length)
{
	Size kept = 0;

	for (Size i = 0; i < length; i++)
	{
		if (kept > 0 && text[kept - 1] == '\xC2' && text[i] == '\x85')
			text[kept - 1] = '\n';
		else
			text[kept++] = text[i];
	}
	return kept;
}

static void
iconv_convert(Transcoder *transcoder)
{
	StreamFilter *filter = &transcoder->filter;
	char *out = transcoder->output;
	size_t out_left = sizeof(transcoder->output);
	char *in = filter->next;
	size_t in_left = filter->available;

	/*
	 * How far it got says all that its result would.  At the end, ask for the
	 * letter that it may have held back in case an accent followed.
	 */
	iconv(transcoder->handle, in_left > 0 ? &in : NULL, &in_left, &out, &out_left);
	filter_consume(filter, in - filter->next);
	transcoder->output_length = out - transcoder->output;
	if (transcoder->ebcdic)
		transcoder->output_length = replace_next_lines(transcoder->output, transcoder->output_length);
}

/* A whole unit, or all that follows in UTF-16 would be read out of step. */
static Size
iconv_bad_length(const Transcoder *transcoder)
{
	return transcoder->unit_size;
}

static void
iconv_cleanup(void *handle)
{
	iconv_close(handle);
}

Stream *
transcode_iconv(Stream *source, const char *from)
{
	Transcoder *transcoder = filter_create(sizeof(Transcoder), source, transcoder_read);

	transcoder->convert = iconv_convert;
	transcoder->bad_length = iconv_bad_length;
	transcoder->unit_size = iconv_unit_size(from);
	transcoder->ebcdic = iconv_is_ebcdic(from);
	transcoder->handle = transcoder->unit_size > 0 ? iconv_open("UTF-8", from) : NO_ICONV;
	if (transcoder->handle == NO_ICONV)
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not convert file \"%s\" from encoding \"%s\": %m", source->name, from));
	transcoder->cleanup = (MemoryContextCallback){.func = iconv_cleanup, .arg = transcoder->handle};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &transcoder->cleanup);
	return &transcoder->filter.stream;
}
