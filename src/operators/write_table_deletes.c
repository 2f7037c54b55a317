/*
 * write_table_deletes.c
 *	  The option "delete_when" of write_table.
 *
 * A feed of changes marks its deletes in a column that the table does not have.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "core/columns.h"
#include "expr/analyze.h"
#include "expr/fragment.h"
#include "operators/write_table_deletes.h"

/* The names within a subquery may be its own. */
static bool
collect_names(Node *node, void *context)
{
	List **names = context;

	if (node == NULL || IsA(node, SelectStmt))
		return false;
	if (IsA(node, ColumnRef) && IsA(llast(((ColumnRef *) node)->fields), String))
		*names = list_append_unique(*names, llast(((ColumnRef *) node)->fields));
	return raw_expression_tree_walker(node, collect_names, context);
}

TupleDesc
delete_when_suggest(const char *sql, TupleDesc columns, TupleDesc table)
{
	Node *condition = fragment_parse_expression(sql);
	List *names = NIL;
	ListCell *cell;

	collect_names(condition, &names);
	foreach(cell, names)
	{
		const char *name = strVal(lfirst(cell));
		TupleDesc wider;

		if (columns_find(table, name) >= 0 || strcmp(name, SOURCE_NAME) == 0 || strcmp(name, LINE_NAME) == 0)
			continue;
		wider = CreateTemplateTupleDesc(columns->natts + 1);
		for (int column = 1; column <= columns->natts; column++)
			TupleDescCopyEntry(wider, (AttrNumber) column, columns, (AttrNumber) column);
		TupleDescInitEntry(wider, (AttrNumber) wider->natts, name, IsA(condition, ColumnRef) ? BOOLOID : TEXTOID, -1,
						   0);
		columns = wider;
	}
	return columns;
}

Expr *
delete_when_analyze(SluiceNode *node, const char *sql, Bitmapset **fields)
{
	Expr *condition = analyze_condition(namespace_create(node->inputs, 1, 0), sql);
	ListCell *cell;

	foreach(cell, pull_vars_of_level((Node *) condition, 0))
	{
		const Var *column = lfirst(cell);

		if (column->varattno > 0)
			*fields = bms_add_member(*fields, column->varattno - 1);
	}
	return condition;
}
