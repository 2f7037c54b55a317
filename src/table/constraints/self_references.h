/*
 * self_references.h
 *	  Tell from incoming records which of them refer to which.
 */
#ifndef SLUICE_SELF_REFERENCES_H
#define SLUICE_SELF_REFERENCES_H

#include "nodes/execnodes.h"

#include "sluice/operator.h"
#include "table/target.h"

/* MERGED lineage.h: Order records so that parents come first, in bounded memory. */

/* One foreign key's view of a record, as hashes.  Zero means none. */
typedef struct Link
{
	uint64 key;
	uint64 parent;
} Link;

typedef struct Lineage Lineage;

extern Lineage *lineage_create(int nlinks, Size budget);
extern void lineage_destroy(Lineage *lineage);

/* Add a record, known to the caller by a number of its choice. */
extern void lineage_add(Lineage *lineage, int64 record, const Link *links);

/* After the last record.  Returns false if a key repeats; its first holder counts as the parent. */
extern bool lineage_index(Lineage *lineage);

/*
 * Move to the next group and return its size, or 0 at the end.  A group is one
 * record, or all that are each other's ancestors.  Records keep their order,
 * except that a parent moves ahead of its first child.
 */
extern int64 lineage_next_group(Lineage *lineage);

/* Call this once for each member of the group. */
extern int64 lineage_take(Lineage *lineage);

typedef struct SelfReferences
{
	int count;
	bool exact; /* the table will see the very keys that the records have */

	/* Private. */
	List *references;
	ExprContext *context;
} SelfReferences;

/* The enforced ForeignKeyCacheInfos by which a row may refer to another in the same table. */
extern List *self_references_of(Relation relation);

/* For a bound target; NULL if it has none. */
extern SelfReferences *self_references_create(const Target *target);

/* Returns "count" links for each record. */
extern Link *self_references_link(SelfReferences *self, const SluiceBatch *batch);

/* MERGED holdback.h: Keep the records for a table that refers to itself, and release parents first. */

typedef struct Holdback Holdback;

/* For a bound target; NULL unless it refers to itself. */
extern Holdback *holdback_create(const Target *target);
extern void holdback_destroy(Holdback *holdback);

extern void holdback_put(Holdback *holdback, const SluiceBatch *batch);

/*
 * After the last put: the next records to write, in the current memory context,
 * or NULL.  They are up to a batch or "rows_wanted", or else one whole cycle.
 */
extern const SluiceBatch *holdback_next(Holdback *holdback, int64 rows_wanted);

/* Are the latest records a cycle, which needs one statement? */
extern bool holdback_gave_cycle(const Holdback *holdback);

/* Offer a refused record back.  If this returns true, it will come again. */
extern bool holdback_retry(Holdback *holdback, const SluiceBatch *batch, int row, const SluiceError *error);

#endif /* SLUICE_SELF_REFERENCES_H */
