/*
 * routing.c
 *	  Find the leaf partition of each row.
 *
 * This gives the verdicts of ExecFindPartition(), which cannot serve here: it
 * opens partitions as it goes, and they would not outlive the subtransaction
 * that catches its errors.  Rows keep the target's shape at every level.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/acl.h"
#include "utils/partcache.h"
#include "utils/rls.h"
#include "utils/ruleutils.h"

#include "core/guard.h"
#include "core/text.h"
#include "table/constraints.h"
#include "table/routing.h"

#define NO_CHILD (-1)

/* The target, or a partition at any level. */
typedef struct Partition
{
	Leaf leaf;
	ExprState *bounds; /* where getting here does not prove them */

	/* If it is partitioned itself. */
	PartitionKey key;
	PartitionDesc descriptor;
	ExprState **key_parts;
	struct Partition **children; /* each is NULL until a row needs it */
} Partition;

/* How far down a row has come. */
typedef struct Descent
{
	Partition *partition;
	int child; /* the one that must be opened before it can go on */
} Descent;

struct Routing
{
	const Target *target;
	MemoryContext memory;
	PartitionDirectory directory;
	ExprContext *context;
	Partition *root;
	List *opened; /* the Relations below the root */

	Descent *descents; /* for each row at hand */
};

/* Prepare an expression over a partition's columns for rows of the target. */
static ExprState *
compile(const Routing *routing, Relation relation, Expr *expression)
{
	List *mapped = map_partition_varattnos(list_make1(expression), 1, routing->target->relation, relation);

	return ExecInitExpr(expression_planner(linitial(mapped)), NULL);
}

static void
prepare_key(const Routing *routing, Partition *partition)
{
	Relation relation = partition->leaf.relation;
	PartitionKey key = RelationGetPartitionKey(relation);
	int nexpressions = 0;

	partition->key = key;
	partition->descriptor = PartitionDirectoryLookup(routing->directory, relation);
	partition->children = palloc0(partition->descriptor->nparts * sizeof(Partition *));
	partition->key_parts = palloc(key->partnatts * sizeof(ExprState *));
	for (int i = 0; i < key->partnatts; i++)
	{
		Expr *part;

		if (key->partattrs[i] != InvalidAttrNumber)
			part =
				(Expr *) makeVar(1, key->partattrs[i], key->parttypid[i], key->parttypmod[i], key->parttypcoll[i], 0);
		else
			part = list_nth(key->partexprs, nexpressions++);
		partition->key_parts[i] = compile(routing, relation, part);
	}
}

static Partition *
make_partition(const Routing *routing, Relation relation, bool check_bounds)
{
	Partition *partition = palloc0(sizeof(Partition));

	partition->leaf.relation = relation;
	if (check_bounds)
		partition->bounds = compile(routing, relation, make_ands_explicit(RelationGetPartitionQual(relation)));
	if (relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		prepare_key(routing, partition);
	return partition;
}

/* A default partition may have lost values to one attached before it was locked. */
static void
open_child(Routing *routing, Partition *parent, int child)
{
	MemoryContext caller = MemoryContextSwitchTo(routing->memory);
	Relation relation = table_open(parent->descriptor->oids[child], RowExclusiveLock);

	routing->opened = lappend(routing->opened, relation);
	parent->children[child] = make_partition(routing, relation, child == parent->descriptor->boundinfo->default_index);
	MemoryContextSwitchTo(caller);
}

Routing *
routing_open(const Target *target)
{
	Routing *routing = palloc0(sizeof(Routing));

	routing->target = target;
	routing->memory = CurrentMemoryContext;
	routing->directory = CreatePartitionDirectory(CurrentMemoryContext, !IsolationUsesXactSnapshot());
	routing->context = CreateStandaloneExprContext();
	routing->context->ecxt_scantuple = target_make_slot(target);
	routing->root = make_partition(routing, target->relation, target->relation->rd_rel->relispartition);
	return routing;
}

void
routing_close(Routing *routing)
{
	ListCell *cell;

	DestroyPartitionDirectory(routing->directory);
	foreach(cell, routing->opened)
		table_close(lfirst(cell), NoLock);
}

static int
search_bounds(PartitionKey key, PartitionBoundInfo bounds, Datum *values, bool *nulls)
{
	bool equal = false;
	int offset;

	if (key->strategy == PARTITION_STRATEGY_HASH)
		return bounds->indexes[compute_partition_hash_value(key->partnatts, key->partsupfunc, key->partcollation,
															values, nulls) %
							   bounds->nindexes];

	if (memchr(nulls, true, key->partnatts) != NULL)
		return bounds->null_index;
	if (key->strategy == PARTITION_STRATEGY_RANGE)
		return bounds->indexes[partition_range_datum_bsearch(key->partsupfunc, key->partcollation, bounds,
															 key->partnatts, values, &equal) +
							   1];

	offset = partition_list_bsearch(key->partsupfunc, key->partcollation, bounds, values[0], &equal);
	return offset >= 0 && equal ? bounds->indexes[offset] : NO_CHILD;
}

static int
find_child(const Partition *partition, Datum *values, bool *nulls)
{
	PartitionBoundInfo bounds = partition->descriptor->boundinfo;
	int child;

	if (partition->descriptor->nparts == 0)
		return NO_CHILD;
	child = search_bounds(partition->key, bounds, values, nulls);
	return child >= 0 ? child : bounds->default_index;
}

static bool
may_show_key(const Partition *partition)
{
	Oid table = RelationGetRelid(partition->leaf.relation);

	return check_enable_rls(table, InvalidOid, true) != RLS_ENABLED &&
		   pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

static SluiceError *
no_partition_error(const Partition *partition, const Datum *values, const bool *nulls)
{
	Relation relation = partition->leaf.relation;
	SluiceError *error = error_make(ERRCODE_CHECK_VIOLATION, "no partition of relation \"%s\" found for row",
									RelationGetRelationName(relation));
	StringInfoData shown;

	if (!may_show_key(partition))
		return error;

	initStringInfo(&shown);
	for (int i = 0; i < partition->key->partnatts; i++)
		appendStringInfo(&shown, "%s%s", i > 0 ? ", " : "",
						 nulls[i] ? "null" : text_clip(text_from_value(partition->key->parttypid[i], values[i])));
	error->detail = psprintf("Partition key of the failing row contains (%s) = (%s).",
							 pg_get_partkeydef_columns(RelationGetRelid(relation), true), shown.data);
	return error;
}

/* Take a row down to its leaf, or to a partition that is not open yet. */
static SluiceError *
descend(void *arg, TableRows *rows, int row)
{
	Routing *routing = arg;
	ExprContext *context = routing->context;
	Descent *descent = &routing->descents[row];

	ResetExprContext(context);
	rows_point_slot(context->ecxt_scantuple, &rows->batch, row);
	for (;;)
	{
		const Partition *partition = descent->partition;
		Datum values[PARTITION_MAX_KEYS] = {0};
		bool nulls[PARTITION_MAX_KEYS];

		descent->child = NO_CHILD;
		if (partition->bounds != NULL && !ExecCheck(partition->bounds, context))
			return constraints_bounds_violation(partition->leaf.relation);
		if (partition->key == NULL)
			return NULL;

		for (int i = 0; i < partition->key->partnatts; i++)
			values[i] = ExecEvalExprSwitchContext(partition->key_parts[i], context, &nulls[i]);
		descent->child = find_child(partition, values, nulls);
		if (descent->child == NO_CHILD)
			return no_partition_error(partition, values, nulls);
		if (partition->children[descent->child] == NULL)
			return NULL;
		descent->partition = partition->children[descent->child];
	}
}

/* Returns whether any row was waiting for a partition. */
static bool
open_awaited(Routing *routing, const TableRows *rows)
{
	bool any = false;

	for (int row = 0; row < rows->batch.nrows; row++)
	{
		Descent *descent = &routing->descents[row];

		if (rows->errors[row] != NULL || descent->child == NO_CHILD)
			continue;
		CHECK_FOR_INTERRUPTS();
		if (descent->partition->children[descent->child] == NULL)
			open_child(routing, descent->partition, descent->child);
		descent->partition = descent->partition->children[descent->child];
		any = true;
	}
	return any;
}

Leaf **
routing_find_leaves(Routing *routing, TableRows *rows)
{
	int nrows = rows->batch.nrows;
	Leaf **leaves = palloc(nrows * sizeof(Leaf *));

	routing->descents = palloc(nrows * sizeof(Descent));
	for (int row = 0; row < nrows; row++)
		routing->descents[row] = (Descent){routing->root, NO_CHILD};

	do
		rows_guard(rows, descend, routing, false);
	while (open_awaited(routing, rows));

	for (int row = 0; row < nrows; row++)
		leaves[row] = &routing->descents[row].partition->leaf;
	pfree(routing->descents);
	return leaves;
}
