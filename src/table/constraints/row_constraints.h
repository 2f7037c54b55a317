/*
 * row_constraints.h
 *	  Test complete rows against a table's NOT NULL, CHECK and partition constraints.
 */
#ifndef SLUICE_ROW_CONSTRAINTS_H
#define SLUICE_ROW_CONSTRAINTS_H

#include "table/target.h"
#include "table/target_rows.h"

typedef struct Constraints Constraints;

extern Constraints *constraints_create(const Target *target);

/* Only those that can be judged before defaults are filled in. */
extern Constraints *constraints_create_for_supplied(const Target *target);

extern void constraints_validate(Constraints *constraints, TableRows *rows);

/* The error for a row that lies outside a partition. */
extern SluiceError *constraints_bounds_violation(Relation partition);

#endif /* SLUICE_ROW_CONSTRAINTS_H */
