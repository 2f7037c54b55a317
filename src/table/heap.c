/*
 * heap.c
 *	  Store validated rows in a heap and its indexes.
 *
 * An index can refuse a row that is already in the heap, so there must be a way
 * back.  A subtransaction for each batch would be one, but past 64 that write,
 * they slow down every other session.  So the tuples go in under the run's own
 * transaction ID, and only their index entries in a subtransaction, which needs
 * no ID.  A tuple that an index refuses is killed, as INSERT ... ON CONFLICT
 * kills one that lost a race.
 *
 * That will not do where logical decoding would send the refused row to a
 * subscriber, unless the caller knows that there is none; nor where the heap
 * itself may refuse a row.  Only those batches are written in a subtransaction.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "core/guard.h"
#include "table/heap.h"
#include "table/indexes.h"
#include "table/tuples.h"

struct HeapStore
{
	const Target *target;
	TupleFormer *former;
	BulkInsertState bulk;
	int bulk_options;
	MemoryContext scratch; /* takes what an attempt leaves behind when it fails */
	bool has_indexes;
	bool wants_lock; /* see indexes_want_lock() */
	bool refusals_are_decoded;
	bool may_overflow_page;
	bool row_by_row; /* the latest subtransactions met a refusal */

	/* The work at hand. */
	TableRows *rows;
	const Tuples *tuples;
	bool is_alone; /* no other session can write to the table */
	IndexProgress progress;
};

HeapStore *
heap_store_open(const Target *target)
{
	HeapStore *store = palloc0(sizeof(HeapStore));
	Relation relation = target->relation;

	store->target = target;
	store->former = tuple_former_create(target->columns);
	store->bulk = GetBulkInsertState();
	store->scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice heap store", ALLOCSET_DEFAULT_SIZES);
	store->has_indexes = RelationGetIndexList(relation) != NIL;
	store->wants_lock = indexes_want_lock(target);
	store->refusals_are_decoded = RelationIsLogicallyLogged(relation) && indexes_may_refuse(target);
	store->may_overflow_page =
		!OidIsValid(relation->rd_rel->reltoastrelid) || tuples_may_overflow_page(target->columns);

	/* An empty table has no free space to look for. */
	if (RelationGetNumberOfBlocks(relation) == 0)
		store->bulk_options = TABLE_INSERT_SKIP_FSM;
	return store;
}

void
heap_store_close(HeapStore *store)
{
	FreeBulkInsertState(store->bulk);
	table_finish_bulk_insert(store->target->relation, store->bulk_options);
}

static void
index_remaining(void *arg)
{
	HeapStore *store = arg;
	MemoryContext caller = MemoryContextSwitchTo(store->scratch);

	indexes_insert(store->target, store->rows, store->tuples, store->is_alone, &store->progress);
	MemoryContextSwitchTo(caller);
}

/*
 * Make a tuple and its TOAST values as dead as those of an aborted transaction.
 * A deleted tuple would still be indexed by REINDEX, and its keys would make
 * other sessions wait for this one.
 *
 * heap_abort_speculative() takes only a tuple that carries a token, so it gets
 * one first.  That needs no WAL: the kill clears the token, also in recovery.
 */
static void
withdraw(Relation relation, ItemPointer tid)
{
	TransactionId transaction = GetCurrentTransactionId();
	uint32 token = SpeculativeInsertionLockAcquire(transaction);
	Buffer buffer = ReadBuffer(relation, ItemPointerGetBlockNumber(tid));
	Page page = BufferGetPage(buffer);
	HeapTupleHeader tuple;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	tuple = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, ItemPointerGetOffsetNumber(tid)));
	HeapTupleHeaderSetSpeculativeToken(tuple, token);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	/* The pin keeps the token in memory, and the tuple in its place while its TOAST values are read. */
	heap_abort_speculative(relation, tid);
	ReleaseBuffer(buffer);
	SpeculativeInsertionLockRelease(transaction);
}

static void
store_and_withdraw_refused(HeapStore *store)
{
	const Tuples *tuples = store->tuples;

	table_multi_insert(store->target->relation, tuples->slots, tuples->count, GetCurrentCommandId(true),
					   store->bulk_options, store->bulk);
	if (!store->has_indexes)
		return;

	store->progress = (IndexProgress){.memory = CurrentMemoryContext};
	for (; store->progress.next < tuples->count; store->progress.next++)
	{
		SluiceError *error = guard(index_remaining, store);

		MemoryContextReset(store->scratch);
		if (error == NULL)
			break;

		if (store->refusals_are_decoded)
			ereport(ERROR, errcode(error->sqlerrcode), errmsg_internal("%s", error->message),
					errdetail("The row passed its checks, and cannot be withdrawn from logical replication."));

		/* At once, so that the row holds no key against those after it. */
		withdraw(store->target->relation, &tuples->slots[store->progress.next]->tts_tid);
		store->rows->errors[tuples->rows[store->progress.next]] = error;
	}
}

/* For a subtransaction, which the bulk state's pin could not outlive. */
static void
store_all_or_fail(void *arg)
{
	HeapStore *store = arg;

	MemoryContextReset(store->scratch);
	table_multi_insert(store->target->relation, store->tuples->slots, store->tuples->count, GetCurrentCommandId(true),
					   0, NULL);
	store->progress = (IndexProgress){.memory = store->scratch};
	index_remaining(store);
}

/* Each in its own subtransaction, so that a refusal leaves one dead row and no more. */
static bool
store_row_by_row(HeapStore *store, TableRows *rows)
{
	bool refused = false;

	for (int row = 0; row < rows->batch.nrows; row++)
	{
		TableRows single = rows_slice(rows, row, 1);

		if (rows->errors[row] != NULL)
			continue;
		*rows->blame = rows->batch.origins[row];
		store->rows = &single;
		store->tuples = tuples_form(store->former, &single);
		rows->errors[row] = guard(store_all_or_fail, store);
		refused |= rows->errors[row] != NULL;
	}
	store->rows = rows;
	return refused;
}

bool
heap_store_is_decoded(const HeapStore *store)
{
	return store->refusals_are_decoded;
}

void
heap_store_rows(HeapStore *store, TableRows *rows, bool indexes_agree)
{
	store->rows = rows;
	store->tuples = tuples_form(store->former, rows);
	if (store->tuples->count == 0)
		return;

	store->is_alone = store->wants_lock && ConditionalLockRelation(store->target->relation, ShareLock);
	if ((indexes_agree || !store->refusals_are_decoded) &&
		!(store->may_overflow_page && store->tuples->longest > MaxHeapTupleSize))
		store_and_withdraw_refused(store);
	else if (store->row_by_row || guard(store_all_or_fail, store) != NULL)
		store->row_by_row = store_row_by_row(store, rows);
	if (store->is_alone)
		UnlockRelation(store->target->relation, ShareLock);
	*rows->blame = (SluiceOrigin){0};
}
