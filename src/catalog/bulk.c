/*
 * bulk.c
 *	  Insert many rows into one of sluice's tables.
 *
 * The tables that take rows by the thousand have one index, whose keys ascend
 * within a run, so it is filled a page at a time.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "executor/executor.h"

#include "catalog/bulk.h"
#include "compat.h"
#include "core/batch.h"
#include "table/ascending.h"

/* The rows' leading columns, up to the last that the index has. */
static SluiceBatch *
key_columns(const IndexInfo *index, const Tuples *tuples)
{
	int ncolumns = 0;
	SluiceBatch *keys;

	for (int i = 0; i < index->ii_NumIndexAttrs; i++)
		ncolumns = Max(ncolumns, index->ii_IndexAttrNumbers[i]);
	keys = batch_create(ncolumns, tuples->count);
	for (int row = 0; row < tuples->count; row++)
	{
		TupleTableSlot *slot = tuples->slots[row];

		slot_getsomeattrs(slot, ncolumns);
		batch_append(keys, slot->tts_values, slot->tts_isnull, &(SluiceOrigin){0});
	}
	return keys;
}

static void
index_rows(Relation relation, const Tuples *tuples, EState *estate)
{
	ResultRelInfo *indexes = CatalogOpenIndexes(relation);
	SluiceBatch *keys = NULL;
	Ascent ascent = {0};

	if (indexes->ri_NumIndices == 1 &&
		ascent_is_possible(indexes->ri_IndexRelationDescs[0], indexes->ri_IndexRelationInfo[0]))
		keys = key_columns(indexes->ri_IndexRelationInfo[0], tuples);

	for (int row = 0; row < tuples->count; row++)
	{
		if (keys == NULL || !ascent_covers(&ascent, indexes->ri_IndexRelationDescs[0], keys, tuples, row))
			insert_index_tuples(indexes, tuples->slots[row], estate);
	}
	CatalogCloseIndexes(indexes);
}

void
catalog_insert_rows(Relation relation, TupleTableSlot **slots, int count)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	Tuples tuples = {.count = count, .slots = slots, .rows = palloc(count * sizeof(int))};

	for (int row = 0; row < count; row++)
		tuples.rows[row] = row;
	table_multi_insert(relation, slots, count, GetCurrentCommandId(true), 0, NULL);
	index_rows(relation, &tuples, estate);

	MemoryContextSwitchTo(caller);
	FreeExecutorState(estate);
}
