/*
 * analyze.c
 *	  Give SQL fragments their meaning over a node's inputs.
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
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "expr/analyze.h"
#include "expr/fragment.h"
#include "expr/param_calls.h"

/* Turns a fragment's raw tree into an analyzed one. */
typedef Node *(*Transform)(ParseState *pstate, Node *raw);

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
analyze_fragment(const Namespace *names, const char *sql, Node *raw, Transform transform)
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
