/*
 * xml_path.h
 *	  The paths of the options "record" and "fields": a small part of XPath.
 */
#ifndef SLUICE_FORMATS_XML_PATH_H
#define SLUICE_FORMATS_XML_PATH_H

#include "formats/xml_tree.h"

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

#endif /* SLUICE_FORMATS_XML_PATH_H */
