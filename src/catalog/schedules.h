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
	TimestampTz origin; /* that an interval counts from */

	TimestampTz next_run_at; /* DT_NOEND while it is switched off */
	const char *reason;		 /* that it is off, or NULL */
	int attempt;			 /* the one under way, or else the next */
	int64 last_run_id;		 /* or 0 */
	int64 run_floor;		 /* the least id that the run under way can have; 0 if there is none */
} StoredSchedule;

typedef struct ScheduleStart
{
	const char *name;
	TimestampTz at; /* DT_NOBEGIN if an attempt has begun and not been settled */
} ScheduleStart;

/* These lock the row.  The first raises an error unless the current user has the owner's privileges. */
extern StoredSchedule *schedules_fetch(const char *name, bool missing_ok);
extern StoredSchedule *schedules_fetch_unless_locked(const char *name);

/* Of those that have a start, earliest first. */
extern List *schedules_starts(void);

/* Replaces one of that name, which must have the owner given as "replaces". */
extern void schedules_store(const StoredSchedule *schedule, Oid replaces);
extern void schedules_store_state(const StoredSchedule *schedule);
extern void schedules_delete(const char *name);

extern bool schedules_zone_exists(const char *name);

extern int64 schedules_run_floor(void);

/* The run that the attempt under way has recorded, or 0. */
extern int64 schedules_find_run(const StoredSchedule *schedule);
extern void schedules_fail_run(int64 run_id, const char *error);

/* Record a consumer of a run under way whose writes another run would make again. */
extern void schedules_add_repeated_node(int64 run_id, const char *node);

/* Has such a node of a failed run committed rows?  Then the run is not to be retried, and this stores the reason with it. */
extern bool schedules_refuse_retry(int64 run_id);

#endif /* SLUICE_SCHEDULES_H */
