/*
 * partition_writer.c
 *	  Write to a partitioned table: sort the rows by leaf, and hand each its own.
 *
 * A plain leaf gets them from a direct or a foreign writer.  Any other gets them
 * by an INSERT into the target, so that only those of its rules apply that would.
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
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/rls.h"
#include "utils/ruleutils.h"

#include "core/columns.h"
#include "core/guard.h"
#include "core/text.h"
#include "table/constraints/row_constraints.h"
#include "table/defaults.h"
#include "table/write/partition_writer.h"
#include "table/write/writer.h"

/* MERGED routing.c: Find the leaf partition of each row.
 *
 * This gives the verdicts of ExecFindPartition(), which cannot serve here: it
 * opens partitions as it goes, and they would not outlive the subtransaction
 * that catches its errors.  Rows keep the target's shape at every level. */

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

/* MERGED partition_writer.c */

/* Each holds memory and pins a buffer, of which a temporary table may have just 100. */
#define MOST_OPEN_WRITERS 16

/* A leaf's share of a batch should repay the cost of turning to it. */
#define ROWS_WANTED_PER_LEAF 250
#define ROWS_WANTED_PER_FOREIGN_LEAF 750

#define NO_ROW (-1)

typedef struct LeafWriter
{
	Relation relation;
	bool is_plain;
	bool is_foreign;

	/* While its writer is open. */
	MemoryContext memory;
	TableWriter *direct;
	Target *target;

	/* Its rows in the batch at hand, as a chain. */
	int first_row;
	int last_row;
} LeafWriter;

typedef struct PartitionWriter
{
	TableWriter writer;
	const Target *target;
	List *plans;
	MemoryContext memory;
	MemoryContext scratch; /* for one handful of one leaf's rows */
	Defaults *defaults;
	Routing *routing;
	List *open;	   /* local LeafWriters, the oldest first */
	List *foreign; /* these stay open, to remember how much their servers have refused */

	/* NULL until a leaf needs them. */
	TableWriter *insert;
	Target *insert_target;

	int *next_row; /* for each row at hand: the next of the same leaf */
} PartitionWriter;

/*
 * A relation as the target of complete rows of "root", whose columns are its
 * fields.  The role needs no privilege on a partition.
 */
static Target *
make_target(Relation relation, const Target *root)
{
	Target *target = palloc0(sizeof(Target));

	target->relation = relation;
	target->base = root->base;
	target->columns = CreateTupleDescCopy(RelationGetDescr(relation));
	target->fields = root->columns;
	target->field_of = palloc(target->columns->natts * sizeof(int));
	target->routed = true;
	target->memory_limit = root->memory_limit / MOST_OPEN_WRITERS;
	for (int column = 0; column < target->columns->natts; column++)
	{
		Form_pg_attribute attribute = target_attribute(target, column);

		target->field_of[column] = NO_FIELD;
		if (attribute->attisdropped || attribute->attgenerated)
			continue;
		target->field_of[column] = columns_find(root->columns, NameStr(attribute->attname));
		target->supplied = bms_add_member(target->supplied, column);
	}
	return target;
}

static void
close_oldest(PartitionWriter *partitions)
{
	LeafWriter *leaf = linitial(partitions->open);

	partitions->open = list_delete_first(partitions->open);
	leaf->direct->close(leaf->direct);
	leaf->direct = NULL;
	MemoryContextDelete(leaf->memory);
}

static void
open_direct(PartitionWriter *partitions, LeafWriter *leaf)
{
	MemoryContext caller = MemoryContextSwitchTo(partitions->memory);

	if (leaf->is_foreign)
		partitions->foreign = lappend(partitions->foreign, leaf);
	else
	{
		if (list_length(partitions->open) == MOST_OPEN_WRITERS)
			close_oldest(partitions);
		partitions->open = lappend(partitions->open, leaf);
	}

	leaf->memory = AllocSetContextCreate(partitions->memory, "sluice partition", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(leaf->memory);
	leaf->target = make_target(leaf->relation, partitions->target);
	leaf->direct = leaf->is_foreign ? foreign_writer_open(leaf->target) : direct_writer_open(leaf->target);
	MemoryContextSwitchTo(caller);
}

static LeafWriter *
writer_of(PartitionWriter *partitions, Leaf *leaf)
{
	if (unlikely(leaf->state == NULL))
	{
		LeafWriter *writer = MemoryContextAllocZero(partitions->memory, sizeof(LeafWriter));

		writer->relation = leaf->relation;
		writer->is_foreign = foreign_writer_serves(leaf->relation);
		writer->is_plain = writer->is_foreign || direct_writer_serves(leaf->relation);
		writer->first_row = NO_ROW;
		leaf->state = writer;
	}
	return leaf->state;
}

/* Add a row to a plain leaf's chain. */
static void
chain_row(PartitionWriter *partitions, LeafWriter *leaf, int row)
{
	if (leaf->first_row == NO_ROW)
		leaf->first_row = row;
	else
		partitions->next_row[leaf->last_row] = row;
	leaf->last_row = row;
	partitions->next_row[row] = NO_ROW;
}

/* Some of the rows, in another target's shape. */
static TableRows
pick_rows(const TableRows *rows, const int *picks, int count, const Target *target)
{
	TableRows picked = {
		.batch = *batch_create(target->columns->natts, count),
		.errors = palloc0(count * sizeof(SluiceError *)),
		.blame = rows->blame,
	};

	picked.batch.nrows = count;
	for (int i = 0; i < count; i++)
	{
		target_arrange_row(target, &rows->batch, picks[i], &picked.batch, i);
		picked.batch.origins[i] = rows->batch.origins[picks[i]];
	}
	return picked;
}

/* Write some of the rows.  Their errors are copied, because they must outlive the writer. */
static int
hand_over(PartitionWriter *partitions, TableRows *rows, const int *picks, int count, TableWriter *writer,
		  const Target *target)
{
	MemoryContext caller = MemoryContextSwitchTo(partitions->scratch);
	TableRows picked = pick_rows(rows, picks, count, target);
	int dropped = writer->write(writer, &picked);

	MemoryContextSwitchTo(caller);
	for (int i = 0; i < count; i++)
	{
		if (unlikely(picked.errors[i] != NULL))
			rows->errors[picks[i]] = error_copy(picked.errors[i]);
	}
	MemoryContextReset(partitions->scratch);
	return dropped;
}

static int
write_chain(PartitionWriter *partitions, LeafWriter *leaf, TableRows *rows)
{
	int dropped = 0;

	if (leaf->direct == NULL)
		open_direct(partitions, leaf);
	while (leaf->first_row != NO_ROW)
	{
		int picks[SLUICE_BATCH_ROWS];
		int count = 0;

		for (; leaf->first_row != NO_ROW && count < SLUICE_BATCH_ROWS;
			 leaf->first_row = partitions->next_row[leaf->first_row])
			picks[count++] = leaf->first_row;
		dropped += hand_over(partitions, rows, picks, count, leaf->direct, leaf->target);
	}
	return dropped;
}

static int
insert_others(PartitionWriter *partitions, TableRows *rows, const int *picks, int count)
{
	if (partitions->insert == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(partitions->memory);

		partitions->insert_target = make_target(partitions->target->relation, partitions->target);
		partitions->insert = insert_writer_open(partitions->insert_target, partitions->plans);
		MemoryContextSwitchTo(caller);
	}
	return hand_over(partitions, rows, picks, count, partitions->insert, partitions->insert_target);
}

static int
partition_write(TableWriter *writer, TableRows *rows)
{
	PartitionWriter *partitions = (PartitionWriter *) writer;
	int *others = palloc(rows->batch.nrows * sizeof(int));
	int nothers = 0;
	List *chained = NIL;
	Leaf **leaves;
	int dropped = 0;
	ListCell *cell;

	defaults_fill(partitions->defaults, rows);
	leaves = routing_find_leaves(partitions->routing, rows);

	partitions->next_row = palloc(rows->batch.nrows * sizeof(int));
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		LeafWriter *leaf;

		if (rows->errors[row] != NULL)
			continue;
		leaf = writer_of(partitions, leaves[row]);
		if (!leaf->is_plain)
		{
			others[nothers++] = row;
			continue;
		}
		if (leaf->first_row == NO_ROW)
			chained = lappend(chained, leaf);
		chain_row(partitions, leaf, row);
	}

	writer->rows_wanted = 0;
	foreach(cell, chained)
	{
		LeafWriter *leaf = lfirst(cell);

		dropped += write_chain(partitions, leaf, rows);
		writer->rows_wanted += leaf->is_foreign ? ROWS_WANTED_PER_FOREIGN_LEAF : ROWS_WANTED_PER_LEAF;
	}
	if (nothers > 0)
		dropped += insert_others(partitions, rows, others, nothers);

	if (nothers > 0)
		writer->rows_wanted = Max(writer->rows_wanted, partitions->insert->rows_wanted);
	return dropped;
}

static void
partition_close(TableWriter *writer)
{
	PartitionWriter *partitions = (PartitionWriter *) writer;

	partitions->open = list_concat(partitions->open, partitions->foreign);
	while (partitions->open != NIL)
		close_oldest(partitions);
	if (partitions->insert != NULL)
		partitions->insert->close(partitions->insert);
	routing_close(partitions->routing);
}

TableWriter *
partition_writer_open(const Target *target, List *plans)
{
	PartitionWriter *partitions = palloc0(sizeof(PartitionWriter));

	partitions->writer = (TableWriter){.write = partition_write, .close = partition_close};
	partitions->target = target;
	partitions->plans = plans;
	partitions->memory = CurrentMemoryContext;
	partitions->scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice partition rows", ALLOCSET_DEFAULT_SIZES);
	partitions->defaults = defaults_create(target);
	partitions->routing = routing_open(target);
	return &partitions->writer;
}
