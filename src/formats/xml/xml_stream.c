/*
 * xml_stream.c
 *	  Feed libxml2's push parser, and queue what its SAX callbacks report.
 *
 * The source is read between calls to libxml2 and the callbacks raise nothing,
 * so no error ever jumps through the library.  Its complaints come to this
 * parser's own handler; the global ones, which PostgreSQL uses, are untouched.
 */
#include "postgres.h"

#include <libxml/entities.h>
#include <libxml/parser.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "core/guard.h"
#include "core/text.h"
#include "formats/xml/xml_stream.h"
#include "streams/encoding.h"
#include "streams/stream.h"

/* MERGED xml_bytes.c: Carry bytes that XML does not allow through the parser, to their record.
 *
 * libxml2 gives up on a document at its first invalid byte or control
 * character.  So that it spoils only its own record, each such byte reaches the
 * parser as U+EFFFE and two hexadecimal digits.  Unicode reserves that code
 * point for a program's internal use, and XML allows it even in names. */

#define ESCAPE "\xF3\xAF\xBF\xBE"
#define ESCAPE_LENGTH 4
#define ESCAPED_BYTE_LENGTH (ESCAPE_LENGTH + 2)

/* Judging a short piece at a time keeps the work small for each of many invalid bytes. */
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

/* MERGED xml_stream.c */

#define CHUNK_SIZE (16 * 1024)

/* What a document's DTD may add to one chunk, and what each addition costs at least. */
#define MAX_EXPANSION ((Size) 2 * 1024 * 1024)
#define EXPANSION_COST 32
#define EXPANSION_PROBLEM "its entities expand to far more than the document holds"

#define UNDEFINED_ENTITY_PROBLEM "entity \"%s\" is not defined in the document, and external ones are never loaded"

/* Older versions of libxml2 compare each attribute of a tag with every other. */
#define MAX_ATTRIBUTES 10000

/* libxml2 keeps every name until the end, in a hash table that older versions stop enlarging. */
#define MAX_NAMES 200000

struct XmlStream
{
	Stream *source;
	Size max_token;
	xmlParserCtxtPtr parser;
	xmlDocPtr entities; /* holds only those that the document itself spells out */
	MemoryContextCallback cleanup;
	char *chunk;
	Size chunk_size;
	Size pending;  /* bytes fed since the parser last reported anything */
	Size expanded; /* within this chunk */
	int depth;
	bool has_root;
	bool ended;

	/* Events, each followed by its text. */
	char *queue;
	Size capacity;
	Size used;
	Size taken;

	/* The first problem, if the code is not 0. */
	int code;
	int line;
	int column;
	char problem[256];
};

/* --------------------------------------------------------------- callbacks */

static void fail(XmlStream *stream, int code, const char *format, ...) pg_attribute_printf(3, 4);

static void
fail(XmlStream *stream, int code, const char *format, ...)
{
	va_list arguments;

	if (stream->code != 0)
		return;
	stream->code = code;
	stream->line = stream->parser->inputTab[0]->line;
	stream->column = stream->parser->inputTab[0]->col;
	va_start(arguments, format);
	vsnprintf(stream->problem, sizeof(stream->problem), format, arguments);
	va_end(arguments);
}

static void
on_error(void *arg, const xmlError *error)
{
	XmlStream *stream = arg;
	const char *message = error->message != NULL ? error->message : "unknown error";

	/* The second kind is about namespace names that are no URIs, which does no harm. */
	if (error->level < XML_ERR_ERROR || error->code == XML_WAR_NS_URI)
		return;
	if (strstr(message, "entity amplification") != NULL)
		fail(stream, ERRCODE_PROGRAM_LIMIT_EXCEEDED, EXPANSION_PROBLEM);
	if (error->code == XML_ERR_UNDECLARED_ENTITY && stream->parser->inSubset && error->str1 != NULL)
		fail(stream, ERRCODE_INVALID_XML_DOCUMENT, UNDEFINED_ENTITY_PROBLEM, error->str1);
	if (error->code == XML_ERR_DOCUMENT_END && (stream->depth > 0 || !stream->has_root))
		message = "the document is incomplete";
	else if (error->code == XML_ERR_DOCUMENT_EMPTY)
		message = "the document does not begin with a tag";
	fail(stream, error->code == XML_ERR_NO_MEMORY ? ERRCODE_OUT_OF_MEMORY : ERRCODE_INVALID_XML_DOCUMENT, "%.*s",
		 (int) strcspn(message, "\n"), message);
}

static Size
event_size(int length)
{
	return MAXALIGN(sizeof(XmlEvent) + length + 1);
}

static bool
grow_queue(XmlStream *stream, Size needed)
{
	char *queue =
		MemoryContextAllocExtended(GetMemoryChunkContext(stream), 2 * needed, MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM);

	if (queue == NULL)
	{
		fail(stream, ERRCODE_OUT_OF_MEMORY, "out of memory");
		return false;
	}
	memcpy(queue, stream->queue, stream->used);
	pfree(stream->queue);
	stream->queue = queue;
	stream->capacity = 2 * needed;
	return true;
}

static void
enqueue(XmlStream *stream, XmlEvent event, const xmlChar *text)
{
	Size needed = stream->used + event_size(event.length);
	char *place;

	if (stream->code != 0 || (needed > stream->capacity && !grow_queue(stream, needed)))
		return;
	event.depth = stream->depth;
	place = stream->queue + stream->used;
	memcpy(place, &event, sizeof(XmlEvent));
	if (text != NULL)
		memcpy(place + sizeof(XmlEvent), text, event.length);
	place[sizeof(XmlEvent) + event.length] = '\0';
	stream->used = needed;
	stream->pending = 0;
}

static XmlEvent
named_event(XmlEventKind kind, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri)
{
	return (XmlEvent){
		.kind = kind, .name = (const char *) name, .prefix = (const char *) prefix, .uri = (const char *) uri};
}

static void
charge_expansion(XmlStream *stream, Size length)
{
	stream->expanded += length + EXPANSION_COST;
	if (stream->expanded > MAX_EXPANSION)
		fail(stream, ERRCODE_PROGRAM_LIMIT_EXCEEDED, EXPANSION_PROBLEM);
}

/* The parser stands at the end of the tag, unless that came from an entity. */
static int64
line_of_start_tag(const xmlParserCtxt *parser)
{
	const xmlParserInput *input = parser->input;
	int64 line = (uint32) input->line;

	for (const xmlChar *c = input->cur; parser->depth == 0 && c > input->base && c[-1] != '<'; c--)
		line -= c[-1] == '\n';
	return line;
}

static void
on_start(void *arg, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri, int nnamespaces,
		 const xmlChar **namespaces, int nattributes, int ndefaulted, const xmlChar **attributes)
{
	XmlStream *stream = arg;
	XmlEvent event = named_event(XML_EVENT_START, name, prefix, uri);

	stream->has_root = true;
	if (++stream->depth > XML_MAX_NESTING)
		fail(stream, ERRCODE_PROGRAM_LIMIT_EXCEEDED, "elements are nested more than %d levels deep", XML_MAX_NESTING);
	event.line = line_of_start_tag(stream->parser);
	enqueue(stream, event, NULL);

	for (int i = 0; i < nnamespaces; i++, namespaces += 2)
		enqueue(stream, named_event(XML_EVENT_NAMESPACE, NULL, namespaces[0], namespaces[1]), NULL);
	for (int i = 0; i < nattributes; i++, attributes += 5)
	{
		event = named_event(XML_EVENT_ATTRIBUTE, attributes[0], attributes[1], attributes[2]);
		event.length = (int) (attributes[4] - attributes[3]);
		if (i >= nattributes - ndefaulted)
			charge_expansion(stream, event.length);
		enqueue(stream, event, attributes[3]);
	}
}

static void
on_end(void *arg, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri)
{
	XmlStream *stream = arg;

	enqueue(stream, named_event(XML_EVENT_END, name, prefix, uri), NULL);
	stream->depth--;
}

static void
on_text(void *arg, const xmlChar *text, int length)
{
	enqueue(arg, (XmlEvent){.kind = XML_EVENT_TEXT, .length = length}, text);
}

static void
on_comment(void *arg, const xmlChar *text)
{
	((XmlStream *) arg)->pending = 0;
}

static void
on_entity_declaration(void *arg, const xmlChar *name, int type, const xmlChar *public_id, const xmlChar *system_id,
					  xmlChar *content)
{
	XmlStream *stream = arg;

	if ((type == XML_INTERNAL_GENERAL_ENTITY && xmlGetDocEntity(stream->entities, name) == NULL) ||
		(type == XML_INTERNAL_PARAMETER_ENTITY && xmlGetParameterEntity(stream->entities, name) == NULL))
		xmlAddDocEntity(stream->entities, name, type, NULL, NULL, content);
}

/* The parser knows no entity but through this, so it cannot load an external one. */
static xmlEntityPtr
on_entity(void *arg, const xmlChar *name)
{
	XmlStream *stream = arg;
	xmlEntityPtr entity = xmlGetDocEntity(stream->entities, name);

	if (entity != NULL)
		charge_expansion(stream, entity->length);
	else if (!stream->parser->inSubset)
		fail(stream, ERRCODE_INVALID_XML_DOCUMENT, UNDEFINED_ENTITY_PROBLEM, (const char *) name);
	return stream->code == 0 ? entity : NULL;
}

/* The same for the entities that only the DTD itself can use. */
static xmlEntityPtr
on_parameter_entity(void *arg, const xmlChar *name)
{
	XmlStream *stream = arg;
	xmlEntityPtr entity = xmlGetParameterEntity(stream->entities, name);

	if (entity != NULL)
		charge_expansion(stream, entity->length);
	return stream->code == 0 ? entity : NULL;
}

/* ----------------------------------------------------------------- reading */

static void
free_parser(void *arg)
{
	XmlStream *stream = arg;

	/* Even a SAX parser makes a document, for the entities that it meets. */
	if (stream->parser != NULL)
		xmlFreeDoc(stream->parser->myDoc);
	xmlFreeParserCtxt(stream->parser);
	xmlFreeDoc(stream->entities);
}

XmlStream *
xml_stream_open(Stream *source, Size max_token)
{
	XmlStream *stream = palloc0(sizeof(XmlStream));
	xmlSAXHandler handler = {
		.initialized = XML_SAX2_MAGIC,
		.startElementNs = on_start,
		.endElementNs = on_end,
		.characters = on_text,
		.ignorableWhitespace = on_text,
		.comment = on_comment,
		.entityDecl = on_entity_declaration,
		.getEntity = on_entity,
		.getParameterEntity = on_parameter_entity,
		.serror = (xmlStructuredErrorFunc) on_error, /* the const came with libxml2 2.12 */
	};

	stream->source = source;
	stream->max_token = max_token;
	stream->chunk = palloc(stream->chunk_size = CHUNK_SIZE);
	stream->queue = palloc(stream->capacity = CHUNK_SIZE);
	stream->cleanup = (MemoryContextCallback){.func = free_parser, .arg = stream};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &stream->cleanup);

	xmlInitParser();
	stream->parser = xmlCreatePushParserCtxt(&handler, stream, NULL, 0, NULL);
	stream->entities = xmlNewDoc(NULL);
	if (stream->parser == NULL || stream->entities == NULL ||
		xmlCreateIntSubset(stream->entities, NULL, NULL, NULL) == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));

	/* This file's limits take the place of libxml2's, which valid records would pass. */
	xmlCtxtUseOptions(stream->parser, XML_PARSE_NOENT | XML_PARSE_NONET | XML_PARSE_HUGE | XML_PARSE_IGNORE_ENC);
	return stream;
}

/* How many attributes the tag has so far, whose end the parser waits for. */
static int
count_pending_attributes(const xmlParserCtxt *parser)
{
	xmlChar quote = 0;
	int count = 0;

	if (parser->instate != XML_PARSER_START_TAG)
		return 0;
	for (const xmlChar *c = parser->input->cur; c < parser->input->end; c++)
	{
		if (quote == 0 && (*c == '"' || *c == '\''))
		{
			quote = *c;
			count++;
		}
		else if (*c == quote)
			quote = 0;
	}
	return count;
}

static void
parse_chunk(XmlStream *stream)
{
	/* The parser scans an unfinished token afresh, so feed it ever more of one. */
	Size wanted = Max(CHUNK_SIZE, stream->pending / 4);
	Size length;

	CHECK_FOR_INTERRUPTS();
	if (wanted > stream->chunk_size)
		stream->chunk = repalloc(stream->chunk, stream->chunk_size = wanted);
	length = stream_read(stream->source, stream->chunk, wanted);

	stream->used = stream->taken = stream->expanded = 0;
	stream->pending += length;
	stream->ended = length == 0;
	if (xmlParseChunk(stream->parser, stream->chunk, (int) length, stream->ended) != 0 && !stream->parser->wellFormed)
		fail(stream, ERRCODE_INVALID_XML_DOCUMENT, "the document is not well formed");
	if (stream->ended && (stream->depth > 0 || !stream->has_root))
		fail(stream, ERRCODE_INVALID_XML_DOCUMENT, "the document is incomplete");
	if (stream->code == 0 && count_pending_attributes(stream->parser) > MAX_ATTRIBUTES)
		fail(stream, ERRCODE_PROGRAM_LIMIT_EXCEEDED, "an element has more than %d attributes", MAX_ATTRIBUTES);
	if (xmlDictSize(stream->parser->dict) > MAX_NAMES)
		fail(stream, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
			 "the document has more than %d different names of elements and attributes", MAX_NAMES);
	if (stream->pending > stream->max_token + CHUNK_SIZE)
		fail(stream, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
			 "a tag, comment or CDATA section is longer than \"max_record_size\"");
}

const XmlEvent *
xml_stream_try_next(XmlStream *stream)
{
	XmlEvent *event;

	while (stream->taken == stream->used)
	{
		if (stream->ended || stream->code != 0)
			return NULL;
		parse_chunk(stream);
	}
	event = (XmlEvent *) (stream->queue + stream->taken);
	event->text = (const char *) (event + 1);
	stream->taken += event_size(event->length);
	return event;
}

const XmlEvent *
xml_stream_next(XmlStream *stream)
{
	const XmlEvent *event = xml_stream_try_next(stream);

	if (event == NULL)
		xml_stream_check(stream);
	return event;
}

SluiceError *
xml_stream_error(const XmlStream *stream)
{
	if (stream->code == 0)
		return NULL;
	return error_make(stream->code, "%s", text_from_bytes(stream->problem, strlen(stream->problem)));
}

/* libxml2's wording depends on its version.  A NUL marks bytes that could not be converted. */
static bool
blames_encoding(const char *problem)
{
	return strstr(problem, "UTF-8") != NULL || strstr(problem, "character encoding") != NULL ||
		   strstr(problem, "Char 0x0 ") != NULL;
}

void
xml_stream_check(const XmlStream *stream)
{
	if (stream->code != 0)
		ereport(ERROR, errcode(stream->code),
				errmsg("cannot read the XML of file \"%s\" at line %u, column %d: %s", stream->source->name,
					   (uint32) stream->line, stream->column, xml_stream_error(stream)->message),
				blames_encoding(stream->problem) ? errhint("Set the option \"encoding\" to the file's encoding.") : 0);
}
