/*
 * leaf_map.c
 *	  Take unique keys in any order straight to their leaves, without a descent.
 *
 * Other sessions wait for a unique key, so such keys must go in at once and in the order of their
 * rows.  What can be saved is the search.  Each key has a "rank", a number made of its first bytes,
 * and a map remembers the range of ranks that each leaf had when a descent last came to it.  That
 * tells the leaf of a key, and about where on it the key belongs.
 *
 * This is only a guess: ranks need not sort as keys do, and leaves split.  An entry is added only if
 * nbtree's comparison puts its key strictly between two neighbours on the write-locked page.  Then
 * the key is nowhere in the index, and any session that inserts an equal one must lock that page.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "port/pg_bswap.h"
#include "storage/buf_internals.h"
#include "storage/predicate.h"

#include "table/index/btree.h"
#include "table/index/leaf_map.h"

/* A new range moves those after it, which in a longer map would cost more than it saves. */
#define MOST_RANGES (1 << 17)
#define FIRST_RANGES 16

/* A map is given up once its wrong guesses outnumber its right ones by this many. */
#define MOST_CREDIT 1000

/* How far to step from a guessed place before bisecting. */
#define FIRST_STEP 4

/* How many tuples ahead a leaf is fetched into the processor's cache. */
#define LOOKAHEAD 2

/* The header and the line pointers of a full leaf. */
#define LEAF_HEAD_BYTES (BLCKSZ / 6)
#define CACHE_LINE_BYTES 64

typedef struct LeafRange
{
	uint64 low;	 /* the rank of its first entry */
	uint64 high; /* that of its high key */
	BlockNumber block;
	Buffer buffer; /* where it was then; not pinned */
} LeafRange;

typedef struct LeafMap
{
	Oid index;
	int credit;
	int count;
	int capacity;
	LeafRange *ranges; /* by "high" */
} LeafMap;

typedef struct Guess
{
	int tuple;
	uint64 rank;
	LeafRange range; /* its block is invalid if the map has none */
} Guess;

struct LeafInserter
{
	LeafMaps *maps;
	LeafMap *map;
	Relation index;
	BlockNumber nblocks; /* it has at least so many; a REINDEX may have shortened it since the map was made */
	BTScanInsert key;
	const SluiceBatch *batch;
	const Tuples *tuples;
	Guess guesses[LOOKAHEAD + 1];
};

/* ------------------------------------------------------------------- ranks */

static inline uint64
leading_bytes(const void *bytes, Size length)
{
	uint64 bits = 0;

	if (length >= sizeof(bits))
		memcpy(&bits, bytes, sizeof(bits));
	else
		memcpy(&bits, bytes, length);
	return pg_ntoh64(bits);
}

/* Integers, dates and times sort as their ranks do.  So do UUIDs and many texts, as far as their first bytes go. */
static inline uint64
rank_of(Relation index, Datum value, bool is_null)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(index), 0);
	uint64 rank = 0;

	if (is_null)
		return (index->rd_indoption[0] & INDOPTION_NULLS_FIRST) != 0 ? 0 : PG_UINT64_MAX;
	if (attribute->attbyval)
		rank = (uint64) (attribute->attlen == sizeof(int64) ? DatumGetInt64(value) : DatumGetInt32(value)) ^
			   (UINT64CONST(1) << 63);
	else if (attribute->attlen > 0)
		rank = leading_bytes(DatumGetPointer(value), attribute->attlen);
	else if (attribute->attlen == -1 && !VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		rank = leading_bytes(VARDATA_ANY(DatumGetPointer(value)), VARSIZE_ANY_EXHDR(DatumGetPointer(value)));
	return (index->rd_indoption[0] & INDOPTION_DESC) != 0 ? ~rank : rank;
}

static uint64
rank_at(Relation index, Page page, OffsetNumber offset)
{
	bool is_null;
	Datum value = index_getattr((IndexTuple) PageGetItem(page, PageGetItemId(page, offset)), 1, RelationGetDescr(index),
								&is_null);

	return rank_of(index, value, is_null);
}

/* ----------------------------------------------------------------- the map */

/* Return the position of the first range that ends at this rank or later. */
static inline int
find_range(const LeafMap *map, uint64 rank)
{
	int first = 0;

	if (map->count == 0)
		return 0;

	/* This has no branch that depends on the rank, since none could be predicted. */
	for (int length = map->count; length > 1; length -= length / 2)
		first += map->ranges[first + length / 2 - 1].high < rank ? length / 2 : 0;
	return first + (map->ranges[first].high < rank);
}

static bool
make_room(LeafMaps *maps, LeafMap *map)
{
	Size size = map->capacity * sizeof(LeafRange);

	if (map->count < map->capacity)
		return true;
	if (map->capacity >= MOST_RANGES || size > maps->room)
		return false;
	map->ranges = repalloc(map->ranges, 2 * size);
	map->capacity *= 2;
	maps->room -= size;
	return true;
}

/* After a split, the new leaf takes the place of the old, whose high key it has. */
static void
remember_range(LeafMaps *maps, LeafMap *map, LeafRange range)
{
	int position = find_range(map, range.high);

	if (position == map->count || map->ranges[position].high != range.high)
	{
		if (!make_room(maps, map))
			return;
		memmove(&map->ranges[position + 1], &map->ranges[position], (map->count++ - position) * sizeof(LeafRange));
	}
	map->ranges[position] = range;
}

static LeafMap *
find_map(LeafMaps *maps, Oid index)
{
	MemoryContext caller;
	LeafMap *map;
	ListCell *cell;

	foreach(cell, maps->maps)
	{
		if (((LeafMap *) lfirst(cell))->index == index)
			return lfirst(cell);
	}
	caller = MemoryContextSwitchTo(maps->memory);
	map = palloc(sizeof(LeafMap));
	*map = (LeafMap){.index = index, .credit = MOST_CREDIT, .capacity = FIRST_RANGES};
	map->ranges = palloc(FIRST_RANGES * sizeof(LeafRange));
	maps->maps = lappend(maps->maps, map);
	MemoryContextSwitchTo(caller);
	return map;
}

/* Most of an insertion is spent waiting for memory.  The buffer may hold another page by now, but is not read. */
static pg_attribute_always_inline void
prefetch_leaf(Buffer buffer)
{
	const char *page;

	if (BufferIsLocal(buffer))
		return;
	page = BufferGetPage(buffer);
	__builtin_prefetch(GetBufferDescriptor(buffer - 1));
	__builtin_prefetch(page + BLCKSZ - 1);
	for (int offset = 0; offset < LEAF_HEAD_BYTES; offset += CACHE_LINE_BYTES)
		__builtin_prefetch(page + offset);
}

/* Look a tuple up in the map, unless that was done ahead of time. */
static Guess *
guess_for(LeafInserter *inserter, int tuple)
{
	Guess *guess = &inserter->guesses[tuple % lengthof(inserter->guesses)];
	const LeafMap *map = inserter->map;
	int column = inserter->index->rd_index->indkey.values[0] - 1;
	int row = inserter->tuples->rows[tuple];
	int position;

	if (guess->tuple == tuple)
		return guess;
	guess->tuple = tuple;
	guess->rank = rank_of(inserter->index, sluice_row_values(inserter->batch, row)[column],
						  sluice_row_nulls(inserter->batch, row)[column]);
	guess->range.block = InvalidBlockNumber;

	position = find_range(map, guess->rank);
	if (position < map->count && map->ranges[position].low < guess->rank && guess->rank < map->ranges[position].high)
	{
		guess->range = map->ranges[position];
		prefetch_leaf(guess->range.buffer);
	}
	return guess;
}

/* --------------------------------------------------------------- inserting */

typedef enum Placement
{
	PLACED,
	NEEDS_NBTREE, /* the page is full, or has an equal key */
	WRONG_LEAF,
} Placement;

static bool
is_usable_leaf(Page page)
{
	BTPageOpaque opaque;

	if (PageIsNew(page))
		return false;
	opaque = BTPageGetOpaque(page);
	return P_ISLEAF(opaque) && !P_IGNORE(opaque) && !P_INCOMPLETE_SPLIT(opaque) &&
		   PageGetMaxOffsetNumber(page) >= P_FIRSTDATAKEY(opaque);
}

/* Return the offset of the first entry after the key on a leaf, or InvalidOffsetNumber if one is equal. */
static OffsetNumber
find_offset(const LeafInserter *inserter, Page page, const Guess *guess)
{
	int below = P_FIRSTDATAKEY(BTPageGetOpaque(page)) - 1;
	int above = PageGetMaxOffsetNumber(page) + 1;
	const LeafRange *range = &guess->range;
	int probe = below;

	if (range->low < guess->rank && guess->rank < range->high)
		probe +=
			1 + (int) ((double) (guess->rank - range->low) / (double) (range->high - range->low) * (above - below - 1));

	for (int step = FIRST_STEP; above - below > 1; step *= 2)
	{
		int order;

		if (probe <= below || probe >= above)
		{
			probe = (below + above) / 2;
			step = 0;
		}
		order = _bt_compare(inserter->index, inserter->key, page, probe);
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

/* Add an entry to a write-locked page, if the page's own entries show that it belongs there. */
static Placement
place_entry(const LeafInserter *inserter, Buffer buffer, const Guess *guess, IndexTuple entry)
{
	Page page = BufferGetPage(buffer);
	OffsetNumber offset;

	if (!is_usable_leaf(page))
		return WRONG_LEAF;
	offset = find_offset(inserter, page, guess);
	if (offset == InvalidOffsetNumber)
		return NEEDS_NBTREE;
	if (offset == P_FIRSTDATAKEY(BTPageGetOpaque(page)) ||
		(offset > PageGetMaxOffsetNumber(page) && !P_RIGHTMOST(BTPageGetOpaque(page)) &&
		 _bt_compare(inserter->index, inserter->key, page, P_HIKEY) >= 0))
		return WRONG_LEAF;
	if (PageGetFreeSpace(page) < IndexTupleSize(entry))
		return NEEDS_NBTREE;

	CheckForSerializableConflictIn(inserter->index, NULL, BufferGetBlockNumber(buffer));
	btree_add_item(inserter->index, buffer, offset, entry);
	return PLACED;
}

static Placement
place_by_guess(LeafInserter *inserter, const Guess *guess, IndexTuple entry)
{
	Buffer buffer = ReadBuffer(inserter->index, guess->range.block);
	Placement placement;

	_bt_lockbuf(inserter->index, buffer, BT_WRITE);
	placement = place_entry(inserter, buffer, guess, entry);
	_bt_relbuf(inserter->index, buffer);
	inserter->map->credit = Min(inserter->map->credit + (placement == WRONG_LEAF ? -1 : 1), MOST_CREDIT);
	return placement;
}

/* Search from the root, and note the leaf in the map. */
static Placement
place_by_descent(LeafInserter *inserter, Guess *guess, IndexTuple entry)
{
	Relation index = inserter->index;
	Buffer buffer = btree_lock_leaf(index, inserter->key);
	LeafRange range = {.buffer = buffer};
	Placement placement;
	Page page;

	if (!BufferIsValid(buffer))
		return NEEDS_NBTREE;
	page = BufferGetPage(buffer);
	if (is_usable_leaf(page))
	{
		range.block = BufferGetBlockNumber(buffer);
		range.low = rank_at(index, page, P_FIRSTDATAKEY(BTPageGetOpaque(page)));
		range.high = P_RIGHTMOST(BTPageGetOpaque(page)) ? PG_UINT64_MAX : rank_at(index, page, P_HIKEY);
		inserter->nblocks = Max(inserter->nblocks, range.block + 1);
	}
	guess->range = range;
	placement = place_entry(inserter, buffer, guess, entry);
	_bt_relbuf(index, buffer);

	if (range.low < range.high)
		remember_range(inserter->maps, inserter->map, range);
	return placement;
}

/*
 * Prepare to index tuples in a B-tree on plain columns that passes btree_has_fast_path().  Returns
 * NULL if ranks have proved useless for its keys.
 */
LeafInserter *
leaf_map_begin(LeafMaps *maps, Relation index, const SluiceBatch *batch, const Tuples *tuples)
{
	LeafMap *map = find_map(maps, RelationGetRelid(index));
	Datum values[INDEX_MAX_KEYS] = {0};
	bool nulls[INDEX_MAX_KEYS];
	LeafInserter *inserter;

	if (map->credit <= 0)
		return NULL;
	inserter = palloc(sizeof(LeafInserter));
	*inserter = (LeafInserter){.maps = maps, .map = map, .index = index, .batch = batch, .tuples = tuples};
	inserter->nblocks = RelationGetNumberOfBlocks(index);
	memset(nulls, true, sizeof(nulls));
	inserter->key = _bt_mkscankey(index, index_form_tuple(RelationGetDescr(index), values, nulls));
	for (Size i = 0; i < lengthof(inserter->guesses); i++)
		inserter->guesses[i].tuple = NO_ROW;
	return inserter;
}

/* Add a tuple's entry, or return false if nbtree must insert or refuse it. */
bool
leaf_map_insert(LeafInserter *inserter, int tuple)
{
	Relation index = inserter->index;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
	IndexKey key = {values, nulls};
	Placement placement = WRONG_LEAF;
	IndexTuple entry;
	Guess *guess;

	if (tuple + LOOKAHEAD < inserter->tuples->count)
		guess_for(inserter, tuple + LOOKAHEAD);
	btree_read_key(index, inserter->batch, inserter->tuples->rows[tuple], key);
	if (memchr(nulls, true, IndexRelationGetNumberOfKeyAttributes(index)) != NULL || !btree_key_is_short(index, key))
		return false;

	entry = index_form_tuple(RelationGetDescr(index), values, nulls);
	entry->t_tid = inserter->tuples->slots[tuple]->tts_tid;

	/* Without a heap TID, the key is equal to every entry that it could conflict with. */
	btree_key_point(inserter->key, index, entry);
	inserter->key->scantid = NULL;

	guess = guess_for(inserter, tuple);
	if (guess->range.block < inserter->nblocks)
		placement = place_by_guess(inserter, guess, entry);
	if (placement == WRONG_LEAF)
		placement = place_by_descent(inserter, guess, entry);
	pfree(entry);
	return placement == PLACED;
}
