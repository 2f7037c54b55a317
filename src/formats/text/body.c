/*
 * body.c
 *	  Skip a file's preamble, and hold back what may be its footer.
 *
 * A stream cannot be read from its end.  But the footer never begins before
 * the last "skip_footer" lines of the window, so all above those is body.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "core/columns.h"
#include "core/document.h"
#include "core/guard.h"
#include "formats/text/body.h"
#include "values/ascii.h"

/* MERGED body.c */

/* A file's lines end with CR if it has this many before any LF, or no LF in this many bytes. */
#define ENOUGH_CRS 1000
#define MAX_LINE_END_SAMPLE ((Size) 1024 * 1024)

/*
 * Does a CR alone end a line?  Only if no LF does.  An LF does not count inside
 * quotes, as part of LF CR, or at the file's end, where an editor may add one.
 */
static bool
lines_end_with_cr(Input *input, char quote)
{
	bool quoted = false;
	bool any_lf = false;
	bool any_cr = false;
	int ncrs = 0;

	for (Size i = 0; i < MAX_LINE_END_SAMPLE && ncrs < ENOUGH_CRS; i++)
	{
		const char *c;

		input_require(input, i + strlen("\n\r\r\n"));
		if (i >= input->length)
			break;
		c = input->data + i;

		/* The delimiter is not known yet, but no field begins after a letter or a digit. */
		if (*c == quote && quote != '\0')
			quoted = !quoted && (i == 0 || !(is_letter(c[-1]) || is_digit(c[-1])));
		else if (*c == '\r' && !is_line_break(c[1]) && i + 1 < input->length)
		{
			any_cr = true;
			ncrs += !quoted;
		}
		else if (*c == '\n' && i + 1 < input->length)
		{
			if (!quoted && (c[1] != '\r' || is_line_break(c[2])))
				return false;
			any_lf = true;
		}
	}
	return ncrs > 0 || (any_cr && !any_lf);
}

static const TextRequest *
settle_line_ends(const TextRequest *request)
{
	TextRequest *copy;
	TextOptions *options;

	if (request->options->record_length > 0 ||
		!lines_end_with_cr(request->input, request->input->has_quotes ? request->options->dialect.quote : '\0'))
		return request;

	reasons_add(request->reasons, "Lines end with a carriage return, because no line feed ends one.");
	options = memcpy(palloc(sizeof(TextOptions)), request->options, sizeof(TextOptions));
	options->dialect.cr_ends_lines = true;
	copy = memcpy(palloc(sizeof(TextRequest)), request, sizeof(TextRequest));
	copy->options = options;
	return copy;
}

bool
body_measure_line(const Body *body, Size offset, Size available, uint32 *text_length, uint32 *full_length)
{
	const Input *input = body->input;
	const char *text = input->data + offset;
	int64 record_length = body->request->options->record_length;
	int64 span;
	Size rest;

	if (record_length == 0)
		return csv_measure_line(&body->request->options->dialect, text, available, input->at_end, text_length,
								full_length);

	span = input_span(input, text, available, record_length);
	*text_length = *full_length = span >= 0 ? (Size) span : available;
	rest = input->length - offset - *text_length;
	if (!input->at_end)
		return span >= 0 && rest > strlen("\r\n");

	/* An editor or a transfer may have added a line end to the file. */
	if (rest > 0 && rest <= strlen("\r\n") && rest < (Size) record_length && is_line_break(text[*text_length]) &&
		is_line_break(input->data[input->length - 1]))
		*full_length += rest;
	return available > 0;
}

/* A spreadsheet saves an empty row as a line of delimiters, perhaps with quotes. */
static bool
is_blank_byte(const Body *body, char c)
{
	const CsvDialect *dialect = &body->request->options->dialect;

	if (is_space(c))
		return true;
	return body->input->has_quotes && c != '\0' &&
		   (c == dialect->quote || strchr(dialect->delimiter != NULL ? dialect->delimiter : ",;|", c) != NULL);
}

/* The offset of the window at which only blanks are left. */
static Size
find_final_blanks(const Body *body)
{
	Size end = body->input->length;

	while (end > 0 && is_blank_byte(body, body->input->data[end - 1]))
		end--;
	return end;
}

/* Pass over up to *count lines that begin before "end", and set it to how many there were; returns their bytes. */
static Size
pass_lines(const Body *body, Size end, int64 *count)
{
	Size offset = 0;
	int64 passed = 0;
	uint32 text_length;
	uint32 full_length;

	for (; passed < *count && offset < end &&
		   body_measure_line(body, offset, body->input->length - offset, &text_length, &full_length);
		 passed++)
		offset += full_length;
	*count = passed;
	return offset;
}

static int64
count_lines(const Body *body, Size end)
{
	int64 count = PG_INT64_MAX;

	pass_lines(body, end, &count);
	return count;
}

/* The offset of the window at which the footer would begin, if the file ended here. */
static Size
find_footer(const Body *body)
{
	const TextOptions *options = body->request->options;
	const char *data = body->input->data;
	Size start = find_final_blanks(body);

	/* Records without line ends can only be counted from the front. */
	if (options->record_length > 0)
	{
		int64 count = count_lines(body, start) - options->skip_footer;

		return pass_lines(body, start, &count);
	}
	for (int64 lines = options->skip_footer; lines > 0 && start > 0; lines--)
	{
		if (data[start - 1] == '\n')
			start--;
		if (start > 0 && data[start - 1] == '\r')
			start--;
		while (start > 0 && data[start - 1] != '\n' && !(data[start - 1] == '\r' && options->dialect.cr_ends_lines))
			start--;
	}
	return start;
}

/* Call this whenever the window has grown. */
static void
hold_footer(Body *body)
{
	if (body->request->options->skip_footer > 0)
		body->held = body->input->length - find_footer(body);
}

/* Report and consume the line at the front of that many bytes, if it is whole. */
static bool
take_line(Body *body, Size available, SkippedLineKind kind, int64 line)
{
	Input *input = body->input;
	uint32 text_length;
	uint32 full_length;

	CHECK_FOR_INTERRUPTS();
	if (!body_measure_line(body, 0, available, &text_length, &full_length))
		return false;
	report_skipped_line(body->request, kind, line, input->data, text_length);
	input_consume(input, full_length);
	return true;
}

int64
body_open(Body *body, const TextRequest *request)
{
	*body = (Body){.request = settle_line_ends(request), .input = request->input};
	hold_footer(body);
	return body_skip_lines(body, 1, request->options->skip);
}

int64
body_skip_lines(Body *body, int64 line, int64 count)
{
	while (count > 0)
	{
		if (take_line(body, body_length(body), SKIPPED_PREAMBLE, line))
		{
			line++;
			count--;
		}
		else if (!body_refill(body, line))
			break;
	}
	return line;
}

void
body_require(Body *body, Size length)
{
	input_require(body->input, length);
	hold_footer(body);
}

bool
body_refill(Body *body, int64 line)
{
	Input *input = body->input;

	if (body->request->options->skip_footer == 0)
		return input_refill(input, line);
	if (input->at_end)
		return false;

	/* The lines held back are no part of the record, and have their own limit. */
	input_check_length(input, body_length(body), line);
	if (body->held > max_footer_size(input))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("lines to hold back as the footer of file \"%s\" are too long, after line " INT64_FORMAT,
					   input->name, line - 1),
				errhint("Lower \"skip_footer\", or raise \"max_record_size\"."));
	body_require(body, 2 * input->length + 1);
	return true;
}

/*
 * Whoever counted the blank lines at the end into "skip_footer" would lose as
 * many records, so name the first line that their count would have kept.  Few
 * would give the option for blank lines alone.
 */
static void
report_uncounted_blanks(const Body *body, int64 line, int64 nlines, int64 nblanks)
{
	int64 wanted = body->request->options->skip_footer;
	Size offset = 0;
	uint32 text_length;
	uint32 full_length;

	for (int64 i = 0; i < Min(nlines, nlines + nblanks - wanted); i++, offset += full_length)
	{
		const char *text = body->input->data + offset;
		uint32 blanks = 0;

		body_measure_line(body, offset, body->input->length - offset, &text_length, &full_length);
		while (blanks < text_length && is_blank_byte(body, text[blanks]))
			blanks++;
		if (blanks == text_length)
			continue;
		ereport(nblanks < wanted ? WARNING : NOTICE,
				errmsg("footer of file \"%s\" includes line " INT64_FORMAT
					   ", because the blank lines at its end do not count",
					   body->input->name, line + i),
				errhint("If that line is a record, lower \"skip_footer\"."));
		return;
	}
}

void
body_finish(Body *body, int64 line)
{
	Input *input = body->input;
	int64 nlines = count_lines(body, find_final_blanks(body));

	Assert(body_length(body) == 0);
	body->held = 0;

	/* A reader that only looks at the file has no converter. */
	if (body->request->converter != NULL)
		report_uncounted_blanks(body, line, nlines, count_lines(body, input->length) - nlines);
	for (int64 i = 0; i < nlines; i++)
		take_line(body, input->length, SKIPPED_FOOTER, line + i);
	input_consume(input, input->length);
}

/* MERGED repeated_header.c: Recognize a header or a byte-order mark among the records, as in files joined end to end.
 *
 * Text columns would take it as data.  The parts of such a file may have been
 * saved by different programs, so case, quotes and byte-order marks do not count. */

#define NOT_DATA_HINT "If it is data, set \"header\" to false, and \"skip\" the lines above the first record."

static bool
is_wrapping(char c)
{
	return c == ' ' || c == '"';
}

/* After a byte-order mark, the scanner leaves a field's quotes in place. */
static FieldText
bare_name(FieldText field)
{
	int mark = sizeof(BYTE_ORDER_MARK) - 1;

	if (field.data == NULL)
		return (FieldText){"", 0};
	if (field.length >= mark && memcmp(field.data, BYTE_ORDER_MARK, mark) == 0)
		field = (FieldText){field.data + mark, field.length - mark};
	while (field.length > 0 && is_wrapping(field.data[0]))
		field = (FieldText){field.data + 1, field.length - 1};
	while (field.length > 0 && is_wrapping(field.data[field.length - 1]))
		field.length--;
	return field;
}

static void
add_name(HeaderNames *names, const char *text)
{
	FieldText name = bare_name(field_of_string(text));
	uint8 first = name.length > 0 ? name.data[0] : 0;

	names->names[names->count++] = name;
	names->may_start[pg_ascii_tolower(first)] = names->may_start[pg_ascii_toupper(first)] = true;
	names->may_start[(uint8) BYTE_ORDER_MARK[0]] = names->may_start[' '] = names->may_start['"'] = true;
}

void
header_names_init(HeaderNames *names, const TextRequest *request, const FieldText *header, int count)
{
	*names = (HeaderNames){.names = palloc(sizeof(FieldText) * count)};

	/* The first header may come too late to be found; but a lone name proves nothing. */
	if (header == NULL && (request->options->header == HEADER_ABSENT || count == 1 || count != request->columns->natts))
		return;
	for (int i = 0; i < count; i++)
		add_name(names, header != NULL ? pnstrdup(header[i].data, header[i].length) : column_name(request->columns, i));
}

Jsonb *
header_names_save(const HeaderNames *names)
{
	List *saved = NIL;

	for (int i = 0; i < names->count; i++)
		saved = lappend(saved, doc_string(pnstrdup(names->names[i].data, names->names[i].length)));
	return doc_array(saved);
}

void
header_names_restore(HeaderNames *names, Jsonb *saved)
{
	List *elements = doc_elements(saved);
	ListCell *cell;

	*names = (HeaderNames){.names = palloc(sizeof(FieldText) * list_length(elements))};
	foreach(cell, elements)
		add_name(names, doc_text(lfirst(cell)));
}

static bool
same_name(FieldText a, FieldText b)
{
	a = bare_name(a);
	b = bare_name(b);
	return a.length == b.length && pg_strncasecmp(a.data, b.data, a.length) == 0;
}

static bool
has_every_name(const FieldText *fields, const FieldText *wanted, int count)
{
	for (int i = 0; i < count; i++)
	{
		int tried = 0;

		while (tried < count && !same_name(wanted[i], fields[(i + tried) % count]))
			tried++;
		if (tried == count)
			return false;
	}
	return true;
}

static bool
is_header(const HeaderNames *names, const FieldText *fields)
{
	FieldText word = bare_name(fields[0]);

	/* One word is weak evidence, so there its case counts. */
	if (names->count == 1)
		return fields_are_same(word, names->names[0]);
	return has_every_name(names->names, fields, names->count) && has_every_name(fields, names->names, names->count);
}

SluiceError *
header_names_compare(const HeaderNames *names, const FieldText *fields, const Input *input, int64 line)
{
	SluiceError *error;

	if (!is_header(names, fields))
		return NULL;
	for (int i = 0; input != NULL && i < names->count; i++)
	{
		if (!same_name(fields[i], names->names[i]))
			ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("line " INT64_FORMAT " of file \"%s\" is a header with the columns in another order", line,
						   input->name),
					errhint("Split the file at that line. " NOT_DATA_HINT));
	}
	error = error_make(ERRCODE_BAD_COPY_FILE_FORMAT, "record repeats the header");
	error->hint = NOT_DATA_HINT;
	return error;
}

SluiceError *
byte_order_mark_error(void)
{
	SluiceError *error = error_make(ERRCODE_BAD_COPY_FILE_FORMAT, "record begins with a byte-order mark");

	error->hint = "If files were joined end to end, read them with a glob instead.";
	return error;
}
