/*
 * statement.h
 *	  Apply rows to a table through SQL, as its mode says.
 */
#ifndef SLUICE_STATEMENT_H
#define SLUICE_STATEMENT_H

#include "table/target.h"
#include "table/target_rows.h"

typedef enum RowAction
{
	ROW_INSERT, /* has ON CONFLICT where the mode and the key allow */
	ROW_UPDATE, /* these two return the number of each row that they reach, */
	ROW_DELETE, /* unless the target has rules */
	ROW_FIND,	/* returns the number of each row whose key exists */
} RowAction;

/* A RowQuery is one SQL statement that reads rows from memory.  A Statement carries out a whole mode with them. */
typedef struct RowQuery RowQuery;
typedef struct Statement Statement;

extern RowQuery *row_query_create(const Target *target, RowAction action);
extern int row_query_execute(RowQuery *query, const Bitmapset *columns, const TableRows *rows, bool *chosen);

extern List *statement_dry_run(const Target *target);
extern Statement *statement_create(const Target *target, List *plans);
extern int statement_execute(Statement *statement, const TableRows *rows);

#endif /* SLUICE_STATEMENT_H */
