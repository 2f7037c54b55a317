/*
 * spill.h
 *	  Sort rows by two numbers, in temporary files if need be.
 */
#ifndef SLUICE_SPILL_H
#define SLUICE_SPILL_H

#include "core/batch.h"

/* MERGED scratch.h: An array of bytes without end: its front in memory, the rest in a temporary file. */

typedef struct Scratch Scratch;

/* It belongs to the current memory context and resource owner. */
extern Scratch *scratch_create(Size budget);
extern void scratch_destroy(Scratch *scratch);

/* Bytes that were never written read as zero. */
extern void scratch_read(Scratch *scratch, int64 offset, void *data, Size size);
extern void scratch_write(Scratch *scratch, int64 offset, void *data, Size size);

typedef struct RowSorter RowSorter;

typedef struct SortedRow
{
	int64 key;
	int64 tiebreak;
	int shape;
	PackedBatch *row;
} SortedRow;

/* Rows may differ in their columns: each names its entry in "shapes". */
extern RowSorter *row_sorter_create(const TupleDesc *shapes, int nshapes, Size budget, MemoryContext parent);
extern void row_sorter_destroy(RowSorter *sorter);

/* Add a copy of a batch of one row. */
extern void row_sorter_put(RowSorter *sorter, int64 key, int64 tiebreak, int shape, const SluiceBatch *row);
extern void row_sorter_sort(RowSorter *sorter);

/* Is there a next row, and is its key at most this? */
extern bool row_sorter_has(const RowSorter *sorter, int64 max_key);

/* Take that row, into the current memory context. */
extern SortedRow row_sorter_take(RowSorter *sorter);

#endif /* SLUICE_SPILL_H */
