/*
 * explain.h
 *	  A graph for people to read: as text, or as a picture.
 */
#ifndef SLUICE_EXPLAIN_H
#define SLUICE_EXPLAIN_H

#include "catalog/runs.h"
#include "graph/graph.h"

typedef struct Explanation
{
	const char *name; /* NULL for a definition given on the spot */
	const Graph *graph;
	const char **columns; /* by edge; NULL where only the data can tell */

	/* These are NULL without a run, and so is the entry for what it left out. */
	const RunRecord *run;
	InputCounts **inputs; /* by node, then input */
	EdgeCounts **edges;
} Explanation;

/* explain.c */
extern Explanation *explain_run(const RunRecord *run);

/*
 * The nodes that run for each item of an iterator or, for NULL, once: a list
 * of nodes for each phase, in order.
 */
extern List *explain_phases(const Graph *graph, const GraphNode *iterator);

/* What the run counted, as lists of lines. */
extern List *explain_node_counts(const Explanation *explanation, const GraphNode *node);
extern List *explain_edge_counts(const Explanation *explanation, const GraphEdge *edge);

/* The text on one line, with its control characters spelled out. */
extern char *explain_printable(const char *text);

/* Each format is a list of lines, as C strings. */
extern List *explain_as_text(const Explanation *explanation);
extern List *explain_as_mermaid(const Explanation *explanation);
extern List *explain_as_dot(const Explanation *explanation);

#endif /* SLUICE_EXPLAIN_H */
