/*
 * transaction.h
 *	  The session and the transactions of a background worker.
 */
#ifndef SLUICE_TRANSACTION_H
#define SLUICE_TRANSACTION_H

#include "storage/lock.h"
#include "utils/resowner.h"

#include "core/guard.h"

/* Connect as the bootstrap superuser, since the role that is served need not be able to log in. */
extern void transaction_connect(Oid database, bool read_only);

/*
 * Make the session that role's for good, with the role's settings.  Call it
 * between transactions, before any of the role's code runs.
 */
extern void transaction_become(Oid role);

/* That role, or InvalidOid in any other process. */
extern Oid transaction_session_role(void);

/* A snapshot is active between them.  They leave the memory context as it is. */
extern void transaction_begin(void);
extern void transaction_commit(void);

/* Like guard_all(), for work that may commit.  After an error, a new transaction is open. */
extern ErrorData *transaction_guard(GuardedWork work, void *arg);

/* MERGED at_commit.h: Put work off until the current transaction commits.
 *
 * It is done in the order of asking, and not at all if the subtransaction that
 * asked is rolled back.  Its argument must last as long as the transaction. */

/* Just before the commit, which it can still fail.  PREPARE TRANSACTION drops it. */
extern void before_commit(GuardedWork work, void *arg);

/* Once the commit is certain, so it must raise no error.  PREPARE TRANSACTION is refused. */
extern void after_commit(GuardedWork work, void *arg);

/* MERGED lasting.h: A resource owner for temporary files that must outlive transactions.
 *
 * A queue, pile or spool that is made under it keeps its file through commits
 * and aborts, until it is destroyed or the process ends. */

extern ResourceOwner lasting_owner(void);
extern bool is_lasting(ResourceOwner owner);

/*
 * Put these around a call that may create or extend a temporary file, so that a
 * lasting one obeys temp_tablespaces.  The call must not read a table or catalog.
 */
typedef struct LastingWrite
{
	ErrorContextCallback on_error;
	Oid database_tablespace;
} LastingWrite;

extern void lasting_write_begin(LastingWrite *write);
extern void lasting_write_end(LastingWrite *write);

/* MERGED locks.h: The tags of sluice's advisory locks. */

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

#endif /* SLUICE_TRANSACTION_H */
