/*
 * writer.c
 *	  Choose the writer for a table.
 *
 * The direct writer is used only where it does all that INSERT would do.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/catalog.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "nodes/plannodes.h"
#include "rewrite/rewriteHandler.h"
#include "utils/memutils.h"
#include "utils/rls.h"

#include "core/guard.h"
#include "table/constraints/foreign_keys.h"
#include "table/write/foreign_writer.h"
#include "table/write/statement.h"
#include "table/write/writer.h"

/* MERGED writer.c */

static bool
is_plain_heap(Relation relation)
{
	return relation->rd_rel->relkind == RELKIND_RELATION && relation->rd_tableam == GetHeapamTableAmRoutine() &&
		   !IsSystemRelation(relation);
}

/* An extension that manages a table puts a node of its own in the plan. */
static bool
is_plain_plan(List *plans)
{
	const Plan *top = list_length(plans) == 1 ? linitial_node(PlannedStmt, plans)->planTree : NULL;

	return top != NULL && IsA(top, ModifyTable) && IsA(outerPlan(top), NamedTuplestoreScan);
}

/*
 * An expression with effects may expect to see the rows before its own, and
 * what it did for a row that is then refused must be undone with that row.
 */
static bool
expressions_need_executor(Relation relation)
{
	TupleDesc descriptor = CreateTupleDescCopyConstr(RelationGetDescr(relation));

	for (int column = 0; column < descriptor->natts; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, column);

		if (attribute->attisdropped)
			continue;
		if (attribute->attgenerated && attribute->attgenerated != ATTRIBUTE_GENERATED_STORED)
			return true;
		if (expression_has_effects(build_column_default(relation, column + 1)))
			return true;
	}
	for (int i = 0; descriptor->constr != NULL && i < descriptor->constr->num_check; i++)
	{
		if (expression_has_effects(stringToNode(descriptor->constr->check[i].ccbin)))
			return true;
	}
	return false;
}

bool
direct_writer_serves(Relation relation)
{
	return is_plain_heap(relation) && foreign_keys_replace_triggers(relation) && !expressions_need_executor(relation);
}

bool
foreign_writer_serves(Relation relation)
{
	return is_postgres_fdw_table(RelationGetRelid(relation)) && RelationGetNumberOfAttributes(relation) > 0 &&
		   (GetFdwRoutineForRelation(relation, false)->IsForeignRelUpdatable(relation) & (1 << CMD_INSERT)) != 0 &&
		   foreign_keys_replace_triggers(relation) && !expressions_need_executor(relation);
}

static bool
partition_writer_serves(Relation relation)
{
	return relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE && foreign_keys_replace_triggers(relation) &&
		   !expressions_need_executor(relation);
}

TableWriter *
table_writer_open(const Target *target)
{
	Relation relation = target->relation;
	List *plans;

	if (!relation->rd_islocaltemp)
		PreventCommandIfReadOnly("INSERT");
	PreventCommandIfParallelMode("INSERT");
	plans = statement_rehearse(target);

	if (target->mode == WRITE_APPEND && is_plain_plan(plans) && relation->rd_rules == NULL &&
		check_enable_rls(RelationGetRelid(relation), InvalidOid, false) != RLS_ENABLED)
	{
		if (direct_writer_serves(relation))
			return direct_writer_open(target);
		if (foreign_writer_serves(relation) && !bms_is_empty(target->supplied))
			return foreign_writer_open(target);
		if (partition_writer_serves(relation))
			return partition_writer_open(target, plans);
	}
	servers_check_statements(target);
	if (target->mode == WRITE_UPSERT || target->mode == WRITE_UPDATE)
		return superseding_writer_open(target, insert_writer_open(target, plans));
	return insert_writer_open(target, plans);
}

/* MERGED gather.c: Collect batches into a longer one, for a writer that gains by it. */

/* For the rows' arrays, and again for the values that they point to. */
#define MOST_BYTES ((Size) 8 * 1024 * 1024)

struct BatchGatherer
{
	TupleDesc columns;
	MemoryContext memory;
	Size budget;

	SluiceBatch *held; /* or NULL */
	int enough;		   /* rows; there is room for one batch more */
};

BatchGatherer *
gather_create(TupleDesc columns, Size memory_limit)
{
	BatchGatherer *gather = palloc0(sizeof(BatchGatherer));

	gather->columns = columns;
	gather->memory = GenerationContextCreate(CurrentMemoryContext, "sluice gathered rows", 0, ALLOCSET_DEFAULT_INITSIZE,
											 SLUICE_BATCH_BYTES);
	gather->budget = Min(memory_limit / 8, MOST_BYTES);
	return gather;
}

static Size
row_bytes(const BatchGatherer *gather)
{
	return sizeof(SluiceOrigin) + gather->columns->natts * (sizeof(Datum) + sizeof(bool));
}

const SluiceBatch *
gather_add(BatchGatherer *gather, const SluiceBatch *batch, int64 wanted)
{
	MemoryContext caller;

	if (gather->held == NULL)
	{
		MemoryContextReset(gather->memory);
		gather->enough = (int) Min(wanted, (int64) (gather->budget / row_bytes(gather)));
		if (gather->enough <= SLUICE_BATCH_ROWS)
			return batch;
	}

	caller = MemoryContextSwitchTo(gather->memory);
	if (gather->held == NULL)
		gather->held = batch_create(batch->ncolumns, gather->enough + SLUICE_BATCH_ROWS);
	for (int row = 0; row < batch->nrows; row++)
		batch_append_copy(gather->held, gather->columns, sluice_row_values(batch, row), sluice_row_nulls(batch, row),
						  &batch->origins[row]);
	MemoryContextSwitchTo(caller);

	if (gather->held->nrows < gather->enough && MemoryContextMemAllocated(gather->memory, false) < 2 * gather->budget)
		return NULL;
	return gather_take(gather);
}

const SluiceBatch *
gather_take(BatchGatherer *gather)
{
	const SluiceBatch *held = gather->held;

	gather->held = NULL;
	return held;
}
