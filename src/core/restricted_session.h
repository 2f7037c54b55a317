/*
 * restricted_session.h
 *	  Keep another role's code from what a session has open.
 */
#ifndef SLUICE_RESTRICTED_SESSION_H
#define SLUICE_RESTRICTED_SESSION_H

#include "core/guard.h"

/* For work in a security-restricted operation.  After an error, the caller must roll back. */
extern void fence_session(GuardedWork work, void *arg);

/* The part of that which refuses some functions, and EXECUTE. */
extern void fence_calls(GuardedWork work, void *arg);

/* From now on, keep a graph's code from releasing the advisory locks that this worker holds for its run. */
extern void fence_worker_locks(void);

#endif /* SLUICE_RESTRICTED_SESSION_H */
