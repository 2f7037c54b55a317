/*
 * launcher.h
 *	  Start workers in the databases that have work for them.
 */
#ifndef SLUICE_LAUNCHER_H
#define SLUICE_LAUNCHER_H

#include "datatype/timestamp.h"

/* MERGED launcher_mailbox.h: Requests for the launcher, in shared memory. */

#define MAILBOX_SIZE 128

/* A worker should look into that database, no later than that. */
typedef struct Visit
{
	Oid database;
	TimestampTz due;
	bool checks_roles; /* one may have been dropped since the last visit */
} Visit;

typedef struct Mail
{
	bool incomplete; /* some were lost, or a role was dropped, so every database needs a visit */
	int count;
	Visit visits[MAILBOX_SIZE];
} Mail;

extern void mailbox_install(void);
extern bool mailbox_exists(void);

/* InvalidOid asks for a visit to every database at once.  Raises no error, so it may follow a commit. */
extern void mailbox_post(Oid database, TimestampTz due);

/* Have this process's latch set for each request.  What an earlier launcher took counts as lost. */
extern void mailbox_open(void);
extern Mail mailbox_take(void);

/*
 * The launcher's workers and the slots that runs borrow share sluice.max_workers.
 * The launcher says how many it has, and may reserve a slot for one more.
 */
extern void mailbox_count_workers(int count);
extern bool mailbox_reserve_slot(void);
extern int mailbox_borrow_slots(int wanted);
extern void mailbox_give_back_slots(int count);

/* For _PG_init(), while the library is being preloaded. */
extern void launcher_register(void);
extern void launcher_watch_databases(void);

/* Without this there is no launcher, and no schedule fires. */
extern bool launcher_is_preloaded(void);

/* Have a worker look at this database's queue and schedules: now, or once the transaction commits. */
extern void launcher_wake(void);
extern void launcher_wake_at_commit(void);

extern PGDLLEXPORT void sluice_launcher_main(Datum arg);

#endif /* SLUICE_LAUNCHER_H */
