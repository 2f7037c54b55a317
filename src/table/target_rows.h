/*
 * target_rows.h
 *	  A batch of records in the shape of a table, with the fate of each.
 *
 * The rows go through a series of steps.  A step refuses a row by setting its
 * error, and passes over the rows that an earlier step refused.  Steps run in
 * a memory context that lasts as long as the rows.
 */
#ifndef SLUICE_TARGET_ROWS_H
#define SLUICE_TARGET_ROWS_H

#include "executor/tuptable.h"

#include "core/batch.h"

typedef struct TableRows
{
	SluiceBatch batch;		  /* a value for every column of the table */
	const Bitmapset *lacking; /* the columns in which some row has an absent value */
	bool is_cycle;			  /* they refer to each other, and need one statement */
	bool keys_differ;		  /* it is known that no two have the same key */
	SluiceError **errors;	  /* for each row: why it is refused, or NULL */
	const bool *deletes;	  /* for each row: is it a delete?  NULL if none is */
	SluiceOrigin *blame;	  /* where a step notes the row that it works on */
} TableRows;

/* One row's share of a step.  It refuses the row by returning or raising an error. */
typedef SluiceError *(*RowStep)(void *arg, TableRows *rows, int row);

/*
 * Take each row that is not yet refused through a step that may raise errors.
 * The step may see a row more than once; guard_rows() says when.
 */
extern void rows_guard(TableRows *rows, RowStep step, void *arg, bool writes);

/* The same for a step that changes values.  The rows get new arrays, since theirs may be the incoming ones. */
extern void rows_change(TableRows *rows, RowStep step, void *arg, bool writes);

/* A view of some rows; errors set in it show in the whole. */
static inline TableRows
rows_slice(const TableRows *rows, int first, int count)
{
	TableRows slice = *rows;

	slice.batch = batch_slice(&rows->batch, first, count);
	slice.errors += first;
	if (slice.deletes != NULL)
		slice.deletes += first;
	return slice;
}

/* Make a virtual slot, which is never cleared, show a row without copying it. */
static inline void
rows_point_slot(TupleTableSlot *slot, const SluiceBatch *batch, int row)
{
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
