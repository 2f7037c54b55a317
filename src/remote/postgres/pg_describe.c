/*
 * pg_describe.c
 *	  Ask a PostgreSQL server about its tables, and about the columns of a query.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_target.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "core/columns.h"
#include "core/guard.h"
#include "core/text.h"
#include "remote/postgres/pg_driver.h"

/* A partition is left out if an ancestor matches too, because its rows would otherwise come twice. */
List *
pg_list_tables(RemoteConnection *connection, char **schema, char *pattern)
{
	PgConnection *remote = (PgConnection *) connection;
	const PGresult *result = pg_query(
		remote, "SELECT nspname FROM pg_catalog.pg_namespace WHERE nspname = coalesce($1, pg_catalog.current_schema())",
		list_make1(*schema));

	if (PQntuples(result) == 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
				*schema ? errmsg("schema \"%s\" does not exist on server \"%s\"", *schema, connection->server.name)
						: errmsg("there is no current schema on server \"%s\"", connection->server.name));
	*schema = pstrdup(PQgetvalue(result, 0, 0));
	return pg_first_column(
		pg_query(remote,
				 "WITH matching AS ("
				 "  SELECT c.oid, relname, relispartition"
				 "  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace"
				 "  WHERE nspname = $1 AND relname LIKE $2 AND relkind IN ('r', 'p', 'f')) "
				 "SELECT relname FROM matching m WHERE NOT relispartition OR NOT EXISTS ("
				 "  SELECT FROM pg_catalog.pg_partition_ancestors(m.oid) a"
				 "  WHERE a.relid <> m.oid AND a.relid IN (SELECT oid FROM matching))",
				 list_make2(*schema, pattern)));
}

/* -------------------------------------------------------- types of columns */

/* Can a value of the type be read in another database? One that names an object of the catalog cannot. */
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

/*
 * Return the local counterpart of a type, or InvalidOid. Only built-in types have the same OID everywhere, so
 * the others go by schema and name.
 */
static Oid
local_type(PgConnection *remote, Oid type)
{
	if (type >= FirstGenbkiObjectId)
	{
		const PGresult *result = pg_query(remote,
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
pg_describe(RemoteConnection *connection, RemoteSelect *select, TupleDesc suggested)
{
	PgConnection *remote = (PgConnection *) connection;
	const PGresult *result = pg_describe_query(remote, psprintf("SELECT * FROM %s AS query", select->from));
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

/* --------------------------------------------------- tables behind columns */

/* For each column of the view $1, the column of that name which the view reads, if there is just one. */
#define COLUMNS_BEHIND_VIEW                                                                                                            \
	"SELECT own.attnum, pg_catalog.min(base.attrelid::pg_catalog.int8), pg_catalog.min(base.attnum) FROM pg_catalog.pg_attribute own " \
	"JOIN pg_catalog.pg_rewrite r ON ev_class = own.attrelid AND ev_type = '1' "                                                       \
	"JOIN pg_catalog.pg_class v ON v.oid = ev_class AND relkind = 'v' "                                                                \
	"JOIN pg_catalog.pg_depend ON classid = r.tableoid AND objid = r.oid AND refclassid = v.tableoid "                                 \
	"JOIN pg_catalog.pg_attribute base ON (base.attrelid, base.attnum, base.attname) = (refobjid, refobjsubid, own.attname) "          \
	"WHERE own.attrelid = $1 AND base.attrelid <> own.attrelid GROUP BY own.attnum HAVING pg_catalog.count(*) = 1"

/* The remote server traces a column only as far as a view.  Follow those of this relation further, down to tables. */
static void
look_behind_view(RemoteSelect *select, PgConnection *remote, Oid view)
{
	const PGresult *result = pg_query(remote, COLUMNS_BEHIND_VIEW, list_make1(psprintf("%u", view)));
	List *reached = NIL;
	ListCell *cell;

	check_stack_depth();
	for (int row = 0; row < PQntuples(result); row++)
		for (RemoteColumn *column = select->columns; column < select->columns + select->offered->natts; column++)
			if (column->table == view && column->number == pg_strtoint32(PQgetvalue(result, row, 0)))
			{
				column->table = atooid(PQgetvalue(result, row, 1));
				column->number = pg_strtoint32(PQgetvalue(result, row, 2));
				reached = list_append_unique_oid(reached, column->table);
			}
	foreach(cell, reached)
		look_behind_view(select, remote, lfirst_oid(cell));
}

void
pg_trace_columns(RemoteConnection *connection, RemoteSelect *select, int position)
{
	look_behind_view(select, (PgConnection *) connection, select->columns[position].table);
}

/* A key that the user may not read counts as none. */
List *
pg_primary_key(RemoteConnection *connection, const RemoteSelect *select)
{
	return pg_first_column(pg_query((PgConnection *) connection,
									"SELECT attname FROM pg_catalog.pg_constraint "
									"JOIN pg_catalog.pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) "
									"WHERE contype = 'p' AND conrelid = $1::pg_catalog.regclass "
									"AND pg_catalog.has_table_privilege(conrelid, 'SELECT') ORDER BY attnum",
									list_make1(select->table)));
}

/* -------------------------------------------------------- volatile columns */

/* A built-in function that is stable and has arguments, such as to_char(), depends only on them and on settings. */
#define IS_VOLATILE_FUNCTION                                                                                           \
	"SELECT FROM pg_catalog.pg_proc WHERE proname = $1 AND (provolatile = 'v' OR "                                     \
	"provolatile = 's' AND (pronargs = 0 OR oid >= 16384 OR proname = 'age'))"

typedef struct VolatileSearch
{
	const char *sql; /* the next to parse */
	List *statements;

	List *targets;	 /* the ResTargets of every level */
	List *relations; /* the rest are lists of names */
	List *functions;
	List *volatile_functions;
	List *volatile_columns;
	List *volatile_args; /* the numbers of those that have the run's id */
} VolatileSearch;

static List *
add_name(List *names, char *name)
{
	return text_position_in(name, names) < 0 ? lappend(names, name) : names;
}

/* Note the targets, functions and relations of a raw parse tree. */
static bool
collect(Node *node, void *arg)
{
	VolatileSearch *search = arg;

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
	VolatileSearch *search = arg;

	search->statements = raw_parser(search->sql, RAW_PARSE_DEFAULT);
}

/* A view on a newer server may use syntax that this one lacks.  Its columns then count as stable. */
static void
collect_from(VolatileSearch *search, const char *sql)
{
	search->sql = sql;
	if (guard(parse, search) == NULL && search->statements != NIL)
		collect(linitial_node(RawStmt, search->statements)->stmt, search);
}

/* Does a raw expression use anything that is so far known to differ between two readings? */
static bool
is_volatile(Node *node, void *arg)
{
	const VolatileSearch *search = arg;

	if (node == NULL)
		return false;
	if (IsA(node, SQLValueFunction))
		return true;
	if (IsA(node, FuncCall))
	{
		const FuncCall *call = castNode(FuncCall, node);

		if (call->over != NULL || text_position_in(strVal(llast(call->funcname)), search->volatile_functions) >= 0)
			return true;
	}
	if (IsA(node, ParamRef))
		return list_member_int(search->volatile_args, castNode(ParamRef, node)->number);
	if (IsA(node, ColumnRef))
	{
		Node *name = llast(castNode(ColumnRef, node)->fields);

		return IsA(name, String) && text_position_in(strVal(name), search->volatile_columns) >= 0;
	}
	return raw_expression_tree_walker(node, is_volatile, arg);
}

/*
 * The remote server does not say how it computes a column, so the query and the views that it names are parsed
 * here, and the remote server is asked only about the functions that they call. Columns are followed through
 * subqueries by their names.
 */
List *
pg_volatile_columns(RemoteConnection *connection, const RemoteSelect *select)
{
	PgConnection *remote = (PgConnection *) connection;
	VolatileSearch search = {0};
	int known;
	ListCell *cell;

	foreach(cell, select->stable_args)
	{
		const char *arg = list_nth(select->args, foreach_current_index(cell));

		if (arg != NULL && strcmp(arg, lfirst(cell)) != 0)
			search.volatile_args = lappend_int(search.volatile_args, foreach_current_index(cell) + 1);
	}
	collect_from(&search, psprintf("SELECT FROM %s AS query", select->from));

	/* The list grows as views name other relations. */
	for (int i = 0; i < list_length(search.relations); i++)
	{
		const PGresult *view = pg_query(
			remote,
			"SELECT pg_catalog.pg_get_viewdef(oid) FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass($1) AND relkind = 'v'",
			list_make1(list_nth(search.relations, i)));

		if (PQntuples(view) > 0)
			collect_from(&search, pstrdup(PQgetvalue(view, 0, 0)));
	}
	foreach(cell, search.functions)
		if (PQntuples(pg_query(remote, IS_VOLATILE_FUNCTION, list_make1(lfirst(cell)))) > 0)
			search.volatile_functions = lappend(search.volatile_functions, lfirst(cell));

	do
	{
		known = list_length(search.volatile_columns);
		foreach(cell, search.targets)
		{
			ResTarget *target = lfirst(cell);

			CHECK_FOR_INTERRUPTS();
			if (is_volatile(target->val, &search))
				search.volatile_columns =
					add_name(search.volatile_columns, target->name ? target->name : FigureColname(target->val));
		}
	} while (list_length(search.volatile_columns) > known);
	return search.volatile_columns;
}
