/*
 * commits.h
 *	  The transactions of a background run.
 */
#ifndef SLUICE_COMMITS_H
#define SLUICE_COMMITS_H

#include "executor/graph_exec.h"

extern void commits_create(Run *run);
extern void commits_run(Run *run, GuardedWork work);
extern void commits_apply_settings(void);
extern bool commits_allowed(const NodeState *iterator);
extern void commits_prepare(const NodeState *iterator);
extern void commits_after_iteration(const NodeState *iterator);
extern void commits_before_workers(const NodeState *iterator);
extern bool commits_rewind(Run *run);

/* The steps of one commit, which parallel workers and their leader take separately. */
extern void commits_store(Run *run);
extern void commits_note(Run *run);
extern void commits_clear_spools(Run *run);

extern bool commits_write_failed(const Run *run);

#endif /* SLUICE_COMMITS_H */
