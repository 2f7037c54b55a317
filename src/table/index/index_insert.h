/*
 * index_insert.h
 *	  Add the index entries of tuples that are already in the heap.
 */
#ifndef SLUICE_INDEX_INSERT_H
#define SLUICE_INDEX_INSERT_H

#include "nodes/execnodes.h"

#include "table/index/leaf_map.h"
#include "table/target.h"
#include "table/write/heap_tuples.h"

/* A table's indexes, open in an executor state that holds all their memory. */
typedef struct OpenIndexes
{
	EState *estate;
	ResultRelInfo *result;
	TupleTableSlot *slot; /* for rows_point_slot() */
} OpenIndexes;

/* What the direct writer needs to know about a table's indexes. */
typedef struct IndexTraits
{
	bool exist;
	bool may_refuse; /* one could refuse a row, for its key, its size or an expression */
	bool want_lock;	 /* indexes_insert() might be faster with other writers locked out */
} IndexTraits;

/* How far the indexing of some tuples has got.  It outlasts an error. */
typedef struct IndexProgress
{
	MemoryContext memory;
	LeafMaps *maps; /* or NULL, if the writer keeps none */
	int next;		/* the first tuple that is not yet in every index */
	List *staged;	/* of StagedEntries, which will go in later */
	List *appends;	/* of BTreeAppend */
} IndexProgress;

extern OpenIndexes indexes_open(const Target *target, bool for_probes);
extern void indexes_close(OpenIndexes *indexes);
extern IndexTraits indexes_inspect(const Target *target);
extern void indexes_insert(const Target *target, const TableRows *rows, const Tuples *tuples, bool has_share_lock,
						   IndexProgress *progress);

#endif /* SLUICE_INDEX_INSERT_H */
