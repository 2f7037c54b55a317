/*
 * read_file_options.c
 *	  The options of read_file, and what they say before a file is opened.
 */
#include "postgres.h"

#include "core/columns.h"
#include "core/document.h"
#include "formats/fixed/fixed.h"
#include "operators/file/file_history.h"
#include "operators/file/read_file_options.h"
#include "operators/operator_support.h"
#include "values/converter.h"

/* MERGED dialect.c: The options that read_file and write_file share. */

const char *
dialect_mark(SluiceNode *node, const char *name)
{
	const char *text = sluice_option(node, name)->text;

	node->current_option = name;
	if (text == NULL || text[0] == '\0')
		return NULL;
	if (strpbrk(text, "\r\n") != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s cannot contain a line break", name));
	return text;
}

static char
parse_character(SluiceNode *node, const char *name, char if_absent)
{
	const char *text = dialect_mark(node, name);

	if (text == NULL)
		return if_absent;
	if (text[1] != '\0' || IS_HIGHBIT_SET(text[0]))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s must be a single ASCII character", name));
	return text[0];
}

void
dialect_check(const CsvDialect *dialect)
{
	if (dialect->delimiter != NULL && dialect->quote != '\0' && strchr(dialect->delimiter, dialect->quote) != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("delimiter cannot contain the quote character"));
}

CsvDialect
dialect_from_options(SluiceNode *node)
{
	CsvDialect dialect = {0};

	dialect.quote = parse_character(node, "quote", '\0');
	dialect.escape = parse_character(node, "escape", dialect.quote);
	dialect.delimiter = dialect_mark(node, "delimiter");
	if (dialect.delimiter == NULL && sluice_option(node, "delimiter")->text != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("delimiter cannot be empty"));

	/* A tab is hard to type in a shell. */
	if (dialect.delimiter != NULL && strcmp(dialect.delimiter, "\\t") == 0)
		dialect.delimiter = "\t";
	dialect_check(&dialect);
	node->current_option = NULL;
	return dialect;
}

void
dialect_refuse_option(SluiceNode *node, const char *name, const char *format)
{
	if (sluice_option(node, name)->given)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" does not apply to format \"%s\"", name, format),
				errhint("Leave it out, or set the option \"format\"."));
}

/* MERGED read_file_options.c */

static const char *const format_choices[] = {"csv", "fixed", "json", "jsonl", "xml", "xlsx", NULL};
static const char *const header_choices[] = {"auto", "true", "false", NULL};
static const char *const extra_columns_choices[] = {"error", "ignore", NULL};
static const char *const ragged_choices[] = {"reject", "pad", NULL};
static const char *const empty_records_choices[] = {"drop", "keep", NULL};

const SluiceOption read_file_options[] = {
	{"path", SLUICE_OPTION_PATH, "the file, or a glob whose files are read in name order", .required = true},
	{"columns", SLUICE_OPTION_SQL_LIST, .description = "the columns, as CREATE TABLE lists them"},
	{"like", SLUICE_OPTION_TABLE, .description = "a table whose columns the file has"},
	{"guess_types", SLUICE_OPTION_BOOLEAN,
	 "where the columns come from the file, guess their types from its first records", .default_json = "false"},
	{"strict", SLUICE_OPTION_BOOLEAN, "reject a value that its type would take only in part, such as 007 as an integer",
	 .default_json = "false"},
	{"format", SLUICE_OPTION_CHOICE, "the file format; by default that of the content or the extension, else csv",
	 .choices = format_choices},
	{"limit", SLUICE_OPTION_INTEGER, .description = "the most records to read, bad ones included"},
	{"header", SLUICE_OPTION_CHOICE, "whether a record names the columns", "\"auto\"", .choices = header_choices},
	{"rename", SLUICE_OPTION_JSON, .description = "an object from names in the header to columns"},
	{"delimiter", SLUICE_OPTION_TEXT,
	 .description = "what separates fields; by default a comma, semicolon, tab or bar, whichever fits"},
	{"quote", SLUICE_OPTION_TEXT, "the character around a quoted field; empty for none", .default_json = "\"\\\"\""},
	{"escape", SLUICE_OPTION_TEXT, .description = "the character before a quote inside quotes; by default the quote"},
	{"comment", SLUICE_OPTION_TEXT, .description = "what a comment line starts with"},
	{"skip", SLUICE_OPTION_INTEGER, "lines to skip at the start of each file", .default_json = "0"},
	{"skip_footer", SLUICE_OPTION_INTEGER, "lines to skip at the end of each file", .default_json = "0"},
	{"trim", SLUICE_OPTION_BOOLEAN,
	 "remove spaces and tabs around fields; if it is not given, a space after every delimiter turns it on",
	 .default_json = "false"},
	{"null", SLUICE_OPTION_JSON,
	 .description =
		 "what means NULL, besides an unquoted empty field: a marker, a list, or an object from columns to either"},
	{"encoding", SLUICE_OPTION_TEXT, "the file's character encoding", .default_json = "\"UTF8\""},
	{"decimal", SLUICE_OPTION_JSON, .description = "the decimal mark, or an object from columns to marks"},
	{"date_order", SLUICE_OPTION_JSON,
	 .description = "the order of day, month and year, or an object from columns to orders"},
	{"date_format", SLUICE_OPTION_JSON, .description = "a date template, or an object from columns to templates"},
	{"zones", SLUICE_OPTION_JSON, .description = "an object from abbreviations of time zones to their offsets"},
	{"currency", SLUICE_OPTION_JSON,
	 .description = "the currency sign or code that numbers may have, or an object from columns to those"},
	{"percent", SLUICE_OPTION_JSON,
	 .description = "whether 12% is the number 12 or the fraction 0.12, or an object from columns to either word"},
	{"extra_columns", SLUICE_OPTION_CHOICE, "what to do with a header that matches no column", "\"error\"",
	 .choices = extra_columns_choices},
	MISSING_COLUMNS_OPTION,
	{"absent_as_null", SLUICE_OPTION_BOOLEAN,
	 "read a value that a record or file lacks as NULL, in place of keeping the old value or taking the default",
	 .default_json = "false"},
	{"ragged", SLUICE_OPTION_CHOICE, "what to do with a record that has too few fields", "\"reject\"",
	 .choices = ragged_choices},
	{"empty_records", SLUICE_OPTION_CHOICE,
	 "what to do with a record whose fields are all empty; by default drop it, unless it leads to a fuse",
	 .choices = empty_records_choices},
	{"record", SLUICE_OPTION_TEXT,
	 .description = "the XML element that is one record, or the JSON path to the array of them"},
	{"fields", SLUICE_OPTION_JSON, .description = "an object from columns to the paths of nested values"},
	{"sheet", SLUICE_OPTION_JSON,
	 .description = "the workbook's sheet, by name or number; by default the first that is visible"},
	{"widths", SLUICE_OPTION_JSON, .description = "for each column of a fixed file, a width or [start, width]"},
	{"record_length", SLUICE_OPTION_INTEGER,
	 .description = "the bytes in each record of a fixed file that has no line ends"},
	{"max_record_size", SLUICE_OPTION_SIZE, "a longer record fails the run", .default_json = "\"64MB\""},
	FILE_HISTORY_OPTIONS,
	{0},
};

/* An option's value, which any error from here on is about. */
static const SluiceValue *
examine_option(SluiceNode *node, const char *name)
{
	node->current_option = name;
	return sluice_option(node, name);
}

static bool
option_is(SluiceNode *node, const char *name, const char *choice)
{
	return strcmp(sluice_option(node, name)->text, choice) == 0;
}

/* The keys of an option that must be an object of some meaning; NIL if it is absent. */
static List *
object_keys(Jsonb *object, const char *meaning)
{
	if (object == NULL)
		return NIL;
	if (doc_type(object) != jbvObject)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("value must be an object from %s", meaning));
	return doc_keys(object);
}

static List *
parse_renames(SluiceNode *node)
{
	Jsonb *json = examine_option(node, "rename")->json;
	List *renames = NIL;
	ListCell *cell;

	foreach(cell, object_keys(json, "names in the header to column names"))
	{
		HeaderRename *rename = palloc(sizeof(HeaderRename));
		Jsonb *column = doc_field(json, lfirst(cell));

		rename->header = lfirst(cell);
		rename->column = doc_text(column);
		if (doc_type(column) != jbvString || rename->column[0] == '\0')
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("\"%s\" must be renamed to a column name, not %s", rename->header, doc_excerpt(column)));
		renames = lappend(renames, rename);
	}
	return renames;
}

static List *
parse_fields(SluiceNode *node)
{
	Jsonb *json = examine_option(node, "fields")->json;
	List *fields = NIL;
	ListCell *cell;

	foreach(cell, object_keys(json, "column names to paths"))
	{
		FieldPath *field = palloc(sizeof(FieldPath));
		Jsonb *path = doc_field(json, lfirst(cell));

		*field = (FieldPath){.column = lfirst(cell), .path = doc_text(path)};
		if (doc_type(path) != jbvString || field->path[0] == '\0')
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("column \"%s\" needs a path, not %s", field->column, doc_excerpt(path)));
		field->optional = field->path[1] != '\0' && field->path[strlen(field->path) - 1] == '?';
		if (field->optional)
			field->path = pnstrdup(field->path, strlen(field->path) - 1);
		fields = lappend(fields, field);
	}
	return fields;
}

/* The option "null", if it gives markers to single columns. */
static Jsonb *
column_nulls(SluiceNode *node)
{
	Jsonb *json = sluice_option(node, "null")->json;

	return json != NULL && doc_type(json) == jbvObject ? json : NULL;
}

void
read_file_parse_options(SluiceNode *node, ReadOptions *options)
{
	Jsonb *nulls = examine_option(node, "null")->json;
	List *markers = nulls != NULL && column_nulls(node) == NULL ? null_markers_from_option(nulls) : NIL;
	ListCell *cell;

	options->header = (HeaderMode) sluice_option(node, "header")->integer;
	options->renames = parse_renames(node);
	options->ignore_extra_columns = option_is(node, "extra_columns", "ignore");
	options->dialect = dialect_from_options(node);
	options->dialect.comment = dialect_mark(node, "comment");
	options->dialect.trim = sluice_option(node, "trim")->boolean;
	options->skip = sluice_option(node, "skip")->integer;
	options->skip_footer = sluice_option(node, "skip_footer")->integer;
	options->footer_given = sluice_option(node, "skip_footer")->given;
	options->trim_given = sluice_option(node, "trim")->given;
	options->pad_short_records = option_is(node, "ragged", "pad");
	if (sluice_option(node, "empty_records")->text != NULL)
		options->keep_empty_records = option_is(node, "empty_records", "keep");
	else
		options->keep_empty_records = node->outputs[PORT_OUT].paired;

	options->record = sluice_option(node, "record")->text;
	options->fields = parse_fields(node);
	options->sheet = sluice_option(node, "sheet")->json;
	options->widths = examine_option(node, "widths")->json;
	fixed_parse_widths(options->widths);
	options->record_length = sluice_option(node, "record_length")->integer;

	options->null_markers = palloc(sizeof(FieldText) * list_length(markers));
	foreach(cell, markers)
		options->null_markers[options->nnull_markers++] = (FieldText){lfirst(cell), (int) strlen(lfirst(cell))};

	encoding_check_name(examine_option(node, "encoding")->text);
	node->current_option = NULL;
}

ConverterOptions
read_file_styles(SluiceNode *node)
{
	return (ConverterOptions){
		.decimal = sluice_option(node, "decimal")->json,
		.date_order = sluice_option(node, "date_order")->json,
		.date_format = sluice_option(node, "date_format")->json,
		.currency = sluice_option(node, "currency")->json,
		.percent = sluice_option(node, "percent")->json,
		.zones = sluice_option(node, "zones")->json,
		.column_nulls = column_nulls(node),
		.strict = sluice_option(node, "strict")->boolean,
		.absent_as_null = sluice_option(node, "absent_as_null")->boolean,
	};
}

TupleDesc
read_file_declared_columns(SluiceNode *node)
{
	const char *definition = sluice_option(node, "columns")->text;
	const RangeVar *table = sluice_option(node, "like")->table;

	if (definition != NULL && table != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options \"columns\" and \"like\" cannot be used together"));
	if (definition == NULL && table == NULL)
		return node->outputs[PORT_OUT].suggested;

	node->outputs[PORT_OUT].withheld = NIL;
	return definition != NULL ? columns_parse(examine_option(node, "columns")->text)
							  : columns_of_table(examine_option(node, "like")->table);
}

void
read_file_check_columns(SluiceNode *node, TupleDesc columns, const ReadOptions *options)
{
	ListCell *cell;

	if (columns->natts == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("cannot read a file into no columns"));

	node->current_option = "rename";
	foreach(cell, options->renames)
		columns_require(columns, ((const HeaderRename *) lfirst(cell))->column);
	node->current_option = "fields";
	foreach(cell, options->fields)
		columns_require(columns, ((const FieldPath *) lfirst(cell))->column);
	node->current_option = NULL;
}
