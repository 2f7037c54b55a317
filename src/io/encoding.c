/*
 * encoding.c
 *	  Choose the conversions that a file needs, and judge the text they give.
 *
 * Text in the database's encoding passes untouched.  Any other goes by way of
 * UTF-8, with PostgreSQL's conversion if it knows the name, so that the result
 * is COPY's, and otherwise with iconv.
 */
#include "postgres.h"

#include "core/error.h"
#include "io/encoding.h"
#include "io/transcode.h"
#include "mb/pg_wchar.h"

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
