/*
 * replays.h
 *	  What a run leaves behind so that its rejects can be replayed.
 */
#ifndef SLUICE_REPLAYS_H
#define SLUICE_REPLAYS_H

#include "catalog/spool.h"
#include "sluice/operator.h"

/* A source that has rejects, at its producer or further down. */
typedef struct SavedSource
{
	const char *node;
	const char *name;
	Jsonb *description; /* or NULL */
} SavedSource;

/* The spools are for the tables source_data and node_data. */
extern void replays_add_source(Spool *spool, int64 run_id, int64 iteration, const SavedSource *source);
extern SavedSource *replays_fetch_source(int64 run_id, int64 iteration, const char *node, const char *name);

/* A producer's columns, as columns_format() gives them. */
extern void replays_add_columns(Spool *spool, int64 run_id, int64 iteration, const char *node, const char *columns);
extern char *replays_fetch_columns(int64 run_id, int64 iteration, const char *node);

/* A table that a node has written to. */
typedef struct SavedTarget
{
	Oid relid;
	bool deleted;
} SavedTarget;

extern void replays_add_target(Spool *spool, int64 run_id, const char *node, const SavedTarget *target);

/* What a target's describe() has said of its table. */
extern void replays_add_description(Spool *spool, int64 run_id, const char *node, Oid table, Jsonb *description);

/* Those of a first run, or those of its replays, as a list of Jsonb. */
extern List *replays_fetch_descriptions(int64 first_run, Oid table, bool of_first_run);

/* Delete those of earlier runs, which cannot be replayed once this one has written to the table. */
extern void replays_forget_descriptions(int64 first_run, Oid table);

extern void replays_store_definition(int64 run_id, Jsonb *definition);

/* The first run that wrote newer records than that one's to a table, or 0. */
extern int64 replays_later_writer(int64 first_run, Oid target);

/* A copy of a lineage, with what its runs have done to a table. */
extern SluiceReplay *replays_own_writes(const SluiceReplay *lineage, Oid target);

#endif /* SLUICE_REPLAYS_H */
