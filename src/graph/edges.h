/*
 * edges.h
 *	  Which of its records each edge is to keep for a person to look at.
 */
#ifndef SLUICE_EDGES_H
#define SLUICE_EDGES_H

#include "graph/graph.h"

typedef struct DebugSettings
{
	bool on;
	bool requested;	   /* for this run, rather than by the definition */
	int64 max_records; /* or NO_LIMIT */
	bool last;
	bool sample;
	const char *where; /* or NULL */
} DebugSettings;

/* From the value of an edge's "debug". */
extern DebugSettings *debug_settings_parse(Jsonb *json, Blame *blame);

/* Apply the argument "debug" of sluice.run(), which overrules the definition. */
extern void debug_settings_request(Graph *graph, Jsonb *settings);

/* What holds for an edge, given the graph's switch and default. */
extern DebugSettings debug_settings_of(const Graph *graph, const GraphEdge *edge);

#endif /* SLUICE_EDGES_H */
