/*
 * capture_buffer.h
 *	  Keep all, the first, the last or a sample of a stream of records.
 *
 * Each record's origin has its position on the edge as its record_no.
 */
#ifndef SLUICE_CAPTURE_BUFFER_H
#define SLUICE_CAPTURE_BUFFER_H

#include "graph/edges.h"
#include "sluice/operator.h"

/* MERGED pile.h: Copies of batches, of any columns, that are read back only at the end.
 *
 * Unlike a queue's, its rows name their columns and source themselves, so they
 * can outlive the nodes that they came from.  A pile belongs to the memory
 * context and resource owner that are current when it is made. */

typedef struct Pile Pile;

/* Rows from one source. */
typedef struct Sheaf
{
	TupleDesc columns;	/* not copied */
	const char *source; /* or NULL */
	SluiceBatch batch;
} Sheaf;

typedef void (*SheafVisitor)(const Sheaf *sheaf, void *arg);

/* Past the budget, it uses a temporary file. */
extern Pile *pile_create(Size budget);
extern void pile_add(Pile *pile, const Sheaf *sheaf);
extern int64 pile_rows(const Pile *pile);

/* Has an error, such as a full disk, left half a page in it?  Then it can only be cleared. */
extern bool pile_is_torn(const Pile *pile);

/* Oldest first, each in a memory context that is then reset.  Afterwards, add only once it is cleared. */
extern void pile_visit(Pile *pile, SheafVisitor visit, void *arg);
extern void pile_clear(Pile *pile);

typedef struct Keeper Keeper;

/* It belongs to the current memory context and resource owner. */
extern Keeper *keeper_create(const DebugSettings *settings, Size budget);

/* Will it refuse every further record? */
extern bool keeper_is_full(const Keeper *keeper);
extern bool keeper_is_torn(const Keeper *keeper);
extern void keeper_offer(Keeper *keeper, const Sheaf *sheaf);

/* Visit the chosen records, in order, once. */
extern void keeper_finish(Keeper *keeper, SheafVisitor visit, void *arg);

/* Close its temporary files, which leaves it as new. */
extern void keeper_release(Keeper *keeper);

#endif /* SLUICE_CAPTURE_BUFFER_H */
