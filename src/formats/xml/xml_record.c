/*
 * xml_record.c
 *	  Split one XML record into a field for each column.
 *
 * A record's attributes and child elements go to columns by their names, and so do the attributes
 * of those children.  Anything deeper needs a path in "fields" or a column of type xml.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/xml.h"

#include "compat.h"
#include "core/columns.h"
#include "core/guard.h"
#include "core/text.h"
#include "formats/xml/xml_format.h"
#include "values/ascii.h"

#define BLOCK_SIZE (64 * 1024)

/* -------------------------------------------------------------------- text */

/* Return a copy that lasts for the batch. */
FieldText
xml_keep_text(XmlReader *reader, FieldText text)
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

/* Return an element of the current record as XML, which lasts until the next call. */
FieldText
xml_markup(XmlReader *reader, const XmlNode *element)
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

/* Return an XML name as a header would have it, with SQL/XML's escapes undone. */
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
	FieldText value = field_trim(xml_node_text(tree, attribute));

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

/* Does the record have a child element of this name that is not foreign? */
static bool
has_plain_child(XmlReader *reader, const char *name)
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
 * Return the name that a child goes by.  A foreign child keeps its prefix if a column has it too,
 * or to tell "itunes:title" from a "title" beside it.  If the columns come from the file, so does
 * one that a path names so.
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
	if ((in_path && reader->request->columns == NULL) || name_map_find_column(reader->name_map, key_of(prefixed)) >= 0)
		return prefixed;
	return foreign && has_plain_child(reader, child->name) && text_position_in(child->name, reader->path_names) < 0
			   ? prefixed
			   : child->name;
}

/* Return the name under which a record's child offers a value, or NULL.  Text goes by the record's own name. */
static const char *
offered_name(XmlReader *reader, const XmlNode *child)
{
	const char *name = name_of_child(reader, child);

	if (child->kind == XML_EVENT_TEXT)
		return !reader->own_text_has_path && field_trim(xml_node_text(reader->tree, child)).length > 0
				   ? reader->tree->nodes->name
				   : NULL;
	if (child->kind == XML_EVENT_ATTRIBUTE)
		return is_xsi(child) ? NULL : child->name;
	return has_only_attributes(child) && name_map_find_column(reader->name_map, key_of(name)) < 0 ? NULL : name;
}

/* Return the name of a child's attribute, such as price/@currency.  It lasts until the next call. */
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
	int column = name_map_find_column(reader->name_map, key);

	return !(column >= 0 && reader->columns[column].is_xml) && !name_map_is_partly_read(reader->name_map, key) &&
		   !holds_elements(child);
}

static InnerName
name_of_attribute(XmlReader *reader, const XmlNode *child, const XmlNode *attribute, bool required)
{
	bool only_attributes = child[child->span - 1].kind == XML_EVENT_ATTRIBUTE;
	const char *name = name_of_child(reader, child);
	InnerName inner = {
		.name = attribute_key(reader, name, attribute->name), .required = required, .is_annotation = !only_attributes};

	/* The attributes of a child that is passed over must not stray into the record's columns. */
	if (!reader->request->options->ignore_extra_columns || only_attributes ||
		name_map_find_column(reader->name_map, key_of(name)) >= 0)
		inner.short_name = key_of(attribute->name);
	return inner;
}

/* Give the current record an error, unless it has one. */
static void
reject_value(const XmlColumn *column, int code, const char *message, const char *hint)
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

/* Return an element's text, or its markup if the column wants that.  xsi:nil gives NULL. */
static FieldText
content_of(XmlColumn *column, const XmlNode *element)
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
			return xml_markup(reader, element);
		}
		else
			reject_value(column, ERRCODE_BAD_COPY_FILE_FORMAT, "element holds other elements instead of a value",
						 "Give the path to one of them in \"fields\", or use a column of type xml.");
	}

	if (nil && field_trim(text).length > 0)
		reject_value(column, ERRCODE_BAD_COPY_FILE_FORMAT, "element is marked as nil but has a value", NULL);
	if (nil)
		return (FieldText){0};
	if (column->is_xml && (has_data || cannot_be_markup(text)))
		return xml_markup(reader, element);
	if (has_data && text.length == 0 && !column->has_path && !reader->attribute_has_column)
		reject_value(
			column, ERRCODE_BAD_COPY_FILE_FORMAT, "element has attributes instead of a value",
			"Give the path to one of them in \"fields\", such as \"price/@amount\", or to the element itself.");
	return text;
}

/* Return a node's value for a column, in the database's encoding.  It may not outlast the next call. */
static FieldText
value_of(XmlColumn *column, const XmlNode *node)
{
	XmlReader *reader = column->reader;
	const TextOptions *options = reader->request->options;
	FieldText text = node->kind == XML_EVENT_START ? content_of(column, node) : xml_node_text(reader->tree, node);
	bool exact = true;

	if (text.data == NULL)
		return text;
	if (!column->is_text || options->dialect.trim)
		text = field_trim(text);
	text = utf8_to_database(text, UNCONVERTED_REFERENCE, &exact);
	if (!exact)
		reject_value(column, ERRCODE_UNTRANSLATABLE_CHARACTER,
					 "value has a character that the database's encoding lacks", NULL);
	if ((text.length == 0 && !column->is_text) || is_null_marker(options, text))
		return (FieldText){0};
	return text;
}

static void
append_to_array(XmlColumn *column, FieldText value)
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

/* This XmlWalker gives a column one more value. */
static void
add_value(void *arg, const XmlNode *node)
{
	XmlColumn *column = arg;
	FieldText value = value_of(column, node);

	if (column->nvalues == 0)
		column->first = value.data != NULL ? xml_keep_text(column->reader, value) : value;
	if (column->is_array)
		append_to_array(column, value);
	else if (column->nvalues > 0 && column->reader->request->sampling)
		column->repeats = true;
	else if (column->nvalues > 0)
		reject_value(column, ERRCODE_BAD_COPY_FILE_FORMAT, "record has more than one value for the column",
					 "Use an array column, or choose one value in \"fields\", such as \"phone[1]\" or \"@id\".");
	column->nvalues++;
}

/* Is it a whole array, as write_file writes one: {1,2} or [0:1]={1,2}? */
static bool
is_array_literal(FieldText text)
{
	return text.length >= 2 && (text.data[0] == '{' || text.data[0] == '[') && text.data[text.length - 1] == '}';
}

/* Return the column's field, once all of the record has been seen. */
static FieldText
field_of(XmlColumn *column)
{
	if (column->nvalues == 0)
		return FIELD_ABSENT;
	if (!column->is_array || (column->nvalues == 1 && (column->first.data == NULL || is_array_literal(column->first))))
		return column->first;
	appendStringInfoChar(&column->array, '}');
	return xml_keep_text(column->reader, (FieldText){column->array.data, column->array.len});
}

static bool
is_step_of_path(const XmlReader *reader, const XmlNode *node, int step)
{
	int ncolumns = reader->request->columns->natts;

	for (const XmlColumn *column = reader->columns; column < reader->columns + ncolumns; column++)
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
		   (step == 0 && name_map_column(reader->name_map, key_of(node->name), &error) >= 0);
}

/* A path that leads to nothing in the current record, and how many of its steps are being tried. */
typedef struct BrokenPath
{
	XmlColumn *column;
	int nsteps;
	bool reached;
} BrokenPath;

/* This XmlWalker looks at an element in which a path breaks off.  All that lies within a nil element is NULL. */
static void
examine_break(void *arg, const XmlNode *element)
{
	BrokenPath *broken = arg;
	XmlColumn *column = broken->column;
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
		else if (child->kind != XML_EVENT_TEXT && path_is_undecided(&column->evidence) &&
				 !is_read(reader, child, broken->nsteps))
			name_map_note_unread(reader->name_map, &column->evidence, key_of(child->name), reader->tree->line);
	}
}

/* Add the values at a column's path.  If there are none, examine the deepest elements that it reaches. */
static void
follow_path(XmlColumn *column)
{
	const XmlTree *tree = column->reader->tree;
	BrokenPath broken = {.column = column, .nsteps = column->path.nsteps};

	xml_path_walk(&column->path, tree, tree->nodes, add_value, column);
	if (column->nvalues > 0)
	{
		column->evidence.found = true;
		return;
	}
	while (!broken.reached)
		xml_path_walk(&(XmlPath){.nsteps = --broken.nsteps, .steps = column->path.steps}, tree, tree->nodes,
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
		XmlColumn *column;
		int number;

		if (!is_data_attribute(attribute))
			continue;
		inner = name_of_attribute(reader, child, attribute, required);
		number = name_map_inner_column(reader->name_map, &inner, &reader->error);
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

/* Set the fields from the reader's current tree, and return the record's error or NULL. */
SluiceError *
xml_split_record(XmlReader *reader, FieldText *fields)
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
		int column = name != NULL ? name_map_column(reader->name_map, key_of(name), &reader->error) : -1;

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
		XmlColumn *column = &reader->columns[i];

		CHECK_FOR_INTERRUPTS();
		if (column->has_path)
			follow_path(column);
		fields[i] = field_of(column);
	}
	return reader->error;
}

/* ------------------------------------------------------- the first records */

static void
create_columns(XmlReader *reader)
{
	const TextRequest *request = reader->request;

	reader->columns = palloc0(sizeof(XmlColumn) * request->columns->natts);
	for (int i = 0; i < request->columns->natts; i++)
	{
		XmlColumn *column = &reader->columns[i];
		Oid type = getBaseType(TupleDescAttr(request->columns, i)->atttypid);
		Oid element = get_element_type(type);

		*column = (XmlColumn){.reader = reader, .number = i, .is_array = OidIsValid(element)};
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
exempt_name(XmlReader *reader, const XmlPath *path, const char *name, bool as_markup)
{
	const XmlStep *first = &path->steps[0];
	bool takes_all = first->position == 0 && first->wanted == NULL;

	/* A path that takes only an element's text leaves its attributes in need of columns. */
	name_map_exempt(reader->name_map, key_of(name).data, takes_all && path->nsteps == 1 && !as_markup);
	if (takes_all && path->nsteps == 2 && path->steps[1].kind == XML_EVENT_ATTRIBUTE)
		name_map_exempt(reader->name_map, attribute_key(reader, name, path->steps[1].name.local).data, true);
}

/* Exempt each name that name_of_child() may give to the path's first step from needing a column. */
static void
exempt_path(XmlReader *reader, const XmlPath *path, bool as_markup)
{
	XmlName first = path->steps[0].name;
	bool prefixed = first.prefix != NULL && path->steps[0].kind == XML_EVENT_START;
	char *name = prefixed ? psprintf("%s:%s", first.prefix, first.local) : pstrdup(first.local);

	reader->path_names = lappend(reader->path_names, name);
	exempt_name(reader, path, name, as_markup);
	if (prefixed && reader->request->columns != NULL)
		exempt_name(reader, path, first.local, as_markup);
}

XmlReader *
xml_reader_create(const TextRequest *request)
{
	XmlReader *reader = palloc0(sizeof(XmlReader));

	reader->request = request;
	reader->name_map = name_map_create(request);
	reader->batch_context = AllocSetContextCreate(CurrentMemoryContext, "sluice xml batch", ALLOCSET_DEFAULT_SIZES);
	reader->reads_inner_attributes = true;
	initStringInfo(&reader->markup);
	initStringInfo(&reader->inner_name);
	if (request->columns != NULL)
		create_columns(reader);

	foreach_ptr(const FieldPath, field, request->options->fields)
	{
		XmlPath path = xml_path_of_field(field);
		XmlColumn *column =
			request->columns != NULL ? &reader->columns[columns_find(request->columns, field->column)] : NULL;

		if (path.nsteps == 0)
			reader->own_text_has_path = true;
		else
			exempt_path(reader, &path, column != NULL && column->is_xml);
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

			name_map_observe_inner(reader->name_map, &inner, reader->tree->line);
		}
	}
}

/* Show the current record to the name map.  "names" is scratch space for CSV_MAX_FIELDS. */
void
xml_observe_record(XmlReader *reader, FieldText *names)
{
	const char *previous = NULL;
	int count = 0;

	if (xml_has_invalid_bytes(xml_markup(reader, reader->tree->nodes)))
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
	name_map_observe(reader->name_map, names, count, reader->tree->line);

	/* The attributes of a child that holds elements are part of its markup. */
	foreach_xml_child(child, reader->tree->nodes)
	{
		CHECK_FOR_INTERRUPTS();
		if (has_attributes(child) && !holds_elements(child))
			observe_attributes(reader, child);
	}
}

/* Return the columns that an element's attributes and children name. */
static Bitmapset *
named_columns(NameMap *name_map, const XmlNode *element)
{
	Bitmapset *columns = NULL;

	foreach_xml_child(child, element)
	{
		int column = child->kind != XML_EVENT_TEXT ? name_map_find_column(name_map, key_of(child->name)) : -1;

		CHECK_FOR_INTERRUPTS();
		if (column >= 0)
			columns = bms_add_member(columns, column);
	}
	return columns;
}

/*
 * Return the name of a child that would be ignored, although it could as well be the record, like
 * the "item" of an RSS channel; or NULL.  The record rules its children out only by filling all
 * their columns and more.
 */
const char *
xml_find_record_child(const XmlReader *reader, const XmlNode *record)
{
	NameMap *name_map = name_map_create(reader->request);
	Bitmapset *own = named_columns(name_map, record);

	foreach_xml_child(child, record)
	{
		Bitmapset *named;

		if (child->kind != XML_EVENT_START || !(holds_elements(child) || has_only_attributes(child)) ||
			name_map_find_column(name_map, key_of(child->name)) >= 0 || is_step_of_path(reader, child, 0))
			continue;
		named = named_columns(name_map, child);
		if (!bms_is_empty(named) && bms_subset_compare(named, own) != BMS_SUBSET1)
			return key_of(child->name).data;
		bms_free(named);
	}
	return NULL;
}
