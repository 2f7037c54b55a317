/*
 * schedule_spec.h
 *	  When a schedule starts: by cron fields, or at an interval.
 */
#ifndef SLUICE_SCHEDULE_SPEC_H
#define SLUICE_SCHEDULE_SPEC_H

#include "catalog/schedules.h"

extern TimestampTz schedule_next_start(const StoredSchedule *schedule, TimestampTz after);
extern double interval_seconds(const Interval *interval);

#endif /* SLUICE_SCHEDULE_SPEC_H */
