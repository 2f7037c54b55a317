/*
 * self_references.h
 *	  Order the records for a table that references itself, so that parents come first.
 */
#ifndef SLUICE_SELF_REFERENCES_H
#define SLUICE_SELF_REFERENCES_H

#include "table/target.h"

typedef struct Holdback Holdback;

extern List *self_references_of(Relation relation);

extern Holdback *holdback_create(const Target *target);
extern void holdback_put(Holdback *holdback, const SluiceBatch *batch);
extern const SluiceBatch *holdback_next(Holdback *holdback, int64 rows_wanted);
extern bool holdback_gave_cycle(const Holdback *holdback);
extern bool holdback_retry(Holdback *holdback, const SluiceBatch *batch, int row, const SluiceError *error);
extern void holdback_destroy(Holdback *holdback);

#endif /* SLUICE_SELF_REFERENCES_H */
