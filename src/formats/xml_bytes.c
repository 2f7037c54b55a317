/*
 * xml_bytes.c
 *	  Carry bytes that XML does not allow through the parser, to their record.
 *
 * libxml2 gives up on a document at its first invalid byte or control
 * character.  So that it spoils only its own record, each such byte reaches the
 * parser as U+EFFFE and two hexadecimal digits.  Unicode reserves that code
 * point for a program's internal use, and XML allows it even in names.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "core/error.h"
#include "formats/utf8.h"
#include "formats/xml_bytes.h"
#include "io/filter.h"
#include "io/transcode.h"

#define ESCAPE "\xF3\xAF\xBF\xBE"
#define ESCAPE_LENGTH 4
#define ESCAPED_BYTE_LENGTH (ESCAPE_LENGTH + 2)

/* Judging a short piece at a time keeps the work small for each of many invalid bytes. */
#define PIECE_SIZE 512

typedef struct Escaper
{
	Filter filter;
	Size allowed; /* bytes at the filter's front that are known to be so */

	/* The escapes for one invalid character, and how much of them has been read. */
	char escapes[TRANSCODE_MARK_ROOM * ESCAPED_BYTE_LENGTH];
	Size length;
	Size position;
} Escaper;

/* The length of the front of the text that consists of whole characters which XML allows. */
static Size
allowed_length(const char *text, Size length)
{
	length = pg_encoding_verifymbstr(PG_UTF8, text, (int) length);
	for (Size i = 0; i < length; i++)
	{
		unsigned char c = text[i];

		if (unlikely(c < ' ') && c != '\n' && c != '\t' && c != '\r')
			return i;
		if (unlikely(c == 0xEF) && utf8_to_unicode((const unsigned char *) text + i) >= 0xFFFE)
			return i;
	}
	return length;
}

/* Escape the first byte, or all of a transcoder's mark, whose "<" would open a tag. */
static void
escape_front(Escaper *escaper)
{
	Filter *filter = &escaper->filter;
	int count = *filter->next == '\0' ? encoding_mark_length(filter->next, filter->available) : 1;

	escaper->position = escaper->length = 0;
	for (int i = 0; i < count; i++)
	{
		memcpy(escaper->escapes + escaper->length, ESCAPE, ESCAPE_LENGTH);
		hex_encode(filter->next + i, 1, escaper->escapes + escaper->length + ESCAPE_LENGTH);
		escaper->length += ESCAPED_BYTE_LENGTH;
	}
	filter_consume(filter, count);
}

static Size
escaper_read(Stream *stream, char *buffer, Size size)
{
	Escaper *escaper = (Escaper *) stream;
	Filter *filter = &escaper->filter;

	if (escaper->allowed == 0 && escaper->position == escaper->length)
	{
		filter_require(filter, TRANSCODE_MARK_ROOM);
		escaper->allowed = allowed_length(filter->next, Min(filter->available, PIECE_SIZE));
		if (escaper->allowed == 0 && filter->available > 0)
			escape_front(escaper);
	}
	if (escaper->position < escaper->length)
	{
		size = Min(size, escaper->length - escaper->position);
		memcpy(buffer, escaper->escapes + escaper->position, size);
		escaper->position += size;
		return size;
	}
	size = Min(size, escaper->allowed);
	memcpy(buffer, filter->next, size);
	filter_consume(filter, size);
	escaper->allowed -= size;
	return size;
}

Stream *
xml_escape_invalid_bytes(Stream *source)
{
	return filter_create(sizeof(Escaper), source, escaper_read);
}

/* The first escape in the text, or NULL. */
static const char *
find_escape(FieldText text)
{
	const char *end = text.data + text.length;

	for (const char *p = text.data; (p = memchr(p, ESCAPE[0], end - p)) != NULL && end - p >= ESCAPED_BYTE_LENGTH; p++)
	{
		if (memcmp(p, ESCAPE, ESCAPE_LENGTH) == 0 && isxdigit((unsigned char) p[ESCAPE_LENGTH]) &&
			isxdigit((unsigned char) p[ESCAPE_LENGTH + 1]))
			return p;
	}
	return NULL;
}

bool
xml_has_invalid_bytes(FieldText text)
{
	return find_escape(text) != NULL;
}

static void
append_converted(StringInfo out, FieldText text)
{
	FieldText converted = utf8_to_database(text, UNCONVERTED_REFERENCE, NULL);

	appendBinaryStringInfo(out, converted.data, converted.length);
	if (converted.data != text.data)
		pfree(unconstify(char *, converted.data));
}

SluiceError *
xml_restore_bytes(const Input *input, FieldText markup, FieldText *raw)
{
	const char *escape = find_escape(markup);
	StringInfoData out;
	SluiceError *error;
	char first;

	if (likely(escape == NULL))
	{
		*raw = utf8_to_database(markup, UNCONVERTED_REFERENCE, NULL);
		return NULL;
	}

	initStringInfo(&out);
	hex_decode(escape + ESCAPE_LENGTH, 2, &first);
	for (; escape != NULL; escape = find_escape(markup))
	{
		int before = (int) (escape - markup.data);
		char byte;

		CHECK_FOR_INTERRUPTS();
		append_converted(&out, (FieldText){markup.data, before});
		hex_decode(escape + ESCAPE_LENGTH, 2, &byte);
		appendStringInfoChar(&out, byte);
		markup = (FieldText){escape + ESCAPED_BYTE_LENGTH, markup.length - before - ESCAPED_BYTE_LENGTH};
	}
	append_converted(&out, markup);

	*raw = (FieldText){out.data, out.len};
	error = input_check_text(input, out.data, out.len);
	return error != NULL ? error
						 : error_make(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, "byte 0x%02x is not allowed in XML",
									  (unsigned char) first);
}
