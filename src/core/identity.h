/*
 * identity.h
 *	  Whom a graph runs as, and the settings that give its text a meaning.
 */
#ifndef SLUICE_IDENTITY_H
#define SLUICE_IDENTITY_H

#include "utils/jsonb.h"

#include "core/guard.h"

typedef struct Identity
{
	Oid role;
	const char *search_path;
	const char *time_zone;
	bool is_callers; /* it was taken from this session, and not from a stored graph */
	Jsonb *settings; /* see session_settings.c; with NULL they stay as they are */
} Identity;

/* What identity_leave() needs to undo identity_enter(). */
typedef struct IdentitySwitch
{
	Oid caller;
	int security;
	int settings; /* a GUC nest level */
	Oid outer_role;
	bool in_other_session; /* the session is another role's */
	bool needs_restriction;
} IdentitySwitch;

extern Identity identity_current(void);
extern Oid identity_acting(void);
extern void identity_check_exists(Oid role);
extern void identity_set(const char *name, const char *value);
extern IdentitySwitch identity_enter(const Identity *identity);
extern void identity_leave(const IdentitySwitch *entered);
extern void as_identity(const Identity *identity, GuardedWork work, void *arg);

#endif /* SLUICE_IDENTITY_H */
