/*
 * ascending.c
 *	  Index runs of tuples whose keys ascend, a page at a time.
 *
 * A run is indexed ahead of its rows' other indexes.  That changes no verdict:
 * its keys differ from each other and from those of all earlier rows.  It could
 * cause a deadlock, which indexes.c prevents.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"

#include "settings.h"
#include "table/ascending.h"
#include "table/btree.h"

/* Fewer entries take less WAL one by one than as a page. */
#define SHORTEST_RUN 64

typedef struct RunReader
{
	Relation index;
	const SluiceBatch *batch;
	const Tuples *tuples;
	int next;
	int end;
	IndexTuple entry; /* the latest */
} RunReader;

bool
ascent_is_possible(Relation index, const IndexInfo *info)
{
	if (!index_fast_path || info->ii_Am != BTREE_AM_OID || !info->ii_ReadyForInserts || info->ii_ExclusionOps != NULL ||
		info->ii_Expressions != NIL || info->ii_Predicate != NIL)
		return false;

	for (int i = 0; i < info->ii_NumIndexKeyAttrs; i++)
	{
		if (index_getprocid(index, i + 1, BTORDER_PROC) >= FirstGenbkiObjectId ||
			IsPolymorphicType(index->rd_opcintype[i]) || index->rd_opcintype[i] == RECORDOID)
			return false;
	}
	return true;
}

static inline void
read_key(const RunReader *run, int tuple, IndexKey key)
{
	Form_pg_index form = run->index->rd_index;
	const Datum *values = sluice_row_values(run->batch, run->tuples->rows[tuple]);
	const bool *nulls = sluice_row_nulls(run->batch, run->tuples->rows[tuple]);

	for (int i = 0; i < form->indnatts; i++)
	{
		key.values[i] = values[form->indkey.values[i] - 1];
		key.nulls[i] = nulls[form->indkey.values[i] - 1];
	}
}

static int
find_run_end(const RunReader *run)
{
	Datum values[2][INDEX_MAX_KEYS];
	bool nulls[2][INDEX_MAX_KEYS];
	IndexKey keys[2] = {{values[0], nulls[0]}, {values[1], nulls[1]}};
	int tuple;

	for (tuple = run->next; tuple < run->tuples->count; tuple++)
	{
		IndexKey key = keys[tuple % 2];

		read_key(run, tuple, key);
		if (!btree_key_is_short(run->index, key) ||
			(tuple > run->next && btree_compare(run->index, key, keys[1 - tuple % 2]) <= 0))
			break;
	}
	return tuple;
}

static IndexTuple
next_entry(void *arg)
{
	RunReader *run = arg;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	if (run->next == run->end)
		return NULL;
	if (run->entry != NULL)
		pfree(run->entry);
	read_key(run, run->next, (IndexKey){values, nulls});
	run->entry = index_form_tuple(RelationGetDescr(run->index), values, nulls);
	run->entry->t_tid = run->tuples->slots[run->next++]->tts_tid;
	return run->entry;
}

bool
ascent_covers(Ascent *ascent, Relation index, const SluiceBatch *batch, const Tuples *tuples, int tuple)
{
	RunReader run = {.index = index, .batch = batch, .tuples = tuples, .next = tuple};
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
	IndexKey first = {values, nulls};
	int count;

	if (tuple < ascent->next_try)
		return tuple < ascent->indexed_end;

	if (tuple >= ascent->run_end)
		ascent->run_end = find_run_end(&run);
	if (ascent->run_end - tuple < SHORTEST_RUN)
	{
		ascent->next_try = ascent->run_end;
		return false;
	}

	run.end = ascent->run_end;
	read_key(&run, tuple, first);
	count = btree_append(index, first, next_entry, &run);
	if (count < 0)
	{
		ascent->next_try = tuple + SHORTEST_RUN;
		return false;
	}

	/* The tuple that did not fit will split the page. */
	ascent->indexed_end = tuple + count;
	ascent->next_try = ascent->indexed_end + 1;
	return count > 0;
}
