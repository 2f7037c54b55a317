/*
 * unique_keys.c
 *	  Find the rows whose unique keys are taken, before they are written.
 *
 * A key is looked for among the current rows, and then in the index, unless it sorts after all that
 * is there.  Nothing is kept from one call to the next.  This is no guarantee: the index itself can
 * still refuse a row that passes, if only because another session takes its key meanwhile.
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

typedef struct CheckedIndex
{
	Relation index;
	IndexInfo *info;
	List *arbiter; /* just this index, as the executor wants it */

	/* These are about the current rows. */
	IndexKey keys; /* one for each row, end to end */
	IndexKey last; /* the index's greatest key, if "last_state" says so */
	LastKey last_state;
	int *passed; /* the rows that will hold a key, in its order */
	int npassed;
	int position; /* where the current row belongs among those, or NO_POSITION */
} CheckedIndex;

#define NO_POSITION (-1)

struct UniquePrecheck
{
	OpenIndexes open;
	CheckedIndex *indexes;
	int nindexes;
	bool is_complete; /* every index of the table is among those */

	/* These are about the current call. */
	TableRows *rows;
	MemoryContext error_memory;
	PrecheckResult result; /* its count is the current row */
};

typedef enum KeyStatus
{
	KEY_IS_FREE,
	KEY_IS_TAKEN,
	KEY_IS_REPEATED, /* it belongs to an earlier row, if that gets in */
	KEY_IS_LONG,	 /* the index may find it too big */
} KeyStatus;

/* Open the target's indexes.  Close the result in the same subtransaction. */
UniquePrecheck *
unique_precheck_open(const Target *target)
{
	UniquePrecheck *precheck = palloc0(sizeof(UniquePrecheck));
	const ResultRelInfo *result;

	precheck->open = indexes_open(target, true);
	result = precheck->open.result;
	precheck->indexes = palloc(result->ri_NumIndices * sizeof(CheckedIndex));

	for (int i = 0; i < result->ri_NumIndices; i++)
	{
		Relation index = result->ri_IndexRelationDescs[i];
		IndexInfo *info = result->ri_IndexRelationInfo[i];

		/* INSERT reports the first constraint that a row breaks, so stop at one that cannot be checked here. */
		if (info->ii_ExclusionOps != NULL)
			break;
		if (info->ii_Am == BTREE_AM_OID && index->rd_index->indimmediate && info->ii_ReadyForInserts)
			precheck->indexes[precheck->nindexes++] = (CheckedIndex){
				.index = index,
				.info = info,
				.arbiter = list_make1_oid(RelationGetRelid(index)),
			};
	}
	precheck->is_complete = precheck->nindexes == result->ri_NumIndices;
	return precheck;
}

void
unique_precheck_close(UniquePrecheck *precheck)
{
	indexes_close(&precheck->open);
}

static inline IndexKey
key_of_row(const CheckedIndex *checked, int row)
{
	int offset = row * checked->info->ii_NumIndexAttrs;

	return (IndexKey){checked->keys.values + offset, checked->keys.nulls + offset};
}

static void
begin_rows(CheckedIndex *checked, int nrows)
{
	Size nvalues = (Size) (nrows + 1) * checked->info->ii_NumIndexAttrs;

	checked->keys = (IndexKey){palloc(nvalues * sizeof(Datum)), palloc(nvalues * sizeof(bool))};
	checked->last = key_of_row(checked, nrows);
	checked->passed = palloc(nrows * sizeof(int));
	checked->npassed = 0;
	checked->last_state = LAST_KEY_UNKNOWN;
	if (checked->info->ii_Unique && index_fast_path)
		checked->last_state = btree_last_key(checked->index, checked->last);
}

/* Return where a key belongs among the rows that passed, or NO_POSITION if one of them has it. */
static int
find_position(const CheckedIndex *checked, IndexKey key)
{
	int low = 0;
	int high = checked->npassed;

	/* Start at the end, where ascending keys belong. */
	for (int middle = high - 1; low < high; middle = (low + high) / 2)
	{
		int order = btree_compare(checked->index, key, key_of_row(checked, checked->passed[middle]));

		if (order == 0)
			return NO_POSITION;
		if (order > 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Does a live row have this key?  As in INSERT, this waits for a transaction that is inserting or deleting one. */
static bool
index_holds(UniquePrecheck *precheck, const CheckedIndex *checked, IndexKey key)
{
	ItemPointerData holder;

	if (checked->last_state == LAST_KEY_NONE ||
		(checked->last_state == LAST_KEY_FOUND && btree_compare(checked->index, key, checked->last) > 0))
		return false;
	precheck->result.probes++;
	return (!index_fast_path || btree_may_hold(checked->index, key)) &&
		   !check_index_constraints(precheck->open.result, precheck->open.slot, precheck->open.estate, &holder,
									checked->arbiter);
}

/* Might the index find this key too big?  Unless it is plainly short, that depends on how well it compresses. */
static bool
key_is_long(Relation index, IndexKey key)
{
	return !btree_key_is_short(index, key) &&
		   IndexTupleSize(index_form_tuple(RelationGetDescr(index), key.values, key.nulls)) > BTREE_SAFE_ENTRY_BYTES;
}

/* Check the row in the slot against one index, leaving its values for that index in "key". */
static KeyStatus
check_key(UniquePrecheck *precheck, CheckedIndex *checked, IndexKey key)
{
	IndexInfo *info = checked->info;

	checked->position = NO_POSITION;
	if (!ExecQual(info->ii_PredicateState, GetPerTupleExprContext(precheck->open.estate)))
		return KEY_IS_FREE;

	FormIndexDatum(info, precheck->open.slot, precheck->open.estate, key.values, key.nulls);
	if (key_is_long(checked->index, key))
		return KEY_IS_LONG;
	if (!info->ii_Unique || (!info->ii_NullsNotDistinct && memchr(key.nulls, true, info->ii_NumIndexKeyAttrs) != NULL))
		return KEY_IS_FREE;

	checked->position = find_position(checked, key);
	if (checked->position == NO_POSITION)
		return KEY_IS_REPEATED;
	return index_holds(precheck, checked, key) ? KEY_IS_TAKEN : KEY_IS_FREE;
}

/* Remember the key of a row that has passed every index. */
static void
hold_key(CheckedIndex *checked, int row)
{
	int *entry;

	if (checked->position == NO_POSITION)
		return;
	entry = &checked->passed[checked->position];
	memmove(entry + 1, entry, (checked->npassed++ - checked->position) * sizeof(int));
	*entry = row;
}

/* Make the error that nbtree would raise.  Having it raised would cost a subtransaction and a dead row. */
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

static KeyStatus
check_row(UniquePrecheck *precheck, int row)
{
	rows_point_slot(precheck->open.slot, &precheck->rows->batch, row);
	for (int i = 0; i < precheck->nindexes; i++)
	{
		CheckedIndex *checked = &precheck->indexes[i];
		IndexKey key = key_of_row(checked, row);
		KeyStatus status = check_key(precheck, checked, key);

		if (status == KEY_IS_TAKEN)
		{
			MemoryContext caller = MemoryContextSwitchTo(precheck->error_memory);

			precheck->rows->errors[row] = duplicate_key_error(checked->index, key);
			MemoryContextSwitchTo(caller);
		}
		if (status != KEY_IS_FREE)
			return status;
	}

	for (int i = 0; i < precheck->nindexes; i++)
		hold_key(&precheck->indexes[i], row);
	return KEY_IS_FREE;
}

static void
check_remaining(void *arg)
{
	UniquePrecheck *precheck = arg;
	TableRows *rows = precheck->rows;
	PrecheckResult *result = &precheck->result;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(precheck->open.estate));

	for (; result->count < rows->batch.nrows; result->count++)
	{
		KeyStatus status;

		CHECK_FOR_INTERRUPTS();
		if (rows->errors[result->count] != NULL)
			continue;
		*rows->error_origin = rows->batch.origins[result->count];
		status = check_row(precheck, result->count);

		/* Only the index can tell whether a long key fits, so its row is written alone. */
		if (status == KEY_IS_LONG && result->count == 0)
		{
			result->count = 1;
			result->is_conclusive = false;
		}
		if (status == KEY_IS_LONG || status == KEY_IS_REPEATED)
			break;
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Check rows from the front, and give an error to each whose key is taken.  This stops at a row
 * that repeats an earlier one's key, because its outcome depends on whether the earlier one gets
 * in.  The caller must write the checked rows before it asks about the rest.
 */
PrecheckResult
unique_precheck_rows(UniquePrecheck *precheck, TableRows *rows)
{
	ExprContext *context = GetPerTupleExprContext(precheck->open.estate);
	SluiceError *error;

	ResetExprContext(context);
	context->ecxt_scantuple = precheck->open.slot;
	precheck->rows = rows;
	precheck->result = (PrecheckResult){.is_conclusive = precheck->is_complete};

	precheck->error_memory = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	for (int i = 0; i < precheck->nindexes; i++)
		begin_rows(&precheck->indexes[i], rows->batch.nrows);
	MemoryContextSwitchTo(precheck->error_memory);

	while ((error = guard(check_remaining, precheck)) != NULL)
		rows->errors[precheck->result.count++] = error;
	*rows->error_origin = (SluiceOrigin){0};
	return precheck->result;
}
