/*
 * xml_tree.h
 *	  One XML element with all that it holds, built from a stream's events.
 */
#ifndef SLUICE_FORMATS_XML_TREE_H
#define SLUICE_FORMATS_XML_TREE_H

#include "lib/stringinfo.h"

#include "formats/format.h"
#include "formats/xml_stream.h"

/* The namespace of the attribute "nil". */
#define XSI_URI "http://www.w3.org/2001/XMLSchema-instance"

/* An element, followed by its attributes and then its content; an attribute; or a text. */
typedef struct XmlNode
{
	XmlEventKind kind;
	int span;  /* this node and those within it */
	int start; /* of an attribute's or a text's value; an open element's parent */
	int length;
	const char *name;
	const char *prefix;
	const char *uri;
} XmlNode;

typedef struct XmlTree
{
	XmlNode *nodes;
	int nnodes;
	int capacity;
	int open; /* the innermost element that has not ended, or -1 */
	int64 line;
	Size size; /* of the shortest XML that spells it */
	Size max_size;
	StringInfoData text;
} XmlTree;

#define foreach_xml_child(child, element)                                                                              \
	for (const XmlNode *(child) = (element) + 1; (child) < (element) + (element)->span; (child) += (child)->span)

extern void xml_tree_init(XmlTree *tree, Size max_size);

/* Add an event; false if the tree is too large.  A start when none is open begins anew. */
extern bool xml_tree_add(XmlTree *tree, const XmlEvent *event);

/* Append an element as XML that stands alone, in UTF-8. */
extern void xml_tree_write(const XmlTree *tree, const XmlNode *element, StringInfo out);

static inline FieldText
xml_node_text(const XmlTree *tree, const XmlNode *node)
{
	return (FieldText){tree->text.data + node->start, node->length};
}

#endif /* SLUICE_FORMATS_XML_TREE_H */
