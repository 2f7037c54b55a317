/*
 * pending_entries.h
 *	  Hold back the entries of B-trees that are not unique, to insert them in key order.
 */
#ifndef SLUICE_PENDING_ENTRIES_H
#define SLUICE_PENDING_ENTRIES_H

#include "access/itup.h"

#include "table/target.h"
#include "table/write/heap_tuples.h"

typedef struct PendingEntries PendingEntries;

/* One index's entries for some tuples that are about to be stored. */
typedef struct StagedEntries
{
	Oid index;
	bool *is_staged;	 /* for each tuple; if it is not, the executor must index it */
	IndexTuple *entries; /* for each that is: its entry, or NULL if a partial index leaves it out */
} StagedEntries;

extern PendingEntries *pending_entries_open(const Target *target, Size budget);
extern List *pending_entries_stage(PendingEntries *pending, const TableRows *rows, const Tuples *tuples);
extern void pending_entries_add(PendingEntries *pending, List *staged, const TableRows *rows, const Tuples *tuples);
extern void pending_entries_close(PendingEntries *pending);

#endif /* SLUICE_PENDING_ENTRIES_H */
