/*
 * fingerprint.h
 *	  Tell which nodes have only changed their names between two definitions.
 */
#ifndef SLUICE_FINGERPRINT_H
#define SLUICE_FINGERPRINT_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/*
 * Compare two results of graph_outline().  Returns an object from old names to
 * new ones, or NULL if there is none.  "unsure" gets the old names of the nodes
 * that may have been renamed, but cannot be paired with one new node.
 */
extern Jsonb *outline_renames(Jsonb *before, Jsonb *after, List **unsure);

#endif /* SLUICE_FINGERPRINT_H */
