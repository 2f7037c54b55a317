/*
 * scheduler.h
 *	  Fire the schedules of the database that a worker is connected to.
 */
#ifndef SLUICE_SCHEDULER_H
#define SLUICE_SCHEDULER_H

#include "datatype/timestamp.h"

#include "catalog/schedules.h"

typedef struct Schedule Schedule;

extern TimestampTz clock_now(void);
extern TimestampTz scheduler_next_start(void);
extern Schedule *scheduler_lock_due(void);
extern void scheduler_run(Schedule *schedule);
extern StoredGraph *scheduler_graph(const StoredSchedule *schedule);
extern void scheduler_switch_off(StoredSchedule *schedule, const char *reason);

#endif /* SLUICE_SCHEDULER_H */
