/*
 * assign.h
 *	  Turn incoming records into rows of a table: its order and its types.
 */
#ifndef SLUICE_TABLE_ASSIGN_H
#define SLUICE_TABLE_ASSIGN_H

#include "table/rows.h"
#include "table/target.h"

typedef struct Assignment Assignment;

/* Fails if a field has no assignment cast to its column. */
extern Assignment *assignment_create(const Target *target);

/*
 * Columns that are not supplied come out NULL.  A row is refused if a cast fails
 * or it lacks its key.  The last two arguments are as in TableRows.
 */
extern TableRows *assign_rows(Assignment *assignment, const SluiceBatch *batch, const bool *deletes,
							  SluiceOrigin *blame);

#endif /* SLUICE_TABLE_ASSIGN_H */
