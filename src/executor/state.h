/*
 * state.h
 *	  What mode.c, state.c and state_params.c share about a run's state.
 */
#ifndef SLUICE_STATE_H
#define SLUICE_STATE_H

#include "executor/engine.h"

typedef struct NodeTraits
{
	SluiceWriting writing; /* if its operator says */
	bool overwrites;
	bool has_state;

	/* See SluiceNode. */
	bool feeds_append;
	bool feeds_merge;
	bool feeds_overwrite;
	bool needs_whole_items;
	bool feeds_summary; /* a node may compute something from all the records of an item */

	/* Its parameters can decide what becomes of the records of a node with state. */
	bool affects_state;
	List *params_seen; /* the names that it has asked for */
} NodeTraits;

typedef struct RunState
{
	NodeTraits *nodes; /* by GraphNode.id */
	bool has_state;

	/* The parameters that the state is kept by, with their values as text. */
	Jsonb *params;
	bool params_grew; /* since the run began */

	int64 id;
	Baseline *baseline; /* NULL if no run has left one */
	bool is_first;		/* no run has left one for any values */
	List *rivals;		/* other Baselines that fit the run's values, since the graph has lost a parameter */
	bool spares;		/* see Baseline */
} RunState;

static inline bool
replaces_on_full(SluiceWriting writing)
{
	return writing == SLUICE_REPLACES_ON_FULL || writing == SLUICE_APPENDS_UNTIL_FULL;
}

/* state.c */
extern void state_find(Run *run);
extern void state_resume(Run *run);
extern void state_begin_full(Run *run);
extern List *state_others_in_table(const Run *run, const GraphNode *writer);

/* state_params.c */
extern void state_params_survey(Run *run);
extern void state_params_check_new_value(const Flow *flow);
extern Jsonb *state_params_values(const Run *run, List *names);
extern List *state_params_in_templates(const GraphNode *node);

#endif /* SLUICE_STATE_H */
