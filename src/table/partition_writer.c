/*
 * partition_writer.c
 *	  Write to a partitioned table: sort the rows by leaf, and hand each its own.
 *
 * A plain leaf gets them from a direct or a foreign writer.  Any other gets them
 * by an INSERT into the target, so that only those of its rules apply that would.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/columns.h"
#include "core/guard.h"
#include "table/defaults.h"
#include "table/routing.h"
#include "table/writer.h"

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
