/*
 * watermark_origin.c
 *	  Follow a result column of a local query to the table column that it comes from.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "operators/watermark_origin.h"

/* The query that a range table entry stands for, if it is a subquery or a WITH query of this level. */
static Query *
query_of_entry(const Query *query, const RangeTblEntry *entry)
{
	ListCell *cell;

	if (entry->rtekind != RTE_CTE || entry->ctelevelsup > 0)
		return entry->rtekind == RTE_SUBQUERY ? entry->subquery : NULL;
	foreach(cell, query->cteList)
	{
		const CommonTableExpr *cte = lfirst(cell);

		if (strcmp(cte->ctename, entry->ctename) == 0)
			return castNode(Query, cte->ctequery);
	}
	return NULL;
}

ColumnOrigin
origin_of_column(Query *query, AttrNumber column)
{
	TargetEntry *target = get_tle_by_resno(query->targetList, column);
	Var *var = target ? (Var *) strip_implicit_coercions((Node *) target->expr) : NULL;
	ColumnOrigin origin = {0};
	RangeTblEntry *entry;
	Query *inner;

	check_stack_depth();
	if (var == NULL || !IsA(var, Var) || var->varlevelsup > 0 || var->varattno <= 0)
		return origin;
	entry = rt_fetch(var->varno, query->rtable);
	if (entry->rtekind == RTE_RELATION)
		origin = (ColumnOrigin){entry->relid, var->varattno, true};
	else if ((inner = query_of_entry(query, entry)) != NULL)
		origin = origin_of_column(inner, var->varattno);

	/* The target list of a set operation refers to its leftmost query. */
	origin.sole &= query->setOperations == NULL;
	return origin;
}
