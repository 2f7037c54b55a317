/*
 * graphs.h
 *	  Stored graphs.
 */
#ifndef SLUICE_GRAPHS_H
#define SLUICE_GRAPHS_H

#include "core/identity.h"

typedef struct StoredGraph
{
	const char *name; /* NULL for a definition given on the spot */
	Jsonb *definition;
	Identity identity;
} StoredGraph;

/* Raises an error unless the current user has the owner's privileges. */
extern StoredGraph *graphs_fetch(const char *name, bool missing_ok);

/* Returns false if the name is taken, unless it replaces a graph of the same owner. */
extern bool graphs_store(const StoredGraph *graph, bool replace);
extern void graphs_delete(const StoredGraph *graph);

/* MERGED state.h: What a stored graph keeps between runs. */

/*
 * A graph has one state for each set of values of the parameters that affect
 * its data.  This is what the latest full run of one state began with, and what
 * has come of it.
 */
typedef struct Baseline
{
	int64 state_id;
	Jsonb *params;	 /* the values, as text; NULL for a state that 0.1.0 kept for all values */
	Jsonb *outline;	 /* see graph_outline() */
	bool unfinished; /* no run has succeeded since it began */
	bool delivered;	 /* an incremental node's records have reached a consumer, ever */
	bool inherits;	 /* the file history of the state for all values is its own too */
	bool outdated;	 /* a full run with other values has emptied a table that held its rows */
	bool spares;	 /* its full run replaces no table that holds the rows of other states */
} Baseline;

/* The id of a graph's first state, and one that no state has. */
#define FIRST_STATE 0
#define NO_STATE (-1)

/* Wait for a graph's runs and keep them out, to the end of the transaction or until it is unlocked. */
extern void state_lock_graph(const char *graph, bool until_unlocked);
extern void state_unlock_graph(const char *graph);

/* Fails to serialize if the graph or its state is not what the transaction has seen. */
extern void state_touch_graph(const StoredGraph *graph);

/* The Baselines whose parameters differ from none of these values, the latest first. */
extern List *state_fetch_baselines(const char *graph, Jsonb *values);
extern void state_store_baseline(const char *graph, int64 run_id, const Baseline *baseline);

/* The parameters, as C strings, that any state of the graph is kept by. */
extern List *state_param_names(const char *graph, bool *has_states);
extern void state_add_params(const char *graph, int64 state_id, Jsonb *values);

/* Can a run with these values have contributed to the state for all values? */
extern bool state_may_have_served(const char *graph, Jsonb *values);

/* Copy all but the file history from the state for all values. */
extern void state_inherit(const char *graph, int64 state_id);

extern void state_keep(const char *graph, Jsonb *outline);
extern void state_note_delivery(const char *graph, int64 state_id);
extern void state_note_outdated(const char *graph, int64 state_id);
extern void state_finish_full(const char *graph, int64 state_id);

/* The first leaves the baseline. */
extern void state_forget(const char *graph, int64 state_id);
extern void state_drop(const char *graph, int64 state_id);

/* True unless another run has claimed the table since the full run began. */
extern bool state_claim(const char *graph, int64 state_id, Oid table, int64 run_id);

/* NULL stands for none. */
extern Jsonb *state_fetch_node(const char *graph, int64 state_id, const char *node);
extern void state_store_node(const char *graph, int64 state_id, const char *node, Jsonb *state);

/* Does the node have a saved value or a file history? */
extern bool state_has_node(const char *graph, int64 state_id, const char *node);

/* Give what some nodes have kept to others, by an object from old names to new ones. */
extern void state_rename_nodes(const char *graph, int64 state_id, Jsonb *names);

#endif /* SLUICE_GRAPHS_H */
