/*
 * ascending.h
 *	  Index runs of tuples whose keys ascend, a page at a time.
 */
#ifndef SLUICE_TABLE_ASCENDING_H
#define SLUICE_TABLE_ASCENDING_H

#include "nodes/execnodes.h"

#include "table/tuples.h"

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

#endif /* SLUICE_TABLE_ASCENDING_H */
