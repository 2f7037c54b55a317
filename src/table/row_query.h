/*
 * row_query.h
 *	  A statement that takes its rows from memory.
 */
#ifndef SLUICE_TABLE_ROW_QUERY_H
#define SLUICE_TABLE_ROW_QUERY_H

#include "table/row_sql.h"
#include "table/rows.h"

typedef struct RowQuery RowQuery;

/* Plan it for the supplied columns and start it, but run nothing.  Returns the PlannedStmts. */
extern List *row_query_rehearse(const Target *target, RowAction action);

/* It lasts as long as the current memory context. */
extern RowQuery *row_query_create(const Target *target, RowAction action);

/*
 * Run it on the given columns of the rows that are chosen, or raise an error.
 * Where a row lacks a value, an insert gives the default and an update keeps the old one.
 * The rows whose numbers it returns are no longer chosen afterwards.  The
 * result is how many fewer rows it processed than it was given.
 */
extern int row_query_execute(RowQuery *query, const Bitmapset *columns, const TableRows *rows, bool *chosen);

#endif /* SLUICE_TABLE_ROW_QUERY_H */
