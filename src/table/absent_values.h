/*
 * absent_values.h
 *	  Find the values that rows lack, and the statements that can write such rows.
 */
#ifndef SLUICE_TABLE_ABSENT_VALUES_H
#define SLUICE_TABLE_ABSENT_VALUES_H

#include "table/rows.h"
#include "table/target.h"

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

#endif /* SLUICE_TABLE_ABSENT_VALUES_H */
