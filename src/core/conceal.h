/*
 * conceal.h
 *	  Keep a session's user, custom settings and statement from another role's code.
 */
#ifndef SLUICE_CORE_CONCEAL_H
#define SLUICE_CORE_CONCEAL_H

#include "core/guard.h"

/* Do work that is about to act as that role.  After an error, the caller must roll back. */
extern void conceal_session(Oid role, GuardedWork work, void *arg);

#endif /* SLUICE_CORE_CONCEAL_H */
