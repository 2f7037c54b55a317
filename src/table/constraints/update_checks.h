/*
 * update_checks.h
 *	  Tell, without writing it, whether a table would take a change to a row.
 */
#ifndef SLUICE_UPDATE_CHECKS_H
#define SLUICE_UPDATE_CHECKS_H

#include "table/target.h"
#include "table/target_rows.h"

typedef struct UpdateChecks UpdateChecks;

extern UpdateChecks *update_checks_create(const Target *target);
extern bool update_checks_rows_are_independent(const UpdateChecks *checks);
extern Bitmapset *update_checks_predict(UpdateChecks *checks, TableRows *rows, const Bitmapset *always);
extern Bitmapset *update_checks_find_conflicts(UpdateChecks *checks, const TableRows *rows, const int *previous,
											   bool *conflicting);

#endif /* SLUICE_UPDATE_CHECKS_H */
