/*
 * pg_scan.c
 *	  Write the query that reads a RemoteSelect, so that the remote server prints its values exactly.
 *
 * Values travel as text, which must read back exactly and, for a watermark, be the same in every run.  That takes
 * fixed values of DateStyle, TimeZone and some other settings.  But the same settings decide what a cast or a literal
 * in the user's query means, so that has to run with the remote server's own.
 *
 * Reading a plain table evaluates nothing, so there they are simply set.  For anything else, each column whose text would
 * differ is printed by an expression that changes the settings, calls the output function and changes them back.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "core/columns.h"
#include "core/text.h"
#include "remote/postgres/pg_driver.h"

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

/* Return one bit for each setting that the type's output function may consult. */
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
check_money(const RemoteSelect *select, PgConnection *remote, int position)
{
	int there = pg_strtoint32(
		PQgetvalue(pg_script(remote, "SELECT pg_catalog.scale(0::pg_catalog.money::pg_catalog.numeric)"), 0, 0));
	int here = DatumGetInt32(DirectFunctionCall1(numeric_scale, DirectFunctionCall1(cash_numeric, Int64GetDatum(0))));

	if (there != here)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot read money from column \"%s\" of \"%s\"", column_name(select->offered, position),
					   select->name),
				errdetail("Under lc_monetary, money has %d decimal places there and %d here.", there, here),
				errhint("Cast the column to numeric in \"query\"."));
}

/* Return, for each of the select's fields, the settings that its text depends on. */
static int *
settings_of_fields(const RemoteSelect *select, PgConnection *remote)
{
	int *needs = palloc0(list_length(select->fields) * sizeof(int));
	List *types = NIL;
	const PGresult *parts;
	int money = -1;
	ListCell *cell;

	foreach(cell, select->fields)
		types = lappend(types, psprintf("%u", select->columns[lfirst_int(cell)].type));
	parts = pg_query(remote, TYPE_PARTS, list_make1(psprintf("{%s}", text_join(types, ","))));
	for (int row = 0; row < PQntuples(parts); row++)
	{
		int field = pg_strtoint32(PQgetvalue(parts, row, 0));
		Oid type = atooid(PQgetvalue(parts, row, 1));

		if (field < 0 || field >= list_length(select->fields))
			elog(ERROR, "server \"%s\" described a column that was not asked for", remote->base.server.name);
		needs[field] |= settings_of_type(type, PQgetvalue(parts, row, 2)[0]);
		if (type == MONEYOID)
			money = list_nth_int(select->fields, field);
	}
	if (money >= 0)
		check_money(select, remote, money);
	return needs;
}

/* Fetch the remote server's values of the settings, with NULL for those that need no change. */
static void
fetch_own_values(PgConnection *remote, char **own)
{
	List *tests = NIL;
	const PGresult *result;

	for (int i = 0; i < NUM_OUTPUT_SETTINGS; i++)
		tests = lappend(tests, psprintf("(SELECT s FROM pg_catalog.current_setting('%s') s WHERE s !~ '%s')",
										settings[i].name, settings[i].equivalent));
	result = pg_script(remote, psprintf("SELECT %s", text_join(tests, ", ")));
	for (int i = 0; i < NUM_OUTPUT_SETTINGS; i++)
		own[i] = PQgetisnull(result, 0, i) ? NULL : pstrdup(PQgetvalue(result, 0, i));
}

static char *
set_call(int setting, const char *value)
{
	return psprintf("pg_catalog.set_config('%s', %s, true)", settings[setting].name, quote_literal_cstr(value));
}

/*
 * Write the expression that prints a column under our values of the settings that it "needs", or return NULL if
 * the remote server's own will do. An array's elements are evaluated in order. Unlike a cast, format() gives just
 * what the output function does.
 */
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

/* The columns go by position, since their names may repeat. */
static char *
column_alias(int position)
{
	return psprintf("\"column %d\"", position + 1);
}

/* Write the query for the fields and the bound.  The bound is the parameter after the user's. */
static char *
select_sql(const RemoteSelect *select)
{
	List *fields = NIL;
	List *aliases = NIL;
	char *sql;
	ListCell *cell;

	foreach(cell, select->fields)
		fields = lappend(fields, column_alias(lfirst_int(cell)));
	for (int i = 0; i < select->offered->natts; i++)
		aliases = lappend(aliases, column_alias(i));
	sql = psprintf("SELECT %s FROM %s AS query", text_join(fields, ", "), select->from);
	if (aliases != NIL)
		sql = psprintf("%s (%s)", sql, text_join(aliases, ", "));
	if (select->bound != NULL)
	{
		const char *column = column_alias(select->bound_column);
		const char *type = format_type_be(select->bound_type);

		sql = psprintf("%s WHERE %s OPERATOR(pg_catalog.>=) $%d::%s OR %s IS NULL", sql, column,
					   list_length(select->args) + 1, type, column);

		/* Before version 14, numeric has no infinity. */
		if (select->bound_type != INT8OID)
			sql = psprintf("%s OR %s OPERATOR(pg_catalog.=) '-infinity'::%s", sql, column,
						   select->bound_type == NUMERICOID ? "pg_catalog.float8" : type);
	}
	return sql;
}

/* Set the connection up to print the fields exactly, and return the query to run. */
static char *
prepare_output(const RemoteSelect *select, PgConnection *remote)
{
	int *needs = settings_of_fields(select, remote);
	char *own[NUM_OUTPUT_SETTINGS];
	List *outputs = NIL;
	bool wrapped = false;
	ListCell *cell;

	if (select->table != NULL && PQntuples(pg_query(remote, IS_PLAIN_TABLE, list_make1(select->table))) > 0)
	{
		for (int i = 0; i < NUM_OUTPUT_SETTINGS; i++)
			outputs = lappend(outputs, set_call(i, settings[i].value));
		pg_script(remote, psprintf("SELECT %s", text_join(outputs, ", ")));
		return select_sql(select);
	}

	fetch_own_values(remote, own);
	foreach(cell, select->fields)
	{
		char *column = column_alias(lfirst_int(cell));
		char *expression = printing_expression(column, needs[foreach_current_index(cell)], own);

		wrapped |= expression != NULL;
		outputs = lappend(outputs, expression ? expression : column);
	}
	if (!wrapped)
		return select_sql(select);

	/* OFFSET keeps the planner from moving the query's own expressions in between the calls. */
	return psprintf("SELECT %s FROM (%s OFFSET 0) AS query", text_join(outputs, ", "), select_sql(select));
}


void
pg_begin_scan(RemoteConnection *connection, const RemoteSelect *select)
{
	PgConnection *remote = (PgConnection *) connection;
	List *args = select->bound ? lappend(list_copy(select->args), select->bound) : select->args;

	pg_start_rows(remote, prepare_output(select, remote), args);
}
