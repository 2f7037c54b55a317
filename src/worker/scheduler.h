/*
 * scheduler.h
 *	  Fire the schedules of the database that a worker is connected to.
 *
 * A worker calls these outside any transaction.  A run that a crash cut off needs
 * no call of its own: its schedule is due at once, and settles it when claimed.
 */
#ifndef SLUICE_SCHEDULER_H
#define SLUICE_SCHEDULER_H

#include "datatype/timestamp.h"

#include "catalog/schedules.h"

extern TimestampTz clock_now(void);

typedef struct Schedule Schedule;

/*
 * By clock_now(); DT_NOEND if there is none.  It leaves out the schedules that
 * are claimed, so ask again when a worker that had a claim ends.
 */
extern TimestampTz scheduler_next_start(void);

/* A schedule that is due, or NULL.  No other process can claim it until it has run. */
extern Schedule *scheduler_claim(void);

/* Run it, set its next start and give up the claim.  A failed run raises no error. */
extern void scheduler_run(Schedule *schedule);

/* In a transaction: its graph, or an error that says why it can no longer run. */
extern StoredGraph *scheduler_graph(const StoredSchedule *schedule);
extern void scheduler_switch_off(StoredSchedule *schedule, const char *reason);

#endif /* SLUICE_SCHEDULER_H */
