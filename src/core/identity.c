/*
 * identity.c
 *	  Switch to another role without lending it the session.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/syscache.h"

#include "core/conceal.h"
#include "core/fence.h"
#include "core/graph_settings.h"
#include "core/identity.h"
#include "core/transaction.h"

typedef struct IdentityWork
{
	const Identity *identity;
	GuardedWork work;
	void *arg;
} IdentityWork;

static Oid acting_role = InvalidOid;

/* The role that the session is concealed from, or InvalidOid. */
static Oid concealed_from = InvalidOid;

Identity
identity_current(void)
{
	return (Identity){
		.role = GetUserId(),
		.search_path = pstrdup(namespace_search_path),
		.time_zone = pstrdup(pg_get_timezone_name(session_timezone)),
		.is_callers = true,
		.settings = graph_settings_current(),
	};
}

void
identity_set(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

Oid
identity_acting(void)
{
	return acting_role;
}

/* Is the session another role's?  SET ROLE does not change that, since code could undo it. */
static bool
is_guest(const Identity *identity, Oid caller)
{
	return identity->role != caller || (!identity->is_callers && identity->role != GetAuthenticatedUserId());
}

/* Unless it is named, the session's temporary schema comes first, where it could hide the graph's tables. */
static const char *
with_temporary_schema_last(const char *path)
{
	return path[strspn(path, " \t\n\r\f")] == '\0' ? "\"\", pg_temp" : psprintf("%s, pg_temp", path);
}

static void
check_role_exists(const Identity *identity)
{
	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(identity->role)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the graph's owner no longer exists"));
}

IdentitySwitch
identity_enter(const Identity *identity)
{
	IdentitySwitch entered = {.outer_role = acting_role};

	check_role_exists(identity);
	GetUserIdAndSecContext(&entered.caller, &entered.security);
	entered.as_guest = is_guest(identity, entered.caller);
	if (entered.as_guest)
	{
		/*
		 * Unless the role has its host's privileges anyway, its code must
		 * leave nothing behind for the host to run: no temporary object, no
		 * holdable cursor and no deferred trigger.
		 */
		bool trusted = has_privs_of_role(identity->role, entered.caller) &&
					   has_privs_of_role(identity->role, GetAuthenticatedUserId());

		entered.needs_fence = !trusted && identity->role != transaction_session_role() &&
							  !(identity->role == entered.caller && InSecurityRestrictedOperation());
		SetUserIdAndSecContext(identity->role, entered.security | SECURITY_LOCAL_USERID_CHANGE |
												   (trusted ? 0 : SECURITY_RESTRICTED_OPERATION));
	}
	entered.settings = NewGUCNestLevel();
	identity_set("search_path",
				 entered.as_guest ? with_temporary_schema_last(identity->search_path) : identity->search_path);
	identity_set("TimeZone", identity->time_zone);
	if (identity->settings != NULL)
		graph_settings_apply(identity->settings);
	acting_role = identity->role;
	return entered;
}

void
identity_leave(const IdentitySwitch *entered)
{
	/* Nor may it leave a setting. */
	AtEOXact_GUC(!entered->as_guest, entered->settings);
	SetUserIdAndSecContext(entered->caller, entered->security);
	acting_role = entered->outer_role;
}

static void
switch_and_work(void *arg)
{
	const IdentityWork *task = arg;
	IdentitySwitch entered = identity_enter(task->identity);

	PG_TRY();
	{
		if (entered.needs_fence)
			fence_session(task->work, task->arg);
		else
			task->work(task->arg);
	}
	PG_FINALLY();
	{
		acting_role = entered.outer_role;
	}
	PG_END_TRY();
	identity_leave(&entered);
}

void
as_identity(const Identity *identity, GuardedWork work, void *arg)
{
	IdentityWork task = {identity, work, arg};
	Oid outer = concealed_from;
	Oid caller = GetUserId();

	/* A worker's session is the role's own, and so are the settings within the role's other work. */
	if (!is_guest(identity, caller) ||
		(identity->role == caller && caller == (OidIsValid(outer) ? outer : transaction_session_role())))
	{
		switch_and_work(&task);
		return;
	}

	check_role_exists(identity);
	concealed_from = identity->role;
	PG_TRY();
	{
		conceal_session(identity->role, switch_and_work, &task);
	}
	PG_FINALLY();
	{
		concealed_from = outer;
	}
	PG_END_TRY();
}
