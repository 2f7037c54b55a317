/*
 * btree.h
 *	  Short cuts into a B-tree, for a load's searches and insertions.
 */
#ifndef SLUICE_BTREE_H
#define SLUICE_BTREE_H

#include "access/itup.h"
#include "nodes/execnodes.h"
#include "storage/buf.h"
#include "utils/rel.h"

#include "table/write/heap_tuples.h"

/* An entry of this size fits a page, with a wide margin. */
#define BTREE_SAFE_ENTRY_BYTES (BLCKSZ / 4)

/* The values of an index's columns. */
typedef struct IndexKey
{
	Datum *values;
	bool *nulls;
} IndexKey;

typedef enum LastKey
{
	LAST_KEY_FOUND,
	LAST_KEY_NONE,	  /* the index is empty */
	LAST_KEY_UNKNOWN, /* its last page is */
} LastKey;

/* In the index's order, in which NULL equals NULL. */
extern int btree_compare(Relation index, IndexKey a, IndexKey b);

/* Is it in memory, and sure to make an entry within BTREE_SAFE_ENTRY_BYTES? */
extern bool btree_key_is_short(Relation index, IndexKey key);

/* Fill "key" with that of the last entry, live or dead. */
extern LastKey btree_last_key(Relation index, IndexKey key);

/* False if the index has no entry with this key, live or dead.  Cheaper than a scan. */
extern bool btree_may_hold(Relation index, IndexKey key);

/* The first leaf that could hold an entry's key a moment ago, or InvalidBlockNumber if there is none. */
extern BlockNumber btree_find_leaf(Relation index, IndexTuple entry);

/* Put an entry in its place on a write-locked leaf, or return false if that is full. */
extern bool btree_insert_at(Relation index, Buffer leaf, OffsetNumber place, IndexTuple entry);

/* Returns NULL when there are no more. */
typedef IndexTuple (*NextEntry)(void *arg);

/*
 * Add entries to the last page for as long as they fit, and return how many;
 * or -1 if "first", the key of the first, does not sort after all in the index.
 * The keys must ascend strictly, and be short.
 */
extern int btree_append(Relation index, IndexKey first, NextEntry next, void *arg);

/* MERGED ascending.h: Index runs of tuples whose keys ascend, a page at a time. */

/* One index's progress through some tuples.  Its positions start at zero. */
typedef struct Ascent
{
	Oid index;
	int indexed_end; /* the tuples before this that were appended need no more */
	int run_end;	 /* the keys ascend up to here */
	int next_try;
} Ascent;

/* Is it a B-tree on plain columns, whose keys compare without an error?  sluice.index_fast_path can say no. */
extern bool ascent_is_possible(Relation index, const IndexInfo *info);

/*
 * Does the index have this tuple's entry?  If a run begins here, it is appended
 * first.  Call it for the tuples in order, and insert those that it leaves.
 */
extern bool ascent_covers(Ascent *ascent, Relation index, const SluiceBatch *batch, const Tuples *tuples, int tuple);

/* MERGED scattered.h: Index random UUIDs without descending the B-tree for each. */

typedef struct Scatter Scatter;

/* NULL unless the index is on one uuid column, in the default order.  It must pass ascent_is_possible(). */
extern Scatter *scatter_begin(Relation index);

/* Add a tuple's entry, or return false if it is one for nbtree to insert or refuse. */
extern bool scatter_insert(const Scatter *scatter, const SluiceBatch *batch, const Tuples *tuples, int tuple);

#endif /* SLUICE_BTREE_H */
