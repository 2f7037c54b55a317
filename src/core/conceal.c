/*
 * conceal.c
 *	  Keep a session's user, custom settings and statement from another role's code.
 *
 * Applications keep tokens and tenant ids in custom settings, and statements
 * can hold any secret.  Policies and views choose rows by those settings and by
 * session_user.  The other role's code gets both as in a new session of its own,
 * so what it reads and computes does not depend on who has called it.
 */
#include "postgres.h"

#include "catalog/pg_authid_d.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"

#include "compat.h"
#include "core/conceal.h"
#include "core/role_settings.h"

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
