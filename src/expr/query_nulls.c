/*
 * query_nulls.c
 *	  Make a query over a node's inputs tell which of its NULLs are absent values.
 *
 * The executor knows one kind of NULL, so each input row has a hidden column
 * with the kinds of its values.  For a result column that is computed from one
 * row of each input, the query gets a further column that computes its kind, by
 * the rules of evaluate.c; so do the subqueries in between.  Where rows are
 * merged, as by an aggregate, the kind is unsure.
 *
 * Only columns in which some record lacked a value are followed, so a query over
 * complete records is left as it is.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "expr/input_tables.h"
#include "expr/program.h"

/* A query, within those that enclose it. */
typedef struct QueryLevel
{
	const InputTables *tables;
	Query *query;
	const struct QueryLevel *outer;
	bool can_widen;		 /* no whole-row reference would show a column that a subquery gains */
	Bitmapset *matching; /* the entries for which match_may_be_absent() is at work */
} QueryLevel;

static bool may_be_absent(Node *node, void *context);
static Expr *kind_of(const QueryLevel *level, Expr *expression);

static QueryLevel
level_within(const QueryLevel *outer, Query *query)
{
	return (QueryLevel){.tables = outer->tables, .query = query, .outer = outer, .can_widen = outer->can_widen};
}

static const QueryLevel *
level_above(const QueryLevel *level, Index count)
{
	for (; count > 0 && level->outer != NULL; count--)
		level = level->outer;
	return level;
}

static CommonTableExpr *
find_cte(const QueryLevel *level, const RangeTblEntry *entry)
{
	ListCell *cell;

	foreach(cell, level_above(level, entry->ctelevelsup)->query->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);

		if (strcmp(cte->ctename, entry->ctename) == 0)
			return cte;
	}
	elog(ERROR, "could not find CTE \"%s\"", entry->ctename);
}

/* Return the level of the query behind an entry that is a subquery or a CTE. */
static QueryLevel
level_behind(const QueryLevel *level, const RangeTblEntry *entry)
{
	if (entry->rtekind == RTE_SUBQUERY)
		return level_within(level, entry->subquery);
	return level_within(level_above(level, entry->ctelevelsup), castNode(Query, find_cte(level, entry)->ctequery));
}

/* ------------------------------------- what may depend on an absent value */

/* Might a result column depend on an absent value? Column 0 stands for any. */
static bool
result_may_be_absent(QueryLevel *level, AttrNumber column)
{
	const Query *query = level->query;
	ListCell *cell;

	if (query->setOperations == NULL)
		return may_be_absent(
			column == 0 ? (Node *) query->targetList : (Node *) get_tle_by_resno(query->targetList, column), level);
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);
		QueryLevel branch = level_within(level, entry->subquery);

		if (entry->rtekind == RTE_SUBQUERY && result_may_be_absent(&branch, column))
			return true;
	}
	return false;
}

static bool
entry_may_be_absent(QueryLevel *level, RangeTblEntry *entry, AttrNumber column)
{
	QueryLevel inner;

	switch (entry->rtekind)
	{
		case RTE_NAMEDTUPLESTORE:
			return input_tables_lack(level->tables, entry, column);
		case RTE_JOIN:
			return may_be_absent(
				column == 0 ? (Node *) entry->joinaliasvars : list_nth(entry->joinaliasvars, column - 1), level);
		case RTE_CTE:
		case RTE_SUBQUERY:
			/* The caller is looking at that query already. */
			if (entry->self_reference)
				return false;
			inner = level_behind(level, entry);
			return result_may_be_absent(&inner,
										entry->rtekind == RTE_CTE && find_cte(level, entry)->cterecursive ? 0 : column);
		default:
			return range_table_entry_walker(entry, may_be_absent, level, 0);
	}
}

/* Is the entry within this part of FROM?  If so, add the conditions of the outer joins that can make its columns NULL. */
static bool
find_outer_joins(Node *from, int varno, List **conditions)
{
	const JoinExpr *join = (JoinExpr *) from;
	ListCell *cell;

	if (IsA(from, RangeTblRef))
		return castNode(RangeTblRef, from)->rtindex == varno;
	if (IsA(from, FromExpr))
	{
		foreach(cell, castNode(FromExpr, from)->fromlist)
		{
			if (find_outer_joins(lfirst(cell), varno, conditions))
				return true;
		}
		return false;
	}
	for (int side = 0; side < 2; side++)
	{
		if (!find_outer_joins(side == 0 ? join->larg : join->rarg, varno, conditions))
			continue;
		if (join->jointype == JOIN_FULL || join->jointype == (side == 0 ? JOIN_RIGHT : JOIN_LEFT))
			*conditions = lappend(*conditions, join->quals);
		return true;
	}
	return join->rtindex == varno;
}

/* May an outer join find no row in this entry because a value to match by was absent? */
static bool
match_may_be_absent(const QueryLevel *level, int varno)
{
	List *entries = list_make1_int(varno);
	QueryLevel own = *level;

	/* A condition can lead back here through a LATERAL subquery. */
	if (bms_is_member(varno, level->matching))
		return false;
	own.matching = bms_add_member(bms_copy(level->matching), varno);

	/* The list grows, since one outer join may match by the columns of another. */
	for (int i = 0; i < list_length(entries); i++)
	{
		List *conditions = NIL;
		ListCell *cell;

		find_outer_joins((Node *) level->query->jointree, list_nth_int(entries, i), &conditions);
		foreach(cell, pull_vars_of_level((Node *) conditions, 0))
		{
			const Var *var = lfirst(cell);
			RangeTblEntry *entry = rt_fetch(var->varno, level->query->rtable);

			if (entry->rtekind != RTE_JOIN && var->varattno >= 0 && entry_may_be_absent(&own, entry, var->varattno))
				return true;
			entries = list_append_unique_int(entries, var->varno);
		}
	}
	return false;
}

/* Might an expression depend on an absent value? The walker's context is the QueryLevel of the node. */
static bool
may_be_absent(Node *node, void *context)
{
	QueryLevel *level = context;

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (node == NULL)
		return false;
	if (IsA(node, Var))
	{
		const Var *var = (Var *) node;
		QueryLevel own = *level_above(level, var->varlevelsup);

		return (var->varattno >= 0 &&
				entry_may_be_absent(&own, rt_fetch(var->varno, own.query->rtable), var->varattno)) ||
			   match_may_be_absent(&own, var->varno);
	}
	if (IsA(node, Query))
	{
		QueryLevel inner = level_within(level, (Query *) node);

		return result_may_be_absent(&inner, 0) || may_be_absent((Node *) inner.query->jointree, &inner);
	}
	return expression_tree_walker(node, may_be_absent, context);
}

/* --------------------------------------------- expressions that give kinds */

static Expr *
constant_kind(NullKind kind)
{
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(kind), false, true);
}

/* Add a column before those that serve only to sort, and return its number. */
static AttrNumber
add_result(Query *query, Expr *kind)
{
	int position = 0;
	ListCell *cell;

	while (position < list_length(query->targetList) &&
		   !list_nth_node(TargetEntry, query->targetList, position)->resjunk)
		position++;
	query->targetList =
		list_insert_nth(query->targetList, position, makeTargetEntry(kind, 0, pstrdup(NULL_KINDS_NAME), false));
	foreach(cell, query->targetList)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
	return (AttrNumber) (position + 1);
}

/* Make a range table entry show the column that add_result() has given to its query. */
static void
widen_entry(const QueryLevel *level, RangeTblEntry *entry)
{
	CommonTableExpr *cte;

	entry->eref->colnames = lappend(list_copy(entry->eref->colnames), makeString(pstrdup(NULL_KINDS_NAME)));
	if (entry->rtekind != RTE_CTE)
		return;
	cte = find_cte(level, entry);
	cte->ctecolnames = list_copy(entry->eref->colnames);
	cte->ctecoltypes = entry->coltypes = lappend_oid(list_copy(entry->coltypes), INT4OID);
	cte->ctecoltypmods = entry->coltypmods = lappend_int(list_copy(entry->coltypmods), -1);
	cte->ctecolcollations = entry->colcollations = lappend_oid(list_copy(entry->colcollations), InvalidOid);
}

static bool
can_widen(const QueryLevel *level, const RangeTblEntry *entry)
{
	const CommonTableExpr *cte = entry->rtekind == RTE_CTE ? find_cte(level, entry) : NULL;

	return level->can_widen &&
		   (entry->rtekind == RTE_SUBQUERY || (cte != NULL && cte->cterefcount == 1 && !cte->cterecursive));
}

/* Make the expression for a Var's kind, adding a column to the subquery that it comes from if need be. */
static Expr *
kind_of_column(QueryLevel *level, const Var *var)
{
	RangeTblEntry *entry = rt_fetch(var->varno, level->query->rtable);
	QueryLevel inner;
	Expr *kind;
	Var *added;

	if (var->varattno <= 0 || match_may_be_absent(level, var->varno))
		return constant_kind(NULL_UNSURE);
	if (entry->rtekind == RTE_NAMEDTUPLESTORE)
		return input_tables_null_kind(level->tables, entry, var);
	if (!can_widen(level, entry))
		return constant_kind(NULL_UNSURE);

	inner = level_behind(level, entry);
	kind = kind_of(&inner, get_tle_by_resno(inner.query->targetList, var->varattno)->expr);
	if (IsA(kind, Const))
		return kind;

	/* As a copy, it knows which outer joins can make it NULL. */
	added = copyObjectImpl(var);
	added->varattno = added->varattnosyn = add_result(inner.query, kind);
	added->varnosyn = added->varno;
	added->vartype = INT4OID;
	added->vartypmod = -1;
	added->varcollid = InvalidOid;
	widen_entry(level, entry);
	return (Expr *) added;
}

/*
 * Make the expression for the highest kind among the columns that a node reads. GREATEST passes over the NULL of
 * a row that lacks nothing.
 */
static Expr *
kind_of_columns(QueryLevel *level, Node *node)
{
	MinMaxExpr *greatest = makeNode(MinMaxExpr);
	ListCell *cell;

	greatest->minmaxtype = INT4OID;
	greatest->op = IS_GREATEST;
	greatest->location = -1;
	foreach(cell, pull_vars_of_level(node, 0))
	{
		Expr *kind = may_be_absent(lfirst(cell), level) ? kind_of_column(level, lfirst(cell)) : NULL;

		if (kind != NULL && IsA(kind, Const))
			return kind;
		if (kind != NULL)
			greatest->args = lappend(greatest->args, kind);
	}
	return greatest->args != NIL ? (Expr *) greatest : constant_kind(NULL_GIVEN);
}

static Expr *
kind_of_case(QueryLevel *level, const CaseExpr *original)
{
	CaseExpr *choice = copyObjectImpl(original);
	List *tested = list_make1(choice->arg);
	ListCell *cell;

	foreach(cell, choice->args)
	{
		CaseWhen *when = lfirst(cell);

		tested = lappend(tested, when->expr);
		when->result = kind_of_columns(level, (Node *) list_make2(tested, when->result));
	}
	choice->defresult = kind_of_columns(level, (Node *) list_make2(tested, choice->defresult));
	choice->casetype = INT4OID;
	choice->casecollid = InvalidOid;
	return (Expr *) choice;
}

static bool
merges_rows(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL || query->havingQual != NULL ||
		   query->setOperations != NULL || (query->distinctClause != NIL && !query->hasDistinctOn);
}

/* A walker: does the expression read any row but those of its own level's FROM? */
static bool
reads_other_rows(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink) || IsA(node, WindowFunc) || (IsA(node, Var) && ((Var *) node)->varlevelsup > 0))
		return true;
	return expression_tree_walker(node, reads_other_rows, context);
}

/*
 * Make the expression for the kind of a result column that may be absent. It is a Const only if the kind is
 * unsure.
 */
static Expr *
kind_of(const QueryLevel *level, Expr *expression)
{
	QueryLevel own = *level;
	const CaseExpr *choice = expression_as_repeatable_case(expression);

	check_stack_depth();
	if (merges_rows(level->query) || reads_other_rows((Node *) expression, NULL))
		return constant_kind(NULL_UNSURE);
	return choice != NULL ? kind_of_case(&own, choice) : kind_of_columns(&own, (Node *) expression);
}

static bool
has_whole_row(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno == InvalidAttrNumber;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_whole_row, context, 0);
	return expression_tree_walker(node, has_whole_row, context);
}

/*
 * Call this once the tables are full. Returns a number for each result column: 0 if its NULLs are all given
 * ones, -1 if their kind is unsure, or else the number of a column, which this adds to the query, that has their
 * NullKind.
 */
int *
query_trace_nulls(const InputTables *tables, Query *query)
{
	QueryLevel top = {.tables = tables, .query = query, .can_widen = !has_whole_row((Node *) query, NULL)};
	int ncolumns = ExecCleanTargetListLength(query->targetList);
	int *kinds = palloc0(ncolumns * sizeof(int));

	for (int column = 0; column < ncolumns && input_tables_lack(tables, NULL, 0); column++)
	{
		Expr *kind;

		if (!result_may_be_absent(&top, (AttrNumber) (column + 1)))
			continue;
		kind = kind_of(&top, list_nth_node(TargetEntry, query->targetList, column)->expr);
		kinds[column] = IsA(kind, Const) ? -1 : add_result(query, kind);
	}
	return kinds;
}
