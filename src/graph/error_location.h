/*
 * error_location.h
 *	  Say which part of a graph an error is about.
 *
 * The location goes into the message, not the context, because that is all that
 * many drivers and logs show.
 */
#ifndef SLUICE_ERROR_LOCATION_H
#define SLUICE_ERROR_LOCATION_H

#include "core/guard.h"

/* Any field may be NULL. */
typedef struct Blame
{
	const char *node;
	const char *edge;
	const char *option;
} Blame;

extern void blame_error(const Blame *location, ErrorData *error);
extern void with_blame(const Blame *location, GuardedWork work, void *arg);

#endif /* SLUICE_ERROR_LOCATION_H */
