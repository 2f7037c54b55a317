/*
 * columns.h
 *	  Describe the columns that travel along an edge.
 *
 * These descriptors have no dropped columns and no constraints.
 */
#ifndef SLUICE_COLUMNS_H
#define SLUICE_COLUMNS_H

#include "access/tupdesc.h"
#include "nodes/primnodes.h"

/* From a list as CREATE TABLE takes it, "id int, name text", and nothing more. */
extern TupleDesc columns_parse(const char *definition);

/* The columns of a table or row type that can be given a value. */
extern TupleDesc columns_of_table(const RangeVar *table);

/* The columns of any descriptor, less the dropped ones. */
extern TupleDesc columns_copy(TupleDesc descriptor);

/* The position of a column, from 0, or -1. */
extern int columns_find(TupleDesc columns, const char *name);

/* Raise an error, with the nearest spelling, unless there is one of that name. */
extern void columns_require(TupleDesc columns, const char *name);

/* The names, as a list of C strings. */
extern List *columns_names(TupleDesc columns);

/* The reverse of columns_parse(). */
extern char *columns_format(TupleDesc columns);

static inline const char *
column_name(TupleDesc columns, int column)
{
	return NameStr(TupleDescAttr(columns, column)->attname);
}

#endif /* SLUICE_COLUMNS_H */
