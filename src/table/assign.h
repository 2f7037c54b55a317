/*
 * assign.h
 *	  Turn incoming records into rows of a table: its order and its types.
 */
#ifndef SLUICE_ASSIGN_H
#define SLUICE_ASSIGN_H

#include "table/target.h"
#include "table/target_rows.h"

/* MERGED absent_values.h: Find the values that rows lack, and the statements that can write such rows. */

/* Set rows->lacking.  Raises an error for a NULL that may or may not be absent, where that matters. */
extern void absent_values_find(const Target *target, TableRows *rows);

/* Refuse the rows that lack a part of the key which the table cannot derive. */
extern void absent_values_check_keys(const Target *target, TableRows *rows);

/*
 * Take as many rows, from "first" on, as the same statements can write.  *columns
 * gets the columns to name in those, and the result's "lacking" those among them
 * that only some of the rows have.
 */
extern TableRows absent_values_take_rows(const Target *target, const TableRows *rows, int first, Bitmapset **columns);

/* Do two rows lack the same of these columns? */
extern bool absent_values_agree(const TableRows *rows, int row, int other, const Bitmapset *columns);

/* Is setting a supplied column to its own value the same as not setting it? */
extern bool absent_values_can_keep(const Target *target);

typedef struct Assignment Assignment;

/* Fails if a field has no assignment cast to its column. */
extern Assignment *assignment_create(const Target *target);

/*
 * Columns that are not supplied come out NULL.  A row is refused if a cast fails
 * or it lacks its key.  The last two arguments are as in TableRows.
 */
extern TableRows *assign_rows(Assignment *assignment, const SluiceBatch *batch, const bool *deletes,
							  SluiceOrigin *blame);

#endif /* SLUICE_ASSIGN_H */
