/*
 * update_checks.h
 *	  Tell, without writing it, whether a table would take a change to a row.
 */
#ifndef SLUICE_TABLE_UPDATE_CHECKS_H
#define SLUICE_TABLE_UPDATE_CHECKS_H

#include "table/rows.h"
#include "table/target.h"

typedef struct UpdateChecks UpdateChecks;

/* NULL if each change must really be made, because something like a trigger would see it. */
extern UpdateChecks *update_checks_create(const Target *target);

/*
 * Give an error to each row, other than a delete, whose values may be refused.
 * "always" holds the columns that all these rows bring.
 *
 * Returns the columns whose values only the table can judge.  A row without an
 * error is a good update if it leaves those as they are.
 */
extern Bitmapset *update_checks_screen(UpdateChecks *checks, TableRows *rows, const Bitmapset *always);

/*
 * After the screening, returns those of the untested columns that only unique
 * indexes read.  A row may change them if neither its values nor the old ones
 * are "contested" by another key.  "previous" links the rows of each key.
 */
extern Bitmapset *update_checks_find_contested(UpdateChecks *checks, const TableRows *rows, const int *previous,
											   bool *contested);

/* Does a row that is inserted and deleted again make no difference to anything else? */
extern bool update_checks_rows_are_independent(const UpdateChecks *checks);

#endif /* SLUICE_TABLE_UPDATE_CHECKS_H */
