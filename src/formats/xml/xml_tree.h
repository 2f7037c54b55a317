/*
 * xml_tree.h
 *	  One XML element with all that it holds, built from a stream's events.
 */
#ifndef SLUICE_XML_TREE_H
#define SLUICE_XML_TREE_H

#include "lib/stringinfo.h"

#include "formats/text/text_options.h"
#include "formats/xml/xml_stream.h"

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

/* MERGED xml_path.h: The paths of the options "record" and "fields": a small part of XPath. */

/* In UTF-8.  Without a prefix it stands for that name in any namespace. */
typedef struct XmlName
{
	const char *prefix;
	const char *local;
} XmlName;

typedef struct XmlStep
{
	XmlEventKind kind; /* a start or an attribute */
	XmlName name;
	int position;		/* name[2]; or 0 */
	XmlName test;		/* name[@test='wanted'] */
	const char *wanted; /* or NULL */
} XmlStep;

typedef struct XmlPath
{
	bool absolute;
	int nsteps; /* 0 for "." */
	XmlStep *steps;
} XmlPath;

/* Both raise an error for a path that is not valid. */
extern XmlPath xml_path_of_record(const char *text);
extern XmlPath xml_path_of_field(const FieldPath *field);

/* Call back with each node that the path leads to from an element. */
typedef void (*XmlVisitor)(void *arg, const XmlNode *node);
extern void xml_path_visit(const XmlPath *path, const XmlTree *tree, const XmlNode *element, XmlVisitor visit,
						   void *arg);

static inline bool
xml_name_matches(XmlName name, const char *prefix, const char *local)
{
	return strcmp(name.local, local) == 0 &&
		   (name.prefix == NULL || (prefix != NULL && strcmp(name.prefix, prefix) == 0));
}

#endif /* SLUICE_XML_TREE_H */
