/*
 * direct_writer.h
 *	  Store rows in a heap, screening their keys first where that pays.
 */
#ifndef SLUICE_DIRECT_WRITER_H
#define SLUICE_DIRECT_WRITER_H

#include "table/target.h"
#include "table/target_rows.h"

/* MERGED heap.h: Store validated rows in a heap and its indexes. */

typedef struct HeapStore HeapStore;

/* It keeps a buffer pinned: use and close it under one resource owner. */
extern HeapStore *heap_store_open(const Target *target);
extern void heap_store_close(HeapStore *store);

/* Would logical decoding send a row that an index refuses? */
extern bool heap_store_is_decoded(const HeapStore *store);

/*
 * A row can still be refused here, for its size or by an index, unless the
 * caller has made sure that the "indexes_agree".
 */
extern void heap_store_rows(HeapStore *store, TableRows *rows, bool indexes_agree);

typedef struct RowStore RowStore;

/* It holds pins and open indexes: use and close it under one resource owner. */
extern RowStore *row_store_open(const Target *target);
extern void row_store_close(RowStore *store);

/* Afterwards each row is in the table and its indexes, or has an error. */
extern void row_store_write(RowStore *store, TableRows *rows);

#endif /* SLUICE_DIRECT_WRITER_H */
