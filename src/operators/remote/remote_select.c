/*
 * remote_select.c
 *	  Have the far side print values exactly, without changing what its query means.
 *
 * Values travel as text, which must read back exactly and, for a watermark, be
 * the same in every run.  That takes fixed values of DateStyle, TimeZone and some
 * other settings.  But the same settings decide what a cast or a literal in the
 * query means, so the query has to run with the far side's own.
 *
 * Reading a plain table evaluates nothing, so there they are simply set.  For
 * anything else, each column whose text would differ is printed by an expression
 * that changes the settings, calls the output function and changes them back.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "nodes/value.h"
#include "parser/parse_func.h"
#include "parser/parse_target.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "core/columns.h"
#include "core/document.h"
#include "core/guard.h"
#include "core/text.h"
#include "expr/analyze.h"
#include "expr/query.h"
#include "operators/remote/read_remote.h"

/* MERGED read_remote_select.c: What read_remote asks of the far side: the query, its arguments and its columns. */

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

/* MERGED read_remote_changing.c: Find the columns of a remote query that differ each time a row is read, such as now().
 *
 * A watermark must not tell rows apart by those.  The far side does not say how
 * it computes a column, so the query and the views that it names are parsed here,
 * and the far side is asked only about the functions that they call.  Columns are
 * followed through subqueries by their names. */

/* A built-in function that is stable and has arguments, such as to_char(), depends only on them and on settings. */
#define IS_CHANGING_FUNCTION                                                                                           \
	"SELECT FROM pg_catalog.pg_proc WHERE proname = $1 AND (provolatile = 'v' OR "                                     \
	"provolatile = 's' AND (pronargs = 0 OR oid >= 16384 OR proname = 'age'))"

typedef struct Search
{
	const char *sql; /* the next to parse */
	List *statements;

	List *targets;	 /* the ResTargets of every level */
	List *relations; /* the rest are lists of names */
	List *functions;
	List *changing_functions;
	List *changing_columns;
	List *changing_args; /* the numbers of those that have the run's id */
} Search;

static List *
add_name(List *names, char *name)
{
	return text_position_in(name, names) < 0 ? lappend(names, name) : names;
}

static bool
collect(Node *node, void *arg)
{
	Search *search = arg;

	if (node == NULL)
		return false;
	if (IsA(node, ResTarget))
		search->targets = lappend(search->targets, node);
	else if (IsA(node, FuncCall))
		search->functions = add_name(search->functions, strVal(llast(castNode(FuncCall, node)->funcname)));
	else if (IsA(node, RangeVar))
		search->relations = add_name(search->relations, text_table_name(castNode(RangeVar, node)));
	return raw_expression_tree_walker(node, collect, arg);
}

static void
parse(void *arg)
{
	Search *search = arg;

	search->statements = raw_parser(search->sql, RAW_PARSE_DEFAULT);
}

/* A view on a newer server may use syntax that this one lacks.  Its columns then count as unchanging. */
static void
collect_from(Search *search, const char *sql)
{
	search->sql = sql;
	if (guard(parse, search) == NULL && search->statements != NIL)
		collect(linitial_node(RawStmt, search->statements)->stmt, search);
}

static bool
is_changing(Node *node, void *arg)
{
	const Search *search = arg;

	if (node == NULL)
		return false;
	if (IsA(node, SQLValueFunction))
		return true;
	if (IsA(node, FuncCall))
	{
		const FuncCall *call = castNode(FuncCall, node);

		if (call->over != NULL || text_position_in(strVal(llast(call->funcname)), search->changing_functions) >= 0)
			return true;
	}
	if (IsA(node, ParamRef))
		return list_member_int(search->changing_args, castNode(ParamRef, node)->number);
	if (IsA(node, ColumnRef))
	{
		Node *name = llast(castNode(ColumnRef, node)->fields);

		return IsA(name, String) && text_position_in(strVal(name), search->changing_columns) >= 0;
	}
	return raw_expression_tree_walker(node, is_changing, arg);
}

List *
remote_changing_columns(const RemoteSelect *select, Remote *remote)
{
	Search search = {0};
	int known;
	ListCell *cell;

	foreach(cell, select->lasting_args)
	{
		const char *arg = list_nth(select->args, foreach_current_index(cell));

		if (arg != NULL && strcmp(arg, lfirst(cell)) != 0)
			search.changing_args = lappend_int(search.changing_args, foreach_current_index(cell) + 1);
	}
	collect_from(&search, psprintf("SELECT FROM %s AS query", select->from));

	/* The list grows as views name other relations. */
	for (int i = 0; i < list_length(search.relations); i++)
	{
		const PGresult *view = remote_query(
			remote,
			"SELECT pg_catalog.pg_get_viewdef(oid) FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass($1) AND relkind = 'v'",
			list_make1(list_nth(search.relations, i)));

		if (PQntuples(view) > 0)
			collect_from(&search, pstrdup(PQgetvalue(view, 0, 0)));
	}
	foreach(cell, search.functions)
		if (PQntuples(remote_query(remote, IS_CHANGING_FUNCTION, list_make1(lfirst(cell)))) > 0)
			search.changing_functions = lappend(search.changing_functions, lfirst(cell));

	do
	{
		known = list_length(search.changing_columns);
		foreach(cell, search.targets)
		{
			ResTarget *target = lfirst(cell);

			CHECK_FOR_INTERRUPTS();
			if (is_changing(target->val, &search))
				search.changing_columns =
					add_name(search.changing_columns, target->name ? target->name : FigureColname(target->val));
		}
	} while (list_length(search.changing_columns) > known);
	return search.changing_columns;
}

/* MERGED read_remote_output.c */

typedef enum OutputSetting
{
	DATE_STYLE,
	TIME_ZONE,
	INTERVAL_STYLE,
	FLOAT_DIGITS,
	BYTEA_OUTPUT,
	LC_MONETARY_SETTING,
	NUM_OUTPUT_SETTINGS
} OutputSetting;

static const struct
{
	const char *name;
	const char *value;
	const char *equivalent; /* a regular expression for the values that print the same */
} settings[NUM_OUTPUT_SETTINGS] = {
	[DATE_STYLE] = {"DateStyle", "ISO", "^ISO"},
	[TIME_ZONE] = {"TimeZone", "UTC", "^(Etc/)?(UTC|GMT)$"},
	[INTERVAL_STYLE] = {"IntervalStyle", "postgres", "^postgres$"},
	[FLOAT_DIGITS] = {"extra_float_digits", "3", "^[123]$"},
	[BYTEA_OUTPUT] = {"bytea_output", "hex", "^hex$"},
	[LC_MONETARY_SETTING] = {"lc_monetary", "C", "^(C|POSIX)$"},
};

/* For each of the types in $1, by position: itself and all that it is made of. */
#define TYPE_PARTS                                                                                                      \
	"WITH RECURSIVE part (n, type) AS ("                                                                                \
	"  SELECT n, type FROM pg_catalog.unnest($1::pg_catalog.oid[]) WITH ORDINALITY AS given (type, n)"                  \
	"  UNION SELECT n, inside FROM part JOIN pg_catalog.pg_type t ON t.oid = type, LATERAL ("                           \
	"    SELECT typbasetype UNION ALL SELECT typelem WHERE typcategory = 'A'"                                           \
	"    UNION ALL SELECT rngsubtype FROM pg_catalog.pg_range WHERE rngtypid = t.oid"                                   \
	"    UNION ALL SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = typrelid AND attnum > 0) s (inside)) " \
	"SELECT n - 1, type, typtype FROM part JOIN pg_catalog.pg_type t ON t.oid = type WHERE typcategory <> 'A'"

/* A view, a policy and a foreign partition all evaluate something. */
#define IS_PLAIN_TABLE                                                                                                 \
	"SELECT FROM pg_catalog.pg_class WHERE oid = $1::pg_catalog.regclass AND relkind IN ('r', 'p', 'm') "              \
	"AND NOT relrowsecurity AND NOT (relhassubclass AND EXISTS ("                                                      \
	"  SELECT FROM pg_catalog.pg_foreign_table JOIN pg_catalog.pg_inherits ON inhrelid = ftrelid))"

/* One bit for each setting that the type's output function may consult. */
static int
settings_of_type(Oid type, char kind)
{
	switch (type)
	{
		case DATEOID:
		case TIMESTAMPOID:
			return 1 << DATE_STYLE;
		case TIMESTAMPTZOID:
			return 1 << DATE_STYLE | 1 << TIME_ZONE;
		case INTERVALOID:
			return 1 << INTERVAL_STYLE;
		case FLOAT4OID:
		case FLOAT8OID:
		case POINTOID:
		case LINEOID:
		case LSEGOID:
		case BOXOID:
		case PATHOID:
		case POLYGONOID:
		case CIRCLEOID:
			return 1 << FLOAT_DIGITS;
		case BYTEAOID:
			return 1 << BYTEA_OUTPUT;
		case MONEYOID:
			return 1 << LC_MONETARY_SETTING;
		default:
			break;
	}

	/* A record may hold anything.  An extension's type, such as cube, may print floats or times. */
	if (kind == TYPTYPE_PSEUDO)
		return (1 << NUM_OUTPUT_SETTINGS) - 1;
	if (kind == TYPTYPE_MULTIRANGE || (kind == TYPTYPE_BASE && type >= FirstGenbkiObjectId))
		return 1 << DATE_STYLE | 1 << TIME_ZONE | 1 << INTERVAL_STYLE | 1 << FLOAT_DIGITS;
	return 0;
}

/* Money is a count of the currency's smallest unit, so 1000 yen would arrive as 10 dollars. */
static void
check_money(const RemoteSelect *select, Remote *remote, int position)
{
	int there = pg_strtoint32(
		PQgetvalue(remote_script(remote, "SELECT pg_catalog.scale(0::pg_catalog.money::pg_catalog.numeric)"), 0, 0));
	int here = DatumGetInt32(DirectFunctionCall1(numeric_scale, DirectFunctionCall1(cash_numeric, Int64GetDatum(0))));

	if (there != here)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot read money from column \"%s\" of \"%s\"", column_name(select->offered, position),
					   select->name),
				errdetail("Under lc_monetary, money has %d decimal places there and %d here.", there, here),
				errhint("Cast the column to numeric in \"query\"."));
}

/* For each of the select's fields, the settings that its text depends on. */
static int *
settings_of_fields(const RemoteSelect *select, Remote *remote)
{
	int *needs = palloc0(list_length(select->fields) * sizeof(int));
	List *types = NIL;
	const PGresult *parts;
	int money = -1;
	ListCell *cell;

	foreach(cell, select->fields)
		types = lappend(types, psprintf("%u", select->columns[lfirst_int(cell)].type));
	parts = remote_query(remote, TYPE_PARTS, list_make1(psprintf("{%s}", text_join(types, ","))));
	for (int row = 0; row < PQntuples(parts); row++)
	{
		int field = pg_strtoint32(PQgetvalue(parts, row, 0));
		Oid type = atooid(PQgetvalue(parts, row, 1));

		if (field < 0 || field >= list_length(select->fields))
			elog(ERROR, "server \"%s\" described a column that was not asked for", remote->server);
		needs[field] |= settings_of_type(type, PQgetvalue(parts, row, 2)[0]);
		if (type == MONEYOID)
			money = list_nth_int(select->fields, field);
	}
	if (money >= 0)
		check_money(select, remote, money);
	return needs;
}

/* Fetch the far side's values of the settings, with NULL for those that need no change. */
static void
fetch_own_values(Remote *remote, char **own)
{
	List *tests = NIL;
	const PGresult *result;

	for (int i = 0; i < NUM_OUTPUT_SETTINGS; i++)
		tests = lappend(tests, psprintf("(SELECT s FROM pg_catalog.current_setting('%s') s WHERE s !~ '%s')",
										settings[i].name, settings[i].equivalent));
	result = remote_script(remote, psprintf("SELECT %s", text_join(tests, ", ")));
	for (int i = 0; i < NUM_OUTPUT_SETTINGS; i++)
		own[i] = PQgetisnull(result, 0, i) ? NULL : pstrdup(PQgetvalue(result, 0, i));
}

static char *
set_call(int setting, const char *value)
{
	return psprintf("pg_catalog.set_config('%s', %s, true)", settings[setting].name, quote_literal_cstr(value));
}

/* An array's elements are evaluated in order.  Unlike a cast, format() gives just what the output function does. */
static char *
printing_expression(const char *column, int needs, char **own)
{
	List *before = NIL;
	List *after = NIL;

	for (int i = 0; i < NUM_OUTPUT_SETTINGS; i++)
	{
		if (own[i] == NULL || (needs & 1 << i) == 0)
			continue;
		before = lappend(before, set_call(i, settings[i].value));
		after = lappend(after, set_call(i, own[i]));
	}
	if (before == NIL)
		return NULL;
	return psprintf("CASE pg_catalog.num_nulls(%s) WHEN 0 THEN (ARRAY[%s, pg_catalog.format('%%s', %s), %s])[%d] END",
					column, text_join(before, ", "), column, text_join(after, ", "), list_length(before) + 1);
}

char *
remote_output_prepare(const RemoteSelect *select, Remote *remote)
{
	int *needs = settings_of_fields(select, remote);
	char *own[NUM_OUTPUT_SETTINGS];
	List *outputs = NIL;
	bool wrapped = false;
	ListCell *cell;

	if (select->table != NULL && PQntuples(remote_query(remote, IS_PLAIN_TABLE, list_make1(select->table))) > 0)
	{
		for (int i = 0; i < NUM_OUTPUT_SETTINGS; i++)
			outputs = lappend(outputs, set_call(i, settings[i].value));
		remote_script(remote, psprintf("SELECT %s", text_join(outputs, ", ")));
		return remote_select_sql(select);
	}

	fetch_own_values(remote, own);
	foreach(cell, select->fields)
	{
		char *column = remote_select_alias(lfirst_int(cell));
		char *expression = printing_expression(column, needs[foreach_current_index(cell)], own);

		wrapped |= expression != NULL;
		outputs = lappend(outputs, expression ? expression : column);
	}
	if (!wrapped)
		return remote_select_sql(select);

	/* OFFSET keeps the planner from moving the query's own expressions in between the calls. */
	return psprintf("SELECT %s FROM (%s OFFSET 0) AS query", text_join(outputs, ", "), remote_select_sql(select));
}
