/*
 * target_rows.h
 *	  A batch of records with a table's columns, and the outcome of each.
 */
#ifndef SLUICE_TARGET_ROWS_H
#define SLUICE_TARGET_ROWS_H

#include "executor/tuptable.h"

#include "core/batch.h"

#define NO_ROW (-1)

/*
 * The rows go through a series of steps.  A step refuses a row by setting its error, and skips the
 * rows that have one already.  Steps run in a memory context that lasts as long as the rows.
 */
typedef struct TableRows
{
	SluiceBatch batch;				 /* a value for every column of the table */
	const Bitmapset *absent_columns; /* the columns in which some row has an absent value */
	bool is_cycle;					 /* they refer to each other, and need one statement */
	bool keys_differ;				 /* it is known that no two have the same key */
	SluiceError **errors;			 /* for each row: why it is refused, or NULL */
	const bool *deletes;			 /* for each row: is it a delete?  NULL if none is */
	SluiceOrigin *error_origin; /* a step notes its current row here, for the context of an error that ends the run */
} TableRows;

/* A step's work on one row.  It refuses the row by returning or raising an error. */
typedef SluiceError *(*RowStep)(void *arg, TableRows *rows, int row);

extern void rows_guard(TableRows *rows, RowStep step, void *arg, bool writes);
extern void rows_change(TableRows *rows, RowStep step, void *arg, bool writes);

/* Return a view of some rows.  Errors that are set in it show in the whole. */
static inline TableRows
rows_slice(const TableRows *rows, int first, int count)
{
	TableRows slice = *rows;

	Assert(first >= 0 && count >= 0 && first + count <= rows->batch.nrows);
	slice.batch = batch_slice(&rows->batch, first, count);
	slice.errors += first;
	if (slice.deletes != NULL)
		slice.deletes += first;
	return slice;
}

/* Make a slot from target_make_slot() show a row, without copying it.  The slot must never be cleared. */
static inline void
rows_point_slot(TupleTableSlot *slot, const SluiceBatch *batch, int row)
{
	Assert(TTS_IS_VIRTUAL(slot) && slot->tts_nvalid == batch->ncolumns);
	slot->tts_values = sluice_row_values(batch, row);
	slot->tts_isnull = sluice_row_nulls(batch, row);
}

static inline bool
rows_deletes(const TableRows *rows, int row)
{
	return rows->deletes != NULL && rows->deletes[row];
}

/* Does the row's record lack this value, so that the column keeps its old one or takes its default? */
static inline bool
rows_value_is_absent(const TableRows *rows, int row, int column)
{
	return sluice_row_nulls(&rows->batch, row)[column] && sluice_row_values(&rows->batch, row)[column] == SLUICE_ABSENT;
}

#endif /* SLUICE_TARGET_ROWS_H */
