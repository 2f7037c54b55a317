/*
 * row_sql.h
 *	  The text of the statements that carry out a target's mode.
 */
#ifndef SLUICE_TABLE_ROW_SQL_H
#define SLUICE_TABLE_ROW_SQL_H

#include "table/target.h"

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

#endif /* SLUICE_TABLE_ROW_SQL_H */
