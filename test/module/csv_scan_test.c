/*
 * csv_scan_test.c
 *	  Show what the scanner finds, and hold its methods equal to one another.
 */
#include "postgres.h"

#include <limits.h>

#include "common/pg_prng.h"
#include "fmgr.h"
#include "compat.h"
#include "formats/csv/csv_scan.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"

/* Bytes after the data, which would change the result if they were used. */
#define POISON "\n\",\"\\\n"

static const char *const status_names[] = {"ok",		"blank", "comment", "text after quote", "too many fields",
										   "open quote"};

static CsvChunk chunk;

static void
describe_field(StringInfo out, const CsvDialect *dialect, const CsvField *field)
{
	const char *text = chunk.data + field->start;

	appendStringInfoString(out, field->quoted ? " {" : " [");
	if (field->escaped)
	{
		enlargeStringInfo(out, field->length);
		out->len += csv_unescape(dialect, text, field->length, out->data + out->len);
	}
	else
		appendBinaryStringInfo(out, text, field->length);
	appendStringInfoChar(out, field->quoted ? '}' : ']');
}

/* Describe the chunk, whose data began at this offset of the whole text. */
static void
describe_chunk(StringInfo out, const CsvDialect *dialect, Size offset)
{
	for (const CsvRecord *record = chunk.records; record < chunk.records + chunk.nrecords; record++)
	{
		appendStringInfo(out, "line %d at %d+%d %s%s", (int) record->line, (int) (offset + record->start),
						 (int) record->length, status_names[record->status], record->ascii ? "" : ", not ASCII");
		for (int i = 0; i < record->nfields; i++)
			describe_field(out, dialect, &chunk.fields[record->first_field + i]);
		appendStringInfoChar(out, '\n');
	}
}

/* Scan a copy of the text from "start" to "stop", and return how far that got. */
static int
scan_part(StringInfo out, CsvScanner *scanner, const StringInfoData *text, int start, int stop, bool at_end,
		  int max_records)
{
	char *copy = palloc(stop + sizeof(POISON));

	memcpy(copy, text->data, stop);
	memcpy(copy + stop, POISON, sizeof(POISON));
	do
	{
		CHECK_FOR_INTERRUPTS();
		csv_scan(scanner, copy + start, stop - start, at_end, max_records, &chunk);
		describe_chunk(out, &scanner->dialect, start);
		start += chunk.consumed;
	} while (chunk.nrecords > 0);
	pfree(copy);
	return start;
}

/* The plainest way: a new scalar scanner for each record, so nothing is remembered. */
static void
scan_plainly(StringInfo out, const CsvDialect *dialect, const StringInfoData *text)
{
	CsvScanner scanner = {.line = 1};

	for (int start = 0; start < text->len; start += chunk.consumed)
	{
		csv_scanner_init(&scanner, dialect, scanner.line);
		scanner.method = CSV_SCALAR;
		csv_scan(&scanner, text->data + start, text->len - start, true, 1, &chunk);
		if (chunk.nrecords != 1)
			elog(ERROR, "no record at offset %d", start);
		describe_chunk(out, dialect, start);
	}
}

static int
random_below(pg_prng_state *random, int limit)
{
	return (int) pg_prng_uint64_range(random, 0, limit - 1);
}

static CsvDialect
random_dialect(pg_prng_state *random)
{
	static const char *const delimiters[] = {",", ",", ",", ";", "\t", " ", "\xA7", "||", ", ", "aab"};
	static const char *const comments[] = {NULL, NULL, "#", "//"};
	static const char quotes[] = {'"', '"', '"', '"', '\'', '\0'};
	CsvDialect dialect = {0};

	dialect.delimiter = delimiters[random_below(random, lengthof(delimiters))];
	dialect.comment = comments[random_below(random, lengthof(comments))];
	dialect.quote = quotes[random_below(random, lengthof(quotes))];
	dialect.escape = random_below(random, 4) == 0 ? '\\' : dialect.quote;
	dialect.trim = random_below(random, 4) == 0;
	dialect.cr_ends_lines = random_below(random, 3) == 0;
	return dialect;
}

static void
append_odd_byte(StringInfo text, pg_prng_state *random)
{
	static const char odd[] = "\"\"\"',;| \t\\#/ab\r\n\n\xC3\0";

	appendStringInfoChar(text, odd[random_below(random, sizeof(odd) - 1)]);
}

/* A field that is well formed, but for an odd byte at one place in "rarity". */
static void
append_field(StringInfo text, pg_prng_state *random, const CsvDialect *dialect, int rarity)
{
	bool quoted = dialect->quote != '\0' && random_below(random, 3) == 0;
	int length = random_below(random, random_below(random, 8) == 0 ? 140 : 8);

	if (quoted && random_below(random, 20) == 0)
		appendStringInfoChar(text, '=');
	if (quoted)
		appendStringInfoChar(text, dialect->quote);
	for (int i = 0; i < length; i++)
	{
		if (random_below(random, rarity) == 0)
			append_odd_byte(text, random);
		else if (quoted && random_below(random, 12) == 0)
			appendStringInfo(text, "%c%c", dialect->escape, dialect->quote);
		else if (quoted && random_below(random, 12) == 0)
			appendStringInfoString(text, dialect->delimiter);
		else
			appendStringInfoChar(text, "xyz "[random_below(random, 4)]);
	}
	if (quoted)
		appendStringInfoChar(text, dialect->quote);
	if (random_below(random, rarity) == 0)
		append_odd_byte(text, random);
}

static void
make_text(StringInfo text, pg_prng_state *random, const CsvDialect *dialect)
{
	static const char *const line_ends[] = {"\n", "\r\n", "\r", "\r\r\n"};
	int rarity = 2 << random_below(random, 9);
	int length = random_below(random, 500);

	while (text->len < length)
	{
		append_field(text, random, dialect, rarity);
		if (random_below(random, 5) == 0)
			appendStringInfoString(text, line_ends[random_below(random, lengthof(line_ends))]);
		else if (text->len < length)
			appendStringInfoString(text, dialect->delimiter);
	}
}

/* Raise an error unless each method agrees with the plain one when the data is cut here. */
static void
check_cut(const CsvDialect *dialect, const StringInfoData *text, int cut, const StringInfoData *expected)
{
	CsvScanner initial;

	csv_scanner_init(&initial, dialect, 1);
	for (CsvMethod method = CSV_SCALAR; method <= initial.method; method++)
	{
		CsvScanner scanner = initial;
		int max_records = cut % 2 ? CSV_CHUNK_RECORDS : 1 + cut % 3;
		StringInfoData found;
		int start;

		scanner.method = method;
		initStringInfo(&found);
		start = scan_part(&found, &scanner, text, 0, cut, false, max_records);
		scan_part(&found, &scanner, text, start, text->len, true, max_records);
		if (found.len != expected->len || memcmp(found.data, expected->data, found.len) != 0)
			elog(ERROR, "method %d differs when cut at %d: expected\n%s\nfound\n%s", method, cut, expected->data,
				 found.data);
		pfree(found.data);
	}
}

PG_FUNCTION_INFO_V1(csv_scan_agrees);
PG_FUNCTION_INFO_V1(csv_scan_describe);
PG_FUNCTION_INFO_V1(fuzz_csv_scan);

/* csv_scan_agrees(seed int, every_cut bool): check one random text, and describe it. */
Datum
csv_scan_agrees(PG_FUNCTION_ARGS)
{
	pg_prng_state random;
	CsvDialect dialect;
	StringInfoData text;
	StringInfoData expected;

	pg_prng_seed(&random, PG_GETARG_INT32(0));
	dialect = random_dialect(&random);
	initStringInfo(&text);
	make_text(&text, &random, &dialect);
	initStringInfo(&expected);
	scan_plainly(&expected, &dialect, &text);

	for (int cut = PG_GETARG_BOOL(1) ? 0 : text.len; cut <= text.len; cut++)
		check_cut(&dialect, &text, cut, &expected);
	PG_RETURN_BYTEA_P(cstring_to_text_with_len(expected.data, expected.len));
}

/* csv_scan_describe(text, delimiter, quote, escape, comment, trim): a line for each record. */
Datum
csv_scan_describe(PG_FUNCTION_ARGS)
{
	char *comment = text_to_cstring(PG_GETARG_TEXT_PP(4));
	CsvDialect dialect = {
		.delimiter = text_to_cstring(PG_GETARG_TEXT_PP(1)),
		.quote = PG_GETARG_CHAR(2),
		.escape = PG_GETARG_CHAR(3),
		.comment = comment[0] != '\0' ? comment : NULL,
		.trim = PG_GETARG_BOOL(5),
	};
	CsvScanner scanner;
	StringInfoData data;
	StringInfoData found;

	initStringInfo(&data);
	appendStringInfoString(&data, text_to_cstring(PG_GETARG_TEXT_PP(0)));
	initStringInfo(&found);
	csv_scanner_init(&scanner, &dialect, 1);
	scan_part(&found, &scanner, &data, 0, data.len, true, CSV_CHUNK_RECORDS);
	PG_RETURN_TEXT_P(cstring_to_text_with_len(found.data, Max(found.len - 1, 0)));
}

/* fuzz_csv_scan(input bytea): the first byte chooses a dialect, the second says where to cut, and the text follows. */
Datum
fuzz_csv_scan(PG_FUNCTION_ARGS)
{
	bytea *input = PG_GETARG_BYTEA_PP(0);
	const uint8 *choices = (const uint8 *) VARDATA_ANY(input);
	StringInfoData text = {.len = (int) VARSIZE_ANY_EXHDR(input) - 2};
	StringInfoData expected;
	pg_prng_state random;
	CsvDialect dialect;
	CsvScanner scanner;

	if (text.len < 0)
		PG_RETURN_VOID();
	text.data = VARDATA_ANY(input) + 2;
	pg_prng_seed(&random, choices[0]);
	dialect = random_dialect(&random);
	initStringInfo(&expected);
	scan_plainly(&expected, &dialect, &text);
	check_cut(&dialect, &text, text.len * choices[1] / UCHAR_MAX, &expected);

	/* That scanned copies with bytes after them.  ASan guards the end of the original. */
	csv_scanner_init(&scanner, &dialect, 1);
	csv_scan(&scanner, text.data, text.len, choices[1] % 2 == 0, CSV_CHUNK_RECORDS, &chunk);
	PG_RETURN_VOID();
}
