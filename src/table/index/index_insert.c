/*
 * index_insert.c
 *	  Add the index entries of tuples that are already in the heap.
 *
 * The indexes are opened anew for each call.  An access method may keep pins
 * and half-finished state between insertions, and neither survives the end of
 * a subtransaction.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "compat.h"
#include "core/guard.h"
#include "table/index/btree.h"
#include "table/index/index_insert.h"

/* The executor would do this at first use, but without marking the casts. */
static void
prepare_expressions(IndexInfo *info, EState *estate)
{
	ListCell *cell;

	info->ii_PredicateState = text_casts_mark(ExecPrepareQual(info->ii_Predicate, estate));
	info->ii_ExpressionsState = ExecPrepareExprList(info->ii_Expressions, estate);
	foreach(cell, info->ii_ExpressionsState)
		text_casts_mark(lfirst(cell));
}

OpenIndexes
indexes_open(const Target *target, bool for_probes)
{
	OpenIndexes indexes = {.estate = CreateExecutorState()};
	MemoryContext caller = MemoryContextSwitchTo(indexes.estate->es_query_cxt);

	indexes.slot = target_make_slot(target);
	indexes.result = makeNode(ResultRelInfo);
	InitResultRelInfo(indexes.result, target->relation, 0, NULL, 0);
	ExecOpenIndices(indexes.result, for_probes);
	for (int i = 0; i < indexes.result->ri_NumIndices; i++)
		prepare_expressions(indexes.result->ri_IndexRelationInfo[i], indexes.estate);
	MemoryContextSwitchTo(caller);
	return indexes;
}

void
indexes_close(OpenIndexes *indexes)
{
	ExecCloseIndices(indexes->result);
	FreeExecutorState(indexes->estate);
}

/* By OID, since a concurrent CREATE or DROP INDEX can change positions between calls. */
static Ascent *
find_ascent(IndexProgress *progress, Oid index)
{
	MemoryContext caller;
	Ascent *ascent;
	ListCell *cell;

	foreach(cell, progress->ascents)
	{
		if (((Ascent *) lfirst(cell))->index == index)
			return lfirst(cell);
	}
	caller = MemoryContextSwitchTo(progress->memory);
	ascent = palloc0(sizeof(Ascent));
	ascent->index = index;
	progress->ascents = lappend(progress->ascents, ascent);
	MemoryContextSwitchTo(caller);
	return ascent;
}

/*
 * A run of ascending keys is taken before its rows' other keys.  If one of those
 * made the load wait for another session, it would hold keys that INSERT would
 * not yet hold, and that session might need them: a deadlock.
 */
static bool
may_wait_with_run(const ResultRelInfo *result, int position)
{
	if (!result->ri_IndexRelationInfo[position]->ii_Unique)
		return false;
	for (int i = 0; i < result->ri_NumIndices; i++)
	{
		const IndexInfo *other = result->ri_IndexRelationInfo[i];

		if (i != position && (other->ii_Unique || other->ii_ExclusionOps != NULL))
			return true;
	}
	return false;
}

static bool
has_fast_path(const ResultRelInfo *result, int position)
{
	return ascent_is_possible(result->ri_IndexRelationDescs[position], result->ri_IndexRelationInfo[position]);
}

bool
indexes_want_lock(const Target *target)
{
	OpenIndexes indexes = indexes_open(target, false);
	bool wanted = false;

	for (int i = 0; i < indexes.result->ri_NumIndices; i++)
		wanted |= has_fast_path(indexes.result, i) && may_wait_with_run(indexes.result, i);
	indexes_close(&indexes);
	return wanted;
}

void
indexes_insert(const Target *target, const TableRows *rows, const Tuples *tuples, bool is_alone,
			   IndexProgress *progress)
{
	OpenIndexes indexes = indexes_open(target, false);
	ResultRelInfo *result = indexes.result;
	Ascent **ascents = palloc0(result->ri_NumIndices * sizeof(Ascent *));
	Scatter **scatters = palloc0(result->ri_NumIndices * sizeof(Scatter *));
	MemoryContext caller;

	for (int i = 0; i < result->ri_NumIndices; i++)
	{
		Relation index = result->ri_IndexRelationDescs[i];

		if (!has_fast_path(result, i))
			continue;
		if (is_alone || !may_wait_with_run(result, i))
			ascents[i] = find_ascent(progress, RelationGetRelid(index));
		scatters[i] = scatter_begin(index);
	}

	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(indexes.estate));
	for (; progress->next < tuples->count; progress->next++)
	{
		int row = tuples->rows[progress->next];
		int lacking = result->ri_NumIndices;

		CHECK_FOR_INTERRUPTS();
		*rows->blame = rows->batch.origins[row];
		for (int i = 0; i < result->ri_NumIndices; i++)
		{
			bool covered;

			if (ascents[i] == NULL && scatters[i] == NULL)
				continue;
			covered = ascents[i] != NULL &&
					  ascent_covers(ascents[i], result->ri_IndexRelationDescs[i], &rows->batch, tuples, progress->next);

			/* Only in its turn, so that keys are taken in the same order as by other sessions. */
			if (!covered && scatters[i] != NULL && lacking == result->ri_NumIndices - i)
				covered = scatter_insert(scatters[i], &rows->batch, tuples, progress->next);

			/* The executor passes over an index that is not ready. */
			result->ri_IndexRelationInfo[i]->ii_ReadyForInserts = !covered;
			lacking -= covered;
		}
		if (lacking == 0)
			continue;

		rows_point_slot(indexes.slot, &rows->batch, row);
		indexes.slot->tts_tid = tuples->slots[progress->next]->tts_tid;
		insert_index_tuples(result, indexes.slot, indexes.estate);
		ResetPerTupleExprContext(indexes.estate);
	}
	*rows->blame = (SluiceOrigin){0};
	MemoryContextSwitchTo(caller);
	indexes_close(&indexes);
}

static bool
index_may_refuse(Relation index, const IndexInfo *info)
{
	if (info->ii_Am != BTREE_AM_OID || info->ii_Unique || info->ii_ExclusionOps != NULL ||
		info->ii_Expressions != NIL || info->ii_Predicate != NIL)
		return true;

	for (int i = 0; i < info->ii_NumIndexAttrs; i++)
	{
		if (!TupleDescAttr(RelationGetDescr(index), i)->attbyval)
			return true;
	}
	return false;
}

bool
indexes_may_refuse(const Target *target)
{
	OpenIndexes indexes = indexes_open(target, false);
	const ResultRelInfo *result = indexes.result;
	bool may_refuse = false;

	for (int i = 0; i < result->ri_NumIndices; i++)
		may_refuse |= index_may_refuse(result->ri_IndexRelationDescs[i], result->ri_IndexRelationInfo[i]);
	indexes_close(&indexes);
	return may_refuse;
}
