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
typedef struct ErrorLocation
{
	const char *node;
	const char *edge;
	const char *option;
} ErrorLocation;

extern void error_add_location(const ErrorLocation *location, ErrorData *error);
extern void with_error_location(const ErrorLocation *location, GuardedWork work, void *arg);

#endif /* SLUICE_ERROR_LOCATION_H */
