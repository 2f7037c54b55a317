/*
 * run_worker.h
 *	  A process that looks for work in one database, and does at most one run there.
 */
#ifndef SLUICE_RUN_WORKER_H
#define SLUICE_RUN_WORKER_H

#include "postmaster/bgworker.h"

extern bool run_worker_start(Oid database, bool checks_roles, BackgroundWorkerHandle **handle);
extern bool worker_is_alive(int pid);

extern PGDLLEXPORT void sluice_run_worker_main(Datum database);

#endif /* SLUICE_RUN_WORKER_H */
