/*
 * fence.h
 *	  Keep another role's code from what a session has open.
 */
#ifndef SLUICE_CORE_FENCE_H
#define SLUICE_CORE_FENCE_H

#include "core/guard.h"

/* For work in a security-restricted operation.  After an error, the caller must roll back. */
extern void fence_session(GuardedWork work, void *arg);

/* The part of that which refuses some functions, and EXECUTE. */
extern void fence_calls(GuardedWork work, void *arg);

#endif /* SLUICE_CORE_FENCE_H */
