/*
 * watermark_restart.c
 *	  Notice that a watermark's column has started again from a lower value.
 *
 * A sequence that has gone back shows that at once.  But new rows may
 * already have passed the old watermark, and there may be no sequence.  The sign is
 * then a row at or below the watermark that was inserted since the last run.
 *
 * A row's xmin is also new after an UPDATE, a rewriting ALTER TABLE or a restore,
 * none of which loses a row.  To tell those apart, each run saves some facts from
 * the catalog, and checks whether the highest row of the last run is still there.
 * The same SQL serves a local table and a remote one.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/transam.h"
#include "access/xlog.h"
#include "catalog/pg_type_d.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "core/document.h"
#include "operators/watermark/watermark_internal.h"

struct SourceTable
{
	RemoteConnection *remote;
	Jsonb *now; /* the columns of DESCRIBE_TABLE, and those that source_table_read() adds */
};

/*
 * "shape" changes with every ALTER TABLE that inserts the rows anew.  "sequence_file"
 * changes with RESTART IDENTITY and with ALTER SEQUENCE, but not with setval().
 */
#define DESCRIBE_TABLE                                                                                                                        \
	"SELECT c.oid AS table, c.oid::pg_catalog.regclass AS name, pg_catalog.quote_ident(a.attname) AS column, "                                \
	"  pg_catalog.has_table_privilege(c.oid, 'SELECT') AND pg_catalog.has_schema_privilege(c.relnamespace, 'USAGE') AS readable, "            \
	"  pg_catalog.concat_ws(' ', c.relpersistence, c.relam, (SELECT pg_catalog.sum(xmin::pg_catalog.text::pg_catalog.int8) "                  \
	"    FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum > 0)) AS shape, "                                                     \
	"  s.oid IS NOT NULL OR EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisunique "                                  \
	"    AND indnkeyatts = 1 AND indkey[0] = a.attnum AND indpred IS NULL) AS unique, "                                                       \
	"  s.oid AS sequence, s.oid::pg_catalog.regclass AS sequence_name, s.relfilenode AS sequence_file, s.seqcache > 1 AS cached, "            \
	"  pg_catalog.has_sequence_privilege(s.oid, 'SELECT') AND pg_catalog.has_schema_privilege(s.relnamespace, 'USAGE') AS sequence_readable " \
	"FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid LEFT JOIN LATERAL ("                                     \
	"  SELECT oid, relnamespace, relfilenode, seqcache FROM pg_catalog.pg_sequence JOIN pg_catalog.pg_class ON oid = seqrelid JOIN ("         \
	"    SELECT refobjid, 1 FROM pg_catalog.pg_attrdef d JOIN pg_catalog.pg_depend ON objid = d.oid AND classid = d.tableoid"                 \
	"    WHERE adrelid = c.oid AND adnum = a.attnum AND refclassid = c.tableoid"                                                              \
	"    UNION ALL SELECT objid, 2 FROM pg_catalog.pg_depend"                                                                                 \
	"    WHERE refclassid = c.tableoid AND refobjid = c.oid AND refobjsubid = a.attnum AND classid = c.tableoid"                              \
	"  ) linked (id, rank) ON id = seqrelid WHERE seqincrement > 0 ORDER BY rank LIMIT 1) s ON true "                                         \
	"WHERE c.oid = $1::pg_catalog.oid AND a.attnum = $2::pg_catalog.int2 AND c.relkind IN ('r', 'p')"

#define DESCRIBE_REMOTE_ACTIVITY                                                                                       \
	"SELECT pg_catalog.sum(pg_catalog.pg_stat_get_tuples_updated(id)) AS updates, "                                    \
	"  pg_catalog.sum(pg_catalog.pg_stat_get_tuples_deleted(id)) AS deletes, "                                         \
	"  pg_catalog.sum(pg_catalog.pg_relation_filenode(id)::pg_catalog.int8) AS files, "                                \
	"  pg_catalog.txid_snapshot_xmax(pg_catalog.txid_current_snapshot()) % 4294967296 AS next_xid, "                   \
	"  (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()) AS database, "           \
	"  pg_catalog.has_function_privilege('pg_catalog.pg_control_system()', 'EXECUTE') AS identifiable "                \
	"FROM (SELECT $1::pg_catalog.oid UNION SELECT relid FROM pg_catalog.pg_partition_tree($1::pg_catalog.oid)) tree (id)"

/* The primary key comes first.  A column that numbers the rows is as good as a key, though nothing enforces that. */
#define DESCRIBE_KEYS                                                                                                                   \
	"SELECT pg_catalog.jsonb_agg(columns ORDER BY rank, columns) AS keys FROM ("                                                        \
	"  SELECT CASE WHEN indisprimary THEN 1 ELSE 2 END, columns "                                                                       \
	"  FROM pg_catalog.pg_index, LATERAL (SELECT (indkey::pg_catalog.int2[])[0:indnkeyatts - 1]) k (columns) "                          \
	"  WHERE indrelid = $1::pg_catalog.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL "                    \
	"    AND NOT EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = indrelid AND attnum = ANY (columns) AND NOT attnotnull) " \
	"  UNION ALL SELECT 3, ARRAY[attnum] "                                                                                              \
	"  FROM pg_catalog.pg_attribute LEFT JOIN pg_catalog.pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) "                          \
	"  WHERE attrelid = $1::pg_catalog.oid AND attnotnull "                                                                             \
	"    AND (attidentity <> '' OR pg_catalog.pg_get_expr(adbin, adrelid) LIKE 'nextval(%::regclass)')) candidates (rank, columns)"

/* ------------------------------------------------------------------- facts */

/* Run a query with text arguments as the current user, with the active snapshot.  Returns its first value, or NULL. */
static char *
local_value(const char *sql, List *args)
{
	MemoryContext caller = CurrentMemoryContext;
	Oid *types = palloc(list_length(args) * sizeof(Oid));
	Datum *values = palloc(list_length(args) * sizeof(Datum));
	char *value = NULL;

	for (int i = 0; i < list_length(args); i++)
	{
		types[i] = TEXTOID;
		values[i] = CStringGetTextDatum(list_nth(args, i));
	}
	SPI_connect();
	if (SPI_execute_with_args(sql, list_length(args), types, values, NULL, true, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not inspect the table of a watermark");
	if (SPI_processed > 0)
		value = MemoryContextStrdup(caller, SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1));
	SPI_finish();
	MemoryContextSwitchTo(caller);
	return value;
}

/* Return a query's only row as an object without its NULLs, or NULL if there is no row. */
static Jsonb *
fetch_row(RemoteConnection *remote, const char *sql, List *args)
{
	const char *json;

	sql = psprintf("SELECT pg_catalog.jsonb_strip_nulls(pg_catalog.to_jsonb(found)) FROM (%s) found", sql);
	json = remote ? remote->server.driver->query_catalog(remote, sql, args) : local_value(sql, args);
	return json ? doc_parse(json) : NULL;
}

/* Return a field as text, which is empty if the object lacks the key. */
static char *
fact(Jsonb *object, const char *key)
{
	Jsonb *value = doc_field(object, key);

	return value ? doc_text(value) : pstrdup("");
}

static bool
fact_is_true(Jsonb *object, const char *key)
{
	return strcmp(fact(object, key), "true") == 0;
}

static bool
has_changed(const SourceTable *table, Jsonb *saved, const char *key)
{
	return strcmp(fact(table->now, key), fact(saved, key)) != 0;
}

static void
add_fact(SourceTable *table, const char *key, const char *value)
{
	table->now = doc_with(table->now, key, doc_string(value));
}

/* OIDs and transaction ids can be compared only within one "installation"; a restore or pg_upgrade makes another. */
static void
add_local_facts(SourceTable *table)
{
	Oid sequence = atooid(fact(table->now, "sequence"));

	add_fact(table, "installation",
			 psprintf(UINT64_FORMAT " %u %u", GetSystemIdentifier(), MyDatabaseId, get_extension_oid("sluice", false)));
	add_fact(table, "next_xid", psprintf("%u", ReadNextTransactionId()));
	if (OidIsValid(sequence))
		add_fact(table, "position", psprintf(INT64_FORMAT, activity_sequence_position(sequence)));
}

static void
add_remote_facts(SourceTable *table)
{
	Jsonb *activity = fetch_row(table->remote, DESCRIBE_REMOTE_ACTIVITY, list_make1(fact(table->now, "table")));
	const char *system = "";

	if (fact_is_true(activity, "identifiable"))
		system = fact(fetch_row(table->remote, "SELECT system_identifier FROM pg_catalog.pg_control_system()", NIL),
					  "system_identifier");
	add_fact(table, "installation", psprintf("%s %s", system, fact(activity, "database")));
	add_fact(table, "next_xid", fact(activity, "next_xid"));
	add_fact(table, "updates", fact(activity, "updates"));
	add_fact(table, "deletes", fact(activity, "deletes"));
	add_fact(table, "files", fact(activity, "files"));
	if (fact_is_true(table->now, "sequence_readable"))
		add_fact(table, "position",
				 fact(fetch_row(table->remote, psprintf(SEQUENCE_POSITION_SQL, fact(table->now, "sequence_name")), NIL),
					  "position"));
}

/*
 * Look up the table that the column comes from. "remote" is NULL for this database. Returns NULL if it is no
 * table.
 */
SourceTable *
source_table_read(RemoteConnection *remote, Oid table, int column)
{
	SourceTable *source = palloc(sizeof(SourceTable));

	*source = (SourceTable){
		remote, fetch_row(remote, DESCRIBE_TABLE, list_make2(psprintf("%u", table), psprintf("%d", column)))};
	if (source->now == NULL)
		return NULL;
	if (remote == NULL)
		add_local_facts(source);
	else
		add_remote_facts(source);
	return source;
}

/*
 * Find the best key of a table among some columns.  "numbers" has the attribute number of each, or InvalidAttrNumber for
 * one that is not the table's.  Returns the positions of the key's columns in that list, or NIL.
 */
List *
source_table_key(RemoteConnection *remote, Oid table, List *numbers)
{
	Jsonb *keys = OidIsValid(table)
					  ? doc_field(fetch_row(remote, DESCRIBE_KEYS, list_make1(psprintf("%u", table))), "keys")
					  : NULL;
	ListCell *key;

	if (keys == NULL)
		return NIL;
	foreach(key, doc_elements(keys))
	{
		List *columns = doc_elements(lfirst(key));
		List *positions = NIL;
		ListCell *column;
		ListCell *cell;

		foreach(column, columns)
			foreach(cell, numbers)
				if (lfirst_int(cell) == pg_strtoint32(doc_text(lfirst(column))))
				{
					positions = lappend_int(positions, foreach_current_index(cell));
					break;
				}
		if (list_length(positions) == list_length(columns))
			return positions;
	}
	return NIL;
}

/* May sessions hold values of the column's sequence that they have yet to use? */
bool
source_table_caches(const SourceTable *table)
{
	return fact_is_true(table->now, "cached");
}

/* Return the facts that the next run compares. Here and below, "saved" is what this returned to the last run. */
Jsonb *
source_table_save(const SourceTable *table, Jsonb *saved, bool read_rows)
{
	static const char *const keys[] = {"installation", "table",	  "shape",	 "sequence_file", "position",
									   "next_xid",	   "updates", "deletes", "files"};
	Jsonb *facts = NULL;

	/* A run between a restart and the first new row sees nothing wrong, and must leave the evidence to the next. */
	if (!read_rows && saved != NULL && !has_changed(table, saved, "installation"))
		return saved;
	for (Size i = 0; i < lengthof(keys); i++)
		if (doc_field(table->now, keys[i]) != NULL)
			facts = doc_with(facts, keys[i], doc_field(table->now, keys[i]));
	return facts;
}

/* ------------------------------------------------------ signs of a restart */

/*
 * Return a sentence if the sequence has been set back, or NULL. Going back is harmless if it only gives up
 * values that no row has had.
 */
const char *
restart_of_sequence(const SourceTable *table, Jsonb *saved, const WatermarkType *info, Mark reached)
{
	Mark position;

	if (!watermark_type_is_number(info) || doc_field(table->now, "position") == NULL)
		return NULL;
	position = mark_load(info, table->now, "position");
	if (mark_compare(info, position, mark_load(info, saved, "position")) >= 0 ||
		mark_compare(info, position, reached) >= 0)
		return NULL;
	return psprintf("The sequence %s has been set back from %s to %s.", fact(table->now, "sequence_name"),
					fact(saved, "position"), fact(table->now, "position"));
}

/*
 * Return the highest row below the bound, or up to the top, if it was written since the last run. Its field
 * "emptied" is true if its table's entry in pg_class is new too, and no row is older than that.
 */
static Jsonb *
find_recent_row(const SourceTable *table, Jsonb *saved, const RestartEvidence *evidence, bool from_top)
{
	const char *name = fact(table->now, "name");
	const char *column = fact(table->now, "column");
	const char *type = format_type_be(evidence->info->type);
	Mark limit = from_top ? evidence->top : evidence->bound;

	if (!limit.set || !fact_is_true(table->now, "readable"))
		return NULL;
	return fetch_row(
		table->remote,
		psprintf(
			"SELECT leaf, tid, value, pg_catalog.age(c.xmin) <= last_run AND NOT EXISTS ("
			"  SELECT FROM %s o WHERE o.tableoid = leaf AND pg_catalog.age(o.xmin) > pg_catalog.age(c.xmin)) AS emptied "
			"FROM (SELECT t.tableoid, t.ctid, t.%s, pg_catalog.age(t.xmin) FROM %s t WHERE t.%s %s $1::%s ORDER BY 3 DESC, 4 LIMIT 1) "
			"  highest (leaf, tid, value, written), pg_catalog.pg_class c, pg_catalog.age($2::pg_catalog.xid) last_run "
			"WHERE c.oid = leaf AND written <= last_run",
			name, column, name, column, from_top ? "<=" : "<", type),
		list_make2(mark_text(evidence->info, limit), fact(saved, "next_xid")));
}

/* Might an UPDATE have written the row?  Here its header says so; of another server only the statistics can be seen. */
static bool
may_be_updated(const SourceTable *table, Jsonb *saved, Jsonb *row)
{
	Relation relation;
	TupleTableSlot *slot;
	ItemPointer tid;
	bool updated = true;

	if (table->remote != NULL)
		return has_changed(table, saved, "updates");
	relation = table_open(atooid(fact(row, "leaf")), AccessShareLock);
	slot = table_slot_create(relation, NULL);
	tid = (ItemPointer) DatumGetPointer(DirectFunctionCall1(tidin, CStringGetDatum(fact(row, "tid"))));
	if (TTS_IS_BUFFERTUPLE(slot) && table_tuple_fetch_row_version(relation, tid, GetActiveSnapshot(), slot))
		updated = (ExecFetchSlotHeapTuple(slot, false, NULL)->t_data->t_infomask & HEAP_UPDATED) != 0;
	ExecDropSingleTupleTableSlot(slot);
	table_close(relation, NoLock);
	return updated;
}

/* Given a row that was written below the watermark, in the same table as before: is it a new one? */
static bool
is_new_row(const SourceTable *table, Jsonb *saved, const RestartEvidence *evidence, Jsonb *row)
{
	bool sequence_altered = has_changed(table, saved, "sequence_file");
	bool is_number = watermark_type_is_number(evidence->info);

	if (has_changed(table, saved, "shape"))
		return false;

	/* This is TRUNCATE ... RESTART IDENTITY, even if the new rows equal the old. */
	if (sequence_altered && fact_is_true(row, "emptied"))
		return evidence->top_status < TOP_ROW_KEPT || !may_be_updated(table, saved, row);
	if (evidence->top_status == TOP_ROW_KEPT || may_be_updated(table, saved, row))
		return false;

	/* Times do not start again.  If they have gone on, the table was only filled anew from elsewhere. */
	if (fact_is_true(row, "emptied"))
		return is_number || mark_compare(evidence->info, evidence->highest, evidence->top) < 0;

	/* Numbers that are not unique may be counted apart for each customer, of whom the source reads one. */
	return is_number && fact_is_true(table->now, "unique") &&
		   (table->remote == NULL || sequence_altered || has_changed(table, saved, "deletes"));
}

/* Return a sentence if the table's rows show that the column has started again, or NULL. */
const char *
restart_of_rows(const SourceTable *table, Jsonb *saved, const RestartEvidence *evidence)
{
	bool replaced = has_changed(table, saved, "table");
	bool sequence_altered = has_changed(table, saved, "sequence_file");
	bool from_top = fact_is_true(table->now, "unique") && !evidence->looks_back;
	Jsonb *row;

	if (has_changed(table, saved, "installation") || !evidence->top.set)
		return NULL;

	/* A table that was replaced and still has that row has been restored. */
	if (evidence->top_status >= TOP_ROW_KEPT && (replaced || !sequence_altered))
		return NULL;
	if ((row = find_recent_row(table, saved, evidence, from_top)) == NULL)
		return NULL;

	/* Between the bound and the top, it may just be a row that committed late.  Only a cached value outlasts a TRUNCATE. */
	if (from_top && evidence->top_status == TOP_ROW_GONE &&
		mark_compare(evidence->info, mark_load(evidence->info, row, "value"), evidence->bound) >= 0 &&
		(source_table_caches(table) || !(replaced || sequence_altered || fact_is_true(row, "emptied"))))
		return NULL;

	if (replaced)
		return psprintf("The table %s has been replaced by one that has other rows below the watermark.",
						fact(table->now, "name"));
	if (is_new_row(table, saved, evidence, row))
		return psprintf("The table %s has a new row with %s = %s, and the watermark had reached %s.",
						fact(table->now, "name"), fact(table->now, "column"), fact(row, "value"),
						mark_text(evidence->info, evidence->top));
	return NULL;
}

/* Return the rows whose values lie where the last run remembered rows, each with "recent" if it was written since. */
static List *
rows_among_remembered(const SourceTable *table, Jsonb *saved, const RestartEvidence *evidence)
{
	const char *column = fact(table->now, "column");
	const char *type = format_type_be(evidence->info->type);
	const char *where = psprintf(
		"t.%s IS NULL OR pg_catalog.lower(t.%s::pg_catalog.text) IN ('infinity', '-infinity', 'nan')", column, column);
	List *args = list_make1(fact(saved, "next_xid"));
	Jsonb *rows;

	if (evidence->top.set)
	{
		args = lappend(args, mark_text(evidence->info, evidence->top));
		where = psprintf("%s OR t.%s <= $2::%s", where, column, type);
	}
	if (evidence->top.set && evidence->bound.set)
	{
		args = lappend(args, mark_text(evidence->info, evidence->bound));
		where = psprintf("%s AND t.%s >= $3::%s", where, column, type);
	}
	rows = doc_field(
		fetch_row(
			NULL,
			psprintf("SELECT pg_catalog.jsonb_agg(r) AS rows FROM (SELECT t.tableoid AS leaf, t.ctid AS tid, "
					 "pg_catalog.age(t.xmin) <= pg_catalog.age($1::pg_catalog.xid) AS recent FROM %s t WHERE %s) r",
					 fact(table->now, "name"), where),
			args),
		"rows");
	return rows ? doc_elements(rows) : NIL;
}

/* This many unknown rows lie among those that the last run remembered. Were they inserted, rather than updated? */
bool
source_table_inserted(const SourceTable *table, Jsonb *saved, const RestartEvidence *evidence, int64 count)
{
	bool any_updated = false;
	ListCell *cell;

	if (has_changed(table, saved, "installation"))
		return false;
	if (has_changed(table, saved, "table"))
		return true;
	if (has_changed(table, saved, "shape"))
		return false;

	/* Statistics lag, so it is not enough that they show no update. */
	if (table->remote != NULL)
		return !has_changed(table, saved, "updates") &&
			   (has_changed(table, saved, "deletes") || has_changed(table, saved, "files"));
	if (!fact_is_true(table->now, "readable"))
		return false;
	foreach(cell, rows_among_remembered(table, saved, evidence))
	{
		CHECK_FOR_INTERRUPTS();
		if (may_be_updated(table, saved, lfirst(cell)))
			any_updated = true;
		else if (fact_is_true(lfirst(cell), "recent"))
			count--;
	}
	return !any_updated || count <= 0;
}
