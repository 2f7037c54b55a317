/*
 * json_recognize.c
 *	  Tell from the start of a file whether it is JSON, and whether it has a record on each line.
 *
 * Any text can be read as delimited text, so that needs no evidence.  JSON does:
 * a first brace is not enough, the start of the file has to parse.
 */
#include "postgres.h"

#include "formats/csv/csv_format.h"
#include "formats/json/json_format.h"

#define SAMPLE_LINES 100

static const char *
end_of_line(const char *p, const char *end)
{
	while (p < end && !is_line_break(*p))
		p++;
	return p;
}

/* Does it begin like {"a": or [{"a":, as hardly anything but JSON does? */
static bool
opens_object(const char *p, const char *end)
{
	JsonScan scan = {.end = end};
	FieldText name;

	if (*p == '[')
		p = json_skip_space(&scan, p + 1);
	return *p == '{' && json_skip_name(&scan, json_skip_space(&scan, p + 1), &name) != NULL;
}

/* Did a scan fail only because the window ends before the file does? */
static bool
is_cut_short(const Input *input, const JsonScan *scan)
{
	return !input->at_end && scan->end - scan->fault <= JSON_LONGEST_TOKEN;
}

/*
 * Is the text JSON that cannot be read a line at a time?  Then it is valid as
 * far as it goes, and some value spans lines or shares one.
 */
static bool
is_json_across_lines(const Input *input, const char *start)
{
	JsonScan scan = {.end = input->data + input->length};
	bool crosses_lines = false;

	for (const char *p = start; p < scan.end;)
	{
		const char *after;
		const char *next;

		if (*p != '{' && (*p != '[' || p != start))
			return false;
		after = json_skip_value(&scan, p, 0);
		if (after == NULL)
			return is_cut_short(input, &scan) && (crosses_lines || end_of_line(p, scan.fault) < scan.fault);
		next = json_skip_space(&scan, after);
		crosses_lines |= end_of_line(p, after) < after || (next < scan.end && end_of_line(after, next) == next);
		p = next;
	}
	return crosses_lines;
}

typedef enum LineKind
{
	LINE_OBJECT,
	LINE_ARRAY,
	LINE_UNCERTAIN, /* a broken object, or something like [1] that could as well be one field */
	LINE_OTHER,
} LineKind;

static LineKind
kind_of_line(const char *p, const char *end)
{
	JsonScan scan = {.end = end};
	const char *after = *p == '{' || *p == '[' ? json_skip_value(&scan, p, 0) : NULL;

	if (after != NULL && json_skip_space(&scan, after) == end)
	{
		if (*p == '{')
			return LINE_OBJECT;
		return opens_object(p, end) || memchr(p, ',', end - p) != NULL ? LINE_ARRAY : LINE_UNCERTAIN;
	}
	if (after != NULL || !opens_object(p, end))
		return LINE_OTHER;

	/* Some programs write NaN, which spoils a record but leaves no doubt about the format. */
	return *p == '{' && end[-1] == '}' ? LINE_OBJECT : LINE_UNCERTAIN;
}

/* Is the line an object with names, perhaps followed by a comma?  No header looks like that. */
static bool
is_object_line(const char *p, const char *end)
{
	JsonScan scan = {.end = end};
	const char *after = *p == '{' && opens_object(p, end) ? json_skip_value(&scan, p, 0) : NULL;

	return after != NULL && json_skip_space(&scan, after + (after < end && *after == ',')) == end;
}

/*
 * Are there several lines, and most of them JSON?  A log may have other lines
 * among its records, even the first.  In a file that is named as delimited text,
 * such a first line is the header of a column of JSON.
 */
static bool
is_json_lines(const Input *input, const char *p)
{
	JsonScan scan = {.end = input->data + input->length};
	int counts[LINE_OTHER + 1] = {0};
	LineKind first = LINE_OTHER;
	int nlines = 0;
	const char *first_end = end_of_line(p, scan.end);
	bool named_csv = format_of_path(input->name) == &csv_format;

	/* Stack traces may outnumber the records of a log. */
	if (!named_csv && is_object_line(p, first_end) && json_skip_space(&scan, first_end) < scan.end)
		return true;

	while (p < scan.end && nlines < SAMPLE_LINES)
	{
		const char *end = end_of_line(p, scan.end);
		LineKind kind = end < scan.end || input->at_end ? kind_of_line(p, end) : LINE_UNCERTAIN;

		if (nlines++ == 0)
			first = kind;
		if (first == LINE_OTHER && named_csv)
			return false;
		counts[kind]++;
		p = json_skip_space(&scan, end);
	}
	if (first == LINE_OTHER)
		return counts[LINE_OBJECT] > counts[LINE_OTHER];
	return nlines > 1 && counts[LINE_OBJECT] + counts[LINE_ARRAY] + (first == LINE_OBJECT) >
							 counts[LINE_OTHER] + (first == LINE_UNCERTAIN);
}

/* Is it one value, or a document that is broken or longer than the window? */
static bool
is_json_value(const Input *input, const char *start)
{
	JsonScan scan = {.end = input->data + input->length};
	const char *after;
	const char *line_end;

	if (*start != '{' && *start != '[')
		return false;
	after = json_skip_value(&scan, start, 0);
	if (after != NULL)
		return json_skip_space(&scan, after) == scan.end;
	if (is_cut_short(input, &scan))
		return true;

	/* If it breaks within the first of several lines, that may be a field. */
	line_end = end_of_line(start, scan.end);
	return opens_object(start, scan.end) && (scan.fault >= line_end || json_skip_space(&scan, line_end) == scan.end);
}

/* Does a document follow a first line such as a comment?  A JSON error is better than loading it as text. */
static bool
is_json_after_line(const Input *input, const char *start)
{
	JsonScan scan = {.end = input->data + input->length};
	const char *second = json_skip_space(&scan, end_of_line(start, scan.end));
	const char *after;

	if (format_of_path(input->name) != NULL || !opens_object(second, scan.end))
		return false;
	after = json_skip_value(&scan, second, 0);
	return after != NULL ? end_of_line(second, after) < after : is_cut_short(input, &scan);
}

/* This is TextFormat.recognize, for both json and jsonl. */
const FormatRoutine *
json_recognize(const TextRequest *request, const char *start)
{
	const Input *input = request->input;
	const char *end = input->data + input->length;

	if (*start == '<' && request->options->skip == 0)
		return NULL;
	if (is_json_across_lines(input, start))
		return &json_format;
	if (is_json_lines(input, start))
		return &jsonl_format;
	if (is_json_after_line(input, start))
		return &json_format;
	if (!is_json_value(input, start) || (format_of_path(input->name) == &csv_format && !opens_object(start, end)))
		return NULL;

	/* A single line could be either, so the name decides.  But an array of objects is hardly one record. */
	if (format_of_path(input->name) == &jsonl_format &&
		(*start == '{' || request->options->fields != NIL || !opens_object(start, end)))
		return &jsonl_format;
	return &json_format;
}
