/*
 * self_references.h
 *	  Order the records for a table that references itself, so that parents come first.
 */
#ifndef SLUICE_SELF_REFERENCES_H
#define SLUICE_SELF_REFERENCES_H

#include "table/target.h"

typedef struct SelfRefBuffer SelfRefBuffer;

extern List *self_references_of(Relation relation);

extern SelfRefBuffer *self_ref_buffer_create(const Target *target);
extern void self_ref_buffer_put(SelfRefBuffer *buffer, const SluiceBatch *batch);
extern const SluiceBatch *self_ref_buffer_next(SelfRefBuffer *buffer, int64 rows_wanted);
extern bool self_ref_buffer_gave_cycle(const SelfRefBuffer *buffer);
extern bool self_ref_buffer_retry(SelfRefBuffer *buffer, const SluiceBatch *batch, int row, const SluiceError *error);
extern void self_ref_buffer_destroy(SelfRefBuffer *buffer);

#endif /* SLUICE_SELF_REFERENCES_H */
