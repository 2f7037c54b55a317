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
	const char *name; /* NULL for a definition that is not stored */
	const Graph *graph;
	const char **columns; /* by edge; NULL where only the data can tell */

	/* These are NULL without a run, and so is the entry of a node or edge that it skipped. */
	const RunRecord *run;
	InputCounts **inputs; /* by node, then input */
	EdgeCounts **edges;
} Explanation;

extern Explanation *explain_run(const RunRecord *run);
extern List *explain_as_text(const Explanation *explanation);
extern List *explain_as_mermaid(const Explanation *explanation);
extern List *explain_as_dot(const Explanation *explanation);

#endif /* SLUICE_EXPLAIN_H */
