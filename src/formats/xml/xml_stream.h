/*
 * xml_stream.h
 *	  Read an XML document from a stream as a series of events, safely.
 *
 * Nothing outside the stream is ever loaded, and entities expand only so far.
 */
#ifndef SLUICE_XML_STREAM_H
#define SLUICE_XML_STREAM_H

#include "sluice/operator.h"
#include "streams/stream.h"
#include "streams/text_input.h"
#include "values/field.h"

/* MERGED xml_bytes.h: Carry bytes that XML does not allow through the parser, to their record. */

/* A stream of UTF-8 in which each such byte is replaced by an escape. */
extern Stream *xml_escape_invalid_bytes(Stream *source);

/* Does text from the parser hold such an escape? */
extern bool xml_has_invalid_bytes(FieldText text);

/*
 * Make *raw a record's markup in the database's encoding, with those bytes put
 * back.  Returns the reason to reject the record if it has any, or else NULL.
 */
extern SluiceError *xml_restore_bytes(const Input *input, FieldText markup, FieldText *raw);

#define XML_MAX_NESTING 1000

typedef enum XmlEventKind
{
	XML_EVENT_START,
	XML_EVENT_NAMESPACE, /* after a start, one for each declaration: prefix and uri */
	XML_EVENT_ATTRIBUTE, /* after those, one for each attribute */
	XML_EVENT_TEXT,		 /* CDATA too; one text may come in any number of pieces */
	XML_EVENT_END,		 /* also of an empty element */
} XmlEventKind;

/* All strings are UTF-8. */
typedef struct XmlEvent
{
	XmlEventKind kind;
	int depth;			/* of the element that it belongs to; the root's is 1 */
	int64 line;			/* on which a start tag begins */
	const char *name;	/* without the prefix; these three last as long as the stream */
	const char *prefix; /* or NULL */
	const char *uri;	/* or NULL */
	const char *text;	/* or an attribute's value; ends with a NUL, and lasts as the event does */
	int length;
} XmlEvent;

typedef struct XmlStream XmlStream;

/*
 * The source is UTF-8, or UTF-16 with a byte-order mark, whatever it declares.
 * No tag, comment or CDATA section may be much longer than max_token.  The
 * parser goes with the current memory context.
 */
extern XmlStream *xml_stream_open(Stream *source, Size max_token);

/*
 * The next event, which lasts until the next call; NULL at the end.  Broken XML
 * raises an error that names the source and the place, once the events before
 * it have been returned.
 */
extern const XmlEvent *xml_stream_next(XmlStream *stream);

/* The same, but broken XML only ends the events. */
extern const XmlEvent *xml_stream_try_next(XmlStream *stream);

/* After the last event: what is wrong with the document, or NULL; and to raise that. */
extern SluiceError *xml_stream_error(const XmlStream *stream);
extern void xml_stream_check(const XmlStream *stream);

#endif /* SLUICE_XML_STREAM_H */
