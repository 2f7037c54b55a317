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
#include "executor/tuptable.h"
#include "utils/queryenvironment.h"
#include "utils/relcache.h"

/* MERGED bulk.h: Insert many rows into one of sluice's tables. */

/* As in a system catalog, no trigger fires and only the indexes check the rows. */
extern void catalog_insert_rows(Relation relation, TupleTableSlot **slots, int count);

typedef struct Spool Spool;

extern Spool *spool_create(Oid relid, TupleDesc columns);

/* The same for all the columns of a table in the schema "sluice". */
extern Spool *spool_create_for(const char *table);
extern TupleDesc spool_columns(const Spool *spool);
extern void spool_add(Spool *spool, Datum *values, bool *nulls);

/* Has an error, such as a full disk, left half a row in it?  Then it can only be cleared. */
extern bool spool_is_torn(const Spool *spool);

/* The rows as a table that SPI can read. */
extern EphemeralNamedRelation spool_as_relation(Spool *spool, const char *name);

/* Let a function change the values of each row, in order. */
typedef void (*SpoolEdit)(Datum *values, void *arg);
extern void spool_rewrite(Spool *spool, SpoolEdit edit, void *arg);

/* Does it hold enough rows to be worth a bulk insert? */
extern bool spool_has_batch(const Spool *spool);

/* Insert the rows into the table, forget them, or do both. */
extern void spool_copy(Spool *spool);
extern void spool_clear(Spool *spool);
extern void spool_store(Spool *spool);
extern void spool_destroy(Spool *spool);

#endif /* SLUICE_SPOOL_H */
