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

extern XmlStream *xml_stream_open(Stream *source, Size max_token);
extern const XmlEvent *xml_stream_next(XmlStream *stream);
extern const XmlEvent *xml_stream_try_next(XmlStream *stream);
extern SluiceError *xml_stream_error(const XmlStream *stream);
extern void xml_stream_check(const XmlStream *stream);

#endif /* SLUICE_XML_STREAM_H */
