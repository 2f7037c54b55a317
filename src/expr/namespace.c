/*
 * namespace.c
 *	  Show a node's inputs to PostgreSQL's parser.
 *
 * The parser sees what a join would show it: for each input an item that is visible by its name only, and one more, the
 * merged item, whose columns are the bare names.  So scoping inside subqueries is PostgreSQL's own.  "*" is the main
 * input's columns and then those of the others, in port order.
 *
 * Hooks word the errors for a graph's author, and add the hidden columns _source and _line to every input.  Without an
 * input's name in front, those are the main input's.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "parser/scansup.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"

#include "core/columns.h"
#include "core/text.h"
#include "expr/analyze.h"

struct Namespace
{
	const SluiceInput *inputs;
	int ninputs;
	int main_input;
	List *input_names; /* cut to length as the parser cuts identifiers */
	List *merged;	   /* a TargetEntry for each column of "*" */
};

/* What the hooks need while one fragment is analyzed. */
typedef struct NamespaceHookState
{
	const Namespace *names;
	ParseState *top;
} NamespaceHookState;

/* ------------------------------------------------------------------ names */

/* Make the Var for a column of an input, both counted from 0. */
Expr *
namespace_column(const Namespace *names, int input, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(names->inputs[input].columns, column);

	return (Expr *) makeVar(input + 1, column + 1, attribute->atttypid, attribute->atttypmod, attribute->attcollation,
							0);
}

/* Make the Var for the hidden column of that name, or return NULL if there is none. */
static Var *
hidden_column(int input, const char *name)
{
	if (strcmp(name, SOURCE_NAME) == 0)
		return makeVar(input + 1, SOURCE_ATTNO, TEXTOID, -1, DEFAULT_COLLATION_OID, 0);
	if (strcmp(name, LINE_NAME) == 0)
		return makeVar(input + 1, LINE_ATTNO, INT8OID, -1, InvalidOid, 0);
	return NULL;
}

/* Make the value of _source for a source's id. A file's name may be any bytes, so it is checked. */
Datum
namespace_source_value(SluiceNode *node, int32 id)
{
	const char *name = sluice_source(node, id)->name;
	int length = (int) strlen(name);

	return CStringGetTextDatum(pg_verifymbstr(name, length, true) ? name : text_from_bytes(name, length));
}

static List *
input_columns(const Namespace *names, int input)
{
	TupleDesc columns = names->inputs[input].columns;
	List *entries = NIL;

	for (int column = 0; column < columns->natts; column++)
		entries = lappend(entries, makeTargetEntry(namespace_column(names, input, column), 0,
												   pstrdup(column_name(columns, column)), false));
	return entries;
}

/* Every input's columns must be known. The array is not copied. */
Namespace *
namespace_create(const SluiceInput *inputs, int ninputs, int main_input)
{
	Namespace *names = palloc(sizeof(Namespace));

	*names = (Namespace){.inputs = inputs, .ninputs = ninputs, .main_input = main_input};
	names->merged = input_columns(names, main_input);
	for (int input = 0; input < ninputs; input++)
	{
		char *name = pstrdup(inputs[input].name);

		truncate_identifier(name, strlen(name), false);
		names->input_names = lappend(names->input_names, name);
		if (input != main_input)
			names->merged = list_concat(names->merged, input_columns(names, input));
	}
	return names;
}

/*
 * Declare a key that several inputs share, as JOIN ... USING does. Its bare name means "value", and "*" has it
 * once, where it first occurs.
 */
void
namespace_share(Namespace *names, const char *name, Expr *value)
{
	bool seen = false;
	ListCell *cell;

	foreach(cell, names->merged)
	{
		TargetEntry *entry = lfirst(cell);

		if (strcmp(entry->resname, name) != 0)
			continue;
		if (seen)
			names->merged = foreach_delete_current(names->merged, cell);
		else
			entry->expr = value;
		seen = true;
	}
}

/* ----------------------------------------------------------------- errors */

/* Count a name in a list of C strings, and set *position to its last place there. */
static int
count_name(List *list, const char *name, int *position)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, list)
	{
		if (strcmp(lfirst(cell), name) == 0)
		{
			*position = foreach_current_index(cell);
			count++;
		}
	}
	return count;
}

static List *
bare_names(const Namespace *names)
{
	List *list = NIL;
	ListCell *cell;

	foreach(cell, names->merged)
		list = lappend(list, lfirst_node(TargetEntry, cell)->resname);
	return list;
}

/* List the ways to say which input's column of that name is meant. */
static char *
qualified_choices(const Namespace *names, const char *name)
{
	StringInfoData choices;

	initStringInfo(&choices);
	for (int input = 0; input < names->ninputs; input++)
	{
		if (columns_find(names->inputs[input].columns, name) >= 0)
			appendStringInfo(&choices, "%s%s", choices.len > 0 ? " or " : "",
							 quote_qualified_identifier(names->inputs[input].name, name));
	}
	return choices.data;
}

static void
check_bare_name(ParseState *pstate, const Namespace *names, const char *name, int location)
{
	List *columns = bare_names(names);
	int position;
	int count = count_name(columns, name, &position);

	if (count > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN), errmsg("column reference \"%s\" is ambiguous", name),
				errhint("Write %s.", qualified_choices(names, name)), parser_errposition(pstate, location));
	if (count == 0 && hidden_column(0, name) == NULL && count_name(names->input_names, name, &position) == 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("column \"%s\" does not exist", name),
				errhint_nearest(name, columns), parser_errposition(pstate, location));
}

static int
find_input(ParseState *pstate, const Namespace *names, const char *name, int location)
{
	int input = 0;
	int count = count_name(names->input_names, name, &input);

	if (count == 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("input \"%s\" does not exist", name),
				errhint_nearest(name, names->input_names), parser_errposition(pstate, location));
	if (count > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_ALIAS), errmsg("more than one input is named \"%s\"", name),
				errhint("Give each edge its own name with \"as\"."), parser_errposition(pstate, location));
	return input;
}

/* Outside subqueries a name can only be an input's, so say what is wrong with it. */
static Node *
check_reference(ParseState *pstate, ColumnRef *reference)
{
	const NamespaceHookState *hook_state = pstate->p_ref_hook_state;
	const Namespace *names = hook_state->names;
	Node *first = linitial(reference->fields);
	Node *last = llast(reference->fields);
	TupleDesc columns;

	if (pstate != hook_state->top || IsA(first, A_Star))
		return NULL;
	if (first == last)
	{
		check_bare_name(pstate, names, strVal(first), reference->location);
		return NULL;
	}

	columns = names->inputs[find_input(pstate, names, strVal(first), reference->location)].columns;
	if (list_length(reference->fields) > 2)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("column reference has too many dotted names"),
				errhint("Write a field of a composite column as (input.column).field."),
				parser_errposition(pstate, reference->location));
	if (IsA(last, String) && columns_find(columns, strVal(last)) < 0 && hidden_column(0, strVal(last)) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("input \"%s\" has no column \"%s\"", strVal(first), strVal(last)),
				errhint_nearest(strVal(last), columns_names(columns)), parser_errposition(pstate, reference->location));
	return NULL;
}

/* ---------------------------------------------------------------- parsing */

/* A name that means nothing else may be a hidden column. */
static Node *
resolve_hidden(ParseState *pstate, ColumnRef *reference, Node *found)
{
	const NamespaceHookState *hook_state = pstate->p_ref_hook_state;
	int input = hook_state->names->main_input;
	int depth = 0;
	Var *var;

	if (found != NULL || list_length(reference->fields) > 2 || !IsA(llast(reference->fields), String))
		return NULL;

	for (const ParseState *level = pstate; level != hook_state->top; level = level->parentParseState)
		depth++;
	if (list_length(reference->fields) == 2)
	{
		int levels_up;
		ParseNamespaceItem *item =
			refnameNamespaceItem(pstate, NULL, strVal(linitial(reference->fields)), reference->location, &levels_up);

		if (item == NULL || levels_up != depth)
			return NULL;
		input = item->p_rtindex - 1;
	}

	var = hidden_column(input, strVal(llast(reference->fields)));
	if (var != NULL)
	{
		var->varlevelsup = depth;
		var->location = reference->location;
	}
	return (Node *) var;
}

static ParseNamespaceItem *
make_item(ParseState *pstate, const char *name, List *entries)
{
	List *column_names = NIL;
	List *values = NIL;
	List *types = NIL;
	List *typmods = NIL;
	List *collations = NIL;
	ParseNamespaceItem *item;
	ListCell *cell;

	foreach(cell, entries)
	{
		TargetEntry *entry = lfirst(cell);
		Node *value = (Node *) entry->expr;

		column_names = lappend(column_names, makeString(entry->resname));
		values = lappend(values, value);
		types = lappend_oid(types, exprType(value));
		typmods = lappend_int(typmods, exprTypmod(value));
		collations = lappend_oid(collations, exprCollation(value));
	}
	item = addRangeTableEntryForValues(pstate, list_make1(values), types, typmods, collations,
									   makeAlias(name, column_names), false, true);

	/* With names of its own, an item's whole row is a ROW() of its columns, not a Var. */
	item->p_names = copyObject(item->p_names);
	return item;
}

/* Make a parser state that knows these names. */
ParseState *
namespace_begin_parse(const Namespace *names, const char *sql)
{
	ParseState *pstate = make_parsestate(NULL);
	NamespaceHookState *hook_state = palloc(sizeof(NamespaceHookState));

	*hook_state = (NamespaceHookState){.names = names, .top = pstate};
	pstate->p_sourcetext = sql;
	pstate->p_pre_columnref_hook = check_reference;
	pstate->p_post_columnref_hook = resolve_hidden;
	pstate->p_ref_hook_state = hook_state;

	for (int input = 0; input < names->ninputs; input++)
		addNSItemToQuery(pstate, make_item(pstate, list_nth(names->input_names, input), input_columns(names, input)),
						 false, true, false);
	addNSItemToQuery(pstate, make_item(pstate, "inputs", names->merged), false, false, true);
	return pstate;
}

static Node *
unmerge_column(Var *var, replace_rte_variables_context *context)
{
	const Namespace *names = context->callback_arg;
	Node *value = (Node *) copyObject(list_nth_node(TargetEntry, names->merged, var->varattno - 1)->expr);

	IncrementVarSublevelsUp(value, var->varlevelsup, 0);
	return value;
}

/* Free that state, and replace the tree's references to the merged item by those to the inputs. */
Node *
namespace_end_parse(ParseState *pstate, Node *tree)
{
	const Namespace *names = ((NamespaceHookState *) pstate->p_ref_hook_state)->names;

	free_parsestate(pstate);
	return replace_rte_variables(tree, names->ninputs + 1, 0, unmerge_column, unconstify(Namespace *, names), NULL);
}
