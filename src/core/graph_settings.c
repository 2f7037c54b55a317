/*
 * graph_settings.c
 *	  The settings that change what SQL computes, as a graph stores them.
 *
 * Settings that change only the plan, the resources or the place where a table
 * is stored are left to the session.  So are those that need a privilege, since
 * a superuser who replaces a graph would otherwise pass them on to its owner.
 */
#include "postgres.h"

#include "compat.h"
#include "core/document.h"
#include "core/graph_settings.h"
#include "core/role_settings.h"

static const char *const names[] = {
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

static void
push_string(JsonbParseState **state, JsonbIteratorToken token, const char *text)
{
	pushJsonbValue(state, token,
				   &(JsonbValue){.type = jbvString, .val.string = {.len = (int) strlen(text), .val = pstrdup(text)}});
}

Jsonb *
graph_settings_current(void)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (size_t i = 0; i < lengthof(names); i++)
	{
		push_string(&state, WJB_KEY, names[i]);
		push_string(&state, WJB_VALUE, GetConfigOption(names[i], false, false));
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

Jsonb *
graph_settings_complete(Jsonb *stored, Oid owner)
{
	List *missing = NIL;
	List *defaults;
	int level;
	ListCell *cell;

	for (size_t i = 0; i < lengthof(names); i++)
		if (stored_value(stored, names[i], &(JsonbValue){0}) == NULL)
			missing = lappend(missing, unconstify(char *, names[i]));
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

void
graph_settings_apply(Jsonb *settings)
{
	for (size_t i = 0; i < lengthof(names); i++)
	{
		JsonbValue room;
		const JsonbValue *stored = stored_value(settings, names[i], &room);
		char *value;

		if (stored == NULL)
			continue;
		value = pnstrdup(stored->val.string.val, stored->val.string.len);

		/* Some are costly to set, and most are as they should be. */
		if (strcmp(value, GetConfigOption(names[i], false, false)) != 0 &&
			set_config_option(names[i], value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, DEBUG2, false) == 0)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the graph was created with %s = \"%s\", which is not available here", names[i], value),
				errhint(
					"Install what is missing, or create the graph again with replace => true in a session that has another value."));
		pfree(value);
	}
}
