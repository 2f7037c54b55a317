/*
 * xml_scan.c
 *	  Find the records of an XML file, one after another.
 *
 * libxml2 gives up on a document at its first invalid byte or control character.  So that it spoils
 * only its own record, each such byte reaches the parser as U+EFFFE and two hexadecimal digits.
 * Unicode reserves that code point for a program's internal use, and XML allows it even in names.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "core/guard.h"
#include "core/text.h"
#include "formats/xml/xml_format.h"
#include "streams/encoding.h"
#include "values/ascii.h"

/* Once a record has been seen, a scanner looks no further ahead than this. */
#define LOOK_AHEAD ((Size) 4 * 1024 * 1024)

/* This much of a file shows whether it is XML. */
#define DOCUMENT_SAMPLE ((Size) 64 * 1024)

/* Records may lie this deep and still be found without the option. */
#define MAX_DEFAULT_DEPTH 8

#define MAX_NAMES_IN_HINT 20

#define EBCDIC_DECLARATION "\x4C\x6F\xA7\x94"

/* A stream of an input's text.  If it has a limit, it only looks ahead and consumes nothing. */
typedef struct XmlSource
{
	Stream stream;
	Input *input;
	Size limit; /* for looking ahead; or 0 */
	Size position;
	bool cut_short;
} XmlSource;

typedef enum XmlFault
{
	FAULT_NONE,
	FAULT_TOO_LARGE,
	FAULT_STRAY_ELEMENT,
} XmlFault;

struct XmlScanner
{
	XmlSource source;
	XmlStream *stream;
	const XmlRecordRule *rule;
	MemoryContext context;
	XmlTree tree;
	XmlFault fault;
	XmlEvent stray;
	bool found_record;
	bool passed_data; /* below the root, before any record */
	List *passed_names;
	XmlName ancestors[XML_MAX_NESTING];
};

/* What the start of a file has at one depth. */
typedef struct XmlLevel
{
	const char *name; /* of the first element */
	int64 nelements;
	bool mixed;
	bool has_attributes;
} XmlLevel;

static char *
name_for_message(const char *name)
{
	return text_excerpt(name, strlen(name));
}

/* ----------------------------------------------------------- invalid bytes */

#define ESCAPE "\xF3\xAF\xBF\xBE"
#define ESCAPE_LENGTH 4
#define ESCAPED_BYTE_LENGTH (ESCAPE_LENGTH + 2)

/* Checking a short piece at a time keeps the work small for each of many invalid bytes. */
#define PIECE_SIZE 512

typedef struct Escaper
{
	StreamFilter filter;
	Size allowed; /* bytes at the filter's front that are known to be so */

	/* The escapes for one invalid character, and how much of them has been read. */
	char escapes[MAX_ERROR_MARK_LENGTH * ESCAPED_BYTE_LENGTH];
	Size length;
	Size position;
} Escaper;

/* Return the length of the front of the text that consists of whole characters which XML allows. */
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

/* Escape the first byte, or all of an error mark (see encoding.c), whose "<" would open a tag. */
static void
escape_front(Escaper *escaper)
{
	StreamFilter *filter = &escaper->filter;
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
	StreamFilter *filter = &escaper->filter;

	if (escaper->allowed == 0 && escaper->position == escaper->length)
	{
		filter_require(filter, MAX_ERROR_MARK_LENGTH);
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

/* Return the first escape in the text, or NULL. */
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

/* Does text from the parser hold an escaped byte? */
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

/*
 * Set *raw to a record's markup in the database's encoding, with the invalid bytes put back.
 * Returns the reason to reject the record if it has any such bytes, and otherwise NULL.
 */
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

/* -------------------------------------------------------------- the source */

/*
 * Copy text with a line feed for each line end, as XML asks: libxml2 would leave
 * those in CDATA, and not count a lone CR.  text[length] must be readable.
 */
static Size
copy_with_line_feeds(char *buffer, const char *text, Size length)
{
	Size copied = 0;

	for (Size i = 0; i < length; i++)
	{
		if (text[i] != '\r')
			buffer[copied++] = text[i];
		else if (text[i + 1] != '\n')
			buffer[copied++] = '\n';
	}
	return copied;
}

static Size
source_read(Stream *stream, char *buffer, Size size)
{
	XmlSource *source = (XmlSource *) stream;
	Input *input = source->input;
	const char *text;

	if (source->limit > 0 && source->position >= source->limit)
		source->cut_short = true;
	if (source->cut_short)
		return 0;

	/* The CR of a CRLF gives no byte, and so cannot be all that is taken. */
	input_require(input, source->position + size + 2);
	text = input->data + source->position;
	size = Min(size, input->length - source->position);
	if (size == 1 && text[0] == '\r' && text[1] == '\n')
		size = 2;
	if (source->limit > 0)
		source->position += size;
	else
		input_consume(input, size);
	return copy_with_line_feeds(buffer, text, size);
}

static XmlStream *
open_source(XmlSource *source, Input *input, Size limit)
{
	Stream *stream = &source->stream;
	int encoding = GetDatabaseEncoding();

	*source = (XmlSource){.stream = {.read = source_read, .name = input->name}, .input = input, .limit = limit};

	/* For such a database, the input has converted nothing that PostgreSQL knows. */
	if (encoding == PG_SQL_ASCII)
		encoding = pg_char_to_encoding(input_encoding(input));
	if (encoding > PG_SQL_ASCII && encoding != PG_UTF8)
		stream = transcode_builtin(stream, encoding, PG_UTF8);
	return xml_stream_open(filter_create(sizeof(Escaper), stream, escaper_read), input->max_record_size);
}

/*
 * Is the start of the file XML, and not text that merely begins with "<"?  The parser must get as
 * far as an attribute or an element's end, with no text directly inside the root and nothing after
 * it.
 */
static bool
begins_document(Input *input)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice xml start", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	XmlStream *stream = open_source(palloc(sizeof(XmlSource)), input, DOCUMENT_SAMPLE);
	const XmlEvent *event;
	bool has_content = false;
	bool has_text = false;
	bool has_ended = false;
	bool result;

	while ((event = xml_stream_try_next(stream)) != NULL)
	{
		has_content |= event->kind == XML_EVENT_ATTRIBUTE || event->kind == XML_EVENT_END;
		has_text |= event->kind == XML_EVENT_TEXT && event->depth == 1 &&
					field_trim((FieldText){event->text, event->length}).length > 0;
		has_ended |= event->kind == XML_EVENT_END && event->depth == 1;
	}
	result = has_content && !has_text && !(has_ended && xml_stream_error(stream) != NULL);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return result;
}

static bool
is_web_page(const char *start)
{
	return pg_strncasecmp(start, "<!DOCTYPE html", strlen("<!DOCTYPE html")) == 0 ||
		   (pg_strncasecmp(start, "<html", strlen("<html")) == 0 &&
			(start[strlen("<html")] == ' ' || start[strlen("<html")] == '>'));
}

const FormatRoutine *
xml_recognize(const TextRequest *request, const char *start)
{
	const TextOptions *options = request->options;
	Input *input = request->input;

	if (*start != '<' || options->skip > 0)
		return NULL;

	/* A download that failed often leaves a web page under the name of the data. */
	if (is_web_page(start) && options->record == NULL && options->dialect.delimiter == NULL &&
		format_of_path(input->name) != &xml_format)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("file \"%s\" is an HTML page", input->name),
				errhint("To read it all the same, set the option \"format\"."));
	if (strncmp(start, "<?xml", strlen("<?xml")) == 0 || strncmp(start, "<!DOCTYPE", strlen("<!DOCTYPE")) == 0)
		return &xml_format;
	return begins_document(input) ? &xml_format : NULL;
}

/* ------------------------------------------------------ the default record */

static void
count_levels(XmlStream *stream, XmlLevel *levels)
{
	const XmlEvent *event;

	while ((event = xml_stream_try_next(stream)) != NULL && levels[2].nelements < 2)
	{
		XmlLevel *level = &levels[Min(event->depth, MAX_DEFAULT_DEPTH + 1)];

		if (event->kind == XML_EVENT_ATTRIBUTE)
			level->has_attributes = true;
		else if (event->kind == XML_EVENT_START && level->nelements++ == 0)
			level->name = event->name;
		else if (event->kind == XML_EVENT_START)
			level->mixed |= strcmp(level->name, event->name) != 0;
	}
}

/* Return the depth of the records.  They are the root's children, unless its only child merely wraps them. */
static int
choose_depth(const XmlLevel *levels)
{
	int depth = 2;

	while (depth < MAX_DEFAULT_DEPTH && levels[depth].nelements == 1 && !levels[depth].has_attributes)
		depth++;
	if (levels[depth].nelements > 1 && !levels[depth].mixed &&
		(levels[depth].has_attributes || levels[depth + 1].nelements > 0))
		return depth;
	return 2;
}

/* libxml2 would recognize these encodings itself, but only after their line ends had been corrupted. */
static void
check_decoded(const Input *input)
{
	if (input->length >= 4 && (memchr(input->data, '\0', 4) != NULL || memcmp(input->data, EBCDIC_DECLARATION, 4) == 0))
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				errmsg("file \"%s\" is not XML in encoding \"%s\"", input->name, input_encoding(input)),
				errhint("Set the option \"encoding\" to the file's encoding, such as \"UTF-16LE\" or \"IBM037\"."));
}

/* Take the rule from the option "record" or, if that is NULL, from the start of the file. */
XmlRecordRule
xml_choose_records(Input *input, const char *record)
{
	XmlLevel levels[MAX_DEFAULT_DEPTH + 2] = {0};
	XmlPath path = {.absolute = true};

	check_decoded(input);
	if (record != NULL)
		return (XmlRecordRule){xml_path_of_record(record), record};

	count_levels(open_source(palloc(sizeof(XmlSource)), input, LOOK_AHEAD), levels);
	path.nsteps = choose_depth(levels);
	path.steps = palloc0(sizeof(XmlStep) * path.nsteps);
	for (int i = 0; i < path.nsteps; i++)
		path.steps[i].name.local = levels[i + 1].name != NULL ? levels[i + 1].name : "";
	return (XmlRecordRule){.path = path};
}

/* ---------------------------------------------------------------- scanning */

/* A scanner that looks ahead consumes nothing, and ends after the first megabytes. */
XmlScanner *
xml_scan_begin(Input *input, const XmlRecordRule *rule, bool look_ahead)
{
	XmlScanner *scanner = palloc0(sizeof(XmlScanner));

	scanner->rule = rule;
	scanner->context = CurrentMemoryContext;
	scanner->stream = open_source(&scanner->source, input, look_ahead ? LOOK_AHEAD + input->max_record_size : 0);
	xml_tree_init(&scanner->tree, input->max_record_size);
	return scanner;
}

static bool
is_record(const XmlScanner *scanner, int depth)
{
	const XmlPath *path = &scanner->rule->path;

	if (path->absolute ? depth != path->nsteps : depth < path->nsteps)
		return false;
	for (int i = 0; i < path->nsteps; i++)
	{
		XmlName element = scanner->ancestors[depth - path->nsteps + i];

		if (!xml_name_matches(path->steps[i].name, element.prefix, element.local))
			return false;
	}
	return true;
}

/* Remember what was passed over, for the error about a file in which no record is found. */
static void
note_passed(XmlScanner *scanner, const XmlEvent *event)
{
	if (event->depth > 1 && field_trim((FieldText){event->text, event->length}).length > 0)
		scanner->passed_data = true;
	if (event->kind == XML_EVENT_START && list_length(scanner->passed_names) < MAX_NAMES_IN_HINT)
	{
		char *name = name_for_message(event->name);
		MemoryContext caller = MemoryContextSwitchTo(scanner->context);

		if (text_position_in(name, scanner->passed_names) < 0)
			scanner->passed_names = lappend(scanner->passed_names, pstrdup(name));
		MemoryContextSwitchTo(caller);
		pfree(name);
	}
}

/* Does this event, which is outside any record, begin one? */
static bool
begins_record(XmlScanner *scanner, const XmlEvent *event)
{
	const XmlRecordRule *rule = scanner->rule;

	if (event->kind == XML_EVENT_START)
	{
		scanner->ancestors[event->depth - 1] = (XmlName){event->prefix, event->name};
		if (is_record(scanner, event->depth))
			return true;
		if (rule->given == NULL &&
			!xml_name_matches(rule->path.steps[event->depth - 1].name, event->prefix, event->name))
		{
			scanner->fault = FAULT_STRAY_ELEMENT;
			scanner->stray = *event;
		}
	}
	if (!scanner->found_record)
		note_passed(scanner, event);
	return false;
}

/* Return the next record, which lasts until the next call, or NULL at the end or at an error. */
const XmlTree *
xml_scan_next(XmlScanner *scanner)
{
	XmlTree *tree = &scanner->tree;
	const XmlEvent *event;

	while (scanner->fault == FAULT_NONE && (event = xml_stream_try_next(scanner->stream)) != NULL)
	{
		if (tree->open < 0 && !begins_record(scanner, event))
			continue;
		if (!xml_tree_add(tree, event))
			scanner->fault = FAULT_TOO_LARGE;
		else if (tree->open < 0)
		{
			scanner->found_record = true;
			scanner->source.limit = Min(scanner->source.limit, LOOK_AHEAD);
			return tree;
		}
	}
	return NULL;
}

/* After the last record, raise an error if that is what ended the scan. */
void
xml_scan_finish(const XmlScanner *scanner)
{
	const Input *input = scanner->source.input;
	const XmlRecordRule *rule = scanner->rule;

	if (scanner->fault == FAULT_TOO_LARGE)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("record at line " INT64_FORMAT
					   " of file \"%s\" is larger than max_record_size (%zu bytes) allows",
					   scanner->tree.line, input->name, input->max_record_size),
				errhint("Check the option \"record\", or raise the option \"max_record_size\"."));
	if (scanner->fault == FAULT_STRAY_ELEMENT)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("cannot tell which elements of file \"%s\" are records", input->name),
				errdetail("Element \"%s\" on line " INT64_FORMAT " differs from those before it.",
						  name_for_message(scanner->stray.name), scanner->stray.line),
				errhint("Set the option \"record\" to the element that is one record."));
	if (scanner->source.cut_short)
		return;
	xml_stream_check(scanner->stream);
	if (!scanner->found_record && scanner->passed_data && rule->given != NULL)
		ereport(
			ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("file \"%s\" has no element \"%s\", which the option \"record\" names", input->name, rule->given),
			errhint_nearest(rule->given, scanner->passed_names));
}

/* Parse padded text in the database's encoding as one record, or return what is wrong with it. */
SluiceError *
xml_scan_text(const RawRecord *raw, XmlTree *tree)
{
	Input *input = input_recall("raw", "UTF8");
	XmlStream *stream;
	const XmlEvent *event;

	input->data = unconstify(char *, raw->text);
	input->length = raw->length;
	input->max_record_size = raw->length + LOOK_AHEAD; /* room for entities */
	stream = open_source(palloc(sizeof(XmlSource)), input, 0);
	xml_tree_init(tree, input->max_record_size);
	while ((event = xml_stream_try_next(stream)) != NULL)
	{
		if (!xml_tree_add(tree, event))
			return error_make(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "record is too large");
	}
	return xml_stream_error(stream);
}
