/*
 * unique_keys.c
 *	  Refuse rows whose unique keys are taken, before they are written.
 *
 * A key is looked for among the rows at hand, and then in the index, unless it
 * sorts after all that is there.  Nothing is kept from one call to the next.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "compat.h"
#include "core/guard.h"
#include "settings.h"
#include "table/constraints/unique_keys.h"
#include "table/index/btree.h"
#include "table/index/index_insert.h"

typedef struct ScreenedIndex
{
	Relation index;
	IndexInfo *info;
	List *arbiter; /* just this index, as the executor wants it */

	/* For the rows at hand. */
	IndexKey keys; /* one for each row, end to end */
	IndexKey last; /* the index's greatest key, if "last_state" says so */
	LastKey last_state;
	int *passed; /* the rows that will hold a key, in its order */
	int npassed;
	int place; /* of the current row among those, or NO_PLACE */
} ScreenedIndex;

#define NO_PLACE (-1)

struct KeyScreen
{
	OpenIndexes open;
	ScreenedIndex *indexes;
	int nindexes;
	bool is_complete;

	/* The work at hand. */
	TableRows *rows;
	MemoryContext error_memory;
	Screened result; /* its count is the current row */
};

typedef enum Verdict
{
	KEY_IS_FREE,
	KEY_IS_TAKEN,
	KEY_IS_REPEATED, /* it belongs to an earlier row, if that gets in */
	KEY_IS_LONG,	 /* the index may find it too big */
} Verdict;

KeyScreen *
key_screen_open(const Target *target)
{
	KeyScreen *screen = palloc0(sizeof(KeyScreen));
	const ResultRelInfo *result;

	screen->open = indexes_open(target, true);
	result = screen->open.result;
	screen->indexes = palloc(result->ri_NumIndices * sizeof(ScreenedIndex));

	for (int i = 0; i < result->ri_NumIndices; i++)
	{
		Relation index = result->ri_IndexRelationDescs[i];
		IndexInfo *info = result->ri_IndexRelationInfo[i];

		/* A row that breaks several constraints is refused by the first. */
		if (info->ii_ExclusionOps != NULL)
			break;
		if (info->ii_Am == BTREE_AM_OID && index->rd_index->indimmediate && info->ii_ReadyForInserts)
			screen->indexes[screen->nindexes++] = (ScreenedIndex){
				.index = index,
				.info = info,
				.arbiter = list_make1_oid(RelationGetRelid(index)),
			};
	}
	screen->is_complete = screen->nindexes == result->ri_NumIndices;
	return screen;
}

void
key_screen_close(KeyScreen *screen)
{
	indexes_close(&screen->open);
}

bool
key_screen_is_complete(const KeyScreen *screen)
{
	return screen->is_complete;
}

static inline IndexKey
key_of_row(const ScreenedIndex *screened, int row)
{
	int offset = row * screened->info->ii_NumIndexAttrs;

	return (IndexKey){screened->keys.values + offset, screened->keys.nulls + offset};
}

static void
begin_rows(ScreenedIndex *screened, int nrows)
{
	Size nvalues = (Size) (nrows + 1) * screened->info->ii_NumIndexAttrs;

	screened->keys = (IndexKey){palloc(nvalues * sizeof(Datum)), palloc(nvalues * sizeof(bool))};
	screened->last = key_of_row(screened, nrows);
	screened->passed = palloc(nrows * sizeof(int));
	screened->npassed = 0;
	screened->last_state = LAST_KEY_UNKNOWN;
	if (screened->info->ii_Unique && index_fast_path)
		screened->last_state = btree_last_key(screened->index, screened->last);
}

/* Where a key belongs among the rows that passed, or NO_PLACE if one of them has it. */
static int
find_place(const ScreenedIndex *screened, IndexKey key)
{
	int low = 0;
	int high = screened->npassed;

	/* Start at the end, which is the place of ascending keys. */
	for (int middle = high - 1; low < high; middle = (low + high) / 2)
	{
		int order = btree_compare(screened->index, key, key_of_row(screened, screened->passed[middle]));

		if (order == 0)
			return NO_PLACE;
		if (order > 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool
index_holds(KeyScreen *screen, const ScreenedIndex *screened, IndexKey key)
{
	ItemPointerData holder;

	if (screened->last_state == LAST_KEY_NONE ||
		(screened->last_state == LAST_KEY_FOUND && btree_compare(screened->index, key, screened->last) > 0))
		return false;
	screen->result.probes++;
	return (!index_fast_path || btree_may_hold(screened->index, key)) &&
		   !check_index_constraints(screen->open.result, screen->open.slot, screen->open.estate, &holder,
									screened->arbiter);
}

/* Compression decides for a key that is not plainly short. */
static bool
key_is_long(Relation index, IndexKey key)
{
	return !btree_key_is_short(index, key) &&
		   IndexTupleSize(index_form_tuple(RelationGetDescr(index), key.values, key.nulls)) > BTREE_SAFE_ENTRY_BYTES;
}

/* Judge the row in the slot. */
static Verdict
judge_key(KeyScreen *screen, ScreenedIndex *screened, IndexKey key)
{
	IndexInfo *info = screened->info;

	screened->place = NO_PLACE;
	if (!ExecQual(info->ii_PredicateState, GetPerTupleExprContext(screen->open.estate)))
		return KEY_IS_FREE;

	FormIndexDatum(info, screen->open.slot, screen->open.estate, key.values, key.nulls);
	if (key_is_long(screened->index, key))
		return KEY_IS_LONG;
	if (!info->ii_Unique || (!info->ii_NullsNotDistinct && memchr(key.nulls, true, info->ii_NumIndexKeyAttrs) != NULL))
		return KEY_IS_FREE;

	screened->place = find_place(screened, key);
	if (screened->place == NO_PLACE)
		return KEY_IS_REPEATED;
	return index_holds(screen, screened, key) ? KEY_IS_TAKEN : KEY_IS_FREE;
}

static void
hold_key(ScreenedIndex *screened, int row)
{
	int *place;

	if (screened->place == NO_PLACE)
		return;
	place = &screened->passed[screened->place];
	memmove(place + 1, place, (screened->npassed++ - screened->place) * sizeof(int));
	*place = row;
}

/* The error that the index would raise for a key. */
static SluiceError *
duplicate_key_error(Relation index, IndexKey key)
{
	const char *name = RelationGetRelationName(index);
	SluiceError *error =
		error_make(ERRCODE_UNIQUE_VIOLATION, "duplicate key value violates unique constraint \"%s\"", name);
	const char *description = BuildIndexValueDescription(index, key.values, key.nulls);

	if (description != NULL)
		error->detail = psprintf("Key %s already exists.", description);
	error->constraint_name = pstrdup(name);
	return error;
}

static Verdict
judge_row(KeyScreen *screen, int row)
{
	rows_point_slot(screen->open.slot, &screen->rows->batch, row);
	for (int i = 0; i < screen->nindexes; i++)
	{
		ScreenedIndex *screened = &screen->indexes[i];
		IndexKey key = key_of_row(screened, row);
		Verdict verdict = judge_key(screen, screened, key);

		if (verdict == KEY_IS_TAKEN)
		{
			MemoryContext caller = MemoryContextSwitchTo(screen->error_memory);

			screen->rows->errors[row] = duplicate_key_error(screened->index, key);
			MemoryContextSwitchTo(caller);
		}
		if (verdict != KEY_IS_FREE)
			return verdict;
	}

	for (int i = 0; i < screen->nindexes; i++)
		hold_key(&screen->indexes[i], row);
	return KEY_IS_FREE;
}

static void
judge_remaining(void *arg)
{
	KeyScreen *screen = arg;
	TableRows *rows = screen->rows;
	Screened *result = &screen->result;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(screen->open.estate));

	for (; result->count < rows->batch.nrows; result->count++)
	{
		Verdict verdict;

		CHECK_FOR_INTERRUPTS();
		if (rows->errors[result->count] != NULL)
			continue;
		*rows->blame = rows->batch.origins[result->count];
		verdict = judge_row(screen, result->count);

		/* A doubtful row goes to the indexes alone. */
		if (verdict == KEY_IS_LONG && result->count == 0)
		{
			result->count = 1;
			result->has_doubt = true;
		}
		if (verdict == KEY_IS_LONG || verdict == KEY_IS_REPEATED)
			break;
	}
	MemoryContextSwitchTo(caller);
}

Screened
key_screen_rows(KeyScreen *screen, TableRows *rows)
{
	ExprContext *context = GetPerTupleExprContext(screen->open.estate);
	SluiceError *error;

	ResetExprContext(context);
	context->ecxt_scantuple = screen->open.slot;
	screen->rows = rows;
	screen->result = (Screened){0};

	screen->error_memory = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	for (int i = 0; i < screen->nindexes; i++)
		begin_rows(&screen->indexes[i], rows->batch.nrows);
	MemoryContextSwitchTo(screen->error_memory);

	while ((error = guard(judge_remaining, screen)) != NULL)
		rows->errors[screen->result.count++] = error;
	*rows->blame = (SluiceOrigin){0};
	return screen->result;
}
