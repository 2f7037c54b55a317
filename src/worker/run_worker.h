/*
 * run_worker.h
 *	  A process that visits one database, and does at most one run there.
 */
#ifndef SLUICE_RUN_WORKER_H
#define SLUICE_RUN_WORKER_H

#include "postmaster/bgworker.h"

/* MERGED queue_locks.h: The locks by which the workers of one database know of each other. */

/* Wait to be the only worker that looks for work, until the transaction ends. */
extern void lock_queue(void);

/* Take one of sluice.max_workers slots, if one is free, until it is given up or this process exits. */
extern bool lock_free_slot(void);
extern void unlock_last_slots(int count);

/* Count as alive until this process exits. */
extern void lock_as_alive(void);
extern bool worker_is_alive(int pid);

/*
 * Returns false if max_worker_processes leaves no room.  A caller that asks
 * for the handle has its latch set when the worker exits.  With
 * "checks_roles", the worker first takes the rows of dropped roles from them.
 */
extern bool run_worker_start(Oid database, bool checks_roles, BackgroundWorkerHandle **handle);

/* The start of any process that runs graphs. */
extern void run_worker_connect(Oid database);

extern PGDLLEXPORT void sluice_run_worker_main(Datum database);

#endif /* SLUICE_RUN_WORKER_H */
