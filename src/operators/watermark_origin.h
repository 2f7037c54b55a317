/*
 * watermark_origin.h
 *	  Follow a result column of a local query to the table column that it comes from.
 */
#ifndef SLUICE_OPERATORS_WATERMARK_ORIGIN_H
#define SLUICE_OPERATORS_WATERMARK_ORIGIN_H

#include "nodes/parsenodes.h"

typedef struct ColumnOrigin
{
	Oid table; /* InvalidOid for a computed column */
	AttrNumber column;
	bool sole; /* there is such a table, and it is not just the first of a UNION */
} ColumnOrigin;

/* The query must have been rewritten, so that views have become subqueries. */
extern ColumnOrigin origin_of_column(Query *query, AttrNumber column);

#endif /* SLUICE_OPERATORS_WATERMARK_ORIGIN_H */
