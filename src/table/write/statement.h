/*
 * statement.h
 *	  Apply rows to a table through SQL, as its mode says.
 */
#ifndef SLUICE_STATEMENT_H
#define SLUICE_STATEMENT_H

#include "table/target.h"
#include "table/target_rows.h"

/* MERGED row_sql.h: The text of the statements that carry out a target's mode. */

/* What the statements call the incoming rows, the column that numbers them, and the array that tells which values each lacks. */
#define ROWS_NAME "sluice_rows"
#define ROW_NUMBER_NAME "sluice row number"
#define ROW_LACKS_NAME "sluice row lacks"

typedef enum RowAction
{
	ROW_INSERT, /* with ON CONFLICT where the mode and the key allow */
	ROW_UPDATE, /* these two return the number of each row that they reach, */
	ROW_DELETE, /* unless the target has rules */
	ROW_FIND,	/* returns the number of each row whose key exists */
} RowAction;

#define ROW_ACTIONS (ROW_FIND + 1)

/*
 * "lacking" has those of the columns that some rows lack.  For the default of
 * such a column an INSERT has a parameter, whose number is its attribute's.
 */
extern char *row_sql(const Target *target, RowAction action, const Bitmapset *columns, const Bitmapset *lacking);

/* MERGED row_query.h: A statement that takes its rows from memory. */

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

typedef struct Statement Statement;

/*
 * Plan the mode's statements and start them, but run nothing.  This raises what
 * is wrong with the target or the role's privileges, behind views and rules
 * too.  Returns the PlannedStmts.
 */
extern List *statement_rehearse(const Target *target);

/* It lasts as long as the current memory context. */
extern Statement *statement_create(const Target *target);

/*
 * Apply the given columns of the rows that are not refused, or raise an error.
 * A row that finds no key to update or delete is refused.  Returns how many were
 * skipped, or kept from the table by a trigger or rule.
 */
extern int statement_execute(Statement *statement, const Bitmapset *columns, const TableRows *rows);

#endif /* SLUICE_STATEMENT_H */
