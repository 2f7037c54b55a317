/*
 * timestamp_trigger.c
 *	  Recognize a trigger that only sets columns to the current time.
 *
 * Many tables keep an "updated_at" in this way.  Such a trigger refuses no row
 * and leaves no trace of one that is overwritten, so it need not see them all.
 * The catalogs do not say what a function does, so its source must have the
 * usual form.  Any other is taken to do more.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/proclang.h"
#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "table/timestamp_trigger.h"

#define COMMENT "--[^\\n\\r]*"
#define BODY "(?i)^\\s*BEGIN\\s(.*);\\s*RETURN\\s+NEW\\s*;\\s*END[\\s;]*$"

#define NOW                                                                                                            \
	"(?:(?:pg_catalog\\.)?(?:now|(?:transaction|statement|clock)_timestamp)\\(\\)|(?:current_|local)timestamp(?:\\(\\d\\))?|current_date)"
#define NOW_IN_UTC "(?:" NOW "\\s+AT\\s+TIME\\s+ZONE\\s+'UTC'|timezone\\('UTC'(?:::text)?,\\s*" NOW "\\))"
#define ASSIGNMENT "(?i)^\\s*NEW\\.(\\w+|\"\\w+\")\\s*:?=\\s*(?:" NOW "|" NOW_IN_UTC ")\\s*$"

/* What the pattern's parentheses match, or NULL. */
static char *
match(const char *string, const char *pattern)
{
	LOCAL_FCINFO(call, 2);
	Datum result;

	InitFunctionCallInfoData(*call, NULL, 2, C_COLLATION_OID, NULL, NULL);
	call->args[0] = (NullableDatum){.value = CStringGetTextDatum(string)};
	call->args[1] = (NullableDatum){.value = CStringGetTextDatum(pattern)};
	result = textregexsubstr(call);
	return call->isnull ? NULL : TextDatumGetCString(result);
}

/* The names that a PL/pgSQL function assigns the time to, or NIL. */
static List *
assigned_names(Datum source)
{
	Datum code = OidFunctionCall4Coll(F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT, C_COLLATION_OID, source,
									  CStringGetTextDatum(COMMENT), CStringGetTextDatum(" "), CStringGetTextDatum("g"));
	char *statements = match(TextDatumGetCString(code), BODY);
	List *names = NIL;

	while (statements != NULL)
	{
		char *name = match(strsep(&statements, ";"), ASSIGNMENT);
		List *parsed;

		if (name == NULL || !SplitIdentifierString(name, ',', &parsed))
			return NIL;
		names = list_concat(names, parsed);
	}
	return names;
}

static List *
names_set_by(const Trigger *trigger)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(trigger->tgfoid));
	List *names = NIL;
	Oid language;
	Datum source;
	bool is_null;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", trigger->tgfoid);
	language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
	source = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &is_null);
	if (language == get_language_oid("plpgsql", true))
		names = assigned_names(source);
	else if (language == get_language_oid("c", true) && trigger->tgnargs == 1 &&
			 strcmp(TextDatumGetCString(source), "moddatetime") == 0)
		names = list_make1(trigger->tgargs[0]);
	ReleaseSysCache(tuple);
	return names;
}

List *
timestamp_trigger_columns(Relation relation, const Trigger *trigger)
{
	List *columns = NIL;
	ListCell *cell;

	if (!TRIGGER_FOR_ROW(trigger->tgtype) || !TRIGGER_FOR_BEFORE(trigger->tgtype) || trigger->tgqual != NULL ||
		trigger->tgnattr > 0)
		return NIL;
	foreach(cell, names_set_by(trigger))
	{
		AttrNumber number = get_attnum(RelationGetRelid(relation), lfirst(cell));
		Oid type = get_atttype(RelationGetRelid(relation), number);

		if (type != TIMESTAMPTZOID && type != TIMESTAMPOID && type != DATEOID)
			return NIL;
		columns = lappend_int(columns, number);
	}
	return columns;
}
