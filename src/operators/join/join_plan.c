/*
 * join_plan.c
 *	  Turn a join's options into keys, a residual condition and a select list.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_oper.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "core/columns.h"
#include "core/text.h"
#include "expr/analyze.h"
#include "operators/join/join.h"

/* ------------------------------------------------------------ expressions */

static Expr *
make_equality(Expr *left, Expr *right)
{
	ParseState *pstate = make_parsestate(NULL);
	Expr *equality = make_op(pstate, list_make1(makeString(pstrdup("="))), (Node *) left, (Node *) right, NULL, -1);

	assign_expr_collations(pstate, (Node *) equality);
	free_parsestate(pstate);
	return equality;
}

/* The same expressions, cast to one type. */
static List *
unify_types(List *expressions)
{
	Oid type = select_common_type(NULL, expressions, "join", NULL);
	List *unified = NIL;
	ListCell *cell;

	foreach(cell, expressions)
		unified = lappend(unified, coerce_to_common_type(NULL, lfirst(cell), type, "join"));
	return unified;
}

static Expr *
make_coalesce(Expr *first, Expr *second)
{
	CoalesceExpr *coalesce = makeNode(CoalesceExpr);

	coalesce->args = unify_types(list_make2(first, second));
	coalesce->coalescetype = exprType(linitial(coalesce->args));
	coalesce->location = -1;
	assign_expr_collations(NULL, (Node *) coalesce);
	return (Expr *) coalesce;
}

/* The one input that an expression reads, or -1. */
static int
sole_input(Node *expression)
{
	int varno;

	return bms_get_singleton_member(pull_varnos(NULL, expression), &varno) ? varno - 1 : -1;
}

/* ------------------------------------------------------------------- keys */

/*
 * Return a comparison that can be hashed and means the same as this one, or NULL.  Dates and
 * timestamps, for example, compare across types but hash only within one.
 */
static OpExpr *
hashable_form(OpExpr *comparison)
{
	Oid left = exprType(linitial(comparison->args));
	Oid right = exprType(lsecond(comparison->args));
	List *unified;
	Expr *equality;

	if (op_hashjoinable(comparison->opno, left))
		return comparison;
	if (left == right || !op_mergejoinable(comparison->opno, left) || strcmp(get_opname(comparison->opno), "=") != 0)
		return NULL;

	unified = unify_types(comparison->args);
	equality = make_equality(linitial(unified), lsecond(unified));
	if (IsA(equality, OpExpr) && op_hashjoinable(((OpExpr *) equality)->opno, exprType(linitial(unified))))
		return (OpExpr *) equality;
	return NULL;
}

/* The key that a part of the condition amounts to, or NULL. */
static JoinKey *
make_key(Expr *clause)
{
	OpExpr *equality;
	JoinKey *key;
	int left;
	int right;

	if (!IsA(clause, OpExpr) || list_length(((OpExpr *) clause)->args) != 2)
		return NULL;
	left = sole_input(get_leftop(clause));
	right = sole_input(get_rightop(clause));
	if (left < 0 || right < 0 || left == right)
		return NULL;
	equality = hashable_form((OpExpr *) clause);
	if (equality == NULL)
		return NULL;

	if (!OidIsValid(equality->inputcollid) && type_is_collatable(exprType(linitial(equality->args))))
		ereport(ERROR, errcode(ERRCODE_INDETERMINATE_COLLATION),
				errmsg("the two sides of a key have different collations"),
				errhint("Write \"on\" as a condition, and choose one with COLLATE."));

	key = palloc(sizeof(JoinKey));
	key->equality = equality;
	key->argument[left] = 0;
	key->argument[right] = 1;
	return key;
}

static List *
append_conjuncts(List *conjuncts, Expr *condition)
{
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(condition))
		return lappend(conjuncts, condition);
	foreach(cell, ((BoolExpr *) condition)->args)
		conjuncts = append_conjuncts(conjuncts, lfirst(cell));
	return conjuncts;
}

static void
split_condition(SluiceNode *node, JoinPlan *plan, Expr *condition)
{
	List *conjuncts = append_conjuncts(NIL, condition);
	List *residual = NIL;
	ListCell *cell;

	foreach(cell, conjuncts)
	{
		JoinKey *key = make_key(lfirst(cell));

		if (key != NULL)
			plan->keys = lappend(plan->keys, key);
		else
			residual = lappend(residual, lfirst(cell));
	}
	if (plan->keys == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("condition needs an equality between \"%s\" and \"%s\"", node->inputs[MAIN_INPUT].name,
					   node->inputs[LOOKUP_INPUT].name),
				errdetail("The equality must not be inside an OR, and its type must support hashing."));
	plan->residual = residual == NIL ? NULL : make_ands_explicit(residual);
}

/* --------------------------------------------------------- shared columns */

/* The column names that "on" lists, or NIL if it is a condition. */
static List *
shared_names(SluiceNode *node, List *items)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, items)
	{
		char *item = pstrdup(lfirst(cell));
		List *identifiers;

		if (columns_find(node->inputs[MAIN_INPUT].columns, item) >= 0 ||
			columns_find(node->inputs[LOOKUP_INPUT].columns, item) >= 0)
			names = lappend(names, item);
		else if (strpbrk(item, "=<>") == NULL && SplitIdentifierString(item, ',', &identifiers))
			names = list_concat(names, identifiers);
		else
			return NIL;
	}
	return names;
}

static Expr *
shared_column(SluiceNode *node, const Namespace *names, int input, const char *name)
{
	TupleDesc columns = node->inputs[input].columns;
	int column = columns_find(columns, name);

	if (column < 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" does not exist in \"%s\"", name, node->inputs[input].name),
				errhint_nearest(name, columns_names(columns)));
	return namespace_column(names, input, column);
}

/* As JOIN ... USING does, equate the columns and let each name mean both. */
static Expr *
share_columns(SluiceNode *node, JoinKind kind, Namespace *names, List *shared)
{
	List *equalities = NIL;
	ListCell *cell;

	foreach(cell, shared)
	{
		const char *name = lfirst(cell);
		Expr *main_column = shared_column(node, names, MAIN_INPUT, name);
		Expr *lookup_column = shared_column(node, names, LOOKUP_INPUT, name);
		Expr *equality = make_equality(main_column, lookup_column);

		if (list_member(equalities, equality))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN), errmsg("column \"%s\" appears more than once", name));
		equalities = lappend(equalities, equality);
		namespace_share(names, name, kind == JOIN_KIND_FULL ? make_coalesce(main_column, lookup_column) : main_column);
	}
	return make_ands_explicit(equalities);
}

/* --------------------------------------------------------------- the plan */

static Expr *
analyze_on(SluiceNode *node, JoinKind kind, Namespace *names)
{
	List *items = sluice_option(node, "on")->list;
	List *shared = shared_names(node, items);

	if (shared != NIL)
		return share_columns(node, kind, names, shared);
	return analyze_condition(names, text_join(items, "\n"));
}

/* A semi or anti join only chooses records, so its select list sees no lookup columns. */
static Namespace *
names_of_main_input(SluiceNode *node)
{
	SluiceInput *inputs = palloc(JOIN_INPUTS * sizeof(SluiceInput));

	memcpy(inputs, node->inputs, JOIN_INPUTS * sizeof(SluiceInput));
	inputs[LOOKUP_INPUT].columns = CreateTemplateTupleDesc(0);
	return namespace_create(inputs, JOIN_INPUTS, MAIN_INPUT);
}

static JoinMiss
choose_miss(SluiceNode *node, JoinKind kind)
{
	const SluiceValue *on_miss = sluice_option(node, "on_miss");

	if (kind != JOIN_KIND_INNER && kind != JOIN_KIND_SEMI)
		return MISS_OUT;
	if (node->outputs[UNMATCHED_PORT].wired)
		return MISS_UNMATCHED;

	/* Leaving records out is what a semi join is for. */
	if (kind == JOIN_KIND_SEMI && !on_miss->given)
		return MISS_DROP;
	return strcmp(on_miss->text, "drop") == 0 ? MISS_DROP : MISS_REJECT;
}

JoinPlan *
join_plan(SluiceNode *node)
{
	JoinPlan *plan = palloc0(sizeof(JoinPlan));
	Namespace *names = namespace_create(node->inputs, JOIN_INPUTS, MAIN_INPUT);

	plan->kind = (JoinKind) sluice_option(node, "type")->integer;
	plan->match = (JoinMatch) sluice_option(node, "match")->integer;
	plan->miss = choose_miss(node, plan->kind);

	node->current_option = "on";
	split_condition(node, plan, analyze_on(node, plan->kind, names));

	if (plan->kind == JOIN_KIND_SEMI || plan->kind == JOIN_KIND_ANTI)
	{
		names = names_of_main_input(node);
		if (plan->match != MATCH_ONE)
			plan->match = MATCH_FIRST;
	}
	node->current_option = "select";
	plan->targets = analyze_select(names, sluice_option(node, "select")->text);
	node->current_option = NULL;
	return plan;
}

/* Return, for each column of the lookup, whether it is needed once the keys are known. */
bool *
join_plan_lookup_columns(const JoinPlan *plan, TupleDesc columns)
{
	bool *needed = palloc0(columns->natts * sizeof(bool));
	List *vars = pull_vars_of_level((Node *) list_make2(plan->residual, plan->targets), 0);
	ListCell *cell;

	/* A full join may yet reject a lookup record, and must then show all of it. */
	bool whole_row = plan->kind == JOIN_KIND_FULL;

	foreach(cell, vars)
	{
		Var *var = lfirst_node(Var, cell);

		if (var->varno != LOOKUP_INPUT + 1)
			continue;
		if (var->varattno == InvalidAttrNumber)
			whole_row = true;
		else if (var->varattno > 0)
			needed[var->varattno - 1] = true;
	}
	if (whole_row)
		memset(needed, true, columns->natts * sizeof(bool));
	return needed;
}
