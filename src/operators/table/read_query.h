/*
 * read_query.h
 *	  The life cycle of a node that reads a local query, with or without a watermark.
 */
#ifndef SLUICE_READ_QUERY_H
#define SLUICE_READ_QUERY_H

#include "operators/watermark/watermark.h"

/* The clauses of the node's query, each already checked. */
typedef struct WatermarkSelect
{
	const char *select;
	const char *from;
	const char *where;	  /* or NULL */
	const char *order_by; /* or NULL */
	Oid table;			  /* if that is what "from" names */
} WatermarkSelect;

extern char *watermark_select_sql(const WatermarkSelect *clauses);

/* "resolve" is the node's own, which sets its columns and then calls watermark_query_resolve(). */
extern void watermark_query_lock(SluiceNode *node, void (*resolve)(SluiceNode *node));
extern void watermark_query_resolve(SluiceNode *node, const WatermarkSelect *select);

/* "sql" is what to run if the node has no watermark. */
extern void watermark_query_begin(SluiceNode *node, const char *sql, const char *source_name);
extern SluiceProgress watermark_query_produce(SluiceNode *node);
extern void watermark_query_end(SluiceNode *node, SluiceOutcome outcome);

#endif /* SLUICE_READ_QUERY_H */
