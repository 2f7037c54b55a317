/*
 * detect.c
 *	  Tell a file's format from its first bytes.
 *
 * Any text can be read as delimited text, so that needs no evidence.  JSON and
 * XML do: a first character is not enough, the start of the file has to parse.
 */
#include "postgres.h"

#include "formats/detect.h"
#include "formats/json/json_scan.h"
#include "formats/xml/xml_scan.h"

#define HEAD_SIZE 1024

/* Where a zip archive has the name of its first member. */
#define ZIP_NAME_OFFSET 30

#define SAMPLE_LINES 100

#define EXPORT_HINT "Export its data as CSV or JSON Lines."

typedef struct Signature
{
	const char *magic;
	int offset;
	bool binary; /* text could begin so too, so there must also be a zero byte */
	const char *kind;
	const char *hint;
} Signature;

static const Signature unreadable[] = {
	{"PAR1", 0, true, "a Parquet file", EXPORT_HINT},
	{"PAR1\x15", 0, false, "a Parquet file", EXPORT_HINT},
	{"ORC", 0, true, "an ORC file", EXPORT_HINT},
	{"Obj\x01", 0, false, "an Avro file", EXPORT_HINT},
	{"ARROW1", 0, true, "an Arrow or Feather file", EXPORT_HINT},
	{"SQLite format 3", 0, true, "an SQLite database", EXPORT_HINT},
	{"DUCK", 8, true, "a DuckDB database", EXPORT_HINT},
	{"Standard Jet DB", 4, true, "an Access database", EXPORT_HINT},
	{"Standard ACE DB", 4, true, "an Access database", EXPORT_HINT},
	{"\x89HDF\r\n", 0, false, "an HDF5 file", EXPORT_HINT},
	{"$FL2", 0, true, "an SPSS file", EXPORT_HINT},
	{"<stata_dta>", 0, true, "a Stata file", EXPORT_HINT},
	{"PGDMP", 0, true, "an archive of pg_dump", "Restore it with pg_restore."},
	{"PGCOPY\n\xFF", 0, true, "in the binary format of COPY", "Load it with COPY and \"FORMAT binary\"."},
	{"\xD0\xCF\x11\xE0", 0, false, "an .xls workbook or an encrypted one", "Save it as .xlsx, without a password."},
	{"mimetypeapplication/vnd.oasis.opendocument", ZIP_NAME_OFFSET, true, "an OpenDocument file", "Save it as .xlsx."},
	{"%PDF-", 0, false, "a PDF document", EXPORT_HINT},
	{"{\\rtf1", 0, false, "an RTF document", "Save it as plain text."},
	{"\x89PNG\r\n", 0, false, "a PNG image", NULL},
	{"\xFF\xD8\xFF", 0, true, "a JPEG image", NULL},
	{"GIF8", 0, true, "a GIF image", NULL},
	{"ustar", 257, true, "a tar archive", "Unpack it first."},
	{"Rar!\x1A\x07", 0, false, "a RAR archive", "Unpack it first."},
	{"-----BEGIN PGP MESSAGE-----", 0, false, "encrypted with PGP", "Decrypt it first."},
};

/* A workbook's members may come in any order. */
static const char *const workbook_members[] = {"[Content_Types].xml", "_rels/", "xl/", "docProps/", "customXml/"};

static bool
begins_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

bool
detect_workbook(Stream **source)
{
	char head[HEAD_SIZE + 1] = {0};
	Size length;

	*source = stream_decompress(*source, true);
	length = stream_peek(source, head, HEAD_SIZE);
	for (const Signature *signature = unreadable; signature < unreadable + lengthof(unreadable); signature++)
	{
		if ((!signature->binary || strlen(head) < length) && begins_with(head + signature->offset, signature->magic))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("file \"%s\" is %s", (*source)->name, signature->kind),
					signature->hint != NULL ? errhint("%s", signature->hint) : 0);
	}
	for (Size i = 0; i < lengthof(workbook_members); i++)
	{
		if (begins_with(head, "PK\x03\x04") && begins_with(head + ZIP_NAME_OFFSET, workbook_members[i]))
			return true;
	}
	return false;
}

/* -------------------------------------------------------------------- JSON */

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

	/* Stack traces may outnumber the records of a log. */
	if (format_of_name(input->name) != &csv_format && is_object_line(p, first_end) &&
		json_skip_space(&scan, first_end) < scan.end)
		return true;

	while (p < scan.end && nlines < SAMPLE_LINES)
	{
		const char *end = end_of_line(p, scan.end);
		LineKind kind = end < scan.end || input->at_end ? kind_of_line(p, end) : LINE_UNCERTAIN;

		if (nlines++ == 0)
			first = kind;
		counts[kind]++;
		p = json_skip_space(&scan, end);
	}
	if (first == LINE_OTHER)
		return format_of_name(input->name) != &csv_format && counts[LINE_OBJECT] > counts[LINE_OTHER];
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

/* Does a document follow a first line such as a comment?  That is better refused as JSON than read as lines of text. */
static bool
is_json_after_line(const Input *input, const char *start)
{
	JsonScan scan = {.end = input->data + input->length};
	const char *second = json_skip_space(&scan, end_of_line(start, scan.end));
	const char *after;

	if (format_of_name(input->name) != NULL || !opens_object(second, scan.end))
		return false;
	after = json_skip_value(&scan, second, 0);
	return after != NULL ? end_of_line(second, after) < after : is_cut_short(input, &scan);
}

static const Format *
detect_json(const Input *input, const char *start, const ReadOptions *options)
{
	const char *end = input->data + input->length;

	if (is_json_across_lines(input, start))
		return &json_format;
	if (is_json_lines(input, start))
		return &jsonl_format;
	if (is_json_after_line(input, start))
		return &json_format;
	if (!is_json_value(input, start) || (format_of_name(input->name) == &csv_format && !opens_object(start, end)))
		return NULL;

	/* A single line could be either, so the name decides.  But an array of objects is hardly one record. */
	if (format_of_name(input->name) == &jsonl_format &&
		(*start == '{' || options->fields != NIL || !opens_object(start, end)))
		return &jsonl_format;
	return &json_format;
}

/* ---------------------------------------------------------------- any text */

/* Where the first token is, after the lines that "skip" counts. */
static const char *
find_start(const Input *input, int64 skip)
{
	JsonScan scan = {.end = input->data + input->length};
	const char *p = input->data;

	for (; skip > 0 && p < scan.end; skip--)
	{
		p = end_of_line(p, scan.end);
		if (p < scan.end)
			p += p[0] == '\r' && p[1] == '\n' ? 2 : 1;
	}
	return json_skip_space(&scan, p);
}

static bool
is_web_page(const char *start)
{
	return pg_strncasecmp(start, "<!DOCTYPE html", strlen("<!DOCTYPE html")) == 0 ||
		   (pg_strncasecmp(start, "<html", strlen("<html")) == 0 &&
			(start[strlen("<html")] == ' ' || start[strlen("<html")] == '>'));
}

const Format *
detect_text_format(Input *input, const ReadOptions *options)
{
	const char *start = find_start(input, options->skip);

	if (*start != '<' || options->skip > 0)
		return detect_json(input, start, options);

	/* A download that failed often leaves one under the name of the data. */
	if (is_web_page(start) && options->record == NULL && options->dialect.delimiter == NULL &&
		format_of_name(input->name) != &xml_format)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("file \"%s\" is an HTML page", input->name),
				errhint("To read it all the same, set the option \"format\"."));
	return begins_with(start, "<?xml") || begins_with(start, "<!DOCTYPE") || xml_begins_document(input) ? &xml_format
																										: NULL;
}
