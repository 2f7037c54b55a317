/*
 * restricted_session.h
 *	  Keep another role's code from what a session has open.
 */
#ifndef SLUICE_RESTRICTED_SESSION_H
#define SLUICE_RESTRICTED_SESSION_H

#include "core/guard.h"

extern void in_restricted_session(GuardedWork work, void *arg);
extern void protect_advisory_locks(void);

#endif /* SLUICE_RESTRICTED_SESSION_H */
