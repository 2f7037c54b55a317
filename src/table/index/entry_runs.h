/*
 * entry_runs.h
 *	  Keep sorted runs of B-tree entries in a temporary file, and merge them into their index.
 */
#ifndef SLUICE_ENTRY_RUNS_H
#define SLUICE_ENTRY_RUNS_H

#include "table/index/entry_sort.h"

/* The memory that a merge takes for each run, at most. */
#define RUN_MERGE_BYTES ((Size) 6 * BLCKSZ)

typedef struct EntryRuns EntryRuns;

extern EntryRuns *entry_runs_create(void);
extern int entry_runs_count(const EntryRuns *runs);
extern void entry_runs_add(EntryRuns *runs, const SortedEntry *entries, Size count);
extern void entry_runs_merge(EntryRuns *runs, Relation index, Relation heap);

#endif /* SLUICE_ENTRY_RUNS_H */
