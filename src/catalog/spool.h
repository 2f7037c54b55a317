/*
 * spool.h
 *	  Rows for one of sluice's tables that must outlive a failed run.
 *
 * A spool belongs to the memory context and resource owner that are current
 * when it is made, so it survives the rollback of a later subtransaction.
 */
#ifndef SLUICE_SPOOL_H
#define SLUICE_SPOOL_H

#include "access/tupdesc.h"
#include "utils/queryenvironment.h"

typedef struct Spool Spool;
typedef void (*SpoolEdit)(Datum *values, void *arg);

extern Spool *spool_create(Oid relid, TupleDesc columns);
extern Spool *spool_create_for(const char *table);
extern TupleDesc spool_columns(const Spool *spool);
extern void spool_add(Spool *spool, Datum *values, bool *nulls);
extern bool spool_write_failed(const Spool *spool);
extern EphemeralNamedRelation spool_as_relation(Spool *spool, const char *name);
extern void spool_rewrite(Spool *spool, SpoolEdit edit, void *arg);
extern bool spool_has_batch(const Spool *spool);
extern void spool_copy(Spool *spool);
extern void spool_clear(Spool *spool);
extern void spool_store(Spool *spool);
extern void spool_destroy(Spool *spool);

#endif /* SLUICE_SPOOL_H */
