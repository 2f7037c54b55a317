/*
 * analyze.c
 *	  Parse the pieces of SQL that options hold, and give them their meaning over a node's inputs.
 *
 * The grammar's mode for PL/pgSQL expressions takes a SELECT without its first word, and neither a second statement nor a
 * set operation.  What remains to refuse is any clause but the one that was asked for.  A fragment may end in a comment,
 * so whoever puts one into a statement must end the line after it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_oper.h"
#include "parser/parse_target.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "expr/analyze.h"

/* ----------------------------------------------------------------- parsing */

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

/*
 * Make the positions of errors point into this SQL text, and not into the client's statement, until the caller
 * sets error_context_stack back to context->previous.
 */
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

/* Return the first clause that no fragment of this kind may have, or NULL. */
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

/* Return the raw parse tree, or raise an error unless the text is exactly one expression. */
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

/* Do the same for a select list, and return a list of ResTarget. */
List *
fragment_parse_select(const char *sql)
{
	return parse_fragment(sql, "a select list", false)->targetList;
}

/* Do the same for a sort list, and return a list of SortBy. */
List *
fragment_parse_order_by(const char *sql)
{
	return parse_fragment(sql, "a sort list", true)->sortClause;
}

/* ------------------------------------------------- calls of sluice.param() */

typedef struct ParamValues
{
	StringInfo text;
	const char *except;
} ParamValues;

static bool
is_param_function(Oid function)
{
	return strcmp(get_func_name(function), "param") == 0 &&
		   strcmp(get_namespace_name(get_func_namespace(function)), "sluice") == 0;
}

/* Call sluice.param(), which raises an error for an unknown name. OidFunctionCall1() would refuse a null result. */
char *
param_call(Oid function, Datum name)
{
	LOCAL_FCINFO(fcinfo, 1);
	FmgrInfo info;
	Datum value;

	fmgr_info(function, &info);
	InitFunctionCallInfoData(*fcinfo, &info, 1, InvalidOid, NULL, NULL);
	fcinfo->args[0] = (NullableDatum){.value = name};
	value = FunctionCallInvoke(fcinfo);
	return fcinfo->isnull ? NULL : TextDatumGetCString(value);
}

/* Return a call's only argument, if that is a text literal. */
static const Const *
literal_argument(const FuncExpr *call)
{
	Node *argument;

	if (list_length(call->args) != 1)
		return NULL;
	argument = linitial(call->args);
	if (IsA(argument, NamedArgExpr))
		argument = (Node *) ((NamedArgExpr *) argument)->arg;
	if (!IsA(argument, Const) || exprType(argument) != TEXTOID || ((Const *) argument)->constisnull)
		return NULL;
	return (Const *) argument;
}

/* Call sluice.param() for each literal name that the tree gives it. "collected" is a ParamValues, or NULL. */
static bool
check_calls(Node *node, void *collected)
{
	ParamValues *values = collected;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, check_calls, values, 0);
	if (IsA(node, FuncExpr))
	{
		const FuncExpr *call = (FuncExpr *) node;
		const Const *name = literal_argument(call);

		if (name != NULL && is_param_function(call->funcid))
		{
			const char *value = param_call(call->funcid, name->constvalue);

			if (values != NULL &&
				(values->except == NULL || strcmp(TextDatumGetCString(name->constvalue), values->except) != 0))
				appendStringInfo(values->text, " %s", value ? quote_literal_cstr(value) : "NULL");
		}
	}
	return expression_tree_walker(node, check_calls, values);
}

/* Raise an error if an analyzed tree names a parameter that the graph lacks. */
void
param_calls_check(Node *tree)
{
	check_calls(tree, NULL);
}

/*
 * Return the values of the parameters that a tree names, each quoted and after a space. "except" may name one to
 * leave out.
 */
char *
param_calls_values(Node *tree, const char *except)
{
	ParamValues values = {makeStringInfo(), except};

	check_calls(tree, &values);
	return values.text->data;
}

/* ---------------------------------------------------------------- analysis */

/* Turns a fragment's raw tree into an analyzed one. */
typedef Node *(*FragmentTransform)(ParseState *pstate, Node *raw);

/* A fragment sees one record and gives one answer. */
static void
refuse_set_functions(const ParseState *pstate)
{
	if (pstate->p_hasAggs || pstate->p_hasWindowFuncs)
		ereport(ERROR, errcode(pstate->p_hasWindowFuncs ? ERRCODE_WINDOWING_ERROR : ERRCODE_GROUPING_ERROR),
				errmsg("%s functions are not allowed here", pstate->p_hasWindowFuncs ? "window" : "aggregate"),
				errdetail("The expression sees one record at a time."));
	if (pstate->p_hasTargetSRFs)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("set-returning functions are not allowed here"),
				errdetail("The expression gives one value for each record."),
				errhint("Collect the rows with ARRAY(SELECT ...), or test them with EXISTS."));
}

static Node *
analyze_fragment(const Namespace *names, const char *sql, Node *raw, FragmentTransform transform)
{
	ParseState *pstate = namespace_begin_parse(names, sql);
	ErrorContextCallback context;
	Node *tree;

	fragment_push_context(&context, sql);
	tree = transform(pstate, raw);
	refuse_set_functions(pstate);
	param_calls_check(tree);
	if (IsA(tree, List))
		assign_list_collations(pstate, (List *) tree);
	else
		assign_expr_collations(pstate, tree);
	error_context_stack = context.previous;
	return namespace_end_parse(pstate, tree);
}

/* ------------------------------------------------------------ expressions */

static Node *
require_boolean(ParseState *pstate, Node *value, const char *expected)
{
	Node *condition = coerce_to_target_type(pstate, value, exprType(value), BOOLOID, -1, COERCION_ASSIGNMENT,
											COERCE_IMPLICIT_CAST, -1);

	refuse_set_functions(pstate);
	if (condition == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("condition must be %s, not type %s", expected, format_type_be(exprType(value))),
				parser_errposition(pstate, exprLocation(value)));
	return condition;
}

static Node *
transform_condition(ParseState *pstate, Node *raw)
{
	return require_boolean(pstate, transformExpr(pstate, raw, EXPR_KIND_SELECT_TARGET), "boolean");
}

static Node *
transform_flag(ParseState *pstate, Node *raw)
{
	Node *value = transformExpr(pstate, raw, EXPR_KIND_SELECT_TARGET);
	Oid type = getBaseType(exprType(value));

	if (type == INT2OID || type == INT4OID || type == INT8OID)
	{
		Const *zero = makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(0), false, true);
		List *differs = list_make2(makeString(pstrdup("pg_catalog")), makeString(pstrdup("<>")));

		value = (Node *) make_op(pstate, differs, value, (Node *) zero, pstate->p_last_srf, -1);
	}
	return require_boolean(pstate, value, "boolean or an integer");
}

Expr *
analyze_condition(const Namespace *names, const char *sql)
{
	return (Expr *) analyze_fragment(names, sql, fragment_parse_expression(sql), transform_condition);
}

/* Analyze a condition that may also be an integer, where 0 means false. */
Expr *
analyze_flag(const Namespace *names, const char *sql)
{
	return (Expr *) analyze_fragment(names, sql, fragment_parse_expression(sql), transform_flag);
}

/* ----------------------------------------------------------- select lists */

static Node *
transform_select(ParseState *pstate, Node *raw)
{
	List *targets = transformTargetList(pstate, (List *) raw, EXPR_KIND_SELECT_TARGET);

	if (targets == NIL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("select list yields no columns"));
	if (list_length(targets) > MaxHeapAttributeNumber)
		ereport(
			ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
			errmsg("select list yields %d columns, but the limit is %d", list_length(targets), MaxHeapAttributeNumber));
	resolveTargetListUnknowns(pstate, targets);
	return (Node *) targets;
}

static void
check_target(List *targets, int position)
{
	const TargetEntry *target = list_nth_node(TargetEntry, targets, position);
	const Node *value = (const Node *) target->expr;

	for (int earlier = 0; earlier < position; earlier++)
	{
		if (strcmp(list_nth_node(TargetEntry, targets, earlier)->resname, target->resname) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("two output columns are named \"%s\"", target->resname),
					errhint("In \"select\", leave one out or rename it with AS."));
	}
	if (!OidIsValid(exprCollation(value)) && type_is_collatable(exprType(value)))
		ereport(ERROR, errcode(ERRCODE_INDETERMINATE_COLLATION),
				errmsg("could not determine the collation of output column \"%s\"", target->resname),
				errhint("Use the COLLATE clause to set the collation explicitly."));
}

/* Analyze a select list, or "*" if it is NULL. Returns a list of TargetEntry with distinct names. */
List *
analyze_select(const Namespace *names, const char *sql)
{
	const char *list = sql ? sql : "*";
	List *targets = (List *) analyze_fragment(names, list, (Node *) fragment_parse_select(list), transform_select);

	for (int position = 0; position < list_length(targets); position++)
		check_target(targets, position);
	return targets;
}

TupleDesc
select_columns(List *targets)
{
	return ExecTypeFromTL(targets);
}
