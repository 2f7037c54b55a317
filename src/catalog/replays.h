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

extern void replays_add_source(Spool *spool, int64 run_id, int64 iteration, const SavedSource *source);
extern SavedSource *replays_fetch_source(int64 run_id, int64 iteration, const char *node, const char *name);
extern void replays_add_columns(Spool *spool, int64 run_id, int64 iteration, const char *node, const char *columns);
extern char *replays_fetch_columns(int64 run_id, int64 iteration, const char *node);

/* A table that a node has written to. */
typedef struct SavedTarget
{
	Oid relid;
	bool deleted;
} SavedTarget;

extern void replays_add_target(Spool *spool, int64 run_id, const char *node, const SavedTarget *target);
extern void replays_add_description(Spool *spool, int64 run_id, const char *node, Oid table, Jsonb *description);
extern List *replays_fetch_descriptions(int64 first_run, Oid table, bool of_first_run);
extern void replays_forget_descriptions(int64 first_run, Oid table);

extern void replays_store_definition(int64 run_id, Jsonb *definition);
extern int64 replays_later_writer(int64 first_run, Oid target);
extern SluiceReplay *replays_own_writes(const SluiceReplay *first, Oid target);

#endif /* SLUICE_REPLAYS_H */
