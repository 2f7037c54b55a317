/*
 * direct_writer.c
 *	  Write to a plain heap without the executor: complete, validate, store.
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
#include "table/constraints/foreign_keys.h"
#include "table/constraints/row_constraints.h"
#include "table/constraints/unique_keys.h"
#include "table/defaults.h"
#include "table/index/index_insert.h"
#include "table/write/direct_writer.h"
#include "table/write/heap_tuples.h"
#include "table/write/writer.h"

/* MERGED heap.c: Store validated rows in a heap and its indexes.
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
 * itself may refuse a row.  Only those batches are written in a subtransaction. */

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

/* MERGED store.c: Store rows in a heap, screening their keys first where that pays.
 *
 * Searching for a key costs as much as inserting it, while a duplicate that an
 * index finds costs an error and a dead row.  So each duplicate buys a number of
 * searches, and a clean load makes none.
 *
 * Under logical decoding a refused row must not be written at all, or else in a
 * subtransaction.  There every row is screened, and while no other session is
 * writing to the table, a lock keeps it so until the batch is in. */

/* Also the bound on dead rows: about one in this many. */
#define PROBES_PER_DUPLICATE 16

struct RowStore
{
	const Target *target;
	MemoryContext memory;
	HeapStore *heap;
	KeyScreen *keys; /* NULL until needed */
	int64 probe_credit;
};

RowStore *
row_store_open(const Target *target)
{
	RowStore *store = palloc0(sizeof(RowStore));

	store->target = target;
	store->memory = CurrentMemoryContext;
	store->heap = heap_store_open(target);
	return store;
}

void
row_store_close(RowStore *store)
{
	if (store->keys != NULL)
		key_screen_close(store->keys);
	heap_store_close(store->heap);
}

static void
screen_and_store(RowStore *store, TableRows *rows)
{
	Relation relation = store->target->relation;
	bool alone;

	if (store->keys == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(store->memory);

		store->keys = key_screen_open(store->target);
		MemoryContextSwitchTo(caller);
	}

	alone = heap_store_is_decoded(store->heap) && ConditionalLockRelation(relation, ShareLock);
	for (int done = 0; done < rows->batch.nrows;)
	{
		TableRows rest = rows_slice(rows, done, rows->batch.nrows - done);
		Screened screened = key_screen_rows(store->keys, &rest);
		TableRows front = rows_slice(rows, done, screened.count);

		heap_store_rows(store->heap, &front, alone && key_screen_is_complete(store->keys) && !screened.has_doubt);
		store->probe_credit -= screened.probes;
		done += screened.count;
	}
	if (alone)
		UnlockRelation(relation, ShareLock);
}

void
row_store_write(RowStore *store, TableRows *rows)
{
	if (store->probe_credit > 0 || heap_store_is_decoded(store->heap))
		screen_and_store(store, rows);
	else
		heap_store_rows(store->heap, rows, false);

	for (int row = 0; row < rows->batch.nrows; row++)
	{
		if (unlikely(rows->errors[row] != NULL) && rows->errors[row]->sqlerrcode == ERRCODE_UNIQUE_VIOLATION)
			store->probe_credit += PROBES_PER_DUPLICATE;
	}
}

/* MERGED direct_writer.c */

typedef struct DirectWriter
{
	TableWriter writer;
	Defaults *defaults;
	Constraints *constraints;
	RowStore *store;
	ForeignKeys *foreign_keys; /* or NULL */
	KeyScreen *orphan_screen;  /* NULL unless there are indexes too */
} DirectWriter;

/* INSERT reports a taken key before a missing parent, so an orphan is screened once the rows before it are in. */
static void
store_unless_orphaned(DirectWriter *direct, TableRows *rows)
{
	bool *orphaned = foreign_keys_validate(direct->foreign_keys, rows);
	int done = 0;
	TableRows part;

	for (int row = 0; direct->orphan_screen != NULL && row < rows->batch.nrows; row++)
	{
		SluiceError *taken = NULL;

		if (likely(!orphaned[row]))
			continue;
		part = rows_slice(rows, done, row - done);
		row_store_write(direct->store, &part);
		done = row + 1;

		part = rows_slice(rows, row, 1);
		part.errors = &taken;
		key_screen_rows(direct->orphan_screen, &part);
		if (taken != NULL)
			rows->errors[row] = taken;
	}
	part = rows_slice(rows, done, rows->batch.nrows - done);
	row_store_write(direct->store, &part);
	foreign_keys_note_stored(direct->foreign_keys);
}

static int
direct_write(TableWriter *writer, TableRows *rows)
{
	DirectWriter *direct = (DirectWriter *) writer;

	defaults_fill(direct->defaults, rows);
	constraints_validate(direct->constraints, rows);
	if (direct->foreign_keys != NULL)
		store_unless_orphaned(direct, rows);
	else
		row_store_write(direct->store, rows);
	return 0;
}

static void
direct_close(TableWriter *writer)
{
	DirectWriter *direct = (DirectWriter *) writer;

	if (direct->orphan_screen != NULL)
		key_screen_close(direct->orphan_screen);
	row_store_close(direct->store);
	CommandCounterIncrement();
}

TableWriter *
direct_writer_open(const Target *target)
{
	DirectWriter *direct = palloc0(sizeof(DirectWriter));

	direct->writer = (TableWriter){.write = direct_write, .close = direct_close};
	direct->defaults = defaults_create(target);
	direct->constraints = constraints_create(target);
	direct->store = row_store_open(target);
	direct->foreign_keys = foreign_keys_create(target);
	if (direct->foreign_keys != NULL && target->relation->rd_rel->relhasindex)
		direct->orphan_screen = key_screen_open(target);
	return &direct->writer;
}
