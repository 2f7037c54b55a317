/*
 * read_remote_changing.c
 *	  Find the columns of a remote query that differ each time a row is read, such as now().
 *
 * A watermark must not tell rows apart by those.  The far side does not say how
 * it computes a column, so the query and the views that it names are parsed here,
 * and the far side is asked only about the functions that they call.  Columns are
 * followed through subqueries by their names.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_target.h"
#include "parser/parser.h"

#include "core/guard.h"
#include "core/text.h"
#include "operators/read_remote.h"

/* A built-in function that is stable and has arguments, such as to_char(), depends only on them and on settings. */
#define IS_CHANGING_FUNCTION                                                                                           \
	"SELECT FROM pg_catalog.pg_proc WHERE proname = $1 AND (provolatile = 'v' OR "                                     \
	"provolatile = 's' AND (pronargs = 0 OR oid >= 16384 OR proname = 'age'))"

typedef struct Search
{
	const char *sql; /* the next to parse */
	List *statements;

	List *targets;	 /* the ResTargets of every level */
	List *relations; /* the rest are lists of names */
	List *functions;
	List *changing_functions;
	List *changing_columns;
	List *changing_args; /* the numbers of those that have the run's id */
} Search;

static List *
add_name(List *names, char *name)
{
	return text_position_in(name, names) < 0 ? lappend(names, name) : names;
}

static bool
collect(Node *node, void *arg)
{
	Search *search = arg;

	if (node == NULL)
		return false;
	if (IsA(node, ResTarget))
		search->targets = lappend(search->targets, node);
	else if (IsA(node, FuncCall))
		search->functions = add_name(search->functions, strVal(llast(castNode(FuncCall, node)->funcname)));
	else if (IsA(node, RangeVar))
		search->relations = add_name(search->relations, text_table_name(castNode(RangeVar, node)));
	return raw_expression_tree_walker(node, collect, arg);
}

static void
parse(void *arg)
{
	Search *search = arg;

	search->statements = raw_parser(search->sql, RAW_PARSE_DEFAULT);
}

/* A view on a newer server may use syntax that this one lacks.  Its columns then count as unchanging. */
static void
collect_from(Search *search, const char *sql)
{
	search->sql = sql;
	if (guard(parse, search) == NULL && search->statements != NIL)
		collect(linitial_node(RawStmt, search->statements)->stmt, search);
}

static bool
is_changing(Node *node, void *arg)
{
	const Search *search = arg;

	if (node == NULL)
		return false;
	if (IsA(node, SQLValueFunction))
		return true;
	if (IsA(node, FuncCall))
	{
		const FuncCall *call = castNode(FuncCall, node);

		if (call->over != NULL || text_position_in(strVal(llast(call->funcname)), search->changing_functions) >= 0)
			return true;
	}
	if (IsA(node, ParamRef))
		return list_member_int(search->changing_args, castNode(ParamRef, node)->number);
	if (IsA(node, ColumnRef))
	{
		Node *name = llast(castNode(ColumnRef, node)->fields);

		return IsA(name, String) && text_position_in(strVal(name), search->changing_columns) >= 0;
	}
	return raw_expression_tree_walker(node, is_changing, arg);
}

List *
remote_changing_columns(const RemoteSelect *select, Remote *remote)
{
	Search search = {0};
	int known;
	ListCell *cell;

	foreach(cell, select->lasting_args)
	{
		const char *arg = list_nth(select->args, foreach_current_index(cell));

		if (arg != NULL && strcmp(arg, lfirst(cell)) != 0)
			search.changing_args = lappend_int(search.changing_args, foreach_current_index(cell) + 1);
	}
	collect_from(&search, psprintf("SELECT FROM %s AS query", select->from));

	/* The list grows as views name other relations. */
	for (int i = 0; i < list_length(search.relations); i++)
	{
		const PGresult *view = remote_query(
			remote,
			"SELECT pg_catalog.pg_get_viewdef(oid) FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass($1) AND relkind = 'v'",
			list_make1(list_nth(search.relations, i)));

		if (PQntuples(view) > 0)
			collect_from(&search, pstrdup(PQgetvalue(view, 0, 0)));
	}
	foreach(cell, search.functions)
		if (PQntuples(remote_query(remote, IS_CHANGING_FUNCTION, list_make1(lfirst(cell)))) > 0)
			search.changing_functions = lappend(search.changing_functions, lfirst(cell));

	do
	{
		known = list_length(search.changing_columns);
		foreach(cell, search.targets)
		{
			ResTarget *target = lfirst(cell);

			CHECK_FOR_INTERRUPTS();
			if (is_changing(target->val, &search))
				search.changing_columns =
					add_name(search.changing_columns, target->name ? target->name : FigureColname(target->val));
		}
	} while (list_length(search.changing_columns) > known);
	return search.changing_columns;
}
