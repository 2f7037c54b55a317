/*
 * fragment.c
 *	  Parse the pieces of SQL that options hold.
 *
 * The grammar's mode for PL/pgSQL expressions takes a SELECT without its first
 * word, and neither a second statement nor a set operation.  What remains to
 * refuse is any clause but the one that was asked for.
 */
#include "postgres.h"

#include "nodes/parsenodes.h"
#include "parser/parser.h"

#include "expr/fragment.h"

static void
locate_error(void *sql)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(sql);
	}
}

void
fragment_push_context(ErrorContextCallback *context, const char *sql)
{
	*context = (ErrorContextCallback){
		.previous = error_context_stack, .callback = locate_error, .arg = unconstify(char *, sql)};
	error_context_stack = context;
}

static SelectStmt *
parse_clauses(const char *sql)
{
	ErrorContextCallback context;
	List *statements;

	fragment_push_context(&context, sql);
	statements = raw_parser(sql, RAW_PARSE_PLPGSQL_EXPR);
	error_context_stack = context.previous;
	return castNode(SelectStmt, linitial_node(RawStmt, statements)->stmt);
}

/* The first clause that no fragment of this kind may have, or NULL. */
static const char *
extra_clause(const SelectStmt *select, bool sorts)
{
	if (select->distinctClause)
		return "DISTINCT";
	if (select->fromClause)
		return "FROM";
	if (select->whereClause)
		return "WHERE";
	if (select->groupClause)
		return "GROUP BY";
	if (select->havingClause)
		return "HAVING";
	if (select->windowClause)
		return "WINDOW";
	if (select->sortClause && !sorts)
		return "ORDER BY";
	if (select->limitCount)
		return "LIMIT";
	if (select->limitOffset)
		return "OFFSET";
	if (select->lockingClause)
		return "FOR UPDATE or FOR SHARE";
	return NULL;
}

static SelectStmt *
parse_fragment(const char *sql, const char *kind, bool sorts)
{
	SelectStmt *select = parse_clauses(sorts ? psprintf("ORDER BY %s", sql) : sql);
	const char *clause = extra_clause(select, sorts);

	if (clause != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("%s cannot contain %s", kind, clause),
				errhint("Leave the clause out, or put it in a subquery."));
	if (select->targetList == NIL && !sorts)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("%s cannot be empty", kind));
	return select;
}

Node *
fragment_parse_expression(const char *sql)
{
	List *items = parse_fragment(sql, "an expression", false)->targetList;
	ResTarget *item = linitial_node(ResTarget, items);

	if (list_length(items) > 1)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("expected one expression, but found a list of %d", list_length(items)),
				errhint("Combine conditions with AND or OR."));
	if (item->name != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("unexpected \"%s\" after the expression", item->name));
	if (IsA(item->val, ColumnRef) && IsA(linitial(castNode(ColumnRef, item->val)->fields), A_Star))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("expected one expression, but found \"*\""));
	return item->val;
}

List *
fragment_parse_select(const char *sql)
{
	return parse_fragment(sql, "a select list", false)->targetList;
}

List *
fragment_parse_order_by(const char *sql)
{
	return parse_fragment(sql, "a sort list", true)->sortClause;
}
