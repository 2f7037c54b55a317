/*
 * identity.c
 *	  Act as a graph's owner, without giving the owner's code the caller's session.
 *
 * Applications keep tokens and tenant ids in custom settings, and statements can hold any
 * secret.  Policies and views choose rows by those settings and by session_user.  So in
 * another role's session, the owner's code sees all three as in a new session of its own,
 * and what it reads and computes does not depend on who has called it.
 * restricted_session.c keeps it from what the session has open.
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

#define SUBSTITUTE_STATEMENT "sluice: a graph of another role"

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

typedef struct HiddenSession
{
	Oid role;
	SessionUsers users;
	List *reset_values;
	const char *statement;
	char *activity; /* or NULL, if it is left as it is */
} HiddenSession;

typedef struct IdentityWork
{
	const Identity *identity;
	GuardedWork work;
	void *arg;
} IdentityWork;

static Oid acting_role = InvalidOid;

/* The role that the session is hidden from, or InvalidOid. */
static Oid hidden_from = InvalidOid;

/* -------------------------------------------- hiding the caller's session */

/* Must the session's value of this setting be hidden from another role? */
static bool
is_private(const struct config_generic *setting)
{
	/* These two would give the role a superuser's way around triggers, foreign keys and privileges. */
	if (strcmp(setting->name, "session_replication_role") == 0 || strcmp(setting->name, "lo_compat_privileges") == 0)
		return true;

	/* Those that need a privilege, such as an audit's, stay in force.  sluice's own change no data. */
	return setting->context == PGC_USERSET && strchr(setting->name, GUC_QUALIFIER_SEPARATOR) != NULL &&
		   pg_strncasecmp(setting->name, "sluice.", strlen("sluice.")) != 0;
}

/* Give each private setting the value that it would have in the role's own session, until the GUC nest level ends. */
static void
hide_settings(HiddenSession *hidden)
{
	List *defaults = role_settings_fetch(hidden->role);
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
		hidden->reset_values = lappend(hidden->reset_values, reset);
		string->reset_val = *string->variable;
	}
}

/* A library that was loaded meanwhile may have replaced a placeholder with a setting of its own. */
static void
restore_reset_values(const HiddenSession *hidden)
{
	ListCell *cell;

	foreach(cell, hidden->reset_values)
	{
		const ResetValue *reset = lfirst(cell);
		const struct config_generic *setting = find_option(reset->name, false, true, ERROR);

		if (setting == &reset->setting->gen)
			reset->setting->reset_val = reset->value;
	}
}

/* Administrators rely on pg_stat_activity, so it changes only if the role could read the statement there. */
static void
hide_statement(HiddenSession *hidden)
{
	debug_query_string = SUBSTITUTE_STATEMENT;
	if (MyBEEntry == NULL || superuser_arg(hidden->role) ||
		!(has_privs_of_role(hidden->role, ROLE_PG_READ_ALL_STATS) ||
		  has_privs_of_role(hidden->role, MyBEEntry->st_userid)))
		return;
	hidden->activity = pstrdup(MyBEEntry->st_activity_raw);
	pgstat_report_activity(MyBEEntry->st_state, SUBSTITUTE_STATEMENT);
	pgstat_clear_backend_activity_snapshot();
}

static void
restore_statement(const HiddenSession *hidden)
{
	debug_query_string = hidden->statement;
	if (hidden->activity == NULL)
		return;
	pgstat_report_activity(MyBEEntry->st_state, hidden->activity);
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

/* -------------------------------------------------------- switching roles */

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

/*
 * Change a setting as a function's SET clause does, until the GUC nest level ends.  as_identity()
 * opens such a level.
 */
void
identity_set(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* Return the role of the innermost identity, even inside a SECURITY DEFINER function, or InvalidOid. */
Oid
identity_acting(void)
{
	return acting_role;
}

/* Is the session another role's?  SET ROLE does not change that, since code could undo it. */
static bool
is_other_session(const Identity *identity, Oid caller)
{
	return identity->role != caller || (!identity->is_callers && identity->role != GetAuthenticatedUserId());
}

/* Unless it is named, the session's temporary schema comes first, where it could hide the graph's tables. */
static const char *
with_temporary_schema_last(const char *path)
{
	return path[strspn(path, " \t\n\r\f")] == '\0' ? "\"\", pg_temp" : psprintf("%s, pg_temp", path);
}

void
identity_check_exists(Oid role)
{
	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(role)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the graph's owner no longer exists"));
}

/*
 * Switch to the identity's role and settings, until identity_leave().  This hides nothing, so only
 * a worker, whose session has no secrets, uses it in place of as_identity().  No switch may last
 * across a commit.
 */
IdentitySwitch
identity_enter(const Identity *identity)
{
	IdentitySwitch entered = {.outer_role = acting_role};

	identity_check_exists(identity->role);
	GetUserIdAndSecContext(&entered.caller, &entered.security);
	entered.in_other_session = is_other_session(identity, entered.caller);
	if (entered.in_other_session)
	{
		/*
		 * Unless the role has the caller's privileges anyway, its code must
		 * leave nothing behind for the caller to run: no temporary object, no
		 * holdable cursor and no deferred trigger.
		 */
		bool trusted = has_privs_of_role(identity->role, entered.caller) &&
					   has_privs_of_role(identity->role, GetAuthenticatedUserId());

		entered.needs_restriction = !trusted && identity->role != transaction_session_role() &&
									!(identity->role == entered.caller && InSecurityRestrictedOperation());
		SetUserIdAndSecContext(identity->role, entered.security | SECURITY_LOCAL_USERID_CHANGE |
												   (trusted ? 0 : SECURITY_RESTRICTED_OPERATION));
	}
	entered.settings = NewGUCNestLevel();
	identity_set("search_path",
				 entered.in_other_session ? with_temporary_schema_last(identity->search_path) : identity->search_path);
	identity_set("TimeZone", identity->time_zone);
	if (identity->settings != NULL)
		graph_settings_apply(identity->settings);
	acting_role = identity->role;
	return entered;
}

void
identity_leave(const IdentitySwitch *entered)
{
	/* Settings that the role's code has changed must not outlast it in another role's session. */
	AtEOXact_GUC(!entered->in_other_session, entered->settings);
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
		if (entered.needs_restriction)
			in_restricted_session(task->work, task->arg);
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

/* Do the work with the session's user, custom settings and statement hidden. */
static void
hide_session_and_work(IdentityWork *task)
{
	Oid role = task->identity->role;
	Oid outer = hidden_from;
	HiddenSession *hidden = palloc(sizeof(HiddenSession));
	int level = NewGUCNestLevel();

	*hidden = (HiddenSession){
		.role = role, .users = session_users(GetSessionUserId(), GetCurrentRoleId()), .statement = debug_query_string};
	hidden_from = role;
	PG_TRY();
	{
		/* The context of an error quotes the statements that led here.  The end of this block puts it back. */
		error_context_stack = NULL;
		hide_settings(hidden);
		hide_statement(hidden);
		set_session_users(session_users(role, InvalidOid));
		guard_watch(switch_and_work, task);
	}
	PG_FINALLY();
	{
		hidden_from = outer;
		restore_statement(hidden);
		restore_reset_values(hidden);
		set_session_users(hidden->users);
	}
	PG_END_TRY();
	AtEOXact_GUC(false, level);
}

/* Do some work as that identity.  After an error the caller must roll back, which switches back. */
void
as_identity(const Identity *identity, GuardedWork work, void *arg)
{
	IdentityWork task = {identity, work, arg};
	Oid caller = GetUserId();

	/* There is nothing to hide in the role's own worker, nor within other work for which it is hidden already. */
	if (!is_other_session(identity, caller) ||
		(identity->role == caller && caller == (OidIsValid(hidden_from) ? hidden_from : transaction_session_role())))
		switch_and_work(&task);
	else
	{
		identity_check_exists(identity->role);
		hide_session_and_work(&task);
	}
}
