/*
 * discard.h
 *	  Give up open rejects, and record who did so.
 */
#ifndef SLUICE_CATALOG_DISCARD_H
#define SLUICE_CATALOG_DISCARD_H

#include "catalog/runs.h"

/*
 * Delete the open rejects of a run from runs_fetch() that pass a filter, and
 * return how many.  The filter and the reason may be NULL.
 */
extern int64 discard_rejects(const RunRecord *run, const char *filter, const char *reason);

#endif /* SLUICE_CATALOG_DISCARD_H */
