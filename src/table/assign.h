/*
 * assign.h
 *	  Turn incoming records into rows of a table: its order of columns and its types.
 */
#ifndef SLUICE_ASSIGN_H
#define SLUICE_ASSIGN_H

#include "table/target.h"
#include "table/target_rows.h"

typedef struct Assignment Assignment;

extern Assignment *assignment_create(const Target *target);
extern TableRows *assign_rows(Assignment *assignment, const SluiceBatch *batch, const bool *deletes,
							  SluiceOrigin *error_origin);

#endif /* SLUICE_ASSIGN_H */
