/*
 * debug_records.h
 *	  The rows of sluice.debug, and the edges that they come from.
 */
#ifndef SLUICE_DEBUG_RECORDS_H
#define SLUICE_DEBUG_RECORDS_H

#include "catalog/spool.h"
#include "sluice/operator.h"

/* The columns of sluice.view_data(). */
typedef enum DebugColumn
{
	DEBUG_SEQ,
	DEBUG_SOURCE,
	DEBUG_LINE,
	DEBUG_RECORD,
} DebugColumn;

typedef struct DebugEdge
{
	int64 run_id;
	const char *name;
	const char *columns; /* for columns_parse(); empty if the run never got that far */
} DebugEdge;

extern void debug_edges_store(int64 run_id, const char *edge, List *names, List *layouts);
extern List *debug_edges_fetch(const char *name, const int64 *run_id);
extern void debug_records_add(Spool *spool, int64 run_id, const char *edge, const char *source,
							  const SluiceBatch *records);
extern SluiceBatch *debug_records_fetch(const DebugEdge *edge, int64 after_seq, int limit);

#endif /* SLUICE_DEBUG_RECORDS_H */
