/*
 * subquery.c
 *	  Run the subqueries of an expression that belongs to no plan.
 *
 * Each SubLink becomes a query of its own,
 *
 * 	SELECT sublink FROM (SELECT $1, $2, ... OFFSET 0) AS arguments
 *
 * which is rescanned for each record.  The planner sees an ordinary correlated or uncorrelated subquery, so what does not
 * depend on the record is computed or hashed once.
 *
 * To keep that work, the executor outlives the subtransactions that it runs in, under a resource owner of its own, as a
 * cursor's does.  Only an error from within it makes it start again.  That is why the left side of IN is an argument,
 * computed outside.
 */
#include "postgres.h"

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
#include "expr/program.h"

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

typedef struct ArgumentContext
{
	List *arguments;
	Index depth; /* of the query being walked, below the SubLink */
} ArgumentContext;

/* --------------------------------------------------------------- planning */

/* Make a value an argument, and return the Var that replaces it. */
static Node *
add_argument(ArgumentContext *context, Node *value)
{
	context->arguments = lappend(context->arguments, value);
	return (Node *) makeVar(1, list_length(context->arguments), exprType(value), exprTypmod(value),
							exprCollation(value), context->depth);
}

/* Turn each reference to the record's columns into an argument. */
static Node *
extract_columns(Node *node, void *arg)
{
	ArgumentContext *context = arg;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && castNode(Var, node)->varlevelsup == context->depth)
	{
		Var *column = copyObject(castNode(Var, node));

		column->varlevelsup = 0;
		return add_argument(context, (Node *) column);
	}
	if (IsA(node, Query))
	{
		Query *query;

		context->depth++;
		query = query_tree_mutator(castNode(Query, node), extract_columns, context, 0);
		context->depth--;
		return (Node *) query;
	}
	return expression_tree_mutator(node, extract_columns, context);
}

/* The test of IN, ANY or ALL is a comparison, several of them, or one of rows. */
static void
extract_left_sides(Node *test, ArgumentContext *context)
{
	ListCell *cell;

	if (IsA(test, BoolExpr))
	{
		foreach(cell, castNode(BoolExpr, test)->args)
			extract_left_sides(lfirst(cell), context);
	}
	else if (IsA(test, RowCompareExpr))
	{
		foreach(cell, castNode(RowCompareExpr, test)->largs)
			lfirst(cell) = add_argument(context, lfirst(cell));
	}
	else
	{
		List *sides = castNode(OpExpr, test)->args;

		linitial(sides) = add_argument(context, linitial(sides));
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

/* Make an external parameter with the type of an expression. */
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

/*
 * Plan a SubLink, which then belongs to the current memory context and resource owner. *arguments is set to the
 * expressions whose values it needs from outside.
 */
Subquery *
subquery_create(const SubLink *sublink, List **arguments)
{
	Subquery *subquery = palloc0(sizeof(Subquery));
	SubLink *copy = (SubLink *) copyObjectImpl(sublink);
	ArgumentContext context = {0};
	Query *query;
	ListCell *cell;

	if (copy->testexpr != NULL)
		extract_left_sides(copy->testexpr, &context);
	copy->subselect = extract_columns(copy->subselect, &context);
	*arguments = context.arguments;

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

/* Return the array in which the caller puts the arguments' values before each run. */
ParamExternData *
subquery_arguments(Subquery *subquery)
{
	return subquery->arguments->params;
}

/* Could it change the database or lock rows? */
bool
subquery_writes(const Subquery *subquery)
{
	return subquery->writes;
}

/* ---------------------------------------------------------------- running */

/* This leaves the subquery's resource owner current. */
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
	bool can_end = !subquery->running;

	if (subquery->owner == NULL)
		return;
	if (can_end)
	{
		CurrentResourceOwner = subquery->owner;
		ExecutorFinish(subquery->query);
		ExecutorEnd(subquery->query);
		FreeQueryDesc(subquery->query);
		CurrentResourceOwner = caller;
	}
	ResourceOwnerRelease(subquery->owner, RESOURCE_RELEASE_BEFORE_LOCKS, can_end, false);
	ResourceOwnerRelease(subquery->owner, RESOURCE_RELEASE_LOCKS, can_end, false);
	ResourceOwnerRelease(subquery->owner, RESOURCE_RELEASE_AFTER_LOCKS, can_end, false);
	ResourceOwnerDelete(subquery->owner);
	subquery->owner = NULL;
	MemoryContextReset(subquery->context);
}

/*
 * Return the SubLink's value, copied into the current memory context. After an error here, the caller must roll
 * back a subtransaction before it calls again.
 */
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

/* Do not call this after an abort, which has released the resources already. */
void
subquery_close(Subquery *subquery)
{
	stop_executor(subquery);
	UnregisterSnapshotFromOwner(subquery->snapshot, subquery->parent);
	subquery->snapshot = NULL;
}
