/*
 * btree.c
 *	  Short cuts into a B-tree, for a load's searches and insertions.
 *
 * A key that sorts after the last entry of the rightmost leaf belongs on that
 * page and is in the index nowhere.  Any session that inserts an equal key must
 * lock the same page, so the page lock is all that uniqueness needs.  nbtree's
 * own fast path rests on the same facts, but locks and logs each entry apart.
 * Page splits are left to nbtree.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/nbtree.h"
#include "access/nbtxlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/predicate.h"

#include "compat.h"
#include "table/btree.h"

int
btree_compare(Relation index, IndexKey a, IndexKey b)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		int order;

		if (unlikely(a.nulls[i] || b.nulls[i]))
		{
			order = a.nulls[i] - b.nulls[i];
			if (index->rd_indoption[i] & INDOPTION_NULLS_FIRST)
				order = -order;
		}
		else
		{
			order = DatumGetInt32(FunctionCall2Coll(index_getprocinfo(index, i + 1, BTORDER_PROC),
													index->rd_indcollation[i], a.values[i], b.values[i]));
			if (index->rd_indoption[i] & INDOPTION_DESC)
				INVERT_COMPARE_RESULT(order);
		}
		if (order != 0)
			return order;
	}
	return 0;
}

bool
btree_key_is_short(Relation index, IndexKey key)
{
	TupleDesc columns = RelationGetDescr(index);
	Size size = 0;

	for (int i = 0; i < columns->natts; i++)
	{
		int length = TupleDescAttr(columns, i)->attlen;

		if (key.nulls[i])
			continue;
		if (length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(key.values[i])))
			return false;
		size = MAXALIGN(att_addlength_datum(size, length, key.values[i]));
	}
	return size <= BTREE_SAFE_ENTRY_BYTES;
}

/* Copy the key of a locked page's last entry, if that is the last of the index. */
static bool
read_last_key(Relation index, Page page, IndexKey key)
{
	BTPageOpaque opaque = BTPageGetOpaque(page);
	OffsetNumber last = PageGetMaxOffsetNumber(page);

	if (!P_ISLEAF(opaque) || !P_RIGHTMOST(opaque) || P_IGNORE(opaque) || last < P_FIRSTDATAKEY(opaque))
		return false;
	index_deform_tuple(CopyIndexTuple((IndexTuple) PageGetItem(page, PageGetItemId(page, last))),
					   RelationGetDescr(index), key.values, key.nulls);
	return true;
}

LastKey
btree_last_key(Relation index, IndexKey key)
{
	Buffer buffer = btree_rightmost_leaf(index);
	bool found;

	if (!BufferIsValid(buffer))
		return LAST_KEY_NONE;
	found = read_last_key(index, BufferGetPage(buffer), key);
	_bt_relbuf(index, buffer);
	return found ? LAST_KEY_FOUND : LAST_KEY_UNKNOWN;
}

bool
btree_may_hold(Relation index, IndexKey key)
{
	BTInsertStateData search = {.itup = index_form_tuple(RelationGetDescr(index), key.values, key.nulls)};
	bool may_hold = false;

	/* Without a heap TID, this leads to the first entry that is not less. */
	search.itup_key = _bt_mkscankey(index, search.itup);
	search.itup_key->scantid = NULL;
	_bt_freestack(btree_search(index, search.itup_key, &search.buf));

	if (BufferIsValid(search.buf))
	{
		Page page = BufferGetPage(search.buf);
		OffsetNumber offset = _bt_binsrch_insert(index, &search);

		if (offset > PageGetMaxOffsetNumber(page))
			may_hold = !P_RIGHTMOST(BTPageGetOpaque(page));
		else
			may_hold = _bt_compare(index, search.itup_key, page, offset) == 0;
		_bt_relbuf(index, search.buf);
	}
	pfree(search.itup_key);
	pfree(search.itup);
	return may_hold;
}

BlockNumber
btree_find_leaf(Relation index, IndexTuple entry)
{
	BTScanInsert key = _bt_mkscankey(index, entry);
	BlockNumber block = InvalidBlockNumber;
	Buffer buffer;

	key->scantid = NULL;
	_bt_freestack(btree_search(index, key, &buffer));
	if (BufferIsValid(buffer))
	{
		block = BufferGetBlockNumber(buffer);
		_bt_relbuf(index, buffer);
	}
	pfree(key);
	return block;
}

/* The WAL record is nbtree's own. */
bool
btree_insert_at(Relation index, Buffer leaf, OffsetNumber place, IndexTuple entry)
{
	Page page = BufferGetPage(leaf);
	Size size = IndexTupleSize(entry);

	if (PageGetFreeSpace(page) < size)
		return false;
	CheckForSerializableConflictIn(index, NULL, BufferGetBlockNumber(leaf));

	START_CRIT_SECTION();
	if (PageAddItem(page, (Item) entry, size, place, false, false) == InvalidOffsetNumber)
		elog(PANIC, "could not add an entry to index \"%s\"", RelationGetRelationName(index));
	MarkBufferDirty(leaf);
	if (RelationNeedsWAL(index))
	{
		xl_btree_insert record = {.offnum = place};
		XLogRecPtr position;

		XLogBeginInsert();
		XLogRegisterData((char *) &record, SizeOfBtreeInsert);
		XLogRegisterBuffer(0, leaf, REGBUF_STANDARD);
		XLogRegisterBufData(0, (char *) entry, size);
		position = XLogInsert(RM_BTREE_ID, XLOG_BTREE_INSERT_LEAF);
		PageSetLSN(page, position);
	}
	END_CRIT_SECTION();
	return true;
}

/* The whole page is logged, because a standby's copy may be laid out differently. */
static int
fill_page(Relation index, Buffer buffer, NextEntry next, void *arg)
{
	GenericXLogState *change;
	Page page;
	IndexTuple entry;
	int count = 0;

	CheckForSerializableConflictIn(index, NULL, BufferGetBlockNumber(buffer));
	change = GenericXLogStart(index);
	page = GenericXLogRegisterBuffer(change, buffer, GENERIC_XLOG_FULL_IMAGE);

	while ((entry = next(arg)) != NULL && PageGetFreeSpace(page) >= IndexTupleSize(entry))
	{
		if (PageAddItem(page, (Item) entry, IndexTupleSize(entry), InvalidOffsetNumber, false, false) ==
			InvalidOffsetNumber)
			elog(ERROR, "could not add an entry to index \"%s\"", RelationGetRelationName(index));
		count++;
	}

	if (count > 0)
		GenericXLogFinish(change);
	else
		GenericXLogAbort(change);
	return count;
}

int
btree_append(Relation index, IndexKey first, NextEntry next, void *arg)
{
	Buffer buffer = btree_rightmost_leaf(index);
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
	IndexKey last = {values, nulls};
	int count = -1;

	if (!BufferIsValid(buffer))
		return 0;

	/* The page may split while it is unlocked; read_last_key() notices. */
	_bt_unlockbuf(index, buffer);
	_bt_lockbuf(index, buffer, BT_WRITE);
	if (read_last_key(index, BufferGetPage(buffer), last) && btree_compare(index, first, last) > 0)
		count = fill_page(index, buffer, next, arg);
	_bt_relbuf(index, buffer);
	return count;
}
