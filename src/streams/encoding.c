/*
 * encoding.c
 *	  Choose the conversions that a file needs, and judge the text they give.
 *
 * Text in the database's encoding passes untouched.  Any other goes by way of
 * UTF-8, with PostgreSQL's conversion if it knows the name, so that the result
 * is COPY's, and otherwise with iconv.
 */
#include "postgres.h"

#include <iconv.h>

#include "catalog/namespace.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "core/guard.h"
#include "streams/encoding.h"
#include "streams/transcode.h"

/* MERGED encoding.c */

#define MAX_MARK_LENGTH 4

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

void
encoding_check_name(const char *encoding)
{
	if (pg_char_to_encoding(encoding) >= 0)
		return;

	/* To iconv, no name means the locale's, and "//IGNORE" to lose bytes in silence. */
	if (strlen(encoding) >= NAMEDATALEN || strpbrk(encoding, "/,") != NULL || !isalnum((unsigned char) encoding[0]) ||
		iconv_unit_size(encoding) == 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown encoding \"%s\"", encoding),
			errhint(
				"Give a name that PostgreSQL or iconv knows, such as \"windows-1252\", \"UTF-16LE\" or \"IBM037\"."));
}

/* Drop the stream's byte-order mark and return it; NULL if there is none. */
static const ByteOrderMark *
take_mark(Stream **stream)
{
	char head[MAX_MARK_LENGTH];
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

/* A mark overrules the default, and settles the byte order of UTF-16 and UTF-32. */
static bool
mark_fits(const ByteOrderMark *mark, const char *encoding)
{
	int known = pg_char_to_encoding(encoding);

	if (known >= 0)
		return known == PG_UTF8 || known == PG_SQL_ASCII;
	return mark->unit_size > 1 && mark->unit_size == iconv_unit_size(encoding);
}

/* As in COPY, SQL_ASCII on either side means no conversion. */
static bool
passes_untouched(int from)
{
	int database = GetDatabaseEncoding();

	return from == database || from == PG_SQL_ASCII || (from >= 0 && database == PG_SQL_ASCII);
}

/* The encoding that an XML declaration at the start of the stream names; or UTF-8. */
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
	if (pg_char_to_encoding(name) < 0 && iconv_unit_size(name) == 0)
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				errmsg("file \"%s\" declares the unknown encoding \"%s\"", (*stream)->name, name),
				errhint("Set the option \"encoding\" to the file's encoding."));

	/* Some programs declare UTF-16 whatever they write, but that could not have been read so far. */
	return iconv_unit_size(name) > 1 ? "UTF8" : pstrdup(name);
}

Stream *
stream_decode(Stream *source, const char **encoding)
{
	const ByteOrderMark *mark;
	int database = GetDatabaseEncoding();
	int from;

	if (*encoding == NULL)
		*encoding = declared_encoding(&source);
	encoding_check_name(*encoding);
	mark = take_mark(&source);
	if (mark != NULL)
	{
		if (!mark_fits(mark, *encoding))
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

/* The number of hexadecimal digits that a transcoder left at this NUL, or 0. */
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

int
encoding_mark_length(const char *text, Size length)
{
	int ndigits = marked_digits(text, length);

	return ndigits > 0 ? 1 + ndigits + (int) strlen("<>") : 1;
}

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

int
encoding_of_decoded(const char *encoding)
{
	int database = GetDatabaseEncoding();

	return database == PG_SQL_ASCII && pg_char_to_encoding(encoding) < 0 ? PG_UTF8 : database;
}

SourceRuler
encoding_ruler(const char *encoding)
{
	int from = pg_char_to_encoding(encoding);
	SourceRuler ruler = {MEASURE_UNKNOWN, encoding_of_decoded(encoding)};

	if (passes_untouched(from))
		ruler.measure = MEASURE_SAME_BYTES;
	else if (from >= 0 ? pg_encoding_max_length(from) == 1 : iconv_is_single_byte(encoding))
		ruler.measure = MEASURE_SINGLE_BYTES;
	else if (from < 0 && iconv_unit_size(encoding) == 2 && ruler.decoded_encoding == PG_UTF8)
		ruler.measure = MEASURE_UTF16;
	return ruler;
}

int64
encoding_span(SourceRuler ruler, const char *text, Size length, int64 source_bytes)
{
	int unit_size = ruler.measure == MEASURE_UTF16 ? 2 : 1;
	Size offset = 0;

	Assert(ruler.measure != MEASURE_UNKNOWN);
	if (ruler.measure == MEASURE_SAME_BYTES)
		return (Size) source_bytes <= length ? source_bytes : -1;

	while (source_bytes > 0 && offset < length)
	{
		int size = 1;

		if (IS_HIGHBIT_SET(text[offset]))
		{
			size = pg_encoding_mblen(ruler.decoded_encoding, text + offset);

			/* It was a surrogate pair. */
			if (size == 4 && ruler.measure == MEASURE_UTF16)
				source_bytes -= unit_size;
		}
		else if (text[offset] == '\0')
			size = encoding_mark_length(text + offset, length - offset);
		offset += size;
		source_bytes -= unit_size;
	}
	return source_bytes <= 0 && offset <= length ? (int64) offset : -1;
}

/* MERGED encoder.c: The reverse of encoding.c: by way of UTF-8, then PostgreSQL's conversion or iconv.
 *
 * Both put a substitute or a similar character in the place of some that an
 * encoding lacks, and do not say so.  Only converting the result back tells. */

typedef struct Conversion
{
	Oid function; /* PostgreSQL's; or invalid */
	int from;
	int to;
	iconv_t handle; /* or NULL; with neither, this step is not needed */
	MemoryContextCallback cleanup;
	StringInfoData result;
} Conversion;

struct Encoder
{
	int must_be; /* for SQL_ASCII, whose text can only be checked; or -1 */
	bool ebcdic;
	Conversion to_utf8;
	Conversion to_file;
	Conversion back_to_utf8;
	Conversion back_to_database;
	StringInfoData result;
};

static void
prepare_conversion(Conversion *conversion, int from, int to)
{
	if (from == to)
		return;
	*conversion = (Conversion){.function = FindDefaultConversionProc(from, to), .from = from, .to = to};
	if (!OidIsValid(conversion->function))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("cannot convert from encoding \"%s\" to \"%s\"", pg_encoding_to_char(from),
					   pg_encoding_to_char(to)));
	initStringInfo(&conversion->result);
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
	if (conversion->handle == (iconv_t) -1)
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not convert from encoding \"%s\" to \"%s\": %m", from, to));
	conversion->cleanup = (MemoryContextCallback){.func = close_iconv, .arg = conversion->handle};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &conversion->cleanup);
	initStringInfo(&conversion->result);
}

Encoder *
encoder_create(const char *encoding)
{
	int database = GetDatabaseEncoding();
	int target = pg_char_to_encoding(encoding);
	Encoder *encoder;

	if (target == database || target == PG_SQL_ASCII)
		return NULL;

	encoder = palloc0(sizeof(Encoder));
	initStringInfo(&encoder->result);
	encoder->must_be = database == PG_SQL_ASCII ? target : -1;
	if (database != PG_SQL_ASCII)
	{
		prepare_conversion(&encoder->to_utf8, database, PG_UTF8);
		prepare_conversion(&encoder->back_to_database, PG_UTF8, database);
	}
	if (target < 0)
	{
		prepare_iconv(&encoder->to_file, "UTF-8", encoding);
		prepare_iconv(&encoder->back_to_utf8, encoding, "UTF-8");
		encoder->ebcdic = iconv_is_ebcdic(encoding);
	}
	else if (database != PG_SQL_ASCII)
	{
		prepare_conversion(&encoder->to_file, PG_UTF8, target);
		prepare_conversion(&encoder->back_to_utf8, target, PG_UTF8);
	}
	return encoder;
}

/* Empty a buffer, and make room for the conversion of this many bytes. */
static void
make_room(StringInfo buffer, int length)
{
	resetStringInfo(buffer);
	enlargeStringInfo(buffer,
					  (int) Min(((Size) length + MAX_CONVERSION_INPUT_LENGTH) * MAX_CONVERSION_GROWTH, PG_INT32_MAX));
}

/* Text that stands alone begins and ends in the encoding's initial state. */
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

static bool
apply_conversion(Conversion *conversion, char **text, int *length, bool alone)
{
	StringInfo result = &conversion->result;

	if (!OidIsValid(conversion->function) && conversion->handle == NULL)
		return true;
	make_room(result, *length);
	if (conversion->handle != NULL)
		return apply_iconv(conversion, text, length, alone);
	if (pg_do_encoding_conversion_buf(conversion->function, conversion->from, conversion->to, (unsigned char *) *text,
									  *length, (unsigned char *) result->data, result->maxlen, true) < *length)
		return false;
	*text = result->data;
	*length = (int) strlen(result->data);
	return true;
}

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

StringInfo
encoder_convert(Encoder *encoder, const char *text, int length)
{
	char *converted = unconstify(char *, text);

	if (!apply_conversion(&encoder->to_utf8, &converted, &length, false) ||
		!apply_conversion(&encoder->to_file, &converted, &length, false))
		return NULL;
	resetStringInfo(&encoder->result);
	appendBinaryStringInfo(&encoder->result, converted, length);
	return &encoder->result;
}

/* MERGED utf8.c: UTF-8 from a parser or another server, in the database's encoding. */

/* Returns the length of the character at the text's front. */
static int
append_unconverted(StringInfo out, FieldText text, Unconverted unconverted)
{
	const unsigned char *bytes = (const unsigned char *) text.data;
	int length = pg_encoding_verifymbchar(PG_UTF8, text.data, text.length);
	char mark[TRANSCODE_MARK_ROOM];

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
	appendBinaryStringInfo(out, mark, transcode_mark(text.data, length, mark));
	return length;
}

FieldText
utf8_to_database(FieldText text, Unconverted unconverted, bool *exact)
{
	int database = GetDatabaseEncoding();
	Oid function;
	StringInfoData out;

	if (likely(database == PG_UTF8 || database == PG_SQL_ASCII))
		return text;

	function = FindDefaultConversionProc(PG_UTF8, database);
	if (!OidIsValid(function))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("cannot convert from encoding \"UTF8\" to \"%s\"", GetDatabaseEncodingName()));

	initStringInfo(&out);
	while (text.length > 0)
	{
		unsigned char converted[1024];
		int used =
			pg_do_encoding_conversion_buf(function, PG_UTF8, database, (unsigned char *) unconstify(char *, text.data),
										  text.length, converted, sizeof(converted), true);

		CHECK_FOR_INTERRUPTS();
		if (used > 0)
			appendStringInfoString(&out, (const char *) converted);
		else
		{
			used = append_unconverted(&out, text, unconverted);
			if (exact != NULL)
				*exact = false;
		}
		text = (FieldText){text.data + used, text.length - used};
	}
	return (FieldText){out.data, out.len};
}
