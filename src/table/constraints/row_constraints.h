/*
 * row_constraints.h
 *	  Test complete rows against a table's NOT NULL, CHECK and partition constraints.
 */
#ifndef SLUICE_ROW_CONSTRAINTS_H
#define SLUICE_ROW_CONSTRAINTS_H

#include "table/target.h"
#include "table/target_rows.h"

typedef struct Constraints Constraints;

extern Constraints *constraints_create(const Target *target, bool only_supplied);
extern void constraints_validate(Constraints *constraints, TableRows *rows);
extern SluiceError *constraints_bounds_violation(Relation partition);

#endif /* SLUICE_ROW_CONSTRAINTS_H */
