/*
 * call_rows.h
 *	  Call a function, and hold the rows that it gives until they are known to stand.
 */
#ifndef SLUICE_CALL_ROWS_H
#define SLUICE_CALL_ROWS_H

#include "operators/transform/call_signature.h"

typedef struct CallRows CallRows;

/* "input" has the columns of the records, or is NULL if the function takes none. */
extern CallRows *call_rows_create(SluiceNode *node, const Callee *callee, TupleDesc input);

/* Forget all rows, and whatever an error has left behind.  Call it outside any guard, before and after the rest. */
extern void call_rows_reset(CallRows *rows);

/* Call the function for a row of the batch, or for none.  Returns whether it gave any rows. */
extern bool call_rows_add(CallRows *rows, const SluiceBatch *batch, int record);

/* Enough are held that they should be emitted before any more are added. */
extern bool call_rows_are_many(const CallRows *rows);

/* Emit the rows of the records before "end", with their origins. */
extern void call_rows_emit(CallRows *rows, const SluiceOrigin *origins, int end);

#endif /* SLUICE_CALL_ROWS_H */
