/*
 * utf8.c
 *	  UTF-8 from a parser or another server, in the database's encoding.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "formats/utf8.h"
#include "io/transcode.h"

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
