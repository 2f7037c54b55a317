/*
 * schedule_spec.h
 *	  When a schedule starts: by cron fields, or at an interval.
 */
#ifndef SLUICE_SCHEDULE_SPEC_H
#define SLUICE_SCHEDULE_SPEC_H

#include "pgtime.h"

#include "catalog/schedules.h"

/* MERGED cron.h: Five cron fields, and the moments that they name in a time zone. */

typedef struct Cron Cron;

/* Raises an error for a bad field, or a date that never comes. */
extern Cron *cron_parse(const char *spec);

/*
 * The first start later than "after".  When clocks change, a time of day that
 * is skipped starts at the change, and one that is repeated starts the first
 * time only.  A spec for every hour just follows the clock.
 */
extern pg_time_t cron_next(const Cron *cron, const pg_tz *zone, pg_time_t after);

/* For ereport(): the forms that a schedule's spec can take. */
extern int errhint_spec(void);

/* The first start later than "after".  Raises an error for a bad spec. */
extern TimestampTz timetable_next(const StoredSchedule *schedule, TimestampTz after);

/* Takes a month as 30 days, and a day as 24 hours. */
extern double interval_seconds(const Interval *interval);

#endif /* SLUICE_SCHEDULE_SPEC_H */
