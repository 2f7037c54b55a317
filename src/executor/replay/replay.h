/*
 * replay.h
 *	  Replay the rejects of an earlier run, and save what a later replay needs.
 */
#ifndef SLUICE_REPLAY_H
#define SLUICE_REPLAY_H

#include "executor/graph_exec.h"

/* The open rejects of one iteration of the original run, or of the nodes outside its iterators. */
typedef struct ReplaySlice ReplaySlice;

extern RunRequest replay_request(int64 run_id);
extern void replay_set_options(int64 run_id, Jsonb *options);

/* Every run calls these. */
extern void replay_create(Run *run, const RunRecord *original);
extern void replay_save(const GraphExecState *estate);
extern void replay_describe_targets(Run *run);
extern void replay_store(const Run *run);
extern void replay_forget_targets(const Run *run);

/* Only a replay calls these. */
extern void replay_begin(Run *run, List **before, List **after);
extern bool replay_next_iteration(const NodeState *iterator, const ReplaySlice *outer, SavedIteration *saved);
extern ReplaySlice *replay_slice(Run *run, const GraphNode *iterator, const SavedIteration *saved);
extern void replay_recall_columns(GraphExecState *estate, const ReplaySlice *slice);
extern void replay_feed(GraphExecState *estate, const ReplaySlice *slice);

#endif /* SLUICE_REPLAY_H */
