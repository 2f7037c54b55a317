/*
 * graphs.h
 *	  Stored graphs, and the state that they keep between runs.
 */
#ifndef SLUICE_GRAPHS_H
#define SLUICE_GRAPHS_H

#include "core/identity.h"

typedef struct StoredGraph
{
	const char *name; /* NULL for a definition that is run without being stored */
	Jsonb *definition;
	Identity identity;
} StoredGraph;

extern StoredGraph *graphs_fetch(const char *name, bool missing_ok);
extern bool graphs_store(const StoredGraph *graph, bool replace);
extern void graphs_delete(const StoredGraph *graph);

/*
 * A graph has one state for each set of values of the parameters that affect
 * its data.  This is what the latest full run of one state began with, and what
 * has come of it.
 */
typedef struct LastFullRun
{
	int64 state_id;
	Jsonb *params;		   /* the values, as text; NULL for a state that 0.1.0 kept for all values */
	Jsonb *fingerprint;	   /* of the definition; see graph_fingerprint() */
	bool unfinished;	   /* no run has succeeded since it began */
	bool delivered;		   /* an incremental node's records have reached a consumer, ever */
	bool inherits;		   /* it shares the file history of the state that 0.1.0 kept */
	bool outdated;		   /* a full run with other values has emptied a table that held its rows */
	bool keeps_other_rows; /* its full run must not empty a table that holds rows of other states */
} LastFullRun;

/* The id of a graph's first state, and one that no state has. */
#define FIRST_STATE 0
#define NO_STATE (-1)

extern void state_lock_graph(const char *graph, bool until_unlocked);
extern void state_unlock_graph(const char *graph);
extern void state_touch_graph(const StoredGraph *graph);

extern List *state_fetch_last_full_runs(const char *graph, Jsonb *values);
extern void state_store_last_full_run(const char *graph, int64 run_id, const LastFullRun *last_full);
extern List *state_param_names(const char *graph, bool *has_states);
extern void state_add_params(const char *graph, int64 state_id, Jsonb *values);
extern bool state_may_have_served(const char *graph, Jsonb *values);
extern void state_inherit(const char *graph, int64 state_id);
extern void state_keep(const char *graph, Jsonb *fingerprint);
extern void state_note_delivery(const char *graph, int64 state_id);
extern void state_note_outdated(const char *graph, int64 state_id);

extern void state_finish_full(const char *graph, int64 state_id);
extern void state_forget(const char *graph, int64 state_id);
extern void state_drop(const char *graph, int64 state_id);
extern bool state_note_reload(const char *graph, int64 state_id, Oid table, int64 run_id);

extern Jsonb *state_fetch_node(const char *graph, int64 state_id, const char *node);
extern void state_store_node(const char *graph, int64 state_id, const char *node, Jsonb *state);
extern bool state_has_node(const char *graph, int64 state_id, const char *node);
extern void state_rename_nodes(const char *graph, int64 state_id, Jsonb *names);

#endif /* SLUICE_GRAPHS_H */
