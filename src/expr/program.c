/*
 * program.c
 *	  Compile analyzed expressions, and run them on one step.
 *
 * The executor knows three slots, and a fuse has any number of inputs.  So the
 * few columns that the expressions read are gathered into one virtual slot,
 * which also serves the hidden columns and the rows of NULLs.
 *
 * A subquery is replaced by a parameter whose value is fetched on demand, so
 * that it runs only where CASE, AND and OR get to it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "core/guard.h"
#include "expr/namespace.h"
#include "expr/program.h"

/* MERGED subquery.c: Run the subqueries of an expression that belongs to no plan.
 *
 * Each SubLink becomes a query of its own,
 *
 *		SELECT sublink FROM (SELECT $1, $2, ... OFFSET 0) AS arguments
 *
 * which is rescanned for each record.  The planner sees an ordinary correlated
 * or uncorrelated subquery, so what does not depend on the record is computed
 * or hashed once.
 *
 * To keep that work, the executor outlives the subtransactions that it runs in,
 * under a resource owner of its own, as a cursor's does.  Only an error from
 * within it makes it start again; that is why the left side of IN is an
 * argument, computed outside. */

/* What hooks and logs are given as the query's text. */
#define SUBQUERY_TEXT "/* subquery in a sluice expression */"

struct Subquery
{
	PlannedStmt *plan;
	ParamListInfo arguments;
	bool writes;
	int16 type_length;
	bool type_by_value;

	ResourceOwner parent;
	Snapshot snapshot; /* from the first run on; registered with the parent */

	/* These three hold the executor. */
	MemoryContext context;
	ResourceOwner owner; /* NULL if it is not started */
	QueryDesc *query;
	bool running; /* stays set when an error interrupts it */
};

typedef struct Extraction
{
	List *arguments;
	Index depth; /* of the query being walked, below the SubLink */
} Extraction;

/* --------------------------------------------------------------- planning */

/* Make a value an argument; returns the Var that stands for it. */
static Node *
add_argument(Extraction *extraction, Node *value)
{
	extraction->arguments = lappend(extraction->arguments, value);
	return (Node *) makeVar(1, list_length(extraction->arguments), exprType(value), exprTypmod(value),
							exprCollation(value), extraction->depth);
}

static Node *
extract_columns(Node *node, void *arg)
{
	Extraction *extraction = arg;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && castNode(Var, node)->varlevelsup == extraction->depth)
	{
		Var *column = copyObject(castNode(Var, node));

		column->varlevelsup = 0;
		return add_argument(extraction, (Node *) column);
	}
	if (IsA(node, Query))
	{
		Query *query;

		extraction->depth++;
		query = query_tree_mutator(castNode(Query, node), extract_columns, extraction, 0);
		extraction->depth--;
		return (Node *) query;
	}
	return expression_tree_mutator(node, extract_columns, extraction);
}

/* The test of IN, ANY or ALL is a comparison, several of them, or one of rows. */
static void
extract_left_sides(Node *test, Extraction *extraction)
{
	ListCell *cell;

	if (IsA(test, BoolExpr))
	{
		foreach(cell, castNode(BoolExpr, test)->args)
			extract_left_sides(lfirst(cell), extraction);
	}
	else if (IsA(test, RowCompareExpr))
	{
		foreach(cell, castNode(RowCompareExpr, test)->largs)
			lfirst(cell) = add_argument(extraction, lfirst(cell));
	}
	else
	{
		List *sides = castNode(OpExpr, test)->args;

		linitial(sides) = add_argument(extraction, linitial(sides));
	}
}

static Query *
make_select(List *values)
{
	Query *query = makeNode(Query);
	ListCell *cell;

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	foreach(cell, values)
		query->targetList = lappend(
			query->targetList, makeTargetEntry(lfirst(cell), foreach_current_index(cell) + 1, pstrdup("value"), false));
	return query;
}

static Query *
make_query(SubLink *sublink, List *arguments)
{
	ParseState *pstate = make_parsestate(NULL);
	RangeTblRef *from = makeNode(RangeTblRef);
	List *parameters = NIL;
	Query *inner;
	Query *outer;
	ListCell *cell;

	foreach(cell, arguments)
		parameters = lappend(parameters, subquery_parameter(foreach_current_index(cell) + 1, lfirst(cell)));
	inner = make_select(parameters);

	/* Pulled up, the parameters would pass for constants, and results be kept. */
	inner->limitOffset =
		(Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false, FLOAT8PASSBYVAL);
	inner->limitOption = LIMIT_OPTION_COUNT;
	from->rtindex = addRangeTableEntryForSubquery(pstate, inner, makeAlias("arguments", NIL), false, true)->p_rtindex;

	outer = make_select(list_make1(sublink));
	outer->rtable = pstate->p_rtable;
	outer->jointree->fromlist = list_make1(from);
	outer->hasSubLinks = true;
	free_parsestate(pstate);
	return outer;
}

Param *
subquery_parameter(int id, const Node *like)
{
	Param *parameter = makeNode(Param);

	parameter->paramkind = PARAM_EXTERN;
	parameter->paramid = id;
	parameter->paramtype = exprType(like);
	parameter->paramtypmod = exprTypmod(like);
	parameter->paramcollid = exprCollation(like);
	parameter->location = -1;
	return parameter;
}

Subquery *
subquery_create(const SubLink *sublink, List **arguments)
{
	Subquery *subquery = palloc0(sizeof(Subquery));
	SubLink *copy = (SubLink *) copyObjectImpl(sublink);
	Extraction extraction = {0};
	Query *query;
	ListCell *cell;

	if (copy->testexpr != NULL)
		extract_left_sides(copy->testexpr, &extraction);
	copy->subselect = extract_columns(copy->subselect, &extraction);
	*arguments = extraction.arguments;

	/* The rewriter expands views and adds row security. */
	query = make_query(copy, *arguments);
	AcquireRewriteLocks(query, true, false);
	query = linitial_node(Query, QueryRewrite(query));
	subquery->writes = contain_volatile_functions_not_nextval((Node *) query);
	subquery->plan = pg_plan_query(query, SUBQUERY_TEXT, 0, NULL);
	subquery->writes |= subquery->plan->rowMarks != NIL;

	subquery->arguments = makeParamList(list_length(*arguments));
	foreach(cell, *arguments)
		subquery->arguments->params[foreach_current_index(cell)] =
			(ParamExternData){.isnull = true, .ptype = exprType(lfirst(cell))};
	get_typlenbyval(exprType((const Node *) sublink), &subquery->type_length, &subquery->type_by_value);
	subquery->parent = CurrentResourceOwner;
	subquery->context = AllocSetContextCreate(CurrentMemoryContext, "sluice subquery", ALLOCSET_SMALL_SIZES);
	return subquery;
}

ParamExternData *
subquery_arguments(Subquery *subquery)
{
	return subquery->arguments->params;
}

bool
subquery_writes(const Subquery *subquery)
{
	return subquery->writes;
}

/* ---------------------------------------------------------------- running */

/* Leaves its resource owner current. */
static void
start_executor(Subquery *subquery)
{
	MemoryContext caller = MemoryContextSwitchTo(subquery->context);

	if (subquery->snapshot == NULL)
	{
		PushCopiedSnapshot(GetActiveSnapshot());
		subquery->snapshot = RegisterSnapshotOnOwner(GetActiveSnapshot(), subquery->parent);
		PopActiveSnapshot();
	}
	subquery->owner = ResourceOwnerCreate(subquery->parent, "sluice subquery");
	CurrentResourceOwner = subquery->owner;
	subquery->query = CreateQueryDesc(subquery->plan, SUBQUERY_TEXT, subquery->snapshot, InvalidSnapshot, None_Receiver,
									  subquery->arguments, NULL, 0);
	ExecutorStart(subquery->query, 0);
	MemoryContextSwitchTo(caller);
}

/* An executor that an error interrupted cannot be ended, only stripped of its resources. */
static void
stop_executor(Subquery *subquery)
{
	ResourceOwner caller = CurrentResourceOwner;
	bool healthy = !subquery->running;

	if (subquery->owner == NULL)
		return;
	if (healthy)
	{
		CurrentResourceOwner = subquery->owner;
		ExecutorFinish(subquery->query);
		ExecutorEnd(subquery->query);
		FreeQueryDesc(subquery->query);
		CurrentResourceOwner = caller;
	}
	ResourceOwnerRelease(subquery->owner, RESOURCE_RELEASE_BEFORE_LOCKS, healthy, false);
	ResourceOwnerRelease(subquery->owner, RESOURCE_RELEASE_LOCKS, healthy, false);
	ResourceOwnerRelease(subquery->owner, RESOURCE_RELEASE_AFTER_LOCKS, healthy, false);
	ResourceOwnerDelete(subquery->owner);
	subquery->owner = NULL;
	MemoryContextReset(subquery->context);
}

Datum
subquery_run(Subquery *subquery, bool *isnull)
{
	ResourceOwner caller = CurrentResourceOwner;
	MemoryContext context;
	Datum value;

	if (subquery->running)
		stop_executor(subquery);
	subquery->running = true;
	if (subquery->owner == NULL)
		start_executor(subquery);

	CurrentResourceOwner = subquery->owner;
	context = MemoryContextSwitchTo(subquery->query->estate->es_query_cxt);
	ExecReScan(subquery->query->planstate);
	value = slot_getattr(ExecProcNode(subquery->query->planstate), 1, isnull);
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = caller;
	subquery->running = false;

	return *isnull ? (Datum) 0 : datumCopy(value, subquery->type_by_value, subquery->type_length);
}

void
subquery_close(Subquery *subquery)
{
	stop_executor(subquery);
	UnregisterSnapshotFromOwner(subquery->snapshot, subquery->parent);
	subquery->snapshot = NULL;
}

/* MERGED program.c */

typedef struct SubqueryCall
{
	Subquery *subquery;
	List *arguments; /* of ExprState */
	Oid type;
} SubqueryCall;

/* -------------------------------------------------------------- compiling */

/* A leakproof function raises no error that depends on its arguments. */
static bool
function_can_raise(Oid function, void *arg)
{
	return function >= FirstGenbkiObjectId || !get_func_leakproof(function);
}

static bool
can_raise(Node *node, void *arg)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_Const:
		case T_DistinctExpr:
		case T_FuncExpr:
		case T_List:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_RelabelType:
		case T_ScalarArrayOpExpr:
		case T_Var:
			return check_functions_in_node(node, function_can_raise, arg) ||
				   expression_tree_walker(node, can_raise, arg);
		default:
			return true;
	}
}

static Node *
bind_column(Program *program, Var *column)
{
	int position = 0;

	while (position < list_length(program->columns))
	{
		const Var *known = list_nth(program->columns, position);

		if (known->varno == column->varno && known->varattno == column->varattno)
			break;
		position++;
	}
	if (position == list_length(program->columns))
		program->columns = lappend(program->columns, column);
	return (Node *) makeVar(1, position + 1, column->vartype, column->vartypmod, column->varcollid, 0);
}

static Node *
bind_subquery(Program *program, const SubLink *sublink)
{
	SubqueryCall *call = palloc0(sizeof(SubqueryCall));
	List *arguments;
	ListCell *cell;

	call->subquery = subquery_create(sublink, &arguments);
	call->type = exprType((const Node *) sublink);
	foreach(cell, arguments)
		call->arguments = lappend(call->arguments, program_add_value(program, lfirst(cell)));
	program->writes |= subquery_writes(call->subquery);
	program->calls = lappend(program->calls, call);
	return (Node *) subquery_parameter(list_length(program->calls), (const Node *) sublink);
}

static Node *
bind_references(Node *node, void *program)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return bind_column(program, castNode(Var, node));
	if (IsA(node, SubLink))
		return bind_subquery(program, castNode(SubLink, node));
	return expression_tree_mutator(node, bind_references, program);
}

static Expr *
plan_expression(Program *program, Expr *expression)
{
	Expr *planned = expression_planner((Expr *) bind_references((Node *) expression, program));

	program->can_raise |= can_raise((Node *) planned, NULL);
	program->writes |=
		contain_volatile_functions_not_nextval((Node *) planned) || expression_has_effects((Node *) expression);
	return planned;
}

static ParamExternData *
call_subquery(ParamListInfo parameters, int id, bool speculative, ParamExternData *result)
{
	const Program *program = parameters->paramFetchArg;
	const SubqueryCall *call = list_nth(program->calls, id - 1);
	ParamExternData *argument = subquery_arguments(call->subquery);
	ListCell *cell;

	foreach(cell, call->arguments)
	{
		argument->value = ExecEvalExpr(lfirst(cell), program->context, &argument->isnull);
		argument++;
	}
	result->value = subquery_run(call->subquery, &result->isnull);
	result->pflags = 0;
	result->ptype = call->type;
	return result;
}

Program *
program_create(SluiceNode *node)
{
	Program *program = palloc0(sizeof(Program));

	program->node = node;
	program->context = CreateStandaloneExprContext();
	return program;
}

ExprState *
program_add_value(Program *program, Expr *expression)
{
	return text_casts_mark(ExecInitExpr(plan_expression(program, expression), NULL));
}

ExprState *
program_add_condition(Program *program, Expr *condition)
{
	return text_casts_mark(ExecInitQual(make_ands_implicit(plan_expression(program, condition)), NULL));
}

void
program_finish(Program *program)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(ExecTypeFromExprList(program->columns), &TTSOpsVirtual);
	ParamListInfo parameters = makeParamList(0);

	parameters->paramFetch = call_subquery;
	parameters->paramFetchArg = program;
	parameters->numParams = list_length(program->calls);
	program->context->ecxt_param_list_info = parameters;
	program->context->ecxt_scantuple = ExecStoreAllNullTuple(slot);
}

/* ---------------------------------------------------------------- running */

/* Valid until the next step is loaded. */
static Datum
source_name(Program *program, int32 id)
{
	MemoryContext caller = MemoryContextSwitchTo(program->context->ecxt_per_tuple_memory);
	Datum name = namespace_source_value(program->node, id);

	MemoryContextSwitchTo(caller);
	return name;
}

void
program_load(Program *program, const EvalRow *step)
{
	TupleTableSlot *slot = program->context->ecxt_scantuple;
	ListCell *cell;

	ResetExprContext(program->context);
	foreach(cell, program->columns)
	{
		const Var *column = lfirst(cell);
		const EvalRow *row = &step[column->varno - 1];
		Datum *value = &slot->tts_values[foreach_current_index(cell)];
		bool *isnull = &slot->tts_isnull[foreach_current_index(cell)];

		*isnull = true;
		if (column->varattno > 0 && row->values != NULL)
		{
			*value = row->values[column->varattno - 1];
			*isnull = row->nulls[column->varattno - 1];
		}
		else if (column->varattno == LINE_ATTNO && row->origin != NULL && row->origin->line != 0)
		{
			*value = Int64GetDatum(row->origin->line);
			*isnull = false;
		}
		else if (column->varattno == SOURCE_ATTNO && row->origin != NULL && row->origin->source != 0)
		{
			*value = source_name(program, row->origin->source);
			*isnull = false;
		}
	}
}

void
program_close(Program *program)
{
	ListCell *cell;

	foreach(cell, program->calls)
		subquery_close(((SubqueryCall *) lfirst(cell))->subquery);
}

/* MERGED computed_null.c: Decide whether the NULL that an expression gave is an absent value.
 *
 * It is, if the expression read one: for a record without an email,
 * lower(email) says as little as the record does.  A CASE reads only the
 * conditions that it tests and the result that it takes, so that
 * "CASE WHEN erased THEN NULL ELSE email END" erases the email in any case. */

struct ComputedNull
{
	Program *program;
	List *columns; /* the Vars that it may read */
	bool only_casts;

	/* For a CASE: the number of the branch that is taken, and the Vars that each reads. */
	ExprState *branch;
	List *branch_columns;
};

Expr *
expression_without_casts(Expr *expression)
{
	for (;;)
	{
		if (IsA(expression, RelabelType))
			expression = castNode(RelabelType, expression)->arg;
		else if (IsA(expression, CoerceToDomain))
			expression = castNode(CoerceToDomain, expression)->arg;
		else if (IsA(expression, CoerceViaIO))
			expression = castNode(CoerceViaIO, expression)->arg;
		else if (IsA(expression, ArrayCoerceExpr))
			expression = castNode(ArrayCoerceExpr, expression)->arg;
		else if (IsA(expression, FuncExpr) && (castNode(FuncExpr, expression)->funcformat == COERCE_EXPLICIT_CAST ||
											   castNode(FuncExpr, expression)->funcformat == COERCE_IMPLICIT_CAST))
			expression = linitial(castNode(FuncExpr, expression)->args);
		else
			return expression;
	}
}

CaseExpr *
expression_as_repeatable_case(Expr *expression)
{
	Node *inner = (Node *) expression_without_casts(expression);

	return IsA(inner, CaseExpr) && !contain_volatile_functions(inner) ? castNode(CaseExpr, inner) : NULL;
}

static List *
columns_read(Expr *expression)
{
	return pull_vars_of_level((Node *) expression, 0);
}

/* Note what the next branch of a CASE reads, and return its number to stand in for its result. */
static Expr *
add_branch(ComputedNull *computed, List *tested, Expr *result)
{
	int number = list_length(computed->branch_columns);

	computed->branch_columns = lappend(computed->branch_columns, list_concat_copy(tested, columns_read(result)));
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(number), false, true);
}

static void
add_branches(ComputedNull *computed, const CaseExpr *original)
{
	CaseExpr *choice = copyObjectImpl(original);
	List *tested = columns_read(choice->arg);
	ListCell *cell;

	foreach(cell, choice->args)
	{
		CaseWhen *when = lfirst(cell);

		tested = list_concat(tested, columns_read(when->expr));
		when->result = add_branch(computed, tested, when->result);
	}
	choice->defresult = add_branch(computed, tested, choice->defresult);
	choice->casetype = INT4OID;
	choice->casecollid = InvalidOid;
	computed->branch = program_add_value(computed->program, (Expr *) choice);
}

ComputedNull *
computed_null_create(Program *program, Expr *expression)
{
	ComputedNull *computed = palloc0(sizeof(ComputedNull));
	const CaseExpr *choice = expression_as_repeatable_case(expression);

	computed->program = program;
	computed->columns = columns_read(expression);
	computed->only_casts = IsA(expression_without_casts(expression), Var);
	if (choice != NULL)
		add_branches(computed, choice);
	return computed;
}

NullKind
null_kind_of_columns(List *columns, const EvalRow *step)
{
	NullKind kind = NULL_GIVEN;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Var *column = lfirst(cell);
		const EvalRow *row = &step[column->varno - 1];

		if (column->varattno > 0 && row->values != NULL)
			kind = null_kind_with(kind, row->values[column->varattno - 1], row->nulls[column->varattno - 1]);
	}
	return kind;
}

bool
computed_null_is_foregone(const ComputedNull *computed, const EvalRow *step)
{
	return computed->only_casts && null_kind_of_columns(computed->columns, step) != NULL_GIVEN;
}

NullKind
computed_null_kind(const ComputedNull *computed, const EvalRow *step)
{
	NullKind kind = null_kind_of_columns(computed->columns, step);
	bool isnull;
	Datum branch;

	if (kind == NULL_GIVEN || computed->branch == NULL)
		return kind;
	branch = ExecEvalExprSwitchContext(computed->branch, computed->program->context, &isnull);
	return null_kind_of_columns(list_nth(computed->branch_columns, DatumGetInt32(branch)), step);
}
