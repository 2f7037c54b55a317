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

extern TupleDesc columns_parse(const char *definition);
extern TupleDesc columns_of_table(const RangeVar *table);
extern TupleDesc columns_copy(TupleDesc descriptor);
extern int columns_find(TupleDesc columns, const char *name);
extern void columns_require(TupleDesc columns, const char *name);
extern List *columns_names(TupleDesc columns);
extern char *columns_format(TupleDesc columns);

static inline const char *
column_name(TupleDesc columns, int column)
{
	return NameStr(TupleDescAttr(columns, column)->attname);
}

#endif /* SLUICE_COLUMNS_H */
