/*
 * index_insert.h
 *	  Add the index entries of tuples that are already in the heap.
 */
#ifndef SLUICE_INDEX_INSERT_H
#define SLUICE_INDEX_INSERT_H

#include "nodes/execnodes.h"

#include "table/target.h"
#include "table/write/heap_tuples.h"

/* A table's indexes, open in an executor state that holds all their memory. */
typedef struct OpenIndexes
{
	EState *estate;
	ResultRelInfo *result;
	TupleTableSlot *slot; /* for rows_point_slot() */
} OpenIndexes;

/* Close them in the subtransaction that opened them.  Probes need "for_probes". */
extern OpenIndexes indexes_open(const Target *target, bool for_probes);
extern void indexes_close(OpenIndexes *indexes);

/* How far the indexing of some tuples has got.  It outlasts an error. */
typedef struct IndexProgress
{
	MemoryContext memory;
	int next;
	List *ascents;
} IndexProgress;

/*
 * Index the tuples from progress->next on.  If an index raises an error, that
 * is the tuple that it refused.  "is_alone" says that the caller has locked out
 * all other writers until these tuples are done.
 */
extern void indexes_insert(const Target *target, const TableRows *rows, const Tuples *tuples, bool is_alone,
						   IndexProgress *progress);

/* Might indexes_insert() be faster with other writers locked out? */
extern bool indexes_want_lock(const Target *target);

/* Could any index refuse a row, for its key, its size or an expression? */
extern bool indexes_may_refuse(const Target *target);

#endif /* SLUICE_INDEX_INSERT_H */
