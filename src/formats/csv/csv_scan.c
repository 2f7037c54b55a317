/*
 * csv_scan.c
 *	  The portable scanner for delimited text, which defines the record rules.
 *
 * csv_scan_simd.c takes the ordinary records, and leaves the rest to this one.
 * Neither keeps a partial record: one that the data cuts short is scanned
 * afresh when there is more.
 */
#include "postgres.h"

#include "formats/csv/csv_scan.h"
#include "values/ascii.h"

/* How the scan of a field, and so perhaps of its record, came to an end. */
typedef enum CsvStop
{
	STOP_DELIMITER,
	STOP_LINE_END, /* or the end of the input */
	STOP_NEED_DATA,
	STOP_TEXT_AFTER_QUOTE,
	STOP_OPEN_QUOTE,
} CsvStop;

/* A position in the record that is being scanned. */
typedef struct CsvCursor
{
	const CsvScanner *scanner;
	const char *data;
	const char *next;
	const char *end;
	bool at_end;
	int64 line;
} CsvCursor;

static inline bool
starts_with(const char *text, const char *end, const char *prefix, uint32 length)
{
	return end - text >= length && *text == *prefix && (length == 1 || memcmp(text, prefix, length) == 0);
}

static inline bool
at_delimiter(const CsvCursor *cursor)
{
	return starts_with(cursor->next, cursor->end, cursor->scanner->dialect.delimiter,
					   cursor->scanner->delimiter_length);
}

/* Does an escape begin here, so that the second byte stands for itself? */
static inline bool
at_escape(const CsvDialect *dialect, const char *text, const char *end)
{
	return *text == dialect->escape && end - text > 1 && (text[1] == dialect->quote || text[1] == dialect->escape);
}

static inline void
skip_blanks(CsvCursor *cursor)
{
	if (!cursor->scanner->dialect.trim)
		return;
	while (cursor->next < cursor->end && csv_is_blank(*cursor->next) && !at_delimiter(cursor))
		cursor->next++;
}

/*
 * Does a line end begin at this line break?  If not, step over the CRs, which
 * are data.  CRs that the data cuts short are taken for a line end, which
 * csv_measure_line() then finds to be incomplete.
 */
static inline bool
ends_line(const CsvDialect *dialect, const char **text, const char *end)
{
	const char *after = *text;

	if (dialect->cr_ends_lines)
		return true;
	while (after < end && *after == '\r')
		after++;
	if (after == end || *after == '\n')
		return true;
	*text = after;
	return false;
}

/* See what follows a field, and step over it if it is a delimiter. */
static inline CsvStop
end_field(CsvCursor *cursor)
{
	uint32 delimiter_length = cursor->scanner->delimiter_length;

	if (at_delimiter(cursor))
	{
		cursor->next += delimiter_length;
		return STOP_DELIMITER;
	}
	if (cursor->next < cursor->end && is_line_break(*cursor->next))
		return ends_line(&cursor->scanner->dialect, &cursor->next, cursor->end) ? STOP_LINE_END : STOP_TEXT_AFTER_QUOTE;
	if (cursor->end - cursor->next < delimiter_length && !cursor->at_end)
		return STOP_NEED_DATA;
	return cursor->next == cursor->end ? STOP_LINE_END : STOP_TEXT_AFTER_QUOTE;
}

static inline CsvStop
scan_unquoted(CsvCursor *cursor, CsvField *field)
{
	const bool *may_end_field = cursor->scanner->may_end_field;
	const char *start = cursor->next;
	const char *stop;

	for (;;)
	{
		while (cursor->next < cursor->end && !may_end_field[(uint8) *cursor->next])
			cursor->next++;
		if (cursor->next == cursor->end || at_delimiter(cursor))
			break;
		if (!is_line_break(*cursor->next))
			cursor->next++;
		else if (ends_line(&cursor->scanner->dialect, &cursor->next, cursor->end))
			break;
	}

	stop = cursor->next;
	while (cursor->scanner->dialect.trim && stop > start && csv_is_blank(stop[-1]))
		stop--;
	*field = (CsvField){.start = start - cursor->data, .length = stop - start};
	return end_field(cursor);
}

/* Scan a field from its opening quote.  After STOP_OPEN_QUOTE, the cursor's line is still that of the quote. */
static inline CsvStop
scan_quoted(CsvCursor *cursor, CsvField *field)
{
	const CsvDialect *dialect = &cursor->scanner->dialect;
	const char *start = cursor->next + 1;
	int64 line = cursor->line;
	bool escaped = false;

	for (const char *p = start; p < cursor->end; p++)
	{
		if (at_escape(dialect, p, cursor->end))
		{
			escaped = true;
			p++;
		}
		else if (*p == dialect->quote)
		{
			*field = (CsvField){.start = start - cursor->data, .length = p - start, .quoted = true, .escaped = escaped};
			cursor->next = p + 1;
			cursor->line = line;
			skip_blanks(cursor);
			return end_field(cursor);
		}
		else if (dialect->cr_ends_lines ? *p == '\r' || (*p == '\n' && p[-1] != '\r') : *p == '\n')
		{
			/*
			 * A rejected record was inside quotes at this very line break, so
			 * this one would go the same way to the same stray text.  Walking
			 * there again for each line would take quadratic time.
			 */
			if (line < cursor->scanner->stray_line)
				return STOP_TEXT_AFTER_QUOTE;
			line++;
		}
	}
	return cursor->at_end ? STOP_OPEN_QUOTE : STOP_NEED_DATA;
}

/*
 * Programs write ="00123" to keep a spreadsheet from taking text for a number.
 * If the text begins with such a formula, return its length, and otherwise 0.
 */
static inline Size
measure_formula(const CsvDialect *dialect, const char *text, const char *end)
{
	const char *close;

	if (!starts_with(text, end, "=\"", 2) || dialect->quote != '"' || dialect->keep_formulas)
		return 0;
	close = text + 2;
	while (close < end && *close != '"' && !is_line_break(*close))
		close++;
	return close < end && *close == '"' ? close + 1 - text : 0;
}

/* A field that is such a formula and no more counts as quoted. */
static inline CsvStop
scan_formula_or_unquoted(CsvCursor *cursor, CsvField *field)
{
	const char *start = cursor->next;
	Size length = measure_formula(&cursor->scanner->dialect, start, cursor->end);

	if (unlikely(length > 0) && !at_delimiter(cursor))
	{
		CsvStop stop;

		*field = (CsvField){.start = start + 2 - cursor->data, .length = length - 3, .quoted = true};
		cursor->next += length;
		skip_blanks(cursor);
		stop = end_field(cursor);
		if (stop != STOP_TEXT_AFTER_QUOTE)
			return stop;
		cursor->next = start;
	}
	return scan_unquoted(cursor, field);
}

/* Fields beyond CSV_MAX_FIELDS are counted, but not stored. */
static inline CsvStop
scan_fields(CsvCursor *cursor, CsvField *fields, int *nfields)
{
	char quote = cursor->scanner->dialect.quote;
	CsvStop stop;

	do
	{
		CsvField field = {0};

		skip_blanks(cursor);
		if (quote != '\0' && cursor->next < cursor->end && *cursor->next == quote)
			stop = scan_quoted(cursor, &field);
		else
			stop = scan_formula_or_unquoted(cursor, &field);
		if (*nfields < CSV_MAX_FIELDS)
			fields[*nfields] = field;
		(*nfields)++;
	} while (stop == STOP_DELIMITER);
	return stop;
}

/* Add the next record to the chunk.  Returns false if the data does not hold all of it. */
static bool
scan_record(CsvScanner *scanner, uint32 length, bool at_end, CsvChunk *chunk)
{
	const char *start = chunk->data + chunk->consumed;
	CsvCursor cursor = {scanner, chunk->data, start, chunk->data + length, at_end, scanner->line};
	CsvRecord record = {.line = scanner->line, .start = chunk->consumed, .first_field = chunk->nfields};
	CsvField *fields = chunk->fields + chunk->nfields;
	int nfields = 0;
	int64 stray_line = scanner->stray_line;
	uint32 rest = 0;
	uint32 rest_with_line_end = 0;

	if (scanner->comment_length > 0 &&
		starts_with(start, cursor.end, scanner->dialect.comment, scanner->comment_length))
		record.status = CSV_COMMENT;
	else
	{
		switch (scan_fields(&cursor, fields, &nfields))
		{
			case STOP_LINE_END:
				if (nfields > CSV_MAX_FIELDS)
					record.status = CSV_TOO_MANY_FIELDS;
				else
				{
					record.status = csv_split_status(fields, nfields);
					record.nfields = nfields;
				}
				break;
			case STOP_TEXT_AFTER_QUOTE:
				record.status = CSV_TEXT_AFTER_QUOTE;
				stray_line = Max(stray_line, cursor.line);
				cursor.next = start;
				cursor.line = record.line;
				break;
			case STOP_OPEN_QUOTE:
				record.status = CSV_OPEN_QUOTE;
				record.line = cursor.line;
				cursor.next = cursor.end;
				break;
			default:
				return false;
		}
	}

	/* Whatever it is, it runs to the end of the cursor's line. */
	if (cursor.next < cursor.end &&
		!csv_measure_line(&scanner->dialect, cursor.next, cursor.end - cursor.next, at_end, &rest, &rest_with_line_end))
		return false;
	record.length = cursor.next - start + rest;
	record.ascii = is_plain_ascii(start, record.length);

	chunk->records[chunk->nrecords++] = record;
	chunk->nfields += record.nfields;
	chunk->consumed += cursor.next - start + rest_with_line_end;
	scanner->line = cursor.line + 1;
	scanner->stray_line = stray_line;
	return true;
}

static inline bool
wants_more(const CsvChunk *chunk, Size length, int max_records)
{
	return chunk->consumed < length && chunk->nrecords < max_records && chunk->nfields <= CSV_LAST_FIRST_FIELD;
}

void
csv_scanner_init(CsvScanner *scanner, const CsvDialect *dialect, int64 first_line)
{
	*scanner = (CsvScanner){
		.line = first_line,
		.method = csv_best_method(),
		.dialect = *dialect,
		.delimiter_length = strlen(dialect->delimiter),
		.comment_length = dialect->comment ? strlen(dialect->comment) : 0,
		.may_end_field = {['\n'] = true, ['\r'] = true},
	};
	scanner->may_end_field[(uint8) dialect->delimiter[0]] = true;
}

/*
 * Find up to max_records whole records at the front of the data, which must
 * be under 1 GB; "at_end" says that nothing follows it.  The next call starts
 * after the bytes consumed.  Finding none means that more data is needed or,
 * at the end, that none is left.
 */
void
csv_scan(CsvScanner *scanner, const char *data, Size length, bool at_end, int max_records, CsvChunk *chunk)
{
	chunk->data = data;
	chunk->consumed = 0;
	chunk->nrecords = 0;
	chunk->nfields = 0;
	max_records = Min(max_records, CSV_CHUNK_RECORDS);

	do
	{
		if (scanner->delimiter_length == 1)
			csv_scan_simd(scanner, length, max_records, chunk);
	} while (wants_more(chunk, length, max_records) && scan_record(scanner, length, at_end, chunk));
}

/*
 * Measure the physical line at the front of the data, without and with its
 * line end.  Returns false if more data is needed or none is left.
 *
 * An LF always ends a line, as does the end of the input.  The CRs directly
 * before either belong to the line end.
 */
bool
csv_measure_line(const CsvDialect *dialect, const char *data, Size length, bool at_end, uint32 *text_length,
				 uint32 *full_length)
{
	Size i = 0;

	if (dialect->cr_ends_lines)
	{
		while (i < length && !is_line_break(data[i]))
			i++;
		*text_length = i;
		if (i < length && data[i] == '\r')
			i++;
	}
	else
	{
		const char *lf = memchr(data, '\n', length);

		*text_length = i = lf != NULL ? (Size) (lf - data) : length;
		while (*text_length > 0 && data[*text_length - 1] == '\r')
			(*text_length)--;
	}

	if (i == length && (!at_end || length == 0))
		return false;
	if (i < length && data[i] == '\n')
		i++;
	*full_length = i;
	return true;
}

/* Copy an escaped field's value to "out", and return its length, which is at most "length". */
Size
csv_unescape(const CsvDialect *dialect, const char *text, Size length, char *out)
{
	const char *end = text + length;
	char *next = out;

	while (text < end)
	{
		if (at_escape(dialect, text, end))
			text++;
		*next++ = *text++;
	}
	length = next - out;
	if (unlikely(length > 0 && measure_formula(dialect, out, next) == length))
	{
		length -= 3;
		memmove(out, out + 2, length);
	}
	return length;
}
