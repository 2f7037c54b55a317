/*
 * spill.h
 *	  An array of bytes and a sort of rows, which both spill to temporary files.
 */
#ifndef SLUICE_SPILL_H
#define SLUICE_SPILL_H

#include "core/batch.h"

typedef struct SpillArray SpillArray;

extern SpillArray *spill_array_create(Size budget);
extern void spill_array_destroy(SpillArray *array);
extern void spill_array_read(SpillArray *array, int64 offset, void *data, Size size);
extern void spill_array_write(SpillArray *array, int64 offset, void *data, Size size);

typedef struct RowSorter RowSorter;

typedef struct SortedRow
{
	int64 key;
	int64 tiebreak;
	int descriptor; /* the number with which it was put */
	PackedBatch *row;
} SortedRow;

extern RowSorter *row_sorter_create(const TupleDesc *descriptors, int ndescriptors, Size budget, MemoryContext parent);
extern void row_sorter_destroy(RowSorter *sorter);
extern void row_sorter_put(RowSorter *sorter, int64 key, int64 tiebreak, int descriptor, const SluiceBatch *row);
extern void row_sorter_sort(RowSorter *sorter);
extern bool row_sorter_has(const RowSorter *sorter, int64 max_key);
extern SortedRow row_sorter_take(RowSorter *sorter);

#endif /* SLUICE_SPILL_H */
