/*
 * join_spill.h
 *	  Join inputs whose lookup does not fit in memory.
 */
#ifndef SLUICE_OPERATORS_JOIN_SPILL_H
#define SLUICE_OPERATORS_JOIN_SPILL_H

#include "operators/join_probe.h"

typedef struct JoinSpill JoinSpill;

/* Take over, and destroy, a table that has outgrown the node's memory limit. */
extern JoinSpill *join_spill_begin(SluiceNode *node, const JoinPlan *plan, JoinKeys *keys, JoinOutput *output,
								   JoinTable *table);

/* Keep a copy of a record, as join_stored_row() gives it. */
extern void join_spill_add(JoinSpill *spill, int input, const SluiceBatch *stored, int64 hash, int64 number);

/* When both inputs are complete: join them, and emit all results. */
extern void join_spill_finish(JoinSpill *spill, Prober *prober);

#endif /* SLUICE_OPERATORS_JOIN_SPILL_H */
