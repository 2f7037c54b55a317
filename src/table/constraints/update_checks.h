/*
 * update_checks.h
 *	  Tell, without writing it, whether a table would take a change to a row.
 */
#ifndef SLUICE_UPDATE_CHECKS_H
#define SLUICE_UPDATE_CHECKS_H

#include "utils/rel.h"

#include "table/target.h"
#include "table/target_rows.h"

/* MERGED timestamp_trigger.h: Recognize a trigger that only sets columns to the current time. */

/* The attribute numbers of the columns that it sets in every row, or NIL if it may do anything else. */
extern List *timestamp_trigger_columns(Relation relation, const Trigger *trigger);

/* MERGED unique_values.h: Find the records whose values in a unique index no other row wants or has. */

typedef struct UniqueValues UniqueValues;

/* For a unique index of the target itself.  NULL if only writing a change can show that the index takes it. */
extern UniqueValues *unique_values_create(const Target *target, Relation index);

/* Do these rows show every value that they would give the index? */
extern bool unique_values_are_given(const UniqueValues *values, const TableRows *rows);

/*
 * Set "contested" for each row whose value another key has, in the table or
 * among the rows.  "previous" links the rows of each key.
 */
extern void unique_values_find_contested(UniqueValues *values, const TableRows *rows, const int *previous,
										 bool *contested);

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

#endif /* SLUICE_UPDATE_CHECKS_H */
