/*
 * query_nulls.h
 *	  Make a query over a node's inputs tell which of its NULLs are absent values.
 */
#ifndef SLUICE_QUERY_NULLS_H
#define SLUICE_QUERY_NULLS_H

#include "expr/input_tables.h"

/*
 * Call this once the tables are full.  Returns a number for each result
 * column: 0 if its NULLs are all given ones, -1 if their kind is unsure, or else
 * the number of a column, which this adds to the query, that has their NullKind.
 */
extern int *query_trace_nulls(const InputTables *tables, Query *query);

#endif /* SLUICE_QUERY_NULLS_H */
