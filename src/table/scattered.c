/*
 * scattered.c
 *	  Index random UUIDs without descending the B-tree for each.
 *
 * Such keys are spread evenly, so their leading bits tell which leaf they are
 * likely to belong on, and about where on it.  A guess is never trusted.  A key
 * that sorts strictly between two neighbours on a live leaf belongs there and
 * is in the index nowhere, and any session that inserts an equal key must lock
 * the same page.  Every other case, and every split, is left to nbtree.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "storage/buf_internals.h"
#include "utils/fmgroids.h"
#include "utils/uuid.h"

#include "table/btree.h"
#include "table/scattered.h"

#define HINT_BITS 17

/* Eight hints or more for each leaf, so that few of them straddle two. */
#define HINT_BITS_PER_LEAF 3

/* How far to step from a guessed position before bisecting. */
#define FIRST_STEP 4

/* How many tuples ahead a leaf is fetched into the processor's cache. */
#define LOOKAHEAD 2

/* The header and the line pointers of a full leaf. */
#define LEAF_HEAD_BYTES (BLCKSZ / 7)
#define CACHE_LINE_BYTES 64

struct Scatter
{
	Relation index;
	BlockNumber nblocks;
	int prefix_bits; /* how much of a key chooses its hint */
};

/* The leaf that last took a key with some prefix. */
typedef struct LeafHint
{
	Oid index;
	BlockNumber block;
	Buffer buffer; /* where it was then; not pinned */
} LeafHint;

/* All indexes share these, which bounds their memory.  A stale one only costs time. */
static LeafHint hints[1 << HINT_BITS];

Scatter *
scatter_begin(Relation index)
{
	Scatter *scatter;

	if (IndexRelationGetNumberOfAttributes(index) != 1 || index->rd_indoption[0] != 0 ||
		index_getprocid(index, 1, BTORDER_PROC) != F_UUID_CMP)
		return NULL;

	scatter = palloc(sizeof(Scatter));
	scatter->index = index;
	scatter->nblocks = RelationGetNumberOfBlocks(index);
	scatter->prefix_bits = Min((int) pg_ceil_log2_32(scatter->nblocks) + HINT_BITS_PER_LEAF, HINT_BITS);
	return scatter;
}

/* A null sorts last. */
static inline uint64
leading_bits(const pg_uuid_t *key)
{
	uint64 bits;

	if (key == NULL)
		return PG_UINT64_MAX;
	memcpy(&bits, key->data, sizeof(bits));
	return pg_ntoh64(bits);
}

/* NULL for a null. */
static inline const pg_uuid_t *
key_at(Page page, OffsetNumber offset)
{
	IndexTuple entry = (IndexTuple) PageGetItem(page, PageGetItemId(page, offset));

	return IndexTupleHasNulls(entry) ? NULL
									 : (const pg_uuid_t *) ((char *) entry + IndexInfoFindDataOffset(entry->t_info));
}

static inline int
compare_at(const pg_uuid_t *key, Page page, OffsetNumber offset)
{
	const pg_uuid_t *other = key_at(page, offset);

	return other == NULL ? -1 : memcmp(key, other, UUID_LEN);
}

/* Is this a live leaf on which the key comes after the first entry and before the high key? */
static bool
leaf_encloses(Page page, const pg_uuid_t *key)
{
	BTPageOpaque opaque;

	if (PageIsNew(page))
		return false;
	opaque = BTPageGetOpaque(page);
	return P_ISLEAF(opaque) && !P_IGNORE(opaque) && !P_INCOMPLETE_SPLIT(opaque) &&
		   PageGetMaxOffsetNumber(page) >= P_FIRSTDATAKEY(opaque) &&
		   compare_at(key, page, P_FIRSTDATAKEY(opaque)) > 0 &&
		   (P_RIGHTMOST(opaque) || compare_at(key, page, P_HIKEY) < 0);
}

/* How far through an enclosing leaf's range a key lies, from 0 to 1. */
static double
fraction_of_leaf(Page page, const pg_uuid_t *key)
{
	BTPageOpaque opaque = BTPageGetOpaque(page);
	uint64 low = leading_bits(key_at(page, P_FIRSTDATAKEY(opaque)));
	uint64 high = P_RIGHTMOST(opaque) ? PG_UINT64_MAX : leading_bits(key_at(page, P_HIKEY));

	return (double) (leading_bits(key) - low) / ((double) (high - low) + 1);
}

/* The key's place on an enclosing leaf, or InvalidOffsetNumber if an entry has it. */
static OffsetNumber
find_place(Page page, const pg_uuid_t *key)
{
	int below = P_FIRSTDATAKEY(BTPageGetOpaque(page));
	int above = PageGetMaxOffsetNumber(page) + 1;
	int probe = below + (int) (fraction_of_leaf(page, key) * (above - below));

	for (int step = FIRST_STEP; above - below > 1; step *= 2)
	{
		int order;

		if (probe <= below || probe >= above)
			probe = (below + above) / 2;
		order = compare_at(key, page, probe);
		if (order == 0)
			return InvalidOffsetNumber;
		if (order > 0)
			below = probe;
		else
			above = probe;
		probe += order > 0 ? step : -step;
	}
	return above;
}

static inline LeafHint *
hint_for(const Scatter *scatter, const pg_uuid_t *key)
{
	uint64 prefix = leading_bits(key) >> (64 - scatter->prefix_bits);

	return &hints[(prefix + murmurhash32(RelationGetRelid(scatter->index))) % lengthof(hints)];
}

static Buffer
lock_if_enclosing(Relation index, LeafHint *hint, const pg_uuid_t *key)
{
	hint->buffer = ReadBuffer(index, hint->block);
	_bt_lockbuf(index, hint->buffer, BT_WRITE);
	if (leaf_encloses(BufferGetPage(hint->buffer), key))
		return hint->buffer;
	_bt_relbuf(index, hint->buffer);
	return InvalidBuffer;
}

static Buffer
lock_leaf(const Scatter *scatter, IndexTuple entry, const pg_uuid_t *key)
{
	Relation index = scatter->index;
	LeafHint *hint = hint_for(scatter, key);

	/* With more leaves than hints, most would lead to the wrong one. */
	if (hint->index == RelationGetRelid(index) && hint->block < scatter->nblocks && scatter->nblocks < lengthof(hints))
	{
		Buffer buffer = lock_if_enclosing(index, hint, key);

		if (BufferIsValid(buffer))
			return buffer;
	}

	*hint = (LeafHint){.index = RelationGetRelid(index), .block = btree_find_leaf(index, entry)};
	return BlockNumberIsValid(hint->block) ? lock_if_enclosing(index, hint, key) : InvalidBuffer;
}

/* NULL for a null, and past the last tuple. */
static inline const pg_uuid_t *
key_of_tuple(const Scatter *scatter, const SluiceBatch *batch, const Tuples *tuples, int tuple)
{
	int column = scatter->index->rd_index->indkey.values[0] - 1;

	if (tuple >= tuples->count || sluice_row_nulls(batch, tuples->rows[tuple])[column])
		return NULL;
	return DatumGetUUIDP(sluice_row_values(batch, tuples->rows[tuple])[column]);
}

/* Most of an insertion is spent waiting for memory.  The buffer may hold another page by now, but is not read. */
static pg_attribute_always_inline void
prefetch_leaf(Buffer buffer)
{
	const char *page;

	if (!BufferIsValid(buffer) || BufferIsLocal(buffer))
		return;
	page = BufferGetPage(buffer);
	__builtin_prefetch(GetBufferDescriptor(buffer - 1));
	__builtin_prefetch(page + BLCKSZ - 1);
	for (int offset = 0; offset < LEAF_HEAD_BYTES; offset += CACHE_LINE_BYTES)
		__builtin_prefetch(page + offset);
}

bool
scatter_insert(const Scatter *scatter, const SluiceBatch *batch, const Tuples *tuples, int tuple)
{
	Relation index = scatter->index;
	const pg_uuid_t *key = key_of_tuple(scatter, batch, tuples, tuple);
	struct
	{
		IndexTupleData header;
		pg_uuid_t key;
	} entry = {.header = {.t_tid = tuples->slots[tuple]->tts_tid, .t_info = sizeof(entry)}};
	Buffer buffer;
	OffsetNumber place;
	bool inserted;

	StaticAssertStmt(sizeof(entry) == MAXALIGN(sizeof(IndexTupleData)) + UUID_LEN, "an entry has no padding");

	if (key == NULL)
		return false;
	entry.key = *key;

	__builtin_prefetch(hint_for(scatter, key_of_tuple(scatter, batch, tuples, tuple + 2 * LOOKAHEAD)));
	prefetch_leaf(hint_for(scatter, key_of_tuple(scatter, batch, tuples, tuple + LOOKAHEAD))->buffer);

	buffer = lock_leaf(scatter, &entry.header, &entry.key);
	if (!BufferIsValid(buffer))
		return false;
	place = find_place(BufferGetPage(buffer), &entry.key);
	inserted = place != InvalidOffsetNumber && btree_insert_at(index, buffer, place, &entry.header);
	_bt_relbuf(index, buffer);
	return inserted;
}
