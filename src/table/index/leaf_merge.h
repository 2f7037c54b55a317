/*
 * leaf_merge.h
 *	  Insert sorted entries into a B-tree, leaf by leaf.
 */
#ifndef SLUICE_LEAF_MERGE_H
#define SLUICE_LEAF_MERGE_H

#include "table/index/entry_sort.h"

extern bool leaf_merge_is_possible(Relation index);
extern void leaf_merge(Relation index, Relation heap, const SortedEntry *entries, Size count);

#endif /* SLUICE_LEAF_MERGE_H */
