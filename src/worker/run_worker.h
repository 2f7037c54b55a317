/*
 * run_worker.h
 *	  A process that visits one database, and does at most one run there.
 */
#ifndef SLUICE_WORKER_RUN_WORKER_H
#define SLUICE_WORKER_RUN_WORKER_H

#include "postmaster/bgworker.h"

/*
 * Returns false if max_worker_processes leaves no room.  A caller that asks
 * for the handle has its latch set when the worker exits.  With
 * "checks_roles", the worker first takes the rows of dropped roles from them.
 */
extern bool run_worker_start(Oid database, bool checks_roles, BackgroundWorkerHandle **handle);

/* The start of any process that runs graphs. */
extern void run_worker_connect(Oid database);

extern PGDLLEXPORT void sluice_run_worker_main(Datum database);

#endif /* SLUICE_WORKER_RUN_WORKER_H */
