/*
 * open_rejects.h
 *	  Give up open rejects, and record who did so.
 */
#ifndef SLUICE_OPEN_REJECTS_H
#define SLUICE_OPEN_REJECTS_H

#include "catalog/runs.h"

/* MERGED mended_raw.h: Tell which of a reject's "raw" and "raw_bytes" its user has mended. */

/* The bytes to replay, which need not be valid text.  Either argument may be NULL; if both are, so is the result. */
extern const text *mended_raw(const text *raw, const bytea *bytes);

/*
 * Delete the open rejects of a run from runs_fetch() that pass a filter, and
 * return how many.  The filter and the reason may be NULL.
 */
extern int64 discard_rejects(const RunRecord *run, const char *filter, const char *reason);

#endif /* SLUICE_OPEN_REJECTS_H */
