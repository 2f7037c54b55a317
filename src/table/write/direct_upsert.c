/*
 * direct_upsert.c
 *	  Do the work of INSERT ... ON CONFLICT DO UPDATE on a plain heap, without a statement.
 *
 * The statement inserts each new row speculatively and then confirms it, and locks each old row
 * before it updates it.  This looks up the keys of a batch first.  Then it goes through the rows in
 * order, inserting each run of new ones together and updating the others at once.  So it takes keys
 * and row locks in the statement's order, and waits only where that would wait.
 *
 * It decides nothing that is in doubt.  It stops at the first row that is not a plain case, such as
 * one that another session is changing, and leaves the rest to the statement.  It may also raise an
 * error that the statement would not, if another session takes a key after it was looked up.  The
 * insert writer then rolls back and tries fewer rows, and a single row always goes to the
 * statement.  So every reject has the statement's own error.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "settings.h"
#include "table/constraints/row_constraints.h"
#include "table/index/btree.h"
#include "table/index/index_insert.h"
#include "table/match_key.h"
#include "table/write/direct_upsert.h"
#include "table/write/heap_tuples.h"
#include "table/write/writer.h"

struct DirectUpsert
{
	const Target *target;
	Bitmapset *kept; /* the columns that an update does not set */
	Constraints *constraints;
	TupleFormer *former;
};

/* The state of one call.  Nothing in it could outlast the caller's subtransaction. */
typedef struct UpsertCall
{
	const DirectUpsert *upsert;
	Relation relation;
	OpenIndexes indexes;
	Relation arbiter; /* the key's index */
	IndexInfo *arbiter_info;
	bool may_append;

	/* These are about the current batch. */
	TableRows rows;
	ItemPointerData existing[SLUICE_BATCH_ROWS]; /* for each row: the tuple with its key, or invalid */
} UpsertCall;

/* ------------------------------------------------------------ which tables */

/*
 * Return the position of the key's index, or -1 if another index could make a row wait too.  The
 * statement would then lock rows more strongly, and give up its other keys while it waits for this one.
 */
static int
find_arbiter(const ResultRelInfo *result)
{
	int arbiter = -1;

	for (int i = 0; i < result->ri_NumIndices; i++)
	{
		const IndexInfo *info = result->ri_IndexRelationInfo[i];

		if (info->ii_ExclusionOps != NULL || (info->ii_Unique && arbiter >= 0))
			return -1;
		if (info->ii_Unique)
			arbiter = i;
	}
	return arbiter;
}

/* A foreign key that references the table does nothing while the table's only unique key stays as it is. */
static bool
has_triggers_to_fire(Relation relation)
{
	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
	{
		if (RI_FKey_trigger_type(relation->trigdesc->triggers[i].tgfoid) != RI_TRIGGER_PK)
			return true;
	}
	return false;
}

/*
 * Return NULL unless the target's upserts can do without a statement.  "plans" is what
 * statement_dry_run() returned, which has checked the privileges.
 */
DirectUpsert *
direct_upsert_create(const Target *target, List *plans)
{
	Bitmapset *kept;
	DirectUpsert *upsert;

	/* At the higher isolation levels, the statement also tests each old row against the snapshot. */
	if (target->mode != WRITE_UPSERT || !target->key->arbitrates || IsolationUsesXactSnapshot() ||
		!table_insert_is_plain(target, list_make1(linitial(plans))) || has_triggers_to_fire(target->relation) ||
		table_writer_for_append(target->relation) != &direct_writer)
		return NULL;

	kept = bms_copy(target->key->columns);
	for (int column = 0; column < target->columns->natts; column++)
	{
		Form_pg_attribute attribute = target_attribute(target, column);

		if (attribute->attisdropped)
			continue;
		if (attribute->attgenerated || !bms_is_member(column, target->supplied))
			return NULL;
		if (target_is_fixed_identity(target, column))
			kept = bms_add_member(kept, column);
	}
	if (bms_is_subset(target->supplied, kept))
		return NULL;

	upsert = palloc(sizeof(DirectUpsert));
	*upsert = (DirectUpsert){target, kept, constraints_create(target, false), tuple_former_create(target->columns)};
	return upsert;
}

/* --------------------------------------------------------- looking up keys */

/*
 * Would a new tuple hold this value in the very bytes of the stored one?  Equal keys may differ, as 1.0
 * and 1.00 do.  The heap also takes a key for changed if only its compression or its header differs, and
 * then waits for the locks of foreign keys.  The statement keeps the stored key, and does not wait.
 */
static bool
is_stored_alike(Form_pg_attribute attribute, Datum stored, Datum incoming)
{
	if (attribute->attlen == -1)
	{
		Pointer old = DatumGetPointer(stored);
		Pointer new = DatumGetPointer(incoming);

		if (VARATT_IS_EXTERNAL(old) || VARATT_IS_COMPRESSED(old) || VARATT_IS_EXTERNAL(new) ||
			VARATT_IS_COMPRESSED(new))
			return false;
		if (VARATT_IS_SHORT(old) !=
			(VARATT_IS_SHORT(new) || (attribute->attstorage != TYPSTORAGE_PLAIN && VARATT_CAN_MAKE_SHORT(new))))
			return false;
	}
	return datum_image_eq(stored, incoming, attribute->attbyval, attribute->attlen);
}

/* Would an update of this old row give just the incoming one? */
static bool
update_gives_row(const UpsertCall *call, TupleTableSlot *old, int row)
{
	int column = -1;

	while ((column = bms_next_member(call->upsert->kept, column)) >= 0)
	{
		Form_pg_attribute attribute = TupleDescAttr(call->upsert->target->columns, column);
		bool is_null;
		Datum value = slot_getattr(old, column + 1, &is_null);

		if (is_null || sluice_row_nulls(&call->rows.batch, row)[column] ||
			!is_stored_alike(attribute, value, sluice_row_values(&call->rows.batch, row)[column]))
			return false;
	}
	return true;
}

static void
prepare_scan_keys(Relation index, ScanKey keys)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		Oid type = index->rd_opcintype[i];
		Oid equals = get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);

		ScanKeyEntryInitialize(&keys[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber, InvalidOid,
							   index->rd_indcollation[i], get_opcode(equals), (Datum) 0);
	}
}

/*
 * Fill call->existing, up to the first row that is in doubt, and return how many rows come before
 * that.  The scan ends before any row is written, so that no wait holds a pin that VACUUM needs.
 */
static int
find_existing(UpsertCall *call)
{
	int nkeys = IndexRelationGetNumberOfKeyAttributes(call->arbiter);
	TupleTableSlot *old = table_slot_create(call->relation, NULL);
	Datum values[2][INDEX_MAX_KEYS] = {0};
	bool nulls[2][INDEX_MAX_KEYS];
	IndexKey key = {values[0], nulls[0]};
	IndexKey last = {values[1], nulls[1]};
	LastKey last_state = index_fast_path ? btree_last_key(call->arbiter, last) : LAST_KEY_UNKNOWN;
	ScanKeyData scan_keys[INDEX_MAX_KEYS];
	SnapshotData dirty;
	IndexScanDesc scan;
	int row;

	InitDirtySnapshot(dirty);
	prepare_scan_keys(call->arbiter, scan_keys);
	scan = index_scan_begin(call->relation, call->arbiter, &dirty, nkeys);
	for (row = 0; row < call->rows.batch.nrows; row++)
	{
		CHECK_FOR_INTERRUPTS();
		ItemPointerSetInvalid(&call->existing[row]);
		if (call->rows.errors[row] != NULL)
			continue;
		btree_read_key(call->arbiter, &call->rows.batch, row, key);
		if (memchr(key.nulls, true, nkeys) != NULL)
			break;
		if (last_state == LAST_KEY_NONE ||
			(last_state == LAST_KEY_FOUND && btree_compare(call->arbiter, key, last) > 0))
			continue;

		for (int i = 0; i < nkeys; i++)
			scan_keys[i].sk_argument = key.values[i];
		index_rescan(scan, scan_keys, nkeys, NULL, 0);
		if (!index_getnext_slot(scan, ForwardScanDirection, old))
			continue;
		if (TransactionIdIsValid(dirty.xmin) || TransactionIdIsValid(dirty.xmax) || !update_gives_row(call, old, row))
			break;
		call->existing[row] = old->tts_tid;
	}
	index_endscan(scan);
	ExecDropSingleTupleTableSlot(old);
	return row;
}

/* ----------------------------------------------------------------- writing */

static TupleTableSlot *
slot_for_indexes(UpsertCall *call, const Tuples *tuples, int tuple)
{
	rows_point_slot(call->indexes.slot, &call->rows.batch, tuples->rows[tuple]);
	call->indexes.slot->tts_tid = tuples->slots[tuple]->tts_tid;
	ResetPerTupleExprContext(call->indexes.estate);
	return call->indexes.slot;
}

/* Insert the tuples from "first" up to "end".  The key's index raises an error if one is not new after all. */
static void
insert_run(UpsertCall *call, const Tuples *tuples, int first, int end)
{
	Tuples run = {end - first, tuples->slots + first, tuples->rows + first, tuples->longest};
	BTreeAppend append = {0};

	table_multi_insert(call->relation, run.slots, run.count, GetCurrentCommandId(true), 0, NULL);
	for (int tuple = 0; tuple < run.count; tuple++)
	{
		bool appended;

		CHECK_FOR_INTERRUPTS();
		appended = call->may_append && btree_append_covers(&append, call->arbiter, &call->rows.batch, &run, tuple);
		if (appended && call->indexes.result->ri_NumIndices == 1)
			continue;

		/* The executor skips an index that is not ready. */
		call->arbiter_info->ii_ReadyForInserts = !appended;
		insert_index_tuples(call->indexes.result, slot_for_indexes(call, &run, tuple), call->indexes.estate);
	}
}

/* Replace a row with a tuple, or return false if another session has changed it since it was looked up. */
static bool
update_row(UpsertCall *call, const Tuples *tuples, int tuple)
{
	int row = tuples->rows[tuple];
	TM_FailureData failure;
	LockTupleMode lock;
	UpdatedIndexes updated;
	TupleTableSlot *slot;

	if (table_tuple_update(call->relation, &call->existing[row], tuples->slots[tuple], GetCurrentCommandId(true),
						   GetActiveSnapshot(), InvalidSnapshot, true, &failure, &lock, &updated) != TM_Ok)
		return false;
	Assert(lock == LockTupleNoKeyExclusive);

	/* The key needs no check: whoever wants it finds the old version, and waits for this transaction. */
	slot = slot_for_indexes(call, tuples, tuple);
	if (update_needs_all_indexes(updated))
	{
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		btree_read_key(call->arbiter, &call->rows.batch, row, (IndexKey){values, nulls});
		index_insert(call->arbiter, values, nulls, &slot->tts_tid, call->relation, UNIQUE_CHECK_NO, true,
					 call->arbiter_info);
	}

	call->arbiter_info->ii_ReadyForInserts = false;
	(void) update_index_tuples(call->indexes.result, slot, call->indexes.estate, updated);
	return true;
}

/* Write the current batch up to the first row that is in doubt, and return how many rows come before that. */
static int
write_batch(UpsertCall *call)
{
	TableRows certain = rows_slice(&call->rows, 0, find_existing(call));
	const Tuples *tuples = tuples_form(call->upsert->former, &certain);

	for (int tuple = 0; tuple < tuples->count;)
	{
		int end = tuple;

		CHECK_FOR_INTERRUPTS();
		while (end < tuples->count && !ItemPointerIsValid(&call->existing[tuples->rows[end]]))
			end++;
		if (end > tuple)
			insert_run(call, tuples, tuple, end);
		if (end < tuples->count && !update_row(call, tuples, end))
			return tuples->rows[end];
		tuple = end + 1;
	}
	return certain.batch.nrows;
}

/* Do all the rows of the current batch satisfy the constraints?  No row gets an error from this. */
static bool
satisfies_constraints(const UpsertCall *call)
{
	TableRows copy = call->rows;
	Size size = copy.batch.nrows * sizeof(SluiceError *);

	copy.errors = memcpy(palloc(size), call->rows.errors, size);
	constraints_validate(call->upsert->constraints, &copy);
	return memcmp(copy.errors, call->rows.errors, size) == 0;
}

static void
write_batches(UpsertCall *call, const TableRows *rows, bool *pending)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "sluice upsert batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);

	for (int first = 0; first < rows->batch.nrows; first += SLUICE_BATCH_ROWS)
	{
		int written;

		MemoryContextReset(memory);
		call->rows = rows_slice(rows, first, Min(rows->batch.nrows - first, SLUICE_BATCH_ROWS));
		written = satisfies_constraints(call) ? write_batch(call) : 0;
		memset(pending + first, false, written);
		if (written < call->rows.batch.nrows)
			break;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

/*
 * Apply some rows from the front, which are then no longer pending.  The rows must have distinct
 * keys and no absent values.  Call this in a subtransaction, and after an error try fewer rows.
 */
void
direct_upsert_apply(DirectUpsert *upsert, const TableRows *rows, bool *pending)
{
	UpsertCall call;
	int arbiter;

	Assert(IsSubTransaction() && bms_is_empty(rows->absent_columns));
	if (rows->batch.nrows < 2)
		return;

	call.upsert = upsert;
	call.relation = upsert->target->relation;
	call.indexes = indexes_open(upsert->target, false);
	arbiter = find_arbiter(call.indexes.result);
	if (arbiter >= 0)
	{
		call.arbiter = call.indexes.result->ri_IndexRelationDescs[arbiter];
		call.arbiter_info = call.indexes.result->ri_IndexRelationInfo[arbiter];
		call.may_append = btree_has_fast_path(call.arbiter, call.arbiter_info);
		CheckCmdReplicaIdentity(call.relation, CMD_UPDATE);

		/* Besides serving the constraints, the snapshot keeps the tuples that were looked up from being pruned. */
		CommandCounterIncrement();
		PushActiveSnapshot(GetTransactionSnapshot());
		write_batches(&call, rows, pending);
		PopActiveSnapshot();
		CommandCounterIncrement();
	}
	indexes_close(&call.indexes);
}
