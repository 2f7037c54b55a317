/*
 * unique_values.h
 *	  Find the records whose values in a unique index no other row wants or has.
 */
#ifndef SLUICE_TABLE_UNIQUE_VALUES_H
#define SLUICE_TABLE_UNIQUE_VALUES_H

#include "table/rows.h"
#include "table/target.h"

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

#endif /* SLUICE_TABLE_UNIQUE_VALUES_H */
