/*
 * copy_options.c
 *	  From a COPY statement to the arguments of sluice.load().
 *
 * Options are only respelled as JSON here.  They are checked where load's are.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "utils/builtins.h"

#include "api/copy_options.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/text.h"
#include "operators/read_file_options.h"

static bool
is_named(const DefElem *option, const char *name)
{
	return strcmp(option->defname, name) == 0;
}

bool
copy_has_sluice_format(const CopyStmt *copy)
{
	ListCell *cell;

	foreach(cell, copy->options)
	{
		const DefElem *option = lfirst(cell);

		if (is_named(option, "format") && option->arg != NULL && IsA(option->arg, String) &&
			strcmp(strVal(option->arg), "sluice") == 0)
			return true;
	}
	return false;
}

bool
copy_wants_stop_notice(const CopyStmt *copy)
{
	ListCell *cell;

	foreach(cell, copy->options)
		if (is_named(lfirst(cell), "stop_notice"))
			return defGetBoolean(lfirst(cell));
	return false;
}

static bool
is_json(const DefElem *option, const char *text)
{
	/* A marker may well be [NULL] or {}. */
	if (is_named(option, "null"))
		return text[0] == '{' && text[1 + strspn(text + 1, " \t\r\n")] == '"';
	for (const SluiceOption *known = read_file_options; known->name != NULL; known++)
		if (is_named(option, known->name))
			return known->type == SLUICE_OPTION_JSON && (text[0] == '{' || text[0] == '[');
	return false;
}

static Jsonb *
option_value(DefElem *option)
{
	const char *text;
	bool truth;

	if (option->arg == NULL)
		return doc_parse("true");
	if (IsA(option->arg, List))
	{
		List *items = NIL;
		ListCell *cell;

		foreach(cell, (List *) option->arg)
			items = lappend(items, doc_string(strVal(lfirst(cell))));
		return doc_array(items);
	}

	text = defGetString(option);
	if (is_named(option, "header") && parse_bool(text, &truth))
		return doc_parse(truth ? "true" : "false");
	if (IsA(option->arg, Integer) || is_json(option, text))
		return doc_parse(text);
	return doc_string(text);
}

static void
add_option(LoadArguments *load, const char *name, Jsonb *value)
{
	if (doc_field(load->options, name) != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("option \"%s\" is given more than once", name));
	if (strcmp(name, "incremental") == 0 || strcmp(name, "min_age") == 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"%s\" applies only to files on the server", name));
	load->options = doc_with(load->options, name, value);
}

static void
add_json_options(LoadArguments *load, Jsonb *object)
{
	ListCell *cell;

	if (doc_type(object) != jbvObject)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"options\" must be a JSON object, not %s", doc_excerpt(object)));
	foreach(cell, doc_keys(object))
		add_option(load, lfirst(cell), doc_field(object, lfirst(cell)));
}

/* The listed columns with the table's types, as the option "columns" takes them. */
static char *
listed_columns(const CopyStmt *copy)
{
	TupleDesc all = columns_of_table(copy->relation);
	TupleDesc listed = CreateTemplateTupleDesc(list_length(copy->attlist));
	List *seen = NIL;
	ListCell *cell;

	foreach(cell, copy->attlist)
	{
		char *name = strVal(lfirst(cell));
		int column = columns_find(all, name);

		if (column < 0)
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("relation \"%s\" has no column \"%s\" that can be given a value", copy->relation->relname, name),
				errhint_nearest(name, columns_names(all)));
		if (text_position_in(name, seen) >= 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN), errmsg("column \"%s\" specified more than once", name));
		seen = lappend(seen, name);
		TupleDescCopyEntry(listed, (AttrNumber) list_length(seen), all, (AttrNumber) (column + 1));
	}
	return columns_format(listed);
}

static void
add_column_list(LoadArguments *load, const CopyStmt *copy)
{
	if (doc_field(load->options, "columns") != NULL || doc_field(load->options, "like") != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("a column list cannot be used with the option \"columns\" or \"like\""));
	add_option(load, "columns", doc_string(listed_columns(copy)));
}

LoadArguments
copy_load_arguments(ParseState *parse, const CopyStmt *copy)
{
	LoadArguments load = {text_table_name(copy->relation), "stdin", doc_parse("{}")};
	List *seen = NIL;
	ListCell *cell;

	foreach(cell, copy->options)
	{
		DefElem *option = lfirst(cell);
		ParseCallbackState position;

		if (text_position_in(option->defname, seen) >= 0)
			errorConflictingDefElem(option, parse);
		seen = lappend(seen, option->defname);

		setup_parser_errposition_callback(&position, parse, option->location);
		if (is_named(option, "file_name"))
			load.file_name = defGetString(option);
		else if (is_named(option, "file_format"))
			add_option(&load, "format", option_value(option));
		else if (is_named(option, "options"))
			add_json_options(&load, doc_parse(defGetString(option)));
		else if (!is_named(option, "format") && !is_named(option, "stop_notice"))
			add_option(&load, option->defname, option_value(option));
		cancel_parser_errposition_callback(&position);
	}
	if (copy->attlist != NIL)
		add_column_list(&load, copy);
	return load;
}
