/*
 * encoder.c
 *	  The reverse of encoding.c: by way of UTF-8, then PostgreSQL's conversion or iconv.
 *
 * Both put a substitute or a similar character in the place of some that an
 * encoding lacks, and do not say so.  Only converting the result back tells.
 */
#include "postgres.h"

#include <iconv.h>

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"

#include "io/encoder.h"
#include "io/transcode.h"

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
