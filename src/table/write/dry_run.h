/*
 * dry_run.h
 *	  Raise the errors of a statement without running it, and return its plans.
 */
#ifndef SLUICE_DRY_RUN_H
#define SLUICE_DRY_RUN_H

#include "nodes/pg_list.h"
#include "utils/queryenvironment.h"

extern List *dry_run(const char *sql, EphemeralNamedRelation rows);

#endif /* SLUICE_DRY_RUN_H */
