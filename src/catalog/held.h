/*
 * held.h
 *	  Schedules and queued runs that have come from another database.
 *
 * A restored dump, or a database made from a template, would read the same
 * folders as the original and move its files away.  So each schedule and queued
 * run records its home, the database in which it was made, and is held in any
 * other.  Nothing needs to notice the copying.
 */
#ifndef SLUICE_CATALOG_HELD_H
#define SLUICE_CATALOG_HELD_H

/* SQL for the value of a column "home" in this database. */
#define THIS_HOME "(SELECT sluice.home(installation) FROM sluice.installation_data)"

/* Let all the current user's held schedules and runs start, and return how many there were. */
extern int64 held_release_all(void);

/* The same for one run from runs_fetch().  Returns false if it is not held. */
extern bool held_release_run(int64 run_id);

/* The same for one schedule from schedules_fetch(). */
extern bool held_release_schedule(const char *name);

#endif /* SLUICE_CATALOG_HELD_H */
