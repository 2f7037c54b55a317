/*
 * xml_scan.c
 *	  Find the records of an XML file, one after another.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "core/guard.h"
#include "core/text.h"
#include "formats/xml/xml_format.h"
#include "formats/xml/xml_stream.h"
#include "streams/encoding.h"

/* How far to look ahead, once a record has been seen. */
#define LOOK_AHEAD ((Size) 4 * 1024 * 1024)

/* How much of a file shows whether it is XML. */
#define DOCUMENT_SAMPLE ((Size) 64 * 1024)

/* How deep records may lie and still be found without the option. */
#define MAX_DEFAULT_DEPTH 8

#define MAX_NAMES_IN_HINT 20

#define EBCDIC_DECLARATION "\x4C\x6F\xA7\x94"

/* An input's text as a stream. */
typedef struct Source
{
	Stream stream;
	Input *input;
	Size limit; /* for looking ahead; or 0 */
	Size position;
	bool cut_short;
} Source;

typedef enum Fault
{
	FAULT_NONE,
	FAULT_TOO_LARGE,
	FAULT_STRAY_ELEMENT,
} Fault;

struct XmlScanner
{
	Source source;
	XmlStream *stream;
	const XmlRecordRule *rule;
	MemoryContext context;
	XmlTree tree;
	Fault fault;
	XmlEvent stray;
	bool found_record;
	bool passed_data; /* below the root, before any record */
	List *passed_names;
	XmlName ancestors[XML_MAX_NESTING];
};

/* What the start of a file has at one depth. */
typedef struct Level
{
	const char *name; /* of the first element */
	int64 nelements;
	bool mixed;
	bool has_attributes;
} Level;

FieldText
xml_trim(FieldText text)
{
	/* XML has no other characters below the space. */
	while (text.length > 0 && (unsigned char) text.data[text.length - 1] <= ' ')
		text.length--;
	while (text.length > 0 && (unsigned char) text.data[0] <= ' ')
		text = (FieldText){text.data + 1, text.length - 1};
	return text;
}

static char *
name_for_message(const char *name)
{
	return text_excerpt(name, strlen(name));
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
	Source *source = (Source *) stream;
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
open_source(Source *source, Input *input, Size limit)
{
	Stream *stream = &source->stream;
	int encoding = GetDatabaseEncoding();

	*source = (Source){.stream = {.read = source_read, .name = input->name}, .input = input, .limit = limit};

	/* For such a database, the input has converted nothing that PostgreSQL knows. */
	if (encoding == PG_SQL_ASCII)
		encoding = pg_char_to_encoding(input_encoding(input));
	if (encoding > PG_SQL_ASCII && encoding != PG_UTF8)
		stream = transcode_builtin(stream, encoding, PG_UTF8);
	return xml_stream_open(xml_escape_invalid_bytes(stream), input->max_record_size);
}

/*
 * The parser must get as far as an attribute or an element's end, with no text
 * directly inside the root and nothing after it.  Other faults are for the
 * reader to report.
 */
static bool
begins_document(Input *input)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice xml start", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	XmlStream *stream = open_source(palloc(sizeof(Source)), input, DOCUMENT_SAMPLE);
	const XmlEvent *event;
	bool has_content = false;
	bool has_text = false;
	bool has_ended = false;
	bool result;

	while ((event = xml_stream_try_next(stream)) != NULL)
	{
		has_content |= event->kind == XML_EVENT_ATTRIBUTE || event->kind == XML_EVENT_END;
		has_text |= event->kind == XML_EVENT_TEXT && event->depth == 1 &&
					xml_trim((FieldText){event->text, event->length}).length > 0;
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
survey_levels(XmlStream *stream, Level *levels)
{
	const XmlEvent *event;

	while ((event = xml_stream_try_next(stream)) != NULL && levels[2].nelements < 2)
	{
		Level *level = &levels[Min(event->depth, MAX_DEFAULT_DEPTH + 1)];

		if (event->kind == XML_EVENT_ATTRIBUTE)
			level->has_attributes = true;
		else if (event->kind == XML_EVENT_START && level->nelements++ == 0)
			level->name = event->name;
		else if (event->kind == XML_EVENT_START)
			level->mixed |= strcmp(level->name, event->name) != 0;
	}
}

/* The root's children, unless there is one that merely wraps a list of records. */
static int
choose_depth(const Level *levels)
{
	int depth = 2;

	while (depth < MAX_DEFAULT_DEPTH && levels[depth].nelements == 1 && !levels[depth].has_attributes)
		depth++;
	if (levels[depth].nelements > 1 && !levels[depth].mixed &&
		(levels[depth].has_attributes || levels[depth + 1].nelements > 0))
		return depth;
	return 2;
}

/* libxml2 would recognize these encodings itself, but only after their line ends were spoilt. */
static void
check_decoded(const Input *input)
{
	if (input->length >= 4 && (memchr(input->data, '\0', 4) != NULL || memcmp(input->data, EBCDIC_DECLARATION, 4) == 0))
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				errmsg("file \"%s\" is not XML in encoding \"%s\"", input->name, input_encoding(input)),
				errhint("Set the option \"encoding\" to the file's encoding, such as \"UTF-16LE\" or \"IBM037\"."));
}

XmlRecordRule
xml_settle_records(Input *input, const char *record)
{
	Level levels[MAX_DEFAULT_DEPTH + 2] = {0};
	XmlPath path = {.absolute = true};

	check_decoded(input);
	if (record != NULL)
		return (XmlRecordRule){xml_path_of_record(record), record};

	survey_levels(open_source(palloc(sizeof(Source)), input, LOOK_AHEAD), levels);
	path.nsteps = choose_depth(levels);
	path.steps = palloc0(sizeof(XmlStep) * path.nsteps);
	for (int i = 0; i < path.nsteps; i++)
		path.steps[i].name.local = levels[i + 1].name != NULL ? levels[i + 1].name : "";
	return (XmlRecordRule){.path = path};
}

/* ---------------------------------------------------------------- scanning */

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

/* Keep what explains a file in which no record is found. */
static void
note_passed(XmlScanner *scanner, const XmlEvent *event)
{
	if (event->depth > 1 && xml_trim((FieldText){event->text, event->length}).length > 0)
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

/* For an event outside any record: does it begin one? */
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

bool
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
		return false;
	xml_stream_check(scanner->stream);
	if (!scanner->found_record && scanner->passed_data && rule->given != NULL)
		ereport(
			ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("file \"%s\" has no element \"%s\", which the option \"record\" names", input->name, rule->given),
			errhint_nearest(rule->given, scanner->passed_names));
	return true;
}

SluiceError *
xml_scan_text(const RawRecord *raw, XmlTree *tree)
{
	Input *input = input_recall("raw", "UTF8");
	XmlStream *stream;
	const XmlEvent *event;

	input->data = memcpy(palloc0(raw->length + INPUT_PADDING), raw->text, raw->length);
	input->length = raw->length;
	input->max_record_size = raw->length + LOOK_AHEAD; /* room for entities */
	stream = open_source(palloc(sizeof(Source)), input, 0);
	xml_tree_init(tree, input->max_record_size);
	while ((event = xml_stream_try_next(stream)) != NULL)
	{
		if (!xml_tree_add(tree, event))
			return error_make(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "record is too large");
	}
	return xml_stream_error(stream);
}
