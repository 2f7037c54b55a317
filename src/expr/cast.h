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

extern RecordCast *cast_create(TupleDesc from, TupleDesc to);
extern Expr *cast_expression(TupleDesc columns, int source, Form_pg_attribute to);
extern void cast_begin(RecordCast *cast, SluiceNode *node);
extern SluiceBatch *cast_batch(RecordCast *cast, const SluiceBatch *batch, SluiceError **errors);

#endif /* SLUICE_CAST_H */
