/*
 * read_remote_select.c
 *	  What read_remote asks of the far side: the query, its arguments and its columns.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "nodes/value.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "core/columns.h"
#include "core/document.h"
#include "core/template.h"
#include "core/text.h"
#include "expr/param_calls.h"
#include "expr/query.h"
#include "operators/read_remote.h"

/* --------------------------------------------------------------- arguments */

typedef struct Filling
{
	bool omits_run_id;
	bool has_null;
} Filling;

static char *
param_value(const char *name, bool omits_run_id)
{
	Oid function = LookupFuncName(list_make2(makeString(pstrdup("sluice")), makeString(pstrdup("param"))), 1,
								  (Oid[]){TEXTOID}, false);

	if (omits_run_id && strcmp(name, "run_id") == 0)
		return pstrdup("");
	return param_call(function, CStringGetTextDatum(name));
}

static void
substitute_param(StringInfo result, char *name, void *arg)
{
	Filling *filling = arg;
	const char *value = param_value(name, filling->omits_run_id);

	if (value == NULL)
		filling->has_null = true;
	else
		appendStringInfoString(result, value);
}

/* As with ||, a parameter that is NULL makes the whole NULL. */
static char *
fill_params(const char *template, bool omits_run_id)
{
	Filling filling = {.omits_run_id = omits_run_id};
	int start = 0;
	int end = 0;
	char *text;

	/* The spelling that SQL options use would otherwise pass for a string. */
	if (sscanf(template, "sluice.param('%n%*[^']')%n", &start, &end) == 0 && end > 0 && template[end] == '\0')
		return param_value(pnstrdup(template + start, end - start - strlen("')")), omits_run_id);

	text = template_expand(template, substitute_param, &filling);
	return filling.has_null ? NULL : text;
}

static List *
arguments(SluiceNode *node, bool omits_run_id)
{
	const SluiceValue *option = sluice_option(node, "args");
	List *args = NIL;
	ListCell *cell;

	if (!option->given)
		return NIL;
	node->current_option = "args";
	foreach(cell, doc_elements(option->json))
	{
		Jsonb *arg = lfirst(cell);

		if (doc_type(arg) == jbvString)
			args = lappend(args, fill_params(doc_text(arg), omits_run_id));
		else
			args = lappend(args, doc_type(arg) == jbvNull ? NULL : doc_text(arg));
	}
	return args;
}

RemoteSelect *
remote_select_create(SluiceNode *node)
{
	RemoteSelect *select = palloc0(sizeof(RemoteSelect));
	const char *server = remote_pool_server(node)->name;
	const RangeVar *table = sluice_option(node, "table")->table;
	const char *query = sluice_option(node, "query")->text;

	if ((table == NULL) == (query == NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("exactly one of the options \"query\" and \"table\" is required"));
	if (table != NULL)
		select->from = select->table = text_table_name(table);
	else
	{
		node->current_option = "query";
		select->from = query_as_subquery(query);
	}
	select->name = psprintf("%s:%s", server, table ? select->table : "query");
	select->args = arguments(node, false);
	select->lasting_args = arguments(node, !node->declares_run_id);
	node->current_option = NULL;
	return select;
}

/* ----------------------------------------------------------------- columns */

/* Those that name a catalog's objects mean nothing in another database. */
static bool
is_portable(Oid type)
{
	Oid element = get_element_type(type);
	const char *name;
	char category;
	bool preferred;

	if (OidIsValid(element))
		type = element;
	if (!get_typisdefined(type) || get_typtype(type) == TYPTYPE_PSEUDO)
		return false;
	if (type >= FirstGenbkiObjectId)
		return true;
	name = format_type_be(type);
	get_type_category_preferred(type, &category, &preferred);
	return type != ACLITEMOID && strncmp(name, "reg", 3) != 0 && (category != TYPCATEGORY_INTERNAL || type == CHAROID);
}

/* Only the built-in types have the same OID everywhere; the others go by schema and name. */
static Oid
local_type(Remote *remote, Oid type)
{
	if (type >= FirstGenbkiObjectId)
	{
		const PGresult *result = remote_query(remote,
											  "SELECT nspname, typname FROM pg_catalog.pg_type t "
											  "JOIN pg_catalog.pg_namespace n ON n.oid = typnamespace WHERE t.oid = $1",
											  list_make1(psprintf("%u", type)));

		if (PQntuples(result) != 1)
			return InvalidOid;
		type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(PQgetvalue(result, 0, 1)),
							   ObjectIdGetDatum(get_namespace_oid(PQgetvalue(result, 0, 0), true)));
	}
	return is_portable(type) ? type : InvalidOid;
}

void
remote_select_describe(RemoteSelect *select, SluiceNode *node, Remote *remote)
{
	const PGresult *result = remote_describe(remote, psprintf("SELECT * FROM %s AS query", select->from));
	TupleDesc suggested = node->outputs[0].suggested;
	int count = PQnfields(result);
	char **names = palloc(count * sizeof(char *));
	int32 *typmods = palloc(count * sizeof(int32));

	if (PQnparams(result) != list_length(select->args))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg_plural("the query takes %d argument, but \"args\" gives %d",
							  "the query takes %d arguments, but \"args\" gives %d", PQnparams(result),
							  PQnparams(result), list_length(select->args)));

	/* Looking up a type replaces the result. */
	select->columns = palloc(count * sizeof(RemoteColumn));
	for (int i = 0; i < count; i++)
	{
		names[i] = pstrdup(PQfname(result, i));
		select->columns[i] = (RemoteColumn){PQftype(result, i), PQftable(result, i), PQftablecol(result, i)};
		typmods[i] = PQfmod(result, i);
	}
	select->offered = CreateTemplateTupleDesc(count);
	for (int i = 0; i < count; i++)
	{
		AttrNumber number = (AttrNumber) (i + 1);
		Oid type = local_type(remote, select->columns[i].type);
		int wanted = suggested ? columns_find(suggested, names[i]) : -1;

		if (OidIsValid(type))
			TupleDescInitEntry(select->offered, number, names[i], type, typmods[i], 0);
		else if (wanted >= 0)
			TupleDescCopyEntry(select->offered, number, suggested, (AttrNumber) (wanted + 1));
		else
			TupleDescInitEntry(select->offered, number, names[i], TEXTOID, -1, 0);
	}
}

int
remote_select_find(const RemoteSelect *select, const char *name)
{
	int position = columns_find(select->offered, name);

	if (position < 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" does not exist in \"%s\"", name, select->name),
				errhint_nearest(name, columns_names(select->offered)));
	for (int other = position + 1; other < select->offered->natts; other++)
		if (strcmp(column_name(select->offered, other), name) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN), errmsg("column \"%s\" appears more than once", name),
					errhint("Give one of them another name with AS."));
	return position;
}

/* Columns go by name, unless there are as many on both sides and no name says otherwise. */
void
remote_select_columns(RemoteSelect *select, TupleDesc columns)
{
	bool by_position = columns->natts == select->offered->natts;

	for (int i = 0; by_position && i < columns->natts; i++)
	{
		int position = columns_find(select->offered, column_name(columns, i));

		by_position = position < 0 || position == i;
	}
	for (int i = 0; i < columns->natts; i++)
		select->fields =
			lappend_int(select->fields, by_position ? i : remote_select_find(select, column_name(columns, i)));
}

/* --------------------------------------------------------------- the query */

char *
remote_select_alias(int position)
{
	return psprintf("\"column %d\"", position + 1);
}

char *
remote_select_sql(const RemoteSelect *select)
{
	StringInfo sql = makeStringInfo();
	ListCell *cell;

	appendStringInfoString(sql, "SELECT");
	foreach(cell, select->fields)
		appendStringInfo(sql, "%s %s", foreach_current_index(cell) > 0 ? "," : "",
						 remote_select_alias(lfirst_int(cell)));
	appendStringInfo(sql, " FROM %s AS query", select->from);
	for (int i = 0; i < select->offered->natts; i++)
		appendStringInfo(sql, "%s%s%s", i == 0 ? " (" : ", ", remote_select_alias(i),
						 i == select->offered->natts - 1 ? ")" : "");
	if (select->where != NULL)
		appendStringInfo(sql, " WHERE %s", select->where);
	return sql->data;
}
