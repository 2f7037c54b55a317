/*
 * graph.h
 *	  A checked graph: nodes and edges, ready to run.
 *
 * A Graph holds all that the definition alone can tell.  A run only reads it, except that a replay
 * marks the part that it needs (slice.c).  Columns depend on tables and files, so the executor finds them.
 */
#ifndef SLUICE_GRAPH_H
#define SLUICE_GRAPH_H

#include "graph/error_location.h"
#include "graph/options.h"
#include "sluice/operator.h"

/* A batch passes down a chain of nodes by recursion, so the size of a graph is limited. */
#define GRAPH_MAX_NODES 1000
#define GRAPH_MAX_EDGES 10000
#define GRAPH_MAX_INPUTS 1000
#define GRAPH_MAX_NESTING 16
#define GRAPH_MAX_WORKERS 1024

#define NO_LIMIT (-1)

typedef enum EdgeType
{
	EDGE_DIRECT,
	EDGE_FAST,
	EDGE_BUFFERED,
	EDGE_PHASE, /* not assignable: it leads into a later phase */
} EdgeType;

extern const char *const edge_type_names[];

typedef struct GraphNode GraphNode;

/* Which of its records an edge keeps for a person to look at. */
typedef struct DebugSettings
{
	bool on;
	bool requested;	   /* for this run, rather than by the definition */
	int64 max_records; /* or NO_LIMIT */
	bool last;
	bool sample;
	const char *where; /* or NULL */
} DebugSettings;

typedef struct GraphEdge
{
	int id;			   /* position in Graph.edges */
	const char *name;  /* "node.port->consumer" */
	const char *alias; /* what the consumer's SQL calls it */
	GraphNode *from;
	int port;
	GraphNode *to;
	int input;
	EdgeType type;
	const char *columns;	 /* as declared, or NULL */
	TupleDesc fixed_columns; /* the same, for the edge that sluice.stream() reads */
	bool paired;			 /* it leads to a node that pairs records by position, so it carries gaps */
	bool cut;				 /* in a replay: it carries only the rejects that are put into it */
	DebugSettings *debug;	 /* its own, or NULL */
} GraphEdge;

/*
 * A node's ports are its operator's outputs, then a reject and an error port
 * for each input.  A producer's source counts as one input.
 */
struct GraphNode
{
	int id; /* position in Graph.nodes */
	const char *name;
	const SluiceOperator *op;
	bool registered; /* its operator is from another library */
	Jsonb *definition;
	Options *options;
	void *argument; /* the first state of a node that sluice itself adds */
	int64 max_rejects;

	/*
	 * Among the nodes with the same iterator, phases run in ascending order.
	 * In each, the records flow first, and then each iterator runs its nodes.
	 */
	int phase;
	bool phase_given;
	const char *iterate; /* as given, or NULL */
	GraphNode *iterator; /* the innermost that it runs for each item of, or NULL */
	bool continues;		 /* an iterator that goes on after a failed iteration */
	int workers;		 /* how many of an iterator's iterations may be under way at once */

	List *inputs;  /* of GraphEdge, in port order */
	List *outputs; /* of GraphEdge */
	int noutputs;  /* the operator's own ports */
	bool skipped;  /* it feeds nothing that the caller asked for */

	/* In a replay. */
	const GraphNode *replays; /* a node whose rejects come this way, or NULL */
	bool columns_needed;	  /* a node that runs needs its columns, so it is resolved even if it is skipped */
};

typedef struct Graph
{
	Jsonb *definition;
	List *nodes; /* each after those that feed it */
	List *edges;
	GraphNode *last; /* in the definition */
	Jsonb *params;
	List *before; /* SQL statements, as C strings */
	List *after;
	Options *options; /* graph_run_options */
	int64 max_rejects;
	double max_reject_ratio;
	bool streamed; /* graph_add_stream() has added a consumer */
} Graph;

/* The keys of a graph that say how it runs; sluice.load() takes them too. */
extern const SluiceOption graph_run_options[];

/* The flags of SluiceOption that affect which records a node emits from run to run. */
typedef enum OptionFlag
{
	OPTION_INCREMENTAL,
	OPTION_REPEATS,
	OPTION_REMOVES,
} OptionFlag;

/* parse.c */
extern bool graph_text_is_definition(const char *text);
extern Graph *graph_parse(Jsonb *definition);
extern bool graph_name_is_valid(const char *name);
extern void graph_check_operator(const SluiceOperator *op);
extern bool graph_choose_statements(const Graph *graph, const char *key, List **before, List **after);
extern GraphNode *graph_find_node(const Graph *graph, const char *name);

/* edges.c */
extern void graph_connect(Graph *graph, ErrorLocation *location);
extern GraphEdge *graph_add_edge(Graph *graph, GraphNode *from, int port, GraphNode *to);
extern GraphNode *graph_find_port(const Graph *graph, const char *reference, int *port);
extern const char *graph_port_name(const GraphNode *node, int port);
extern List *graph_edge_names(const GraphEdge *edge);
extern void graph_refuse_ambiguous_edge(const char *reference, List *names);
extern const GraphEdge *graph_declaring_edge(const GraphNode *producer);
extern void debug_settings_request(Graph *graph, Jsonb *settings);
extern DebugSettings debug_settings_of(const Graph *graph, const GraphEdge *edge);

/* topology.c */
extern void graph_analyze(Graph *graph, ErrorLocation *location);
extern List *graph_members(const Graph *graph, const GraphNode *iterator);
extern const char *graph_option_with(const GraphNode *node, OptionFlag flag);
extern const GraphNode **graph_sources_with(const Graph *graph, OptionFlag flag);

/* fingerprint.c */
extern Jsonb *graph_fingerprint(const Graph *graph);
extern Jsonb *graph_find_renames(Jsonb *before, Jsonb *after, List **unsure);

/* slice.c */
extern void graph_clear_rejects(List *members);
extern void graph_add_rejects(GraphNode *node, int input);
extern void graph_slice(List *members);
extern void graph_refuse_replay(const GraphNode *entry, const char *reason);
extern void graph_add_stream(Graph *graph, const char *reference, TupleDesc columns, const SluiceOperator *op,
							 void *argument);

static inline bool
graph_needs_input(const SluiceOperator *op)
{
	return op->kind == SLUICE_TRANSFORM || op->kind == SLUICE_CONSUMER;
}

/* Is it a producer, or an iterator that has no input? */
static inline bool
graph_is_source(const GraphNode *node)
{
	return node->inputs == NIL;
}

static inline int
graph_counted_inputs(const GraphNode *node)
{
	return Max(list_length(node->inputs), 1);
}

static inline int
graph_main_input(const GraphNode *node)
{
	return node->op->side_input ? 1 : 0;
}

static inline bool
graph_is_side_input(const GraphNode *node, int input)
{
	return input < graph_main_input(node);
}

static inline int
graph_reject_port(const GraphNode *node, int input)
{
	return node->noutputs + 2 * input;
}

static inline int
graph_error_port(const GraphNode *node, int input)
{
	return graph_reject_port(node, input) + 1;
}

static inline int
graph_port_count(const GraphNode *node)
{
	return graph_reject_port(node, graph_counted_inputs(node));
}

#endif /* SLUICE_GRAPH_H */
