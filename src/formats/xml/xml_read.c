/*
 * xml_read.c
 *	  The xml format: take each record's fields from its attributes and elements.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/xml.h"

#include "core/columns.h"
#include "core/document.h"
#include "core/guard.h"
#include "core/text.h"
#include "formats/text/named_values.h"
#include "formats/xml/xml_format.h"
#include "formats/xml/xml_stream.h"
#include "streams/encoding.h"

#define BLOCK_SIZE (64 * 1024)

typedef struct Column
{
	struct XmlReader *reader;
	int number;
	bool is_text;
	bool is_xml;
	bool is_array;
	bool has_path;
	XmlPath path;
	PathEvidence evidence;

	/* What a sample has shown. */
	bool holds_elements;
	bool repeats;

	/* In the current record. */
	int nvalues;
	FieldText first;
	StringInfoData array; /* its text so far, less the closing brace */
} Column;

typedef struct XmlReader
{
	TextParser base;
	const TextRequest *request;
	XmlRecordRule rule;
	XmlScanner *scanner;
	Keys *keys;
	Column *columns;
	bool own_text_has_path;
	List *path_names;			 /* the first steps of the paths, with their prefixes */
	bool reads_inner_attributes; /* false only to replay a run that did not */
	StringInfoData inner_name;

	/* The current record. */
	const XmlTree *tree;
	const char **plain_names; /* see has_plain_namesake(); NULL until it is needed */
	int nplain_names;
	SluiceError *error;
	bool attribute_has_column; /* of the child being read */
	StringInfoData markup;

	/* Texts and errors that last for a batch. */
	MemoryContext batch_context;
	char *block;
	Size block_left;
} XmlReader;

/* -------------------------------------------------------------------- text */

/* A copy that lasts for the batch. */
static FieldText
keep(XmlReader *reader, FieldText text)
{
	char *copy;

	if ((Size) text.length >= reader->block_left)
	{
		reader->block_left = Max(BLOCK_SIZE, text.length + 1);
		reader->block = palloc(reader->block_left + INPUT_PADDING);
	}
	copy = memcpy(reader->block, text.data, text.length);
	copy[text.length] = '\0';
	reader->block += text.length + 1;
	reader->block_left -= text.length + 1;
	return (FieldText){copy, text.length};
}

static FieldText
markup_of(XmlReader *reader, const XmlNode *element)
{
	resetStringInfo(&reader->markup);
	xml_tree_write(reader->tree, element, &reader->markup);
	return (FieldText){reader->markup.data, reader->markup.len};
}

/* Does it have an escape such as _x0000_ or _xD800_, which stands for no character? */
static bool
has_invalid_escape(const char *name)
{
	for (const char *escape = strstr(name, "_x"); escape != NULL; escape = strstr(escape + 1, "_x"))
	{
		char *end;
		pg_wchar code = (pg_wchar) strtoul(escape + 2, &end, 16);

		if (end == escape + strlen("_x0000") && *end == '_' &&
			(code == 0 || is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code)))
			return true;
	}
	return false;
}

/* An XML name as a header would have it, with SQL/XML's escapes undone. */
static FieldText
key_of(const char *name)
{
	FieldText key = utf8_to_database(field_of_string(name), UNCONVERTED_REFERENCE, NULL);

	if (likely(strstr(key.data, "_x") == NULL) || has_invalid_escape(key.data))
		return key;
	name = map_xml_name_to_sql_identifier(key.data);
	return field_of_string(name);
}

/* -------------------------------------------------------------- one record */

static bool
is_xsi(const XmlNode *node)
{
	return node->uri != NULL && strcmp(node->uri, XSI_URI) == 0;
}

static bool
says_nil(const XmlTree *tree, const XmlNode *attribute)
{
	FieldText value = xml_trim(xml_node_text(tree, attribute));

	return is_xsi(attribute) && strcmp(attribute->name, "nil") == 0 &&
		   ((value.length == 4 && memcmp(value.data, "true", 4) == 0) || (value.length == 1 && value.data[0] == '1'));
}

/* Is the node an attribute with data, rather than with instructions for a parser? */
static bool
is_data_attribute(const XmlNode *node)
{
	return node->kind == XML_EVENT_ATTRIBUTE && !is_xsi(node) &&
		   !(node->prefix != NULL && strcmp(node->prefix, "xml") == 0 && strcmp(node->name, "space") == 0);
}

static bool
has_attributes(const XmlNode *node)
{
	return node->name != NULL && node->span > 1 && node[1].kind == XML_EVENT_ATTRIBUTE;
}

static bool
holds_elements(const XmlNode *element)
{
	foreach_xml_child(child, element)
	{
		if (child->kind == XML_EVENT_START)
			return true;
	}
	return false;
}

/* Is it like <link href="a"/>, all of whose data goes by the names of its attributes? */
static bool
has_only_attributes(const XmlNode *element)
{
	bool any = false;

	foreach_xml_child(child, element)
	{
		if (child->kind != XML_EVENT_ATTRIBUTE)
			return false;
		any |= is_data_attribute(child);
	}
	return any;
}

/* Is the node an element with a prefix that its record does not have? */
static bool
is_foreign(const XmlNode *record, const XmlNode *child)
{
	return child->kind == XML_EVENT_START && child->prefix != NULL &&
		   (record->prefix == NULL || strcmp(child->prefix, record->prefix) != 0);
}

/* Has the record a child element of this name that is not foreign? */
static bool
has_plain_namesake(XmlReader *reader, const char *name)
{
	const XmlNode *record = reader->tree->nodes;

	if (reader->plain_names == NULL)
	{
		reader->plain_names = palloc(sizeof(char *) * record->span);
		reader->nplain_names = 0;
		foreach_xml_child(child, record)
		{
			if (child->kind == XML_EVENT_START && !is_foreign(record, child))
				reader->plain_names[reader->nplain_names++] = child->name;
		}
		qsort(reader->plain_names, reader->nplain_names, sizeof(char *), pg_qsort_strcmp);
	}
	return bsearch(&name, reader->plain_names, reader->nplain_names, sizeof(char *), pg_qsort_strcmp) != NULL;
}

/*
 * A foreign child keeps its prefix if a column has it too, or to tell
 * "itunes:title" from a "title" beside it.  Where the columns come from the
 * file, so does a child that a path names by its prefix.
 */
static const char *
name_of_child(XmlReader *reader, const XmlNode *child)
{
	bool foreign = is_foreign(reader->tree->nodes, child);
	const char *prefixed;
	bool in_path;

	if (child->kind != XML_EVENT_START || child->prefix == NULL || !reader->reads_inner_attributes ||
		(!foreign && reader->path_names == NIL))
		return child->name;
	prefixed = psprintf("%s:%s", child->prefix, child->name);
	in_path = text_position_in(prefixed, reader->path_names) >= 0;
	if (!foreign && !in_path)
		return child->name;
	if ((in_path && reader->request->columns == NULL) || keys_find_column(reader->keys, key_of(prefixed)) >= 0)
		return prefixed;
	return foreign && has_plain_namesake(reader, child->name) && text_position_in(child->name, reader->path_names) < 0
			   ? prefixed
			   : child->name;
}

/* The name under which a record's child offers a value, or NULL.  Its own text goes by its own name. */
static const char *
offered_name(XmlReader *reader, const XmlNode *child)
{
	const char *name = name_of_child(reader, child);

	if (child->kind == XML_EVENT_TEXT)
		return !reader->own_text_has_path && xml_trim(xml_node_text(reader->tree, child)).length > 0
				   ? reader->tree->nodes->name
				   : NULL;
	if (child->kind == XML_EVENT_ATTRIBUTE)
		return is_xsi(child) ? NULL : child->name;
	return has_only_attributes(child) && keys_find_column(reader->keys, key_of(name)) < 0 ? NULL : name;
}

/* The name of a child's attribute, which lasts until the next call. */
static FieldText
attribute_key(XmlReader *reader, const char *element, const char *attribute)
{
	StringInfo name = &reader->inner_name;

	resetStringInfo(name);
	appendStringInfoString(name, key_of(element).data);
	appendStringInfoString(name, "/@");
	appendStringInfoString(name, key_of(attribute).data);
	return (FieldText){name->data, name->len};
}

/* The attributes of a record's child need columns, unless it is taken as markup or a path enters it. */
static bool
attributes_need_columns(XmlReader *reader, const XmlNode *child)
{
	FieldText key = key_of(name_of_child(reader, child));
	int column = keys_find_column(reader->keys, key);

	return !(column >= 0 && reader->columns[column].is_xml) && !keys_is_entered(reader->keys, key) &&
		   !holds_elements(child);
}

static InnerName
name_of_attribute(XmlReader *reader, const XmlNode *child, const XmlNode *attribute, bool required)
{
	bool only_attributes = child[child->span - 1].kind == XML_EVENT_ATTRIBUTE;
	const char *name = name_of_child(reader, child);
	InnerName inner = {
		.name = attribute_key(reader, name, attribute->name), .required = required, .is_remark = !only_attributes};

	/* The attributes of a child that is passed over must not stray into the record's columns. */
	if (!reader->request->options->ignore_extra_columns || only_attributes ||
		keys_find_column(reader->keys, key_of(name)) >= 0)
		inner.short_name = key_of(attribute->name);
	return inner;
}

static void
refuse(const Column *column, int code, const char *message, const char *hint)
{
	XmlReader *reader = column->reader;

	if (reader->error != NULL)
		return;
	reader->error = error_make(code, "%s", message);
	reader->error->column_name = column_name(reader->request->columns, column->number);
	reader->error->hint = hint;
}

/* Text for an xml column may be escaped markup, as write_file writes it.  Is this text that cannot be? */
static bool
cannot_be_markup(FieldText text)
{
	return (memchr(text.data, '<', text.length) != NULL && memchr(text.data, '>', text.length) == NULL) ||
		   (memchr(text.data, '&', text.length) != NULL && memchr(text.data, ';', text.length) == NULL);
}

static FieldText
content_of(Column *column, const XmlNode *element)
{
	XmlReader *reader = column->reader;
	FieldText text = {"", 0};
	bool nil = false;
	bool has_data = false;

	foreach_xml_child(child, element)
	{
		if (child->kind == XML_EVENT_TEXT)
			text = xml_node_text(reader->tree, child);
		else if (child->kind == XML_EVENT_ATTRIBUTE)
		{
			nil |= says_nil(reader->tree, child);
			has_data |= is_data_attribute(child);
		}
		else if (column->is_xml || reader->request->sampling)
		{
			column->holds_elements = true;
			return markup_of(reader, element);
		}
		else
			refuse(column, ERRCODE_BAD_COPY_FILE_FORMAT, "element holds other elements instead of a value",
				   "Give the path to one of them in \"fields\", or use a column of type xml.");
	}

	if (nil && xml_trim(text).length > 0)
		refuse(column, ERRCODE_BAD_COPY_FILE_FORMAT, "element is marked as nil but has a value", NULL);
	if (nil)
		return (FieldText){0};
	if (column->is_xml && (has_data || cannot_be_markup(text)))
		return markup_of(reader, element);
	if (has_data && text.length == 0 && !column->has_path && !reader->attribute_has_column)
		refuse(column, ERRCODE_BAD_COPY_FILE_FORMAT, "element has attributes instead of a value",
			   "Give the path to one of them in \"fields\", such as \"price/@amount\", or to the element itself.");
	return text;
}

static FieldText
value_of(Column *column, const XmlNode *node)
{
	XmlReader *reader = column->reader;
	const TextOptions *options = reader->request->options;
	FieldText text = node->kind == XML_EVENT_START ? content_of(column, node) : xml_node_text(reader->tree, node);
	bool exact = true;

	if (text.data == NULL)
		return text;
	if (!column->is_text || options->dialect.trim)
		text = xml_trim(text);
	text = utf8_to_database(text, UNCONVERTED_REFERENCE, &exact);
	if (!exact)
		refuse(column, ERRCODE_UNTRANSLATABLE_CHARACTER, "value has a character that the database's encoding lacks",
			   NULL);
	if ((text.length == 0 && !column->is_text) || is_null_marker(options, text))
		return (FieldText){0};
	return text;
}

static void
append_to_array(Column *column, FieldText value)
{
	StringInfo array = &column->array;

	if (column->nvalues == 0)
		resetStringInfo(array);
	appendStringInfoChar(array, column->nvalues == 0 ? '{' : ',');
	if (value.data == NULL)
		appendStringInfoString(array, "NULL");
	else
		field_append_quoted(value, '"', '\\', array);
}

static void
add_value(void *arg, const XmlNode *node)
{
	Column *column = arg;
	FieldText value = value_of(column, node);

	if (column->nvalues == 0)
		column->first = value.data != NULL ? keep(column->reader, value) : value;
	if (column->is_array)
		append_to_array(column, value);
	else if (column->nvalues > 0 && column->reader->request->sampling)
		column->repeats = true;
	else if (column->nvalues > 0)
		refuse(column, ERRCODE_BAD_COPY_FILE_FORMAT, "record has more than one value for the column",
			   "Use an array column, or choose one value in \"fields\", such as \"phone[1]\" or \"@id\".");
	column->nvalues++;
}

/* Is it a whole array, as write_file writes one: {1,2} or [0:1]={1,2}? */
static bool
is_array_literal(FieldText text)
{
	return text.length >= 2 && (text.data[0] == '{' || text.data[0] == '[') && text.data[text.length - 1] == '}';
}

static FieldText
field_of(Column *column)
{
	if (column->nvalues == 0)
		return FIELD_ABSENT;
	if (!column->is_array || (column->nvalues == 1 && (column->first.data == NULL || is_array_literal(column->first))))
		return column->first;
	appendStringInfoChar(&column->array, '}');
	return keep(column->reader, (FieldText){column->array.data, column->array.len});
}

static bool
is_step_of_path(const XmlReader *reader, const XmlNode *node, int step)
{
	int ncolumns = reader->request->columns->natts;

	for (const Column *column = reader->columns; column < reader->columns + ncolumns; column++)
	{
		if (column->has_path && step < column->path.nsteps && column->path.steps[step].kind == node->kind &&
			xml_name_matches(column->path.steps[step].name, node->prefix, node->name))
			return true;
	}
	return false;
}

/* Does a column, or a path at that step, take a node of this name? */
static bool
is_read(XmlReader *reader, const XmlNode *node, int step)
{
	SluiceError *error = NULL;

	return is_step_of_path(reader, node, step) ||
		   (step == 0 && keys_column(reader->keys, key_of(node->name), &error) >= 0);
}

/* A path that leads to nothing in the current record, and how many of its steps are being tried. */
typedef struct BrokenPath
{
	Column *column;
	int nsteps;
	bool reached;
} BrokenPath;

/* The path breaks off in this element.  All that lies within a nil element is NULL. */
static void
examine_break(void *arg, const XmlNode *element)
{
	BrokenPath *broken = arg;
	Column *column = broken->column;
	XmlReader *reader = column->reader;

	broken->reached = true;
	foreach_xml_child(child, element)
	{
		CHECK_FOR_INTERRUPTS();
		if (child->kind == XML_EVENT_ATTRIBUTE && is_xsi(child))
		{
			if (says_nil(reader->tree, child))
			{
				column->first = (FieldText){0};
				column->nvalues = 1;
			}
		}
		else if (child->kind != XML_EVENT_TEXT && keys_path_is_undecided(&column->evidence) &&
				 !is_read(reader, child, broken->nsteps))
			keys_note_unread(reader->keys, &column->evidence, key_of(child->name), reader->tree->line);
	}
}

static void
follow_path(Column *column)
{
	const XmlTree *tree = column->reader->tree;
	BrokenPath broken = {.column = column, .nsteps = column->path.nsteps};

	xml_path_visit(&column->path, tree, tree->nodes, add_value, column);
	if (column->nvalues > 0)
	{
		column->evidence.found = true;
		return;
	}
	while (!broken.reached)
		xml_path_visit(&(XmlPath){.nsteps = --broken.nsteps, .steps = column->path.steps}, tree, tree->nodes,
					   examine_break, &broken);
}

/*
 * Store the attributes of a record's child, before which "position" others had
 * its name.  In an array, each value keeps the position of its element.
 */
static void
add_attributes(XmlReader *reader, const XmlNode *child, int position)
{
	bool required = attributes_need_columns(reader, child);

	foreach_xml_child(attribute, child)
	{
		InnerName inner;
		Column *column;
		int number;

		if (!is_data_attribute(attribute))
			continue;
		inner = name_of_attribute(reader, child, attribute, required);
		number = keys_inner_column(reader->keys, &inner, &reader->error);
		if (number < 0)
			continue;
		column = &reader->columns[number];
		column->repeats |= position > 0;
		for (; column->is_array && column->nvalues < position; column->nvalues++)
			append_to_array(column, (FieldText){0});
		add_value(column, attribute);
		reader->attribute_has_column = true;
	}
}

static SluiceError *
split_record(XmlReader *reader, FieldText *fields)
{
	const XmlNode *record = reader->tree->nodes;
	const XmlNode *previous = record; /* the last element; the parser keeps one copy of each name */
	int position = -1;

	reader->plain_names = NULL;
	reader->error = NULL;
	for (int i = 0; i < reader->base.nfields; i++)
		reader->columns[i].nvalues = 0;

	foreach_xml_child(child, record)
	{
		const char *name = offered_name(reader, child);
		int column = name != NULL ? keys_column(reader->keys, key_of(name), &reader->error) : -1;

		CHECK_FOR_INTERRUPTS();
		if (child->kind == XML_EVENT_START)
		{
			position = child->name == previous->name && child->prefix == previous->prefix ? position + 1 : 0;
			previous = child;
		}
		reader->attribute_has_column = false;
		if (has_attributes(child) && reader->reads_inner_attributes && reader->error == NULL)
			add_attributes(reader, child, column >= 0 ? reader->columns[column].nvalues : position);
		if (column >= 0)
			add_value(&reader->columns[column], child);
		if (reader->error != NULL)
			break;
	}

	/* Even a rejected record shows that a path exists. */
	for (int i = 0; i < reader->base.nfields; i++)
	{
		Column *column = &reader->columns[i];

		CHECK_FOR_INTERRUPTS();
		if (column->has_path)
			follow_path(column);
		fields[i] = field_of(column);
	}
	return reader->error;
}

static void
xml_read(TextParser *base, RecordBatch *batch)
{
	XmlReader *reader = (XmlReader *) base;
	MemoryContext caller = MemoryContextSwitchTo(reader->batch_context);
	Size size = 0;

	MemoryContextReset(reader->batch_context);
	reader->block_left = 0;
	while (batch->nrows < batch->capacity && size < SLUICE_BATCH_BYTES &&
		   (reader->tree = xml_scan_next(reader->scanner)) != NULL)
	{
		int row = batch->nrows++;
		FieldText raw;
		SluiceError *error = xml_restore_bytes(reader->request->input, markup_of(reader, reader->tree->nodes), &raw);

		raw = keep(reader, raw);
		batch->raw[row] = (RawRecord){reader->tree->line, raw.data, raw.length};
		batch->errors[row] = error != NULL ? error : split_record(reader, batch->fields + (Size) row * base->nfields);
		size += raw.length;
	}
	MemoryContextSwitchTo(caller);
	if (batch->nrows > 0)
		return;
	xml_scan_finish(reader->scanner);
	for (int i = 0; i < base->nfields; i++)
		keys_check_path(reader->keys, &reader->columns[i].evidence);
}

static Oid
xml_native_type(const TextParser *base, int number)
{
	const Column *column = &((const XmlReader *) base)->columns[number];

	if (column->repeats)
		return column->holds_elements ? XMLARRAYOID : TEXTARRAYOID;
	return column->holds_elements ? XMLOID : InvalidOid;
}

/* ----------------------------------------------------------------- opening */

static void
create_columns(XmlReader *reader)
{
	const TextRequest *request = reader->request;

	reader->columns = palloc0(sizeof(Column) * request->columns->natts);
	for (int i = 0; i < request->columns->natts; i++)
	{
		Column *column = &reader->columns[i];
		Oid type = getBaseType(TupleDescAttr(request->columns, i)->atttypid);
		Oid element = get_element_type(type);

		*column = (Column){.reader = reader, .number = i, .is_array = OidIsValid(element)};
		column->is_text = converter_is_text(request->converter, i);
		column->is_xml = type == XMLOID || element == XMLOID;
		if (column->is_array)
		{
			column->is_text = element == TEXTOID || element == VARCHAROID || element == BPCHAROID;
			initStringInfo(&column->array);
		}
	}
}

static void
excuse_name(XmlReader *reader, const XmlPath *path, const char *name, bool as_markup)
{
	const XmlStep *first = &path->steps[0];
	bool takes_all = first->position == 0 && first->wanted == NULL;

	/* A path that takes only an element's text leaves its attributes in need of columns. */
	keys_excuse(reader->keys, key_of(name).data, takes_all && path->nsteps == 1 && !as_markup);
	if (takes_all && path->nsteps == 2 && path->steps[1].kind == XML_EVENT_ATTRIBUTE)
		keys_excuse(reader->keys, attribute_key(reader, name, path->steps[1].name.local).data, true);
}

/* Excuse each name that name_of_child() may give to the path's first step. */
static void
excuse_path(XmlReader *reader, const XmlPath *path, bool as_markup)
{
	XmlName first = path->steps[0].name;
	bool prefixed = first.prefix != NULL && path->steps[0].kind == XML_EVENT_START;
	char *name = prefixed ? psprintf("%s:%s", first.prefix, first.local) : pstrdup(first.local);

	reader->path_names = lappend(reader->path_names, name);
	excuse_name(reader, path, name, as_markup);
	if (prefixed && reader->request->columns != NULL)
		excuse_name(reader, path, first.local, as_markup);
}

static XmlReader *
create_reader(const TextRequest *request)
{
	XmlReader *reader = palloc0(sizeof(XmlReader));
	ListCell *cell;

	reader->request = request;
	reader->keys = keys_create(request);
	reader->batch_context = AllocSetContextCreate(CurrentMemoryContext, "sluice xml batch", ALLOCSET_DEFAULT_SIZES);
	reader->reads_inner_attributes = true;
	initStringInfo(&reader->markup);
	initStringInfo(&reader->inner_name);
	if (request->columns != NULL)
		create_columns(reader);

	foreach(cell, request->options->fields)
	{
		const FieldPath *field = lfirst(cell);
		XmlPath path = xml_path_of_field(field);
		Column *column =
			request->columns != NULL ? &reader->columns[columns_find(request->columns, field->column)] : NULL;

		if (path.nsteps == 0)
			reader->own_text_has_path = true;
		else
			excuse_path(reader, &path, column != NULL && column->is_xml);
		if (column != NULL)
		{
			column->has_path = true;
			column->path = path;
			column->evidence.field = field;
		}
	}
	return reader;
}

static void
observe_attributes(XmlReader *reader, const XmlNode *child)
{
	bool required = attributes_need_columns(reader, child);

	foreach_xml_child(attribute, child)
	{
		if (is_data_attribute(attribute))
		{
			InnerName inner = name_of_attribute(reader, child, attribute, required);

			keys_observe_inner(reader->keys, &inner, reader->tree->line);
		}
	}
}

static void
observe_record(XmlReader *reader, FieldText *names)
{
	const char *previous = NULL;
	int count = 0;

	if (xml_has_invalid_bytes(markup_of(reader, reader->tree->nodes)))
		return;
	reader->plain_names = NULL;
	foreach_xml_child(child, reader->tree->nodes)
	{
		const char *name = offered_name(reader, child);

		if (name == NULL || (previous != NULL && strcmp(name, previous) == 0))
			continue;
		previous = name;
		names[count++] = key_of(name);
		if (count == CSV_MAX_FIELDS)
			break;
	}
	keys_observe(reader->keys, names, count, reader->tree->line);

	/* The attributes of a child that holds elements are part of its markup. */
	foreach_xml_child(child, reader->tree->nodes)
	{
		CHECK_FOR_INTERRUPTS();
		if (has_attributes(child) && !holds_elements(child))
			observe_attributes(reader, child);
	}
}

/* The columns that an element's attributes and children name. */
static Bitmapset *
named_columns(Keys *keys, const XmlNode *element)
{
	Bitmapset *columns = NULL;

	foreach_xml_child(child, element)
	{
		int column = child->kind != XML_EVENT_TEXT ? keys_find_column(keys, key_of(child->name)) : -1;

		CHECK_FOR_INTERRUPTS();
		if (column >= 0)
			columns = bms_add_member(columns, column);
	}
	return columns;
}

/*
 * The name of a child that would be ignored, although it could as well be the
 * record, like the "item" of an RSS channel; or NULL.  The record rules its
 * children out only by filling all their columns and more.
 */
static const char *
find_rival_child(const XmlReader *reader, const XmlNode *record)
{
	Keys *keys = keys_create(reader->request);
	Bitmapset *own = named_columns(keys, record);

	foreach_xml_child(child, record)
	{
		Bitmapset *named;

		if (child->kind != XML_EVENT_START || !(holds_elements(child) || has_only_attributes(child)) ||
			keys_find_column(keys, key_of(child->name)) >= 0 || is_step_of_path(reader, child, 0))
			continue;
		named = named_columns(keys, child);
		if (!bms_is_empty(named) && bms_subset_compare(named, own) != BMS_SUBSET1)
			return key_of(child->name).data;
		bms_free(named);
	}
	return NULL;
}

/* Without the option "record", a file of just one record may have been taken at the wrong depth. */
static void
check_default_records(XmlReader *reader)
{
	const TextRequest *request = reader->request;
	XmlScanner *trial = xml_scan_begin(request->input, &reader->rule, true);
	const XmlTree *first = xml_scan_next(trial);
	const char *rival = NULL;

	if (first != NULL && request->columns != NULL && request->options->ignore_extra_columns)
		rival = find_rival_child(reader, first->nodes);
	if (xml_scan_next(trial) != NULL)
		return;
	xml_scan_finish(trial);
	if (rival != NULL)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("cannot tell which elements of file \"%s\" are records", request->input->name),
				errdetail("They could be those named \"%s\", or the one element around them.",
						  text_excerpt(rival, strlen(rival))),
				errhint("Set the option \"record\" to the element that is one record."));
}

/* Show the first records to the keys. */
static void
observe_first_records(XmlReader *reader)
{
	Input *input = reader->request->input;
	MemoryContext caller;
	XmlScanner *scanner;
	FieldText *names;
	int wanted = keys_sample_records(reader->request);
	int count = 0;

	reader->rule = xml_settle_records(input, reader->request->options->record);
	caller = MemoryContextSwitchTo(reader->batch_context);
	scanner = xml_scan_begin(input, &reader->rule, true);
	names = palloc(sizeof(FieldText) * CSV_MAX_FIELDS);

	/* If the wrong elements were taken for records, say that before their names are judged. */
	if (reader->rule.given == NULL)
		check_default_records(reader);

	for (; count < wanted && (reader->tree = xml_scan_next(scanner)) != NULL; count++)
		observe_record(reader, names);
	if (count < wanted)
		xml_scan_finish(scanner);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->batch_context);
}

static TextParser *
xml_open(const TextRequest *request)
{
	XmlReader *reader = create_reader(request);

	observe_first_records(reader);
	reader->base = keys_settle(reader->keys);
	reader->scanner = xml_scan_begin(request->input, &reader->rule, false);
	return &reader->base;
}

static List *
xml_names(const TextRequest *request, bool *has_header)
{
	XmlReader *reader = create_reader(request);

	observe_first_records(reader);
	*has_header = true;
	return keys_describe(reader->keys);
}

/* ---------------------------------------------------- one record once more */

static Jsonb *
xml_save(const TextParser *base)
{
	const Keys *keys = ((const XmlReader *) base)->keys;

	return doc_with(doc_with(NULL, "unbound", keys_save(keys)), "claims", keys_save_claims(keys));
}

static TextParser *
xml_restore(const TextRequest *request, const TextParser *base, Jsonb *saved)
{
	XmlReader *reader = create_reader(request);

	/* A run of version 0.1.0 saved only the unbound names, and read such attributes only by paths. */
	reader->reads_inner_attributes = doc_type(saved) == jbvObject;
	if (reader->reads_inner_attributes)
	{
		keys_restore_claims(reader->keys, doc_field(saved, "claims"));
		saved = doc_field(saved, "unbound");
	}
	reader->base = keys_restore(reader->keys, saved);
	return &reader->base;
}

static SluiceError *
xml_split(TextParser *base, const RawRecord *raw, FieldText *fields)
{
	XmlReader *reader = (XmlReader *) base;
	MemoryContext caller = MemoryContextSwitchTo(reader->batch_context);
	XmlTree *tree = palloc(sizeof(XmlTree));
	SluiceError *error = xml_scan_text(raw, tree);

	reader->tree = tree;
	reader->block_left = 0;
	if (error != NULL)
		error = error_make(error->sqlerrcode, "\"raw\" is not one XML element: %s", error->message);
	else
		error = xml_restore_bytes(reader->request->input, markup_of(reader, tree->nodes), &(FieldText){0});
	if (error == NULL)
		error = split_record(reader, fields);
	MemoryContextSwitchTo(caller);

	if (error != NULL)
		error = error_copy(error);
	for (int i = 0; error == NULL && i < base->nfields; i++)
	{
		if (fields[i].data != NULL)
			fields[i].data = memcpy(palloc0(fields[i].length + INPUT_PADDING), fields[i].data, fields[i].length);
	}
	MemoryContextReset(reader->batch_context);
	return error;
}

static const TextFormat xml_text = {
	.numbers = NUMBERS_USUALLY_POINT, /* as XML Schema has it, though not every writer does */
	.needs_native_types = true,
	.recognize = xml_recognize,
	.field_names = xml_names,
	.open = xml_open,
	.read = xml_read,
	.native_type = xml_native_type,
	.save = xml_save,
	.restore = xml_restore,
	.split = xml_split,
};

const FormatRoutine xml_format = {
	.name = "xml",
	.read_extensions = (const char *const[]){"gpx", "kml", NULL},
	.read_options =
		(const SluiceOption[]){RECORD_OPTION, FIELDS_OPTION, TRIM_OPTION, ENCODING_OPTION, TEXT_READ_OPTIONS, {0}},
	.write_options = xml_write_options,
	TEXT_READ_ROUTINES(&xml_text),
	TEXT_WRITE_ROUTINES(&xml_output),
};
