/*
 * base_table.c
 *	  The relation that a write really reaches, behind updatable views.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rls.h"

#include "table/base_table.h"
#include "table/servers.h"

static bool
has_instead_rules(Relation relation)
{
	for (int i = 0; relation->rd_rules != NULL && i < relation->rd_rules->numLocks; i++)
	{
		if (relation->rd_rules->rules[i]->event != CMD_SELECT && relation->rd_rules->rules[i]->isInstead)
			return true;
	}
	return false;
}

static bool
passes_writes_on(Relation relation)
{
	const TriggerDesc *triggers = relation->trigdesc;

	if (relation->rd_rel->relkind != RELKIND_VIEW || has_instead_rules(relation))
		return false;
	if (triggers != NULL &&
		(triggers->trig_insert_instead_row || triggers->trig_update_instead_row || triggers->trig_delete_instead_row))
		return false;
	return view_query_is_auto_updatable(get_view_query(relation), false) == NULL;
}

static Oid
relation_below(const Query *view)
{
	return rt_fetch(linitial_node(RangeTblRef, view->jointree->fromlist)->rtindex, view->rtable)->relid;
}

static void
descend(BaseTable *base, Relation relation, int ncolumns, Oid role, LOCKMODE lock)
{
	const Query *query;
	Relation below;

	check_stack_depth();
	if (!passes_writes_on(relation))
	{
		base->oid = RelationGetRelid(relation);
		base->relkind = relation->rd_rel->relkind;
		base->remote_tables = remote_tables_of(base->oid);
		base->has_rules = has_instead_rules(relation);
		base->row_security = check_enable_rls(base->oid, role, true) == RLS_ENABLED;
		base->may_swallow = base->relkind != RELKIND_RELATION || relation->rd_rel->relhassubclass ||
							(relation->trigdesc != NULL && (relation->trigdesc->trig_update_before_row ||
															relation->trigdesc->trig_delete_before_row));
		return;
	}

	query = get_view_query(relation);
	for (int column = 0; column < ncolumns; column++)
	{
		const TargetEntry *entry =
			base->column_of[column] < 0
				? NULL
				: get_tle_by_resno(query->targetList, (AttrNumber) (base->column_of[column] + 1));

		base->column_of[column] = entry != NULL && entry->resorigcol > 0 ? entry->resorigcol - 1 : -1;
	}
	below = table_open(relation_below(query), lock);
	descend(base, below, ncolumns, RelationHasSecurityInvoker(relation) ? InvalidOid : relation->rd_rel->relowner,
			lock);
	table_close(below, NoLock);
}

BaseTable *
base_table_find(Relation relation, LOCKMODE lock)
{
	BaseTable *base = palloc0(sizeof(BaseTable));
	int ncolumns = RelationGetNumberOfAttributes(relation);

	base->column_of = palloc(ncolumns * sizeof(int));
	for (int column = 0; column < ncolumns; column++)
		base->column_of[column] = column;
	descend(base, relation, ncolumns, InvalidOid, lock);
	return base;
}

Node *
base_table_default(Relation relation, int column)
{
	Node *value = build_column_default(relation, column + 1);
	const Query *query;
	const TargetEntry *entry;
	Relation below;

	check_stack_depth();
	if (value != NULL || !passes_writes_on(relation))
		return value;
	query = get_view_query(relation);
	entry = get_tle_by_resno(query->targetList, (AttrNumber) (column + 1));
	if (entry == NULL || entry->resorigcol <= 0)
		return NULL;
	below = table_open(relation_below(query), NoLock);
	value = base_table_default(below, entry->resorigcol - 1);
	table_close(below, NoLock);
	return value;
}
