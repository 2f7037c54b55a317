/*
 * xml_format.h
 *	  What the files of the xml format share.
 */
#ifndef SLUICE_XML_FORMAT_H
#define SLUICE_XML_FORMAT_H

#include "formats/text/named_values.h"
#include "formats/xml/xml_stream.h"

/* The namespace of the attribute "nil". */
#define XSI_URI "http://www.w3.org/2001/XMLSchema-instance"

/* An element, an attribute or a text.  In the tree's array, an element is followed by its attributes and content. */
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
extern bool xml_tree_add(XmlTree *tree, const XmlEvent *event);
extern void xml_tree_write(const XmlTree *tree, const XmlNode *element, StringInfo out);

static inline FieldText
xml_node_text(const XmlTree *tree, const XmlNode *node)
{
	return (FieldText){tree->text.data + node->start, node->length};
}

/* A name in a path, in UTF-8.  Without a prefix, it stands for that name in any namespace. */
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

/* The value of the option "record", or of an entry of "fields".  This is a small part of XPath. */
typedef struct XmlPath
{
	bool absolute;
	int nsteps; /* 0 for "." */
	XmlStep *steps;
} XmlPath;

extern XmlPath xml_path_of_record(const char *text);
extern XmlPath xml_path_of_field(const FieldPath *field);

typedef void (*XmlWalker)(void *arg, const XmlNode *node);
extern void xml_path_walk(const XmlPath *path, const XmlTree *tree, const XmlNode *element, XmlWalker walker,
						  void *arg);

static inline bool
xml_name_matches(XmlName name, const char *prefix, const char *local)
{
	return strcmp(name.local, local) == 0 &&
		   (name.prefix == NULL || (prefix != NULL && strcmp(name.prefix, prefix) == 0));
}

/* Which elements are records. */
typedef struct XmlRecordRule
{
	XmlPath path;
	const char *given; /* if NULL, any element outside the path to the records is an error */
} XmlRecordRule;

/* This finds the records of a file.  It lives in the memory context in which it was made. */
typedef struct XmlScanner XmlScanner;

extern const FormatRoutine xml_format;
extern const SluiceOption xml_write_options[];
extern const TextOutput xml_output;

extern const FormatRoutine *xml_recognize(const TextRequest *request, const char *start);
extern XmlRecordRule xml_choose_records(Input *input, const char *record);
extern XmlScanner *xml_scan_begin(Input *input, const XmlRecordRule *rule, bool look_ahead);
extern const XmlTree *xml_scan_next(XmlScanner *scanner);
extern void xml_scan_finish(const XmlScanner *scanner);
extern SluiceError *xml_scan_text(const RawRecord *raw, XmlTree *tree);
extern bool xml_has_invalid_bytes(FieldText text);
extern SluiceError *xml_restore_bytes(const Input *input, FieldText markup, FieldText *raw);

/* One column, and the values that the current record has for it. */
typedef struct XmlColumn
{
	struct XmlReader *reader;
	int number;
	bool is_text;
	bool is_xml;
	bool is_array;
	bool has_path;
	XmlPath path;
	PathEvidence evidence;

	/* These are what a sample has shown. */
	bool holds_elements;
	bool repeats;

	/* These are about the current record. */
	int nvalues;
	FieldText first;
	StringInfoData array; /* its text so far, less the closing brace */
} XmlColumn;

typedef struct XmlReader
{
	TextParser base;
	const TextRequest *request;
	XmlRecordRule rule;
	XmlScanner *scanner;
	NameMap *name_map;
	XmlColumn *columns;
	bool own_text_has_path;
	List *path_names;			 /* the first steps of the paths, with their prefixes */
	bool reads_inner_attributes; /* false only to replay a run that did not */
	StringInfoData inner_name;

	/* These are about the current record. */
	const XmlTree *tree;
	const char **plain_names; /* see has_plain_child(); NULL until it is needed */
	int nplain_names;
	SluiceError *error;
	bool attribute_has_column; /* of the child being read */
	StringInfoData markup;

	/* Texts and errors are kept here until the next batch. */
	MemoryContext batch_context;
	char *block;
	Size block_left;
} XmlReader;

extern FieldText xml_keep_text(XmlReader *reader, FieldText text);
extern FieldText xml_markup(XmlReader *reader, const XmlNode *element);
extern SluiceError *xml_split_record(XmlReader *reader, FieldText *fields);
extern XmlReader *xml_reader_create(const TextRequest *request);
extern void xml_observe_record(XmlReader *reader, FieldText *names);
extern const char *xml_find_record_child(const XmlReader *reader, const XmlNode *record);

#endif /* SLUICE_XML_FORMAT_H */
