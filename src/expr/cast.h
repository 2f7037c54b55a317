/*
 * cast.h
 *	  Fit records to other columns than their own.
 *
 * Columns match by name if all the wanted names are there, else by position.
 */
#ifndef SLUICE_CAST_H
#define SLUICE_CAST_H

#include "sluice/operator.h"

typedef struct RecordCast RecordCast;

/* Raises an error if the columns cannot fit; NULL if the records fit as they are. */
extern RecordCast *cast_create(TupleDesc from, TupleDesc to);

/* The cast of one column, as a Var of the first input; NULL if it fits as it is. */
extern Expr *cast_expression(TupleDesc columns, int source, Form_pg_attribute to);

/* Check privileges and prepare to run; the node is the one that gets the records. */
extern void cast_begin(RecordCast *cast, SluiceNode *node);

/*
 * A value that cannot be cast becomes NULL, and errors[row] is the first such
 * of its row.  The result is in the current memory context, or the batch's.
 */
extern SluiceBatch *cast_batch(RecordCast *cast, const SluiceBatch *batch, SluiceError **errors);

#endif /* SLUICE_CAST_H */
