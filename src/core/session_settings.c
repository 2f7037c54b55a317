/*
 * session_settings.c
 *	  The settings that a role has in a new session, and those that a graph stores.
 *
 * The server applies a role's settings once, at login, and then forgets the values that
 * they replaced.  To act for a second role in the same process, those values have to be
 * found again.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_db_role_setting.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat.h"
#include "core/document.h"
#include "core/session_settings.h"

/* In a worker, the settings that it had before it connected. */
static List *server_settings = NIL;

static List *
append_setting(List *settings, const char *name, const char *value, GucSource source)
{
	RoleSetting *setting = palloc(sizeof(RoleSetting));

	*setting = (RoleSetting){name, value, source};
	return lappend(settings, setting);
}

/* Append one row of pg_db_role_setting, which is an array of "name=value". */
static List *
append_row(List *settings, Relation catalog, Oid database, Oid role, GucSource source)
{
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	Datum array = 0;
	bool isnull = true;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(role));
	scan = systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true, NULL, lengthof(keys), keys);
	if (HeapTupleIsValid(tuple = systable_getnext(scan)))
		array = heap_getattr(tuple, Anum_pg_db_role_setting_setconfig, RelationGetDescr(catalog), &isnull);
	if (!isnull)
	{
		Datum *entries;
		int count;

		deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &entries, NULL, &count);
		for (int i = 0; i < count; i++)
		{
			char *name = TextDatumGetCString(entries[i]);
			char *equals = strchr(name, '=');

			if (equals != NULL)
				settings = append_setting(settings, pnstrdup(name, equals - name), equals + 1, source);
		}
	}
	systable_endscan(scan);
	return settings;
}

/* List what ALTER ROLE and ALTER DATABASE have set for the role here.  A later entry overrides an earlier one. */
List *
role_settings_fetch(Oid role)
{
	Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	List *settings = append_row(NIL, catalog, InvalidOid, InvalidOid, PGC_S_GLOBAL);

	settings = append_row(settings, catalog, MyDatabaseId, InvalidOid, PGC_S_DATABASE);
	if (OidIsValid(role))
	{
		settings = append_row(settings, catalog, InvalidOid, role, PGC_S_USER);
		settings = append_row(settings, catalog, MyDatabaseId, role, PGC_S_DATABASE_USER);
	}
	table_close(catalog, AccessShareLock);
	return settings;
}

/* The value that is compiled in, or the one that RESET gives, as text.  A string may have none. */
static const char *
default_text(struct config_generic *setting, bool compiled)
{
#define DEFAULT_OF(type) (compiled ? ((struct type *) setting)->boot_val : ((struct type *) setting)->reset_val)
	switch (setting->vartype)
	{
		case PGC_BOOL:
			return DEFAULT_OF(config_bool) ? "on" : "off";
		case PGC_INT:
			return psprintf("%d", DEFAULT_OF(config_int));
		case PGC_REAL:
			return psprintf("%.17g", DEFAULT_OF(config_real));
		case PGC_STRING:
			return DEFAULT_OF(config_string);
		case PGC_ENUM:
			return config_enum_lookup_by_value((struct config_enum *) setting, DEFAULT_OF(config_enum));
	}
	pg_unreachable();
}

/* The server's own value.  The files are read only if a role, a database or the client has replaced it. */
static const char *
server_value(struct config_generic *setting)
{
	ConfigVariable *first = NULL;
	ConfigVariable *last = NULL;
	const char *value = default_text(setting, setting->reset_source > PGC_S_ARGV);

	if (setting->reset_source <= PGC_S_ARGV)
		return value;

	/* The server fills this one in as it starts. */
	if (strcmp(setting->name, "timezone_abbreviations") == 0)
		value = "Default";

	(void) ParseConfigFile(ConfigFileName, false, NULL, 0, 0, DEBUG2, &first, &last);
	(void) ParseConfigFile(PG_AUTOCONF_FILENAME, false, NULL, 0, 0, DEBUG2, &first, &last);
	for (const ConfigVariable *line = first; line != NULL; line = line->next)
		if (!line->ignore && pg_strcasecmp(line->name, setting->name) == 0)
			value = pstrdup(line->value);
	FreeConfigVariables(first);
	return value;
}

/* As at login, a value that is not valid is passed over. */
static void
try_value(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, DEBUG2, false);
}

/*
 * Give a setting the value that it has in a new session with those role settings, until the GUC
 * nest level ends.  Nothing that this session's role or client has chosen has any bearing on the
 * result.
 */
void
role_settings_use(const List *settings, struct config_generic *setting)
{
	ListCell *cell;

	/* The values are applied in turn, the server's first, since one for DateStyle may give only half of it. */
	if (setting->source > PGC_S_ARGV)
	{
		const char *value = server_value(setting);

		try_value(setting->name, value ? value : "");
	}
	foreach(cell, settings)
	{
		const RoleSetting *entry = lfirst(cell);

		if (pg_strcasecmp(entry->name, setting->name) == 0)
			try_value(setting->name, entry->value);
	}
}

/* Remember the values that the server has given a background worker.  Call this before it connects. */
void
role_settings_note_server(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	int count;
	struct config_generic **all = get_guc_variables(&count);

	for (int i = 0; i < count; i++)
	{
		const char *value =
			all[i]->context >= PGC_SUSET && all[i]->source != PGC_S_DEFAULT ? default_text(all[i], false) : NULL;

		if (value != NULL)
			server_settings = append_setting(server_settings, pstrdup(all[i]->name), pstrdup(value), all[i]->source);
	}
	MemoryContextSwitchTo(caller);
}

/* In a worker, exchange the settings of the role that it connected as for another role's, for good. */
void
role_settings_adopt(Oid role)
{
	int count;
	struct config_generic **all = get_guc_variables(&count);
	List *undone = NIL;
	ListCell *cell;

	/* A value gives way only to one from as strong a source, so it is first marked as the weakest, as a reload does. */
	for (int i = 0; i < count; i++)
	{
		if (all[i]->source != PGC_S_USER && all[i]->source != PGC_S_DATABASE_USER)
			continue;
		all[i]->source = all[i]->reset_source = PGC_S_DEFAULT;
		undone = lappend(undone, all[i]);
	}
	foreach(cell, undone)
	{
		const char *name = ((struct config_generic *) lfirst(cell))->name;
		ListCell *entry;

		SetConfigOption(name, NULL, PGC_SUSET, PGC_S_DEFAULT);
		foreach(entry, server_settings)
		{
			const RoleSetting *setting = lfirst(entry);

			if (strcmp(setting->name, name) == 0)
				SetConfigOption(name, setting->value, PGC_SUSET, setting->source);
		}
	}

	/* With these sources, a value that is not valid gives a warning. */
	foreach(cell, role_settings_fetch(role))
	{
		const RoleSetting *setting = lfirst(cell);

		SetConfigOption(setting->name, setting->value, PGC_SUSET, setting->source);
	}
}

/* ----------------------------------------------------- a graph's settings */

/*
 * A graph stores the settings that change what SQL computes, as a jsonb object of strings;
 * search_path and TimeZone have columns of their own.  Those that change only the plan, the
 * resources or where a table is stored are left to the session.  So are those that need a
 * privilege, since a superuser who replaces a graph would otherwise pass them on to its owner.
 */
static const char *const stored_names[] = {
	/* How values are read and printed. */
	"array_nulls",
	"bytea_output",
	"DateStyle",
	"extra_float_digits",
	"IntervalStyle",
	"lc_monetary",
	"lc_numeric",
	"lc_time",
	"quote_all_identifiers",
	"timezone_abbreviations",
	"xmlbinary",
	"xmloption",

	/* What the text of a statement means. */
	"backslash_quote",
	"default_text_search_config",
	"standard_conforming_strings",
	"transform_null_equals",

	/* Which rows a query returns. */
	"gin_fuzzy_search_limit",
	"row_security",
};

Jsonb *
graph_settings_current(void)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (size_t i = 0; i < lengthof(stored_names); i++)
	{
		JsonbValue name = doc_string_value(stored_names[i]);
		JsonbValue value = doc_string_value(pstrdup(GetConfigOption(stored_names[i], false, false)));

		pushJsonbValue(&state, WJB_KEY, &name);
		pushJsonbValue(&state, WJB_VALUE, &value);
	}
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

static const JsonbValue *
stored_value(Jsonb *settings, const char *name, JsonbValue *room)
{
	const JsonbValue *value = JB_ROOT_IS_OBJECT(settings)
								  ? getKeyJsonValueFromContainer(&settings->root, name, (int) strlen(name), room)
								  : NULL;

	return value != NULL && value->type == jbvString ? value : NULL;
}

/* Add the settings that are not stored, with the values that the owner has in a new session. */
Jsonb *
graph_settings_complete(Jsonb *stored, Oid owner)
{
	List *missing = NIL;
	List *defaults;
	int level;
	ListCell *cell;

	for (size_t i = 0; i < lengthof(stored_names); i++)
		if (stored_value(stored, stored_names[i], &(JsonbValue){0}) == NULL)
			missing = lappend(missing, unconstify(char *, stored_names[i]));
	if (missing == NIL)
		return stored;

	defaults = role_settings_fetch(owner);
	level = NewGUCNestLevel();
	foreach(cell, missing)
	{
		const char *name = lfirst(cell);

		role_settings_use(defaults, find_option(name, false, false, ERROR));
		stored = doc_with(stored, name, doc_string(GetConfigOption(name, false, false)));
	}
	AtEOXact_GUC(false, level);
	return stored;
}

/* Apply stored settings until the GUC nest level ends. */
void
graph_settings_apply(Jsonb *settings)
{
	for (size_t i = 0; i < lengthof(stored_names); i++)
	{
		JsonbValue room;
		const JsonbValue *stored = stored_value(settings, stored_names[i], &room);
		char *value;

		if (stored == NULL)
			continue;
		value = pnstrdup(stored->val.string.val, stored->val.string.len);

		/* Some are costly to set, and most are as they should be. */
		if (strcmp(value, GetConfigOption(stored_names[i], false, false)) != 0 &&
			set_config_option(stored_names[i], value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, DEBUG2,
							  false) == 0)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the graph was created with %s = \"%s\", which is not available here", stored_names[i], value),
				errhint(
					"Install what is missing, or create the graph again with replace => true in a session that has another value."));
		pfree(value);
	}
}
