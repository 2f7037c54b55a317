/*
 * precompress.h
 *	  Compress long values before they reach their table, just as TOAST would.
 */
#ifndef SLUICE_PRECOMPRESS_H
#define SLUICE_PRECOMPRESS_H

#include "sluice/operator.h"

/* It holds no pointer, so it can be copied to another process. */
typedef struct Precompression Precompression;

extern Size precompression_size(int ncolumns);
extern Precompression *precompression_plan(Oid table, TupleDesc columns);
extern void precompress_rows(const Precompression *plan, SluiceBatch *rows, const bool *skipped);

#endif /* SLUICE_PRECOMPRESS_H */
