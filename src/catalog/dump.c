/*
 * dump.c
 *	  Pass the rows of the private tables to pg_dump, and take them back in a restore.
 *
 * pg_dump reads a configuration table with its user's privileges, and refuses
 * to read through row security.  A private table would therefore make it fail
 * for a database's owner.  So the only configuration table is dump_data, which
 * is empty and which anyone may read.  Its condition appends the rows of
 * dump_rows(), each of which holds some rows of one private table in COPY's
 * text format.  In a restore, its trigger copies them to where they belong.
 *
 * A role gets either all the rows or an error.  The tables are found in the
 * system catalogs, so a new one is dumped without being listed anywhere.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_authid_d.h"
#include "catalog/pg_proc.h"
#include "commands/copy.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "catalog/access.h"

/* A row of the dump takes table rows until it has this much.  Each is restored by one COPY, so it should be large. */
#define CHUNK_BYTES (256 * 1024)

typedef enum DumpColumn
{
	DUMP_RELATION,
	DUMP_COLUMN_NAMES,
	DUMP_LINES,
	DUMP_COLUMNS,
} DumpColumn;

typedef struct TableRule
{
	const char *table;
	const char *condition; /* only the rows that meet this are dumped */
	bool is_setup;		   /* its rows belong to no role, and the database's owner may dump them */
} TableRule;

static const TableRule table_rules[] = {
	/* A restored database must have an identity of its own. */
	{"installation_data", "false", false},

	/* Nor may it touch the original's output files. */
	{"rename_data", "false", false},

	/* The other extension's script registers these again. */
	{"operator_data", "NOT by_extension", true},

	/* A dropped role would be dumped as a number, which another server may have given to any role. */
	{"directory_grant_data", "grantee IN (SELECT oid FROM pg_roles)", true},
	{"directory_data", "true", true},

	/* Dropped tables would all have the same key. */
	{"claim_data", "target::text <> '-'", false},
};

typedef struct DumpedTable
{
	const char *name;
	const char *columns; /* as SQL lists them */
	TableRule rule;
	bool is_readable; /* by the dumping role, in SQL */
	bool has_owner;	  /* in a column of that name */
	bool has_parent;  /* each row references one of a table that has an owner */
	const char *cursor;
} DumpedTable;

PG_FUNCTION_INFO_V1(sluice_dump_rows);
PG_FUNCTION_INFO_V1(sluice_restore_rows);
PG_FUNCTION_INFO_V1(sluice_notice_restore);

/* ----------------------------------------------------------------- dumping */

static TableRule
rule_for(const char *table)
{
	for (size_t i = 0; i < lengthof(table_rules); i++)
		if (strcmp(table_rules[i].table, table) == 0)
			return table_rules[i];
	return (TableRule){table, "true", false};
}

/* Every query here is read-only, so all of them have the snapshot of the calling query. */
static void
execute(const char *sql, long max_rows)
{
	if (SPI_execute(sql, true, max_rows) != SPI_OK_SELECT)
		elog(ERROR, "could not execute \"%s\"", sql);
}

static char *
result_text(uint64 row, int column)
{
	return SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column);
}

/* Return a DumpedTable, in "context", for each of the extension's tables that pg_dump does not read itself. */
static List *
find_tables(Oid role, MemoryContext context)
{
	MemoryContext caller;
	List *tables = NIL;

	execute(
		psprintf(
			"WITH owned AS (SELECT attrelid FROM pg_attribute WHERE attname = 'owner' AND atttypid = 'sluice.owner'::regtype)"
			" SELECT relname, (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute"
			" WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),"
			" has_table_privilege(%u::oid, c.oid, 'SELECT'), c.oid IN (TABLE owned),"
			" EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND confrelid IN (TABLE owned))"
			" FROM pg_class c JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'"
			" JOIN pg_extension e ON e.oid = refobjid"
			" WHERE relnamespace = 'sluice'::regnamespace AND relkind = 'r' AND c.oid <> ALL (extconfig) ORDER BY relname",
			role),
		0);

	caller = MemoryContextSwitchTo(context);
	for (uint64 row = 0; row < SPI_processed; row++)
	{
		DumpedTable *table = palloc(sizeof(DumpedTable));

		*table = (DumpedTable){
			.name = result_text(row, 1),
			.columns = result_text(row, 2),
			.is_readable = *result_text(row, 3) == 't',
			.has_owner = *result_text(row, 4) == 't',
			.has_parent = *result_text(row, 5) == 't',
		};
		table->rule = rule_for(table->name);
		tables = lappend(tables, table);
	}
	MemoryContextSwitchTo(caller);
	return tables;
}

static char *
select_rows(const DumpedTable *table)
{
	return psprintf("SELECT %s FROM sluice.%s WHERE (%s)", table->columns, quote_identifier(table->name),
					table->rule.condition);
}

/*
 * Has the table any row that the role may not see?  Rows that reference an owned row are covered by
 * the test of that one.  If a table says nothing of its rows' owner, they are all hidden.
 */
static bool
has_hidden_rows(const DumpedTable *table, Oid role)
{
	if (table->has_owner)
		execute(psprintf("%s AND pg_has_role(%u::oid, owner, 'USAGE') IS NOT TRUE", select_rows(table), role), 1);
	else if (table->rule.is_setup ? has_privs_of_role(role, ROLE_PG_DATABASE_OWNER) : table->has_parent)
		return false;
	else
		execute(select_rows(table), 1);
	return SPI_processed > 0;
}

/* Raise an error unless the role may read every table, or may see every row that would be dumped. */
static void
check_privileges(List *tables, Oid role)
{
	bool reads_all = true;
	ListCell *cell;

	foreach(cell, tables)
		reads_all &= ((DumpedTable *) lfirst(cell))->is_readable;
	if (reads_all)
		return;

	foreach(cell, tables)
	{
		const DumpedTable *table = lfirst(cell);

		if (has_hidden_rows(table, role))
			ereport(
				ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to dump table \"sluice.%s\"", table->name),
				table->rule.is_setup
					? errdetail("Dumping its rows takes the privileges of the database's owner.")
					: errdetail(
						  "Some of its rows belong to another role, and a dump without them would be incomplete."),
				errhint(
					"Dump as a member of \"pg_read_all_data\" or of every role that uses sluice here, or leave sluice's data out with --exclude-schema=sluice."));
	}
}

/*
 * Check the current user's right to the tables, and open a cursor on each.
 *
 * catalog_execute() will not do for this, because it takes a snapshot for each
 * statement, and refuses an extension that is yet to be updated.  A backup must
 * work then too.
 */
static List *
open_tables(Oid catalog_owner)
{
	MemoryContext context = CurrentMemoryContext;
	SavedSession saved = catalog_become_owner(catalog_owner);
	List *tables;
	ListCell *cell;

	SPI_connect();
	tables = find_tables(saved.user, context);
	check_privileges(tables, saved.user);
	foreach(cell, tables)
	{
		DumpedTable *table = lfirst(cell);
		Portal cursor =
			SPI_cursor_open_with_args(NULL, select_rows(table), 0, NULL, NULL, NULL, true, CURSOR_OPT_NO_SCROLL);

		table->cursor = MemoryContextStrdup(context, cursor->name);
	}

	SPI_finish();
	catalog_restore_user(saved);
	return tables;
}

static Oid
function_owner(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	ReleaseSysCache(tuple);
	return owner;
}

/* Escape a value for COPY's text format.  No server encoding has these bytes inside another character. */
static void
append_escaped(StringInfo lines, const char *value)
{
	static const char special[] = "\\\t\n\r";
	static const char escapes[] = "\\tnr";

	for (;; value++)
	{
		size_t plain = strcspn(value, special);

		CHECK_FOR_INTERRUPTS();
		appendBinaryStringInfo(lines, value, (int) plain);
		value += plain;
		if (*value == '\0')
			return;
		appendStringInfoChar(lines, '\\');
		appendStringInfoChar(lines, escapes[strchr(special, *value) - special]);
	}
}

/* Add lines until there are enough for one row of the dump.  Returns false if the cursor has ended. */
static bool
fetch_lines(Portal cursor, StringInfo lines)
{
	int ncolumns = cursor->tupDesc->natts;
	FmgrInfo *output = palloc(ncolumns * sizeof(FmgrInfo));
	Datum *values = palloc(ncolumns * sizeof(Datum));
	bool *nulls = palloc(ncolumns * sizeof(bool));

	for (int column = 0; column < ncolumns; column++)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(cursor->tupDesc, column)->atttypid, &function, &is_varlena);
		fmgr_info(function, &output[column]);
	}

	/* A single row can be huge, so they are fetched one at a time. */
	while (lines->len < CHUNK_BYTES)
	{
		SPI_cursor_fetch(cursor, true, 1);
		if (SPI_processed == 0)
			return false;
		heap_deform_tuple(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, values, nulls);
		for (int column = 0; column < ncolumns; column++)
		{
			if (column > 0)
				appendStringInfoChar(lines, '\t');
			if (nulls[column])
				appendStringInfoString(lines, "\\N");
			else
				append_escaped(lines, OutputFunctionCall(&output[column], values[column]));
		}
		appendStringInfoChar(lines, '\n');
		SPI_freetuptable(SPI_tuptable);
	}
	return true;
}

/* Do the same for a table, and close its cursor at the end. */
static bool
read_lines(const DumpedTable *table, StringInfo lines)
{
	Portal cursor = SPI_cursor_find(table->cursor);
	bool more;

	/* The calling query could have closed the cursor between two of its rows. */
	if (cursor == NULL || cursor->tupDesc == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_CURSOR), errmsg("cursor \"%s\" does not exist", table->cursor));

	SPI_connect();
	more = fetch_lines(cursor, lines);
	if (!more)
		SPI_cursor_close(cursor);
	SPI_finish();
	return more;
}

/* sluice.dump_rows() returns one row for each call, so that a dump needs no temporary file. */
Datum
sluice_dump_rows(PG_FUNCTION_ARGS)
{
	FuncCallContext *call;

	if (SRF_IS_FIRSTCALL())
	{
		MemoryContext caller;

		call = SRF_FIRSTCALL_INIT();
		caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		if (get_call_result_type(fcinfo, NULL, &call->tuple_desc) != TYPEFUNC_COMPOSITE ||
			call->tuple_desc->natts != DUMP_COLUMNS)
			elog(ERROR, "function \"dump_rows\" does not match the library");
		call->user_fctx = open_tables(function_owner(fcinfo->flinfo->fn_oid));
		MemoryContextSwitchTo(caller);
	}

	call = SRF_PERCALL_SETUP();
	while (call->user_fctx != NIL)
	{
		const DumpedTable *table = linitial(call->user_fctx);
		StringInfo lines = makeStringInfo();

		if (!read_lines(table, lines))
			call->user_fctx = list_delete_first(call->user_fctx);
		if (lines->len > 0)
		{
			Datum values[DUMP_COLUMNS] = {
				[DUMP_RELATION] = CStringGetTextDatum(table->name),
				[DUMP_COLUMN_NAMES] = CStringGetTextDatum(table->columns),
				[DUMP_LINES] = PointerGetDatum(cstring_to_text_with_len(lines->data, lines->len)),
			};

			SRF_RETURN_NEXT(call,
							HeapTupleGetDatum(heap_form_tuple(call->tuple_desc, values, (bool[DUMP_COLUMNS]){0})));
		}
	}
	SRF_RETURN_DONE(call);
}

/* --------------------------------------------------------------- restoring */

/* COPY passes its callback no argument. */
static const char *unread_lines;
static size_t unread_bytes;

static int
give_lines(void *buffer, int minread, int maxread)
{
	size_t count = Min(unread_bytes, (size_t) maxread);

	memcpy(buffer, unread_lines, count);
	unread_lines += count;
	unread_bytes -= count;
	return (int) count;
}

static List *
parse_column_names(char *columns)
{
	List *names;
	ListCell *cell;

	if (!SplitIdentifierString(columns, ',', &names))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid list of column names in a dump"));
	foreach(cell, names)
		lfirst(cell) = makeString(lfirst(cell));
	return names;
}

/* Insert lines of COPY's text format.  A column that the dump lacks gets its default. */
static void
copy_lines(Relation table, List *columns, const char *lines)
{
	ParseState *parse = make_parsestate(NULL);
	DefElem *encoding = makeDefElem(pstrdup("encoding"), (Node *) makeString(pstrdup(GetDatabaseEncodingName())), -1);
	CopyFromState copy;

	unread_lines = lines;
	unread_bytes = strlen(lines);
	(void) addRangeTableEntryForRelation(parse, table, RowExclusiveLock, NULL, false, false);
	copy = BeginCopyFrom(parse, table, NULL, NULL, false, give_lines, columns, list_make1(encoding));
	(void) CopyFrom(copy);
	EndCopyFrom(copy);
}

static char *
dumped_value(const TriggerData *trigger, DumpColumn column)
{
	char *value = SPI_getvalue(trigger->tg_trigtuple, RelationGetDescr(trigger->tg_relation), (int) column + 1);

	if (value == NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a row of table \"sluice.dump_data\" cannot hold a null value"));
	return value;
}

/* This is the trigger of dump_data.  It copies each row's lines to their table, and stores nothing in dump_data. */
Datum
sluice_restore_rows(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;
	Relation table;
	int settings;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BEFORE(trigger->tg_event) ||
		!TRIGGER_FIRED_FOR_ROW(trigger->tg_event) || !TRIGGER_FIRED_BY_INSERT(trigger->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"restore_rows\" must be fired before insert, for each row"));
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to restore the tables of sluice"));

	table = table_open(catalog_relid(dumped_value(trigger, DUMP_RELATION)), RowExclusiveLock);
	if (table == trigger->tg_relation)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot restore rows into table \"sluice.dump_data\" itself"));

	/* The foreign keys held in the dump's snapshot, so they need no check, and the tables no order. */
	settings = NewGUCNestLevel();
	(void) set_config_option("session_replication_role", "replica", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
	copy_lines(table, parse_column_names(dumped_value(trigger, DUMP_COLUMN_NAMES)), dumped_value(trigger, DUMP_LINES));
	AtEOXact_GUC(false, settings);

	table_close(table, NoLock);
	return PointerGetDatum(NULL);
}

/* -------------------------------------------------- dumps of version 0.1.0 */

/*
 * This trigger switches foreign keys off for each statement that restores a dump of version 0.1.0.
 * Such a dump has a COPY for each private table.  The keys exist before the rows, and the jobs of
 * pg_restore bring those in any order.
 *
 * The trigger before a statement fires only while the keys are on, and the one after it only while
 * they are off.
 */
Datum
sluice_notice_restore(PG_FUNCTION_ARGS)
{
	static bool switched_off = false;
	bool before;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "function \"notice_restore\" was not called as a trigger");

	/* sluice's own statements run as security-restricted operations. */
	if (InSecurityRestrictedOperation() || !superuser())
		return PointerGetDatum(NULL);

	/* If someone else has switched the keys off, they stay so. */
	before = TRIGGER_FIRED_BEFORE(((TriggerData *) fcinfo->context)->tg_event);
	if (before || switched_off)
		(void) set_config_option("session_replication_role", before ? "replica" : "origin", PGC_SUSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
	switched_off = before;
	return PointerGetDatum(NULL);
}
