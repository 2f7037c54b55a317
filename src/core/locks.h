/*
 * locks.h
 *	  The tags of sluice's advisory locks.
 */
#ifndef SLUICE_CORE_LOCKS_H
#define SLUICE_CORE_LOCKS_H

#include "storage/lock.h"

/* pg_locks shows these as "objsubid", where SQL's advisory locks have 1 or 2. */
typedef enum LockClass
{
	LOCK_QUEUE = 0x5110,		/* the one worker that looks for work */
	LOCK_SLOT = 0x5111,			/* one of sluice.max_workers, where no launcher counts them */
	LOCK_ALIVE = 0x5112,		/* a worker, by pid */
	LOCK_SCHEDULE = 0x5343,		/* an attempt under way */
	LOCK_GRAPH = 0x534C,		/* a graph's state */
	LOCK_COMMITS = 0x534D,		/* the turn to commit, among a run's workers */
	LOCK_ITERATION = 0x534E,	/* the iteration that a run's worker is doing, by pid */
	LOCK_HIDDEN_FILES = 0x5357, /* a transaction that writes files */
	LOCK_OUTPUT_PATH = 0x5358,	/* the turn to give a file its name, in any database */
} LockClass;

/* In the current database. */
extern LOCKTAG lock_tag(LockClass class, uint64 number);
extern LOCKTAG lock_tag_named(LockClass class, const char *name);

#endif /* SLUICE_CORE_LOCKS_H */
