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
#include "core/error.h"
#include "formats/keys.h"
#include "formats/utf8.h"
#include "formats/xml_scan.h"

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

	/* In the current record. */
	int nvalues;
	FieldText first;
	StringInfoData array; /* its text so far, less the closing brace */
} Column;

typedef struct XmlReader
{
	FormatReader base;
	const ReadRequest *request;
	XmlRecordRule rule;
	XmlScanner *scanner;
	Keys *keys;
	Column *columns;
	bool own_text_has_path;

	/* The current record. */
	const XmlTree *tree;
	SluiceError *error;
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

		if (end == escape + strlen("_x0000") && *end == '_' && (code == 0 || is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code)))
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

/* The name under which a record's child offers a value, or NULL.  Its own text goes by its own name. */
static const char *
offered_name(const XmlReader *reader, const XmlNode *child)
{
	if (child->kind == XML_EVENT_TEXT)
		return !reader->own_text_has_path && xml_trim(xml_node_text(reader->tree, child)).length > 0 ? reader->tree->nodes->name : NULL;
	return child->kind == XML_EVENT_ATTRIBUTE && is_xsi(child) ? NULL : child->name;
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

static FieldText
content_of(const Column *column, const XmlNode *element)
{
	XmlReader *reader = column->reader;
	FieldText text = {"", 0};
	bool nil = false;
	bool has_attributes = false;

	foreach_xml_child(child, element)
	{
		if (child->kind == XML_EVENT_TEXT)
			text = xml_node_text(reader->tree, child);
		else if (child->kind == XML_EVENT_ATTRIBUTE)
		{
			nil |= says_nil(reader->tree, child);
			has_attributes |= child->uri == NULL;
		}
		else if (column->is_xml)
			return markup_of(reader, element);
		else
			refuse(column, ERRCODE_BAD_COPY_FILE_FORMAT, "element holds other elements instead of a value",
				   "Give the path to one of them in \"fields\", or use a column of type xml.");
	}

	if (nil && xml_trim(text).length > 0)
		refuse(column, ERRCODE_BAD_COPY_FILE_FORMAT, "element is marked as nil but has a value", NULL);
	if (nil)
		return (FieldText){0};
	if (has_attributes && column->is_xml)
		return markup_of(reader, element);
	if (has_attributes && text.length == 0 && !column->has_path)
		refuse(column, ERRCODE_BAD_COPY_FILE_FORMAT, "element has attributes instead of a value",
			   "Give the path to one of them in \"fields\", such as \"price/@amount\", or to the element itself.");
	return text;
}

static FieldText
value_of(const Column *column, const XmlNode *node)
{
	XmlReader *reader = column->reader;
	const ReadOptions *options = reader->request->options;
	FieldText text = node->kind == XML_EVENT_START ? content_of(column, node) : xml_node_text(reader->tree, node);
	bool exact = true;

	if (text.data == NULL)
		return text;
	if (!column->is_text || options->dialect.trim)
		text = xml_trim(text);
	text = utf8_to_database(text, UNCONVERTED_REFERENCE, &exact);
	if (!exact)
		refuse(column, ERRCODE_UNTRANSLATABLE_CHARACTER, "value has a character that the database's encoding lacks", NULL);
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

/* Does a column, or a path at that step, take a node of this name? */
static bool
is_read(XmlReader *reader, const XmlNode *node, int step)
{
	SluiceError *error = NULL;

	for (const Column *column = reader->columns; column < reader->columns + reader->base.nfields; column++)
	{
		if (column->has_path && step < column->path.nsteps && column->path.steps[step].kind == node->kind &&
			xml_name_matches(column->path.steps[step].name, node->prefix, node->name))
			return true;
	}
	return step == 0 && keys_column(reader->keys, key_of(node->name), &error) >= 0;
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
		else if (child->kind != XML_EVENT_TEXT && keys_path_is_undecided(&column->evidence) && !is_read(reader, child, broken->nsteps))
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
		xml_path_visit(&(XmlPath){.nsteps = --broken.nsteps, .steps = column->path.steps}, tree, tree->nodes, examine_break, &broken);
}

static SluiceError *
split_record(XmlReader *reader, FieldText *fields)
{
	const XmlNode *record = reader->tree->nodes;

	reader->error = NULL;
	for (int i = 0; i < reader->base.nfields; i++)
		reader->columns[i].nvalues = 0;

	foreach_xml_child(child, record)
	{
		const char *name = offered_name(reader, child);
		int column = name != NULL ? keys_column(reader->keys, key_of(name), &reader->error) : -1;

		CHECK_FOR_INTERRUPTS();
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
xml_read(FormatReader *base, RecordBatch *batch)
{
	XmlReader *reader = (XmlReader *) base;
	MemoryContext caller = MemoryContextSwitchTo(reader->batch_context);
	Size size = 0;

	MemoryContextReset(reader->batch_context);
	reader->block_left = 0;
	while (batch->nrows < batch->capacity && size < SLUICE_BATCH_BYTES && (reader->tree = xml_scan_next(reader->scanner)) != NULL)
	{
		int row = batch->nrows++;
		FieldText raw = keep(reader, utf8_to_database(markup_of(reader, reader->tree->nodes), UNCONVERTED_REFERENCE, NULL));

		batch->raw[row] = (RawRecord){reader->tree->line, raw.data, raw.length};
		batch->errors[row] = split_record(reader, batch->fields + (Size) row * base->nfields);
		size += raw.length;
	}
	MemoryContextSwitchTo(caller);
	if (batch->nrows > 0)
		return;
	xml_scan_finish(reader->scanner);
	for (int i = 0; i < base->nfields; i++)
		keys_check_path(reader->keys, &reader->columns[i].evidence);
}

/* ----------------------------------------------------------------- opening */

static void
create_columns(XmlReader *reader)
{
	const ReadRequest *request = reader->request;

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

static XmlReader *
create_reader(const ReadRequest *request)
{
	XmlReader *reader = palloc0(sizeof(XmlReader));
	ListCell *cell;

	reader->request = request;
	reader->keys = keys_create(request);
	reader->batch_context = AllocSetContextCreate(CurrentMemoryContext, "sluice xml batch", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&reader->markup);
	if (request->columns != NULL)
		create_columns(reader);

	foreach(cell, request->options->fields)
	{
		const FieldPath *field = lfirst(cell);
		XmlPath path = xml_path_of_field(field);

		if (path.nsteps == 0)
			reader->own_text_has_path = true;
		else
			keys_excuse(reader->keys, key_of(path.steps[0].name.local).data);
		if (request->columns != NULL)
		{
			Column *column = &reader->columns[columns_find(request->columns, field->column)];

			column->has_path = true;
			column->path = path;
			column->evidence.field = field;
		}
	}
	return reader;
}

static void
observe_record(XmlReader *reader, FieldText *names)
{
	const char *previous = NULL;
	int count = 0;

	foreach_xml_child(child, reader->tree->nodes)
	{
		const char *name = offered_name(reader, child);

		if (name == NULL || name == previous)
			continue;
		previous = name;
		names[count++] = key_of(name);
		if (count == CSV_MAX_FIELDS)
			break;
	}
	keys_observe(reader->keys, names, count, reader->tree->line);
}

/* Show the first records to the keys. */
static void
observe_first_records(XmlReader *reader)
{
	Input *input = reader->request->input;
	MemoryContext caller;
	XmlScanner *scanner;
	FieldText *names;
	int count = 0;

	reader->rule = xml_settle_records(input, reader->request->options->record);
	caller = MemoryContextSwitchTo(reader->batch_context);
	scanner = xml_scan_begin(input, &reader->rule, true);
	names = palloc(sizeof(FieldText) * CSV_MAX_FIELDS);

	/* If the wrong elements were taken for records, say that before their names are judged. */
	if (reader->rule.given == NULL)
	{
		XmlScanner *trial = xml_scan_begin(input, &reader->rule, true);

		xml_scan_next(trial);
		if (xml_scan_next(trial) == NULL)
			xml_scan_finish(trial);
	}

	for (; count < KEYS_SAMPLE_RECORDS && (reader->tree = xml_scan_next(scanner)) != NULL; count++)
		observe_record(reader, names);
	if (count < KEYS_SAMPLE_RECORDS)
		xml_scan_finish(scanner);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->batch_context);
}

static FormatReader *
xml_open(const ReadRequest *request)
{
	XmlReader *reader = create_reader(request);

	observe_first_records(reader);
	reader->base = keys_settle(reader->keys);
	reader->scanner = xml_scan_begin(request->input, &reader->rule, false);
	return &reader->base;
}

static List *
xml_describe(const ReadRequest *request, bool *has_header)
{
	XmlReader *reader = create_reader(request);

	observe_first_records(reader);
	*has_header = true;
	return keys_describe(reader->keys);
}

/* ---------------------------------------------------- one record once more */

static Jsonb *
xml_save(const FormatReader *base)
{
	return keys_save(((const XmlReader *) base)->keys);
}

static FormatReader *
xml_restore(const ReadRequest *request, const FormatReader *base, Jsonb *saved)
{
	XmlReader *reader = create_reader(request);

	reader->base = keys_restore(reader->keys, saved);
	return &reader->base;
}

static SluiceError *
xml_split(FormatReader *base, const RawRecord *raw, FieldText *fields)
{
	XmlReader *reader = (XmlReader *) base;
	MemoryContext caller = MemoryContextSwitchTo(reader->batch_context);
	XmlTree *tree = palloc(sizeof(XmlTree));
	SluiceError *error = xml_scan_text(raw, tree);

	reader->tree = tree;
	reader->block_left = 0;
	if (error == NULL)
		error = split_record(reader, fields);
	else
		error = error_make(error->sqlerrcode, "\"raw\" is not one XML element: %s", error->message);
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

const Format xml_format = {
	.name = "xml",
	.usually_point = true,
	.describe = xml_describe,
	.open = xml_open,
	.read = xml_read,
	.save = xml_save,
	.restore = xml_restore,
	.split = xml_split,
};
