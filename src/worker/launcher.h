/*
 * launcher.h
 *	  Start workers in the databases that have work for them.
 */
#ifndef SLUICE_LAUNCHER_H
#define SLUICE_LAUNCHER_H

#include "datatype/timestamp.h"

extern void launcher_register(void);
extern bool launcher_is_preloaded(void);
extern void launcher_request_wakeup(Oid database, TimestampTz due);
extern void launcher_wake(void);
extern void launcher_wake_at_commit(void);
extern void launcher_watch_databases(void);
extern int launcher_reserve_slots(int wanted);
extern void launcher_release_slots(int count);

extern PGDLLEXPORT void sluice_launcher_main(Datum arg);

#endif /* SLUICE_LAUNCHER_H */
