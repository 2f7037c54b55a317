/*
 * transaction.h
 *	  The session and the transactions of a background worker.
 */
#ifndef SLUICE_CORE_TRANSACTION_H
#define SLUICE_CORE_TRANSACTION_H

#include "core/guard.h"

/* Connect as the bootstrap superuser, since the role that is served need not be able to log in. */
extern void transaction_connect(Oid database, bool read_only);

/*
 * Make the session that role's for good, with the role's settings.  Call it
 * between transactions, before any of the role's code runs.
 */
extern void transaction_become(Oid role);

/* That role, or InvalidOid in any other process. */
extern Oid transaction_session_role(void);

/* A snapshot is active between them.  They leave the memory context as it is. */
extern void transaction_begin(void);
extern void transaction_commit(void);

/* Like guard_all(), for work that may commit.  After an error, a new transaction is open. */
extern ErrorData *transaction_guard(GuardedWork work, void *arg);

#endif /* SLUICE_CORE_TRANSACTION_H */
