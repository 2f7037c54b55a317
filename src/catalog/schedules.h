/*
 * schedules.h
 *	  Stored schedules, and the runs that they fire.
 */
#ifndef SLUICE_SCHEDULES_H
#define SLUICE_SCHEDULES_H

#include "catalog/runs.h"

typedef struct StoredSchedule
{
	const char *name;
	Oid owner; /* the graph's, when it was scheduled */
	const char *graph;
	const char *spec;
	Jsonb *params;
	const char *time_zone;
	int retries;
	Interval *timeout;	/* or NULL */
	TimestampTz origin; /* an interval counts from this time */

	TimestampTz next_run_at; /* DT_NOEND while it is switched off */
	const char *reason;		 /* why it is off, or NULL */
	int attempt;			 /* the one under way, or else the next */
	int64 last_run_id;		 /* or 0 */
	int64 run_floor;		 /* the least id that the run under way can have; 0 if there is none */
} StoredSchedule;

typedef struct ScheduleStart
{
	const char *name;
	TimestampTz at; /* DT_NOBEGIN if an attempt has begun, and its outcome is not yet recorded */
} ScheduleStart;

extern StoredSchedule *schedules_fetch(const char *name, bool missing_ok);
extern StoredSchedule *schedules_fetch_unless_locked(const char *name);
extern List *schedules_starts(void);
extern void schedules_store(const StoredSchedule *schedule, Oid replaces);
extern void schedules_store_state(const StoredSchedule *schedule);
extern void schedules_delete(const char *name);
extern bool schedules_zone_exists(const char *name);

extern int64 schedules_run_floor(void);
extern int64 schedules_find_run(const StoredSchedule *schedule);
extern void schedules_fail_run(int64 run_id, const char *error);
extern void schedules_add_repeated_node(int64 run_id, const char *node);
extern bool schedules_refuse_retry(int64 run_id);

#endif /* SLUICE_SCHEDULES_H */
