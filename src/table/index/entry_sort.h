/*
 * entry_sort.h
 *	  Sort B-tree entries in memory, into the order of their index.
 */
#ifndef SLUICE_ENTRY_SORT_H
#define SLUICE_ENTRY_SORT_H

#include "access/itup.h"
#include "utils/rel.h"

typedef struct SortedEntry
{
	IndexTuple entry;
	uint64 key; /* the sort's own: the value that it is comparing */
} SortedEntry;

extern void entries_sort(Relation index, SortedEntry *entries, Size count);

#endif /* SLUICE_ENTRY_SORT_H */
