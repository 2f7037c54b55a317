/*
 * identity.c
 *	  Switch to another role without lending it the session.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_authid_d.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "pgtime.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/syscache.h"

#include "compat.h"
#include "core/identity.h"
#include "core/restricted_session.h"
#include "core/session_settings.h"
#include "core/transaction.h"

/* MERGED conceal.c: Keep a session's user, custom settings and statement from another role's code.
 *
 * Applications keep tokens and tenant ids in custom settings, and statements
 * can hold any secret.  Policies and views choose rows by those settings and by
 * session_user.  The other role's code gets both as in a new session of its own,
 * so what it reads and computes does not depend on who has called it. */

#define STAND_IN_STATEMENT "sluice: a graph of another role"

/* What RESET would give for a custom setting: the value from the client's connection options, for one. */
typedef struct ResetValue
{
	const char *name;
	struct config_string *setting;
	char *value;
} ResetValue;

typedef struct SessionUsers
{
	Oid user;
	bool user_is_superuser;
	Oid role; /* from SET ROLE, or InvalidOid */
	bool role_is_superuser;
} SessionUsers;

typedef struct Concealed
{
	Oid role;
	SessionUsers users;
	List *reset_values;
	const char *statement;
	char *activity; /* or NULL, if it is left as it is */
} Concealed;

static bool
is_private(const struct config_generic *setting)
{
	/* These two would lend the role a superuser's way around triggers, foreign keys and privileges. */
	if (strcmp(setting->name, "session_replication_role") == 0 || strcmp(setting->name, "lo_compat_privileges") == 0)
		return true;

	/* Those that need a privilege, such as an audit's, stay in force.  sluice's own change no data. */
	return setting->context == PGC_USERSET && strchr(setting->name, GUC_QUALIFIER_SEPARATOR) != NULL &&
		   pg_strncasecmp(setting->name, "sluice.", strlen("sluice.")) != 0;
}

static void
conceal_settings(Concealed *concealed)
{
	List *defaults = role_settings_fetch(concealed->role);
	struct config_generic **all;
	int count;
	ListCell *cell;

	/* This defines the role's custom settings that the session has never heard of. */
	foreach(cell, defaults)
	{
		const char *name = ((RoleSetting *) lfirst(cell))->name;

		if (strchr(name, GUC_QUALIFIER_SEPARATOR) != NULL)
			(void) set_config_option(name, NULL, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, false, DEBUG2, false);
	}

	all = get_guc_variables(&count);
	for (int i = 0; i < count; i++)
	{
		struct config_string *string = (struct config_string *) all[i];
		ResetValue *reset;

		if (!is_private(all[i]))
			continue;
		role_settings_use(defaults, all[i]);

		/* Any string can be exchanged for another, unless its extension has derived data from it. */
		if (all[i]->vartype != PGC_STRING || all[i]->extra != NULL || string->reset_extra != NULL)
			continue;

		reset = palloc(sizeof(ResetValue));
		*reset = (ResetValue){pstrdup(all[i]->name), string, string->reset_val};
		concealed->reset_values = lappend(concealed->reset_values, reset);
		string->reset_val = *string->variable;
	}
}

/* A library that was loaded meanwhile may have replaced a placeholder with a setting of its own. */
static void
restore_reset_values(const Concealed *concealed)
{
	ListCell *cell;

	foreach(cell, concealed->reset_values)
	{
		const ResetValue *reset = lfirst(cell);
		const struct config_generic *setting = find_option(reset->name, false, true, ERROR);

		if (setting == &reset->setting->gen)
			reset->setting->reset_val = reset->value;
	}
}

/* Administrators rely on pg_stat_activity, so it changes only if the role could read the statement there. */
static void
conceal_statement(Concealed *concealed)
{
	debug_query_string = STAND_IN_STATEMENT;
	if (MyBEEntry == NULL || superuser_arg(concealed->role) ||
		!(has_privs_of_role(concealed->role, ROLE_PG_READ_ALL_STATS) ||
		  has_privs_of_role(concealed->role, MyBEEntry->st_userid)))
		return;
	concealed->activity = pstrdup(MyBEEntry->st_activity_raw);
	pgstat_report_activity(MyBEEntry->st_state, STAND_IN_STATEMENT);
	pgstat_clear_backend_activity_snapshot();
}

static void
restore_statement(const Concealed *concealed)
{
	debug_query_string = concealed->statement;
	if (concealed->activity == NULL)
		return;
	pgstat_report_activity(MyBEEntry->st_state, concealed->activity);
	pgstat_clear_backend_activity_snapshot();
}

static SessionUsers
session_users(Oid user, Oid role)
{
	return (SessionUsers){user, superuser_arg(user), role, OidIsValid(role) && superuser_arg(role)};
}

/*
 * SET SESSION AUTHORIZATION would take a superuser's session, so this goes
 * beneath the setting, and no abort undoes it.  It reads no catalog, and so may
 * follow an error.  The current user stays, though the server allows the change
 * only outside a security context.
 */
static void
set_session_users(SessionUsers users)
{
	Oid current;
	int security;

	GetUserIdAndSecContext(&current, &security);
	SetUserIdAndSecContext(current, 0);
	SetSessionAuthorization(users.user, users.user_is_superuser);
	SetCurrentRoleId(users.role, users.role_is_superuser);
	SetUserIdAndSecContext(current, security);
}

void
conceal_session(Oid role, GuardedWork work, void *arg)
{
	Concealed *concealed = palloc(sizeof(Concealed));
	int level = NewGUCNestLevel();

	*concealed = (Concealed){
		.role = role, .users = session_users(GetSessionUserId(), GetCurrentRoleId()), .statement = debug_query_string};
	PG_TRY();
	{
		/* The context of an error quotes the statements that led here.  The end of this block puts it back. */
		error_context_stack = NULL;
		conceal_settings(concealed);
		conceal_statement(concealed);
		set_session_users(session_users(role, InvalidOid));
		guard_watch(work, arg);
	}
	PG_FINALLY();
	{
		restore_statement(concealed);
		restore_reset_values(concealed);
		set_session_users(concealed->users);
	}
	PG_END_TRY();
	AtEOXact_GUC(false, level);
}

/* MERGED identity.c */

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
