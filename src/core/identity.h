/*
 * identity.h
 *	  Whom a graph runs as, and the settings that give its text a meaning.
 */
#ifndef SLUICE_IDENTITY_H
#define SLUICE_IDENTITY_H

#include "utils/jsonb.h"

#include "core/guard.h"

/* MERGED conceal.h: Keep a session's user, custom settings and statement from another role's code. */

/* Do work that is about to act as that role.  After an error, the caller must roll back. */
extern void conceal_session(Oid role, GuardedWork work, void *arg);

typedef struct Identity
{
	Oid role;
	const char *search_path;
	const char *time_zone;
	bool is_callers; /* not a stored one */
	Jsonb *settings; /* see graph_settings.h; with NULL they stay as they are */
} Identity;

extern Identity identity_current(void);

/* Do some work as that identity.  If it raises an error, the abort switches back. */
extern void as_identity(const Identity *identity, GuardedWork work, void *arg);

/* The role of the innermost such work, even inside a SECURITY DEFINER function; or InvalidOid. */
extern Oid identity_acting(void);

/* The two halves of as_identity(), for a worker that commits: no switch may last across that. */
typedef struct IdentitySwitch
{
	Oid caller;
	int security;
	int settings;
	Oid outer_role;
	bool as_guest;
	bool needs_fence;
} IdentitySwitch;

extern IdentitySwitch identity_enter(const Identity *identity);
extern void identity_leave(const IdentitySwitch *entered);

/* Change a setting as a function's SET clause does: until the GUC nest level ends, such as that of as_identity(). */
extern void identity_set(const char *name, const char *value);

#endif /* SLUICE_IDENTITY_H */
