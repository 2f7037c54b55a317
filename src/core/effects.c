/*
 * effects.c
 *	  Tell whether a rollback would undo something that an expression has done.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "core/effects.h"

/* Sequences and the random number generator have state, but no rollback restores it. */
static bool
ignores_rollback(Form_pg_proc function)
{
	return function->oid == F_NEXTVAL || function->oid == F_CURRVAL || function->oid == F_LASTVAL ||
		   (function->prolang == INTERNALlanguageId && strcmp(NameStr(function->proname), "random") == 0);
}

/*
 * Any volatile function may write, as lo_create() does.  One in C that is safe
 * in a parallel worker, as gen_random_uuid() is, cannot.
 */
static bool
function_has_effects(Oid function, void *context)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc form;
	bool result;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	form = (Form_pg_proc) GETSTRUCT(tuple);
	result = form->provolatile == PROVOLATILE_VOLATILE;
	if (form->prolang == INTERNALlanguageId || form->prolang == ClanguageId)
		result = result && form->proparallel != PROPARALLEL_SAFE && !ignores_rollback(form);
	ReleaseSysCache(tuple);
	return result;
}

static bool
find_effects(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker(castNode(Query, node), find_effects, context, 0);
	if ((IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO)) && type_has_effects(exprType(node)))
		return true;
	return check_functions_in_node(node, function_has_effects, context) ||
		   expression_tree_walker(node, find_effects, context);
}

bool
expression_has_effects(Node *expression)
{
	return find_effects(expression, NULL);
}

static bool
domain_has_effects(Oid domain)
{
	/* The memory context keeps a pointer to this until it is reset. */
	DomainConstraintRef *reference = palloc(sizeof(DomainConstraintRef));
	ListCell *cell;

	InitDomainConstraintRef(domain, reference, CurrentMemoryContext, false);
	foreach(cell, reference->constraints)
	{
		if (expression_has_effects((Node *) lfirst_node(DomainConstraintState, cell)->check_expr))
			return true;
	}
	return type_has_effects(getBaseType(domain));
}

static bool
row_type_has_effects(Oid type)
{
	TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);

	for (int i = 0; i < fields->natts; i++)
	{
		if (!TupleDescAttr(fields, i)->attisdropped && type_has_effects(TupleDescAttr(fields, i)->atttypid))
			return true;
	}
	return false;
}

bool
type_has_effects(Oid type)
{
	check_stack_depth();
	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return domain_has_effects(type);
		case TYPTYPE_COMPOSITE:
			return row_type_has_effects(type);
		case TYPTYPE_RANGE:
			return type_has_effects(get_range_subtype(type));
		case TYPTYPE_MULTIRANGE:
			return type_has_effects(get_multirange_range(type));
		default:
			return type_is_array(type) && type_has_effects(get_element_type(type));
	}
}
