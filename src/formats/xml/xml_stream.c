/*
 * xml_stream.c
 *	  Feed libxml2's push parser, and queue what its SAX callbacks report.
 *
 * The source is read between calls to libxml2 and the callbacks raise nothing, so no error ever jumps
 * through the library.  Its errors come to this parser's own handler; the global ones, which
 * PostgreSQL uses, are untouched.
 */
#include "postgres.h"

#include <libxml/entities.h>
#include <libxml/parser.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "core/guard.h"
#include "core/text.h"
#include "formats/xml/xml_stream.h"

#define CHUNK_SIZE (16 * 1024)

/* A document's DTD may add this much to one chunk, and each addition counts as at least EXPANSION_COST. */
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

/* Note a problem, unless there already is one.  It is raised once the events before it have been taken. */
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
	char *dest;

	if (stream->code != 0 || (needed > stream->capacity && !grow_queue(stream, needed)))
		return;
	event.depth = stream->depth;
	dest = stream->queue + stream->used;
	memcpy(dest, &event, sizeof(XmlEvent));
	if (text != NULL)
		memcpy(dest + sizeof(XmlEvent), text, event.length);
	dest[sizeof(XmlEvent) + event.length] = '\0';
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

/* The parser is at the end of the tag, so count back to its start, unless the tag came from an entity. */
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

/* A comment gives no event, but it ends a token. */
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

/* Do the same for the entities that only the DTD itself can use. */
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

/*
 * The source is UTF-8, or UTF-16 with a byte-order mark, whatever it declares.
 * No tag, comment or CDATA section may be much longer than max_token.  The
 * parser goes with the current memory context.
 */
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

/* If the parser is waiting for the end of a start tag, count the attributes that it has so far. */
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

/* Return the next event, which lasts until the next call, or NULL at the end or where the XML is broken. */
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

/* Like xml_stream_try_next(), but broken XML raises an error once the events before it have been returned. */
const XmlEvent *
xml_stream_next(XmlStream *stream)
{
	const XmlEvent *event = xml_stream_try_next(stream);

	if (event == NULL)
		xml_stream_check(stream);
	return event;
}

/* After the last event, return what is wrong with the document, or NULL. */
SluiceError *
xml_stream_error(const XmlStream *stream)
{
	if (stream->code == 0)
		return NULL;
	return error_make(stream->code, "%s", text_from_bytes(stream->problem, strlen(stream->problem)));
}

/* libxml2's wording depends on its version.  A NUL marks bytes that could not be converted. */
static bool
is_about_encoding(const char *problem)
{
	return strstr(problem, "UTF-8") != NULL || strstr(problem, "character encoding") != NULL ||
		   strstr(problem, "Char 0x0 ") != NULL;
}

/* After the last event, raise an error if the document is broken. */
void
xml_stream_check(const XmlStream *stream)
{
	if (stream->code != 0)
		ereport(ERROR, errcode(stream->code),
				errmsg("cannot read the XML of file \"%s\" at line %u, column %d: %s", stream->source->name,
					   (uint32) stream->line, stream->column, xml_stream_error(stream)->message),
				is_about_encoding(stream->problem) ? errhint("Set the option \"encoding\" to the file's encoding.")
												   : 0);
}
