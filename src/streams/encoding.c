/*
 * encoding.c
 *	  Convert between a file's encoding and the database's, in both directions.
 *
 * Text in the database's encoding passes untouched.  Any other goes by way of
 * UTF-8, with PostgreSQL's conversion if it knows the name, so that the result
 * is the same as COPY's, and otherwise with iconv.
 *
 * Bytes that cannot be decoded must reject only their own record, which is not
 * known at this level.  So they come out as an "error mark": a NUL, which is
 * valid in no database, followed by their values for the user to see, as in <81>.
 */
#include "postgres.h"

#include <iconv.h>

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "core/guard.h"
#include "streams/encoding.h"

#define NO_ICONV ((iconv_t) -1)
#define MAX_BOM_LENGTH 4

typedef struct ByteOrderMark
{
	const char *encoding;
	const char *bytes;
	Size length;
	int unit_size;
} ByteOrderMark;

/* UTF-32LE's mark begins with UTF-16LE's, and so comes first. */
static const ByteOrderMark marks[] = {
	{"UTF8", "\xEF\xBB\xBF", 3, 1}, {"UTF-32LE", "\xFF\xFE\0\0", 4, 4}, {"UTF-32BE", "\0\0\xFE\xFF", 4, 4},
	{"UTF-16LE", "\xFF\xFE", 2, 2}, {"UTF-16BE", "\xFE\xFF", 2, 2},
};

/* One step from one encoding to another.  With neither a function nor a handle, the step is not needed. */
typedef struct Conversion
{
	Oid function; /* PostgreSQL's */
	int from;
	int to;
	iconv_t handle;
	MemoryContextCallback cleanup;
	StringInfoData result; /* used only by an Encoder */
} Conversion;

/* A stream that applies one Conversion. */
typedef struct Transcoder
{
	StreamFilter filter;
	Conversion conversion;
	Size unit_size; /* this and the next are only for iconv */
	bool ebcdic;
	Size output_length;
	Size output_position;
	char output[FILTER_BUFFER_SIZE];
} Transcoder;

/*
 * Both PostgreSQL and iconv silently substitute for some characters that an
 * encoding lacks.  Only converting the result back shows that.
 */
struct Encoder
{
	int must_be; /* the encoding to check the text of a SQL_ASCII database for, or -1 */
	bool ebcdic;
	Conversion to_utf8;
	Conversion to_file;
	Conversion back_to_utf8;
	Conversion back_to_database;
	StringInfoData result;
};

/* ------------------------------------------------------------- conversions */

/* "file" names the file that is being read, for the message, or is NULL. */
static void
prepare_builtin(Conversion *conversion, int from, int to, const char *file)
{
	if (from == to)
		return;
	*conversion = (Conversion){.function = FindDefaultConversionProc(from, to), .from = from, .to = to};
	initStringInfo(&conversion->result);
	if (!OidIsValid(conversion->function))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				file != NULL ? errmsg("cannot convert file \"%s\" from encoding \"%s\" to \"%s\"", file,
									  pg_encoding_to_char(from), pg_encoding_to_char(to))
							 : errmsg("cannot convert from encoding \"%s\" to \"%s\"", pg_encoding_to_char(from),
									  pg_encoding_to_char(to)));
}

/* Convert as much as is valid and fits, add a NUL, and return how many bytes of the text that used. */
static int
convert_builtin(const Conversion *conversion, const char *text, int length, char *out, int size)
{
	return pg_do_encoding_conversion_buf(conversion->function, conversion->from, conversion->to,
										 (unsigned char *) unconstify(char *, text), length, (unsigned char *) out,
										 size, true);
}

static void
close_iconv(void *handle)
{
	iconv_close(handle);
}

static void
prepare_iconv(Conversion *conversion, const char *from, const char *to)
{
	conversion->handle = iconv_open(to, from);
	if (conversion->handle == NO_ICONV)
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not convert from encoding \"%s\" to \"%s\": %m", from, to));
	conversion->cleanup = (MemoryContextCallback){.func = close_iconv, .arg = conversion->handle};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &conversion->cleanup);
	initStringInfo(&conversion->result);
}

/*
 * Return how many bytes a line feed takes in an encoding, or 0 if iconv does not
 * know it.  If "ebcdic" is given, also tell whether it is an EBCDIC encoding.
 */
static int
iconv_unit_size(const char *encoding, bool *ebcdic)
{
	iconv_t handle = iconv_open(encoding, "UTF-8");
	char encoded[MAX_CONVERSION_INPUT_LENGTH] = {0};
	int length = 0;

	if (handle == NO_ICONV)
		return 0;

	/* Convert two, since the first may come with a byte-order mark or a shift sequence. */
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
	if (ebcdic != NULL)
		*ebcdic = length == 1 && encoded[0] != '\n';
	return length;
}

/* Is every character of one of iconv's encodings a single byte? */
static bool
iconv_is_single_byte(const char *encoding)
{
	iconv_t handle = iconv_open("UTF-32LE", encoding);
	bool single = true;

	if (handle == NO_ICONV)
		return false;

	/* Each byte must be a character or invalid, rather than a shift or the start of a longer character. */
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

/* Raise an error unless PostgreSQL or iconv knows this encoding. */
void
encoding_check_name(const char *encoding)
{
	if (pg_char_to_encoding(encoding) >= 0)
		return;

	/* To iconv, an empty name means the locale's encoding, and "//IGNORE" means to drop bad bytes silently. */
	if (strlen(encoding) >= NAMEDATALEN || strpbrk(encoding, "/,") != NULL || !isalnum((unsigned char) encoding[0]) ||
		iconv_unit_size(encoding, NULL) == 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown encoding \"%s\"", encoding),
			errhint(
				"Give a name that PostgreSQL or iconv knows, such as \"windows-1252\", \"UTF-16LE\" or \"IBM037\"."));
}

/* ---------------------------------------------------------------- decoding */

/* Store the error mark for the bytes of one character, and return its length. */
static int
make_error_mark(const char *bytes, int length, char *mark)
{
	char *out = mark;

	*out++ = '\0';

	/* A NUL needs no digits, and may already be the mark of an earlier conversion. */
	if (length > 1 || *bytes != '\0')
	{
		*out++ = '<';
		out += hex_encode(bytes, length, out);
		*out++ = '>';
	}
	return (int) (out - mark);
}

/* Mainframes end lines with NEL, which is U+0085, so read that as a line feed.  Returns the new length. */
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

/* Fill the output from the available bytes, as far as they are valid. */
static void
transcode_available(Transcoder *transcoder)
{
	StreamFilter *filter = &transcoder->filter;
	char *in = filter->next;
	char *out = transcoder->output;
	size_t in_left = filter->available;
	size_t out_left = sizeof(transcoder->output);

	if (transcoder->conversion.handle == NULL)
	{
		in += convert_builtin(&transcoder->conversion, in, (int) in_left, out, (int) out_left);
		out += strlen(out);
	}
	else
	{
		/*
		 * How far iconv got says all that its result would.  At the end, ask for
		 * the letter that it may have held back in case an accent followed.
		 */
		iconv(transcoder->conversion.handle, in_left > 0 ? &in : NULL, &in_left, &out, &out_left);
	}
	filter_consume(filter, in - filter->next);
	transcoder->output_position = 0;
	transcoder->output_length = out - transcoder->output;
	if (transcoder->ebcdic)
		transcoder->output_length = replace_next_lines(transcoder->output, transcoder->output_length);
}

/* Return how many bytes to give up on when none could be converted. */
static Size
bad_length(const Transcoder *transcoder)
{
	const StreamFilter *filter = &transcoder->filter;
	int whole;
	int length = 1;

	/* Skip a whole unit, or all the UTF-16 that follows would be read out of step. */
	if (transcoder->conversion.handle != NULL)
		return Min(transcoder->unit_size, filter->available);

	/* Skip the character, but no byte that could be a line break or a quote. */
	whole = pg_encoding_verifymbchar(transcoder->conversion.from, filter->next, (int) filter->available);
	while (length < whole && (unsigned char) filter->next[length] >= '0')
		length++;
	return length;
}

static Size
transcoder_read(Stream *stream, char *buffer, Size size)
{
	Transcoder *transcoder = (Transcoder *) stream;
	StreamFilter *filter = &transcoder->filter;

	while (transcoder->output_position == transcoder->output_length)
	{
		Size available;
		Size bad;

		/* Once a whole character is available, a lack of progress means that it is a bad one. */
		filter_require(filter, MAX_CONVERSION_INPUT_LENGTH);
		available = filter->available;
		transcode_available(transcoder);
		if (transcoder->output_length > 0 || filter->available < available)
			continue;
		if (available == 0)
			return 0;
		bad = bad_length(transcoder);
		transcoder->output_length = make_error_mark(filter->next, (int) bad, transcoder->output);
		filter_consume(filter, bad);
	}

	size = Min(size, transcoder->output_length - transcoder->output_position);
	memcpy(buffer, transcoder->output + transcoder->output_position, size);
	transcoder->output_position += size;
	return size;
}

/* Convert a stream between two different encodings that PostgreSQL knows. */
Stream *
transcode_builtin(Stream *source, int from, int to)
{
	Transcoder *transcoder = filter_create(sizeof(Transcoder), source, transcoder_read);

	Assert(from != to);
	prepare_builtin(&transcoder->conversion, from, to, source->name);
	return &transcoder->filter.stream;
}

static Stream *
transcode_iconv(Stream *source, const char *from)
{
	Transcoder *transcoder = filter_create(sizeof(Transcoder), source, transcoder_read);

	prepare_iconv(&transcoder->conversion, from, "UTF-8");
	transcoder->unit_size = iconv_unit_size(from, &transcoder->ebcdic);
	Assert(transcoder->unit_size > 0);
	return &transcoder->filter.stream;
}

/* Consume the stream's byte-order mark and return it, or return NULL if there is none. */
static const ByteOrderMark *
take_bom(Stream **stream)
{
	char head[MAX_BOM_LENGTH];
	Size length = stream_peek(stream, head, sizeof(head));

	for (const ByteOrderMark *mark = marks; mark < marks + lengthof(marks); mark++)
	{
		if (length >= mark->length && memcmp(head, mark->bytes, mark->length) == 0)
		{
			stream_read(*stream, head, mark->length);
			return mark;
		}
	}
	return NULL;
}

/* Does a byte-order mark agree with this encoding?  It overrides the default, and gives UTF-16 or UTF-32 its order. */
static bool
bom_fits(const ByteOrderMark *mark, const char *encoding)
{
	int known = pg_char_to_encoding(encoding);

	if (known >= 0)
		return known == PG_UTF8 || known == PG_SQL_ASCII;
	return mark->unit_size > 1 && mark->unit_size == iconv_unit_size(encoding, NULL);
}

/* As in COPY, SQL_ASCII on either side means no conversion. */
static bool
passes_untouched(int from)
{
	int database = GetDatabaseEncoding();

	return from == database || from == PG_SQL_ASCII || (from >= 0 && database == PG_SQL_ASCII);
}

/* Return the encoding that an XML declaration at the start of the stream names, or else UTF-8. */
static const char *
declared_encoding(Stream **stream)
{
	char head[256] = {0};
	char name[NAMEDATALEN];
	const char *attribute;

	stream_peek(stream, head, sizeof(head) - 1);
	head[strcspn(head, ">")] = '\0';
	attribute = strncmp(head, "<?xml", 5) == 0 ? strstr(head, "encoding") : NULL;
	if (attribute == NULL || sscanf(attribute, "encoding = %*1[\"']%63[A-Za-z0-9._-]", name) != 1)
		return "UTF8";
	if (pg_char_to_encoding(name) < 0 && iconv_unit_size(name, NULL) == 0)
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				errmsg("file \"%s\" declares the unknown encoding \"%s\"", (*stream)->name, name),
				errhint("Set the option \"encoding\" to the file's encoding."));

	/* Some programs declare UTF-16 whatever they write, but real UTF-16 would not have matched above. */
	return iconv_unit_size(name, NULL) > 1 ? "UTF8" : pstrdup(name);
}

/*
 * Convert a stream to the database's encoding.  A NULL *encoding means UTF-8,
 * unless an XML declaration names another.  A byte-order mark is dropped, and
 * sets *encoding.  Bad bytes raise no error; encoding_check_text() finds them.
 */
Stream *
stream_decode(Stream *source, const char **encoding)
{
	const ByteOrderMark *mark;
	int database = GetDatabaseEncoding();
	int from;

	if (*encoding == NULL)
		*encoding = declared_encoding(&source);
	encoding_check_name(*encoding);
	mark = take_bom(&source);
	if (mark != NULL)
	{
		if (!bom_fits(mark, *encoding))
			ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
					errmsg("file \"%s\" is not in encoding \"%s\"", source->name, *encoding),
					errdetail("It begins with the byte-order mark of %s.", mark->encoding),
					errhint("Leave out the option \"encoding\"."));
		*encoding = mark->encoding;
	}

	from = pg_char_to_encoding(*encoding);
	if (passes_untouched(from))
		return source;

	if (from < 0)
		source = transcode_iconv(source, *encoding);
	else if (from != PG_UTF8)
		source = transcode_builtin(source, from, PG_UTF8);
	if (database != PG_UTF8 && database != PG_SQL_ASCII)
		source = transcode_builtin(source, PG_UTF8, database);
	return source;
}

/* Return the number of hexadecimal digits in the error mark that begins at this NUL, or 0. */
static int
marked_digits(const char *text, Size length)
{
	Size end = 2;

	if (length <= end || text[1] != '<')
		return 0;
	while (end < Min(length - 1, 2 + 2 * MAX_MULTIBYTE_CHAR_LEN) && isxdigit((unsigned char) text[end]))
		end++;
	return text[end] == '>' ? end - 2 : 0;
}

/* Return the length of the error mark that begins at this NUL. */
int
encoding_mark_length(const char *text, Size length)
{
	int ndigits = marked_digits(text, length);

	return ndigits > 0 ? 1 + ndigits + (int) strlen("<>") : 1;
}

/* Copy decoded text with "?" for each bad character, so that the others keep their positions. */
char *
encoding_mask_text(const char *text, Size length)
{
	char *masked = palloc(length + 1);
	char *out = masked;

	for (const char *end = text + length; text < end;)
	{
		int size = *text != '\0' ? pg_encoding_verifymbchar(GetDatabaseEncoding(), text, end - text) : -1;

		if (size > 0)
		{
			memcpy(out, text, size);
			out += size;
			text += size;
		}
		else
		{
			*out++ = '?';
			text += *text == '\0' ? encoding_mark_length(text, end - text) : 1;
		}
	}
	*out = '\0';
	return masked;
}

/* Return what is wrong with text that was decoded from this encoding, or NULL. */
SluiceError *
encoding_check_text(const char *encoding, const char *text, Size length)
{
	int database = GetDatabaseEncoding();
	Size valid = pg_encoding_verifymbstr(database, text, length);
	const char *bad = text + valid;
	SluiceError *error;
	char *problem;
	int ndigits;

	if (valid == length)
		return NULL;

	ndigits = *bad == '\0' ? marked_digits(bad, length - valid) : 0;
	if (ndigits == 0)
		problem = psprintf("byte 0x%02x is not valid in encoding \"%s\"", (unsigned char) *bad, encoding);
	else if (database == PG_UTF8 || database == PG_SQL_ASCII)
		problem = psprintf("byte sequence 0x%.*s is not valid in encoding \"%s\"", ndigits, bad + 2, encoding);
	else
		problem = psprintf("byte sequence 0x%.*s cannot be converted from encoding \"%s\" to the database's \"%s\"",
						   ndigits, bad + 2, encoding, GetDatabaseEncodingName());

	error = error_make(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, "%s; check the option \"encoding\"", problem);
	if (*bad == '\0' && ndigits == 0)
		error->detail = "Text cannot hold a zero byte. A file that has many is probably in UTF-16.";
	return error;
}

/* Return the encoding that text has once it is decoded from this one. */
int
encoding_of_decoded(const char *encoding)
{
	int database = GetDatabaseEncoding();

	return database == PG_SQL_ASCII && pg_char_to_encoding(encoding) < 0 ? PG_UTF8 : database;
}

/*
 * Find out how text that was decoded from this encoding tells the number of bytes
 * that it had in its file.  Returns false if it cannot.
 */
bool
byte_counter_init(SourceByteCounter *counter, const char *encoding)
{
	int from = pg_char_to_encoding(encoding);

	*counter = (SourceByteCounter){.decoded_encoding = encoding_of_decoded(encoding)};
	if (passes_untouched(from))
		return true;
	if (from >= 0 ? pg_encoding_max_length(from) == 1 : iconv_is_single_byte(encoding))
		counter->unit_size = 1;
	else if (from < 0 && iconv_unit_size(encoding, NULL) == 2 && counter->decoded_encoding == PG_UTF8)
		counter->unit_size = 2;
	return counter->unit_size > 0;
}

/* Return how much of the start of the text came from that many bytes of its file, or -1 if it is too short. */
int64
encoding_span(SourceByteCounter counter, const char *text, Size length, int64 source_bytes)
{
	Size offset = 0;

	if (counter.unit_size == 0)
		return (Size) source_bytes <= length ? source_bytes : -1;

	while (source_bytes > 0 && offset < length)
	{
		int size = 1;

		if (IS_HIGHBIT_SET(text[offset]))
		{
			size = pg_encoding_mblen(counter.decoded_encoding, text + offset);

			/* In UTF-16 this was a surrogate pair. */
			if (size == 4 && counter.unit_size == 2)
				source_bytes -= counter.unit_size;
		}
		else if (text[offset] == '\0')
			size = encoding_mark_length(text + offset, length - offset);
		offset += size;
		source_bytes -= counter.unit_size;
	}
	return source_bytes <= 0 && offset <= length ? (int64) offset : -1;
}

/* ---------------------------------------------------------------- encoding */

/* Prepare to convert the database's text for a file.  Returns NULL if it can be written as it is. */
Encoder *
encoder_create(const char *encoding)
{
	int database = GetDatabaseEncoding();
	int target = pg_char_to_encoding(encoding);
	Encoder *encoder;

	if (target == database || target == PG_SQL_ASCII)
		return NULL;

	encoder = palloc0(sizeof(Encoder));
	encoder->must_be = database == PG_SQL_ASCII ? target : -1;
	if (database != PG_SQL_ASCII)
	{
		prepare_builtin(&encoder->to_utf8, database, PG_UTF8, NULL);
		prepare_builtin(&encoder->back_to_database, PG_UTF8, database, NULL);
	}
	if (target < 0)
	{
		prepare_iconv(&encoder->to_file, "UTF-8", encoding);
		prepare_iconv(&encoder->back_to_utf8, encoding, "UTF-8");
		iconv_unit_size(encoding, &encoder->ebcdic);
	}
	else if (database != PG_SQL_ASCII)
	{
		prepare_builtin(&encoder->to_file, PG_UTF8, target, NULL);
		prepare_builtin(&encoder->back_to_utf8, target, PG_UTF8, NULL);
	}
	return encoder;
}

/* If "alone" is set, the text begins and ends in the encoding's initial shift state. */
static bool
apply_iconv(Conversion *conversion, char **text, int *length, bool alone)
{
	StringInfo result = &conversion->result;
	size_t in_left = *length;
	size_t out_left = result->maxlen;
	char *out = result->data;

	if (alone)
		iconv(conversion->handle, NULL, NULL, NULL, NULL);

	/* A positive result counts characters that were replaced by others. */
	if (iconv(conversion->handle, text, &in_left, &out, &out_left) != 0 ||
		(alone && iconv(conversion->handle, NULL, NULL, &out, &out_left) != 0))
		return false;
	*text = result->data;
	*length = (int) (out - result->data);
	return true;
}

/* Point *text and *length to the result of one step.  Returns false if it fails. */
static bool
apply_conversion(Conversion *conversion, char **text, int *length, bool alone)
{
	StringInfo result = &conversion->result;

	if (!OidIsValid(conversion->function) && conversion->handle == NULL)
		return true;
	resetStringInfo(result);
	enlargeStringInfo(result,
					  (int) Min(((Size) *length + MAX_CONVERSION_INPUT_LENGTH) * MAX_CONVERSION_GROWTH, PG_INT32_MAX));
	if (conversion->handle != NULL)
		return apply_iconv(conversion, text, length, alone);
	if (convert_builtin(conversion, *text, *length, result->data, result->maxlen) < *length)
		return false;
	*text = result->data;
	*length = (int) strlen(result->data);
	return true;
}

/*
 * Would a reader get exactly this text back from its conversion?  This resets
 * the shift state, so do not ask an encoder that is converting a file.
 */
bool
encoder_keeps(Encoder *encoder, const char *text, int length)
{
	char *converted = unconstify(char *, text);
	int size = length;

	if (encoder->must_be >= 0 && pg_encoding_verifymbstr(encoder->must_be, text, length) < length)
		return false;
	if (!apply_conversion(&encoder->to_utf8, &converted, &size, true))
		return false;

	/* A reader would end the line at U+0085. */
	if (encoder->ebcdic && memmem(converted, size, "\xC2\x85", 2) != NULL)
		return false;
	return apply_conversion(&encoder->to_file, &converted, &size, true) &&
		   apply_conversion(&encoder->back_to_utf8, &converted, &size, true) &&
		   apply_conversion(&encoder->back_to_database, &converted, &size, true) && size == length &&
		   memcmp(converted, text, length) == 0;
}

/* Return the converted text, which is read-only and lasts until the next call, or NULL if the conversion fails. */
StringInfo
encoder_convert(Encoder *encoder, const char *text, int length)
{
	char *converted = unconstify(char *, text);

	if (!apply_conversion(&encoder->to_utf8, &converted, &length, false) ||
		!apply_conversion(&encoder->to_file, &converted, &length, false))
		return NULL;
	encoder->result = (StringInfoData){.data = converted, .len = length};
	return &encoder->result;
}

/* ----------------------------------- UTF-8 from a parser or another server */

/* Append a substitute for the first character of the text, and return that character's length. */
static int
append_unconverted(StringInfo out, FieldText text, Unconverted unconverted)
{
	const unsigned char *bytes = (const unsigned char *) text.data;
	int length = pg_encoding_verifymbchar(PG_UTF8, text.data, text.length);
	char mark[MAX_ERROR_MARK_LENGTH];

	if (unconverted == UNCONVERTED_REFERENCE && length > 0)
	{
		appendStringInfo(out, "&#x%X;", utf8_to_unicode(bytes));
		return length;
	}
	if (unconverted == UNCONVERTED_JSON && length > 0)
	{
		pg_wchar code = utf8_to_unicode(bytes);

		if (code > 0xFFFF)
			appendStringInfo(out, "\\u%04X\\u%04X", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
		else
			appendStringInfo(out, "\\u%04X", code);
		return length;
	}

	length = Max(length, 1);
	appendBinaryStringInfo(out, mark, make_error_mark(text.data, length, mark));
	return length;
}

/*
 * Convert UTF-8 to the database's encoding.  The result may be the text itself.
 * A character that the encoding lacks clears *exact, if that is given.
 */
FieldText
utf8_to_database(FieldText text, Unconverted unconverted, bool *exact)
{
	int database = GetDatabaseEncoding();
	Conversion conversion;
	StringInfo out = &conversion.result;

	if (likely(database == PG_UTF8 || database == PG_SQL_ASCII))
		return text;

	prepare_builtin(&conversion, PG_UTF8, database, NULL);
	while (text.length > 0)
	{
		char converted[1024];
		int used = convert_builtin(&conversion, text.data, text.length, converted, sizeof(converted));

		CHECK_FOR_INTERRUPTS();
		if (used > 0)
			appendStringInfoString(out, converted);
		else
		{
			used = append_unconverted(out, text, unconverted);
			if (exact != NULL)
				*exact = false;
		}
		text = (FieldText){text.data + used, text.length - used};
	}
	return (FieldText){out->data, out->len};
}
