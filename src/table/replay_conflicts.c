/*
 * replay_conflicts.c
 *	  Tell whether old records would overwrite what newer ones have done.
 *
 * A row's xmin shows whether it was written since a run began, at no cost to
 * that run.  It does not show by which record, and a deleted row shows nothing,
 * so every doubt is a refusal.  A restore gives every row a new xmin, which
 * puts them all in doubt.  Where no row has the key, former_keys.c tells whether
 * one had.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "core/columns.h"
#include "core/document.h"
#include "core/guard.h"
#include "table/match_key.h"
#include "table/replay_conflicts.h"

/* MERGED former_keys.c: Tell a key whose row was deleted after a run from one that is new.
 *
 * A deleted row leaves no trace that outlasts VACUUM, and the key of a reject
 * may be known only once it has been mended.  So a run that has rejects
 * describes all the keys of its table as it ends:
 *
 *	  {"key": "id integer", "hashes": "<base64 of a big-endian int64 for each row>"}
 *
 * For a table that is too large to read, it has "highest" in place of "hashes":
 * the greatest value of the key's first column, above which a key is surely new.
 * Beside it, "new" has the hashes of those keys that the table refused and lacks. */

/* Refused keys beyond this are not noted, and a replay doubts them as it does any other. */
#define MAX_REFUSED_BYTES ((Size) 16 * 1024 * 1024)

typedef struct Hashes
{
	int64 *values; /* in ascending order, once all are there */
	Size count;
} Hashes;

struct FormerKeys
{
	bool described;		 /* by the first run, for the key that the table has now */
	bool deleted_by_run; /* some rows, before it described the rest */

	Hashes present;
	Hashes absent;

	bool has_highest;
	Datum highest;
};

typedef struct Describing
{
	const Target *target;
	int64 max_rows;
	const RefusedKeys *refused;
	MemoryContext context;
	Jsonb *result;
} Describing;

#define ST_SORT sort_hashes
#define ST_ELEMENT_TYPE int64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static Form_pg_attribute
part_attribute(const Target *target, int part)
{
	return target_attribute(target, target->key->parts[part].column);
}

/* Hashes mean nothing once the key has other columns or types. */
static char *
key_signature(const Target *target)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < target->key->nparts; i++)
		appendStringInfo(&text, "%s%s %s", i > 0 ? ", " : "", NameStr(part_attribute(target, i)->attname),
						 format_type_be_qualified(part_attribute(target, i)->atttypid));
	return text.data;
}

/* A part of the key, as its column or as a parameter, with the collation of its index. */
static char *
part_sql(const Target *target, int part, bool as_parameter)
{
	Oid collation = target->key->parts[part].order.ssup_collation;
	const char *value =
		as_parameter ? psprintf("$%d", part + 1) : quote_identifier(NameStr(part_attribute(target, part)->attname));

	return OidIsValid(collation) ? psprintf("%s COLLATE %s", value, generate_collation_name(collation))
								 : pstrdup(value);
}

/* The hash of an enum is that of its OID, which a restore changes, so its label stands in. */
static char *
hash_sql(const Target *target, bool as_parameters)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "pg_catalog.hash_record_extended(ROW(");
	for (int i = 0; i < target->key->nparts; i++)
		appendStringInfo(&sql, "%s%s%s", i > 0 ? ", " : "", part_sql(target, i, as_parameters),
						 type_is_enum(part_attribute(target, i)->atttypid) ? "::pg_catalog.text" : "");
	appendStringInfoString(&sql, "), 0)");
	return sql.data;
}

/* A plan that takes a key as its parameters, and gives its hash if a condition holds. */
static SPIPlanPtr
prepare_hash(const Target *target, const char *condition)
{
	Oid *types = palloc(target->key->nparts * sizeof(Oid));

	for (int i = 0; i < target->key->nparts; i++)
		types[i] = part_attribute(target, i)->atttypid;
	return SPI_prepare(psprintf("SELECT %s WHERE %s", hash_sql(target, true), condition), target->key->nparts, types);
}

/* Returns false if that condition does not hold. */
static bool
compute_hash(SPIPlanPtr hasher, Datum *values, const char *nulls, int64 *hash)
{
	bool isnull = true;

	if (SPI_execute_plan(hasher, values, nulls, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not hash a key");
	if (SPI_processed > 0)
		*hash = DatumGetInt64(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull));
	SPI_freetuptable(SPI_tuptable);
	return !isnull;
}

/* ------------------------------------------------------------- describing */

void
former_keys_note_refusal(RefusedKeys *refused, const Target *target, const TableRows *rows, int row)
{
	const MatchKey *key = target->key;
	MemoryContext caller;
	Datum *values;

	for (int i = 0; i < key->nparts; i++)
		if (!bms_is_member(key->parts[i].column, target->supplied) ||
			sluice_row_nulls(&rows->batch, row)[key->parts[i].column])
			return;
	if (refused->context == NULL)
	{
		refused->context =
			AllocSetContextCreate(GetMemoryChunkContext(refused), "sluice refused keys", ALLOCSET_DEFAULT_SIZES);
		refused->signature = MemoryContextStrdup(refused->context, key_signature(target));
	}
	if (MemoryContextMemAllocated(refused->context, false) > MAX_REFUSED_BYTES)
		return;

	caller = MemoryContextSwitchTo(refused->context);
	values = palloc(key->nparts * sizeof(Datum));
	for (int i = 0; i < key->nparts; i++)
		values[i] = datumCopy(sluice_row_values(&rows->batch, row)[key->parts[i].column],
							  part_attribute(target, i)->attbyval, part_attribute(target, i)->attlen);
	refused->keys = lappend(refused->keys, values);
	MemoryContextSwitchTo(caller);
}

/* The hashes of those keys that no row has, in base64. */
static char *
hash_new_keys(const Target *target, List *keys)
{
	StringInfoData condition;
	StringInfoData hashes;
	SPIPlanPtr hasher;
	ListCell *cell;

	initStringInfo(&condition);
	appendStringInfo(&condition, "NOT EXISTS (SELECT FROM %s WHERE true", target_sql_name(target));
	for (int i = 0; i < target->key->nparts; i++)
	{
		appendStringInfoString(&condition, " AND ");
		match_key_append_equality(&condition, target, &target->key->parts[i],
								  quote_identifier(NameStr(part_attribute(target, i)->attname)),
								  psprintf("$%d", i + 1));
	}
	appendStringInfoChar(&condition, ')');
	hasher = prepare_hash(target, condition.data);

	pq_begintypsend(&hashes);
	foreach(cell, keys)
	{
		int64 hash;

		if (compute_hash(hasher, lfirst(cell), NULL, &hash))
			pq_sendint64(&hashes, hash);
	}
	return TextDatumGetCString(
		DirectFunctionCall2(binary_encode, PointerGetDatum(pq_endtypsend(&hashes)), CStringGetTextDatum("base64")));
}

/* The one value that a query gives, as text; NULL if it gives none. */
static char *
query_text(const char *sql)
{
	if (SPI_execute(sql, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not execute \"%s\"", sql);
	return SPI_processed > 0 ? SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1) : NULL;
}

static void
describe(void *arg)
{
	Describing *describing = arg;
	const Target *target = describing->target;
	const char *table = target_sql_name(target);
	const char *first = part_sql(target, 0, false);
	const char *field = "hashes";
	const char *new_keys = NULL;
	MemoryContext caller;
	char *value;

	SPI_connect();
	value = query_text(psprintf(
		"SELECT pg_catalog.encode(coalesce(pg_catalog.string_agg(pg_catalog.int8send(hash), ''), ''), 'base64')"
		" FROM (SELECT %s AS hash FROM %s LIMIT %lld) AS keys HAVING pg_catalog.count(*) OPERATOR(pg_catalog.<=) %lld",
		hash_sql(target, false), table, (long long) describing->max_rows + 1, (long long) describing->max_rows));
	if (value == NULL)
	{
		field = "highest";
		value =
			query_text(psprintf("SELECT %s FROM %s WHERE %s IS NOT NULL ORDER BY 1 DESC LIMIT 1", first, table, first));
		if (describing->refused->keys != NIL && strcmp(describing->refused->signature, key_signature(target)) == 0)
			new_keys = hash_new_keys(target, describing->refused->keys);
	}

	caller = MemoryContextSwitchTo(describing->context);
	if (value != NULL)
		describing->result =
			doc_with(doc_with(NULL, "key", doc_string(key_signature(target))), field, doc_string(value));
	if (value != NULL && new_keys != NULL)
		describing->result = doc_with(describing->result, "new", doc_string(new_keys));
	MemoryContextSwitchTo(caller);
	SPI_finish();
}

Jsonb *
former_keys_describe(const Target *target, int64 max_rows, RefusedKeys *refused)
{
	Describing describing = {
		.target = target, .max_rows = max_rows, .refused = refused, .context = CurrentMemoryContext};
	ErrorData *error = guard_all(describe, &describing);

	if (refused->context != NULL)
		MemoryContextDelete(refused->context);
	*refused = (RefusedKeys){0};

	/* The role may lack SELECT, or the type a hash function.  That must not fail the load; a replay then doubts every key. */
	if (error != NULL && error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE &&
		error->sqlerrcode != ERRCODE_UNDEFINED_FUNCTION)
		ReThrowError(error);
	return describing.result;
}

/* -------------------------------------------------------------- recalling */

static int
compare_to_highest(const FormerKeys *former, const Target *target, Datum value)
{
	TypeCacheEntry *type =
		lookup_type_cache(getBaseType(part_attribute(target, 0)->atttypid), TYPECACHE_CMP_PROC_FINFO);

	return DatumGetInt32(
		FunctionCall2Coll(&type->cmp_proc_finfo, target->key->parts[0].order.ssup_collation, value, former->highest));
}

static void
add_highest(FormerKeys *former, const Target *target, char *text)
{
	Oid input;
	Oid parameter;
	Datum value;

	getTypeInputInfo(getBaseType(part_attribute(target, 0)->atttypid), &input, &parameter);
	value = OidInputFunctionCall(input, text, parameter, -1);
	if (!former->has_highest || compare_to_highest(former, target, value) > 0)
		former->highest = value;
	former->has_highest = true;
}

static void
add_hashes(Hashes *hashes, const char *base64)
{
	bytea *bytes =
		DatumGetByteaP(DirectFunctionCall2(binary_decode, CStringGetTextDatum(base64), CStringGetTextDatum("base64")));
	Size count = (VARSIZE(bytes) - VARHDRSZ) / sizeof(int64);
	Size size = (hashes->count + count) * sizeof(int64);

	hashes->values = hashes->values ? repalloc_huge(hashes->values, size) : palloc(size);
	memcpy(hashes->values + hashes->count, VARDATA(bytes), count * sizeof(int64));
	for (; count > 0; count--, hashes->count++)
		hashes->values[hashes->count] = (int64) pg_ntoh64(hashes->values[hashes->count]);
	pfree(bytes);
}

FormerKeys *
former_keys_recall(const Target *target, List *of_run, List *of_replays, bool deleted_by_run)
{
	FormerKeys *former = palloc0(sizeof(FormerKeys));
	const char *signature = key_signature(target);
	ListCell *cell;

	former->deleted_by_run = deleted_by_run;
	foreach(cell, list_concat_copy(of_run, of_replays))
	{
		Jsonb *description = lfirst(cell);
		Jsonb *hashes = doc_field(description, "hashes");
		bool of_first_run = foreach_current_index(cell) < list_length(of_run);

		if (strcmp(doc_text(doc_field(description, "key")), signature) != 0)
			continue;
		former->described |= of_first_run;

		/* A replay reads few records, so it may find too large a table of which its run knew every key. */
		if (hashes != NULL)
			add_hashes(&former->present, doc_text(hashes));
		else if (of_first_run)
		{
			add_highest(former, target, doc_text(doc_field(description, "highest")));
			if (doc_field(description, "new") != NULL)
				add_hashes(&former->absent, doc_text(doc_field(description, "new")));
		}
	}
	sort_hashes(former->present.values, former->present.count);
	sort_hashes(former->absent.values, former->absent.count);
	return former;
}

/* --------------------------------------------------------------- checking */

static int
compare_hashes(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

static bool
hashes_include(const Hashes *hashes, int64 hash)
{
	return hashes->count > 0 && bsearch(&hash, hashes->values, hashes->count, sizeof(int64), compare_hashes) != NULL;
}

/* A sentence on why the key of a row may have been deleted, or NULL.  "certain" is set if it has been. */
static const char *
judge_key(const FormerKeys *former, const Target *target, SPIPlanPtr hasher, const SluiceBatch *batch, int row,
		  bool *certain)
{
	const MatchKey *key = target->key;
	Datum *values = palloc(key->nparts * sizeof(Datum));
	char *nulls = palloc(key->nparts);
	int64 hash = 0;
	bool hashed;

	for (int i = 0; i < key->nparts; i++)
	{
		values[i] = sluice_row_values(batch, row)[key->parts[i].column];
		nulls[i] = sluice_row_nulls(batch, row)[key->parts[i].column] ? 'n' : ' ';

		/* Such a key names no row, past or present. */
		if (nulls[i] == 'n' && !key->nulls_match)
			return NULL;
	}

	hashed = hasher != NULL && compute_hash(hasher, values, nulls, &hash);
	*certain = hashed && hashes_include(&former->present, hash);
	if (*certain)
		return "The table had a row with this key when the run ended, and has none now.";
	if (former->deleted_by_run)
		return "No row has this key, and the run deleted some rows, perhaps because of a later record.";
	if (!former->described)
		return "No row has this key, and the run did not note which keys the table had.";
	if (hashed && hashes_include(&former->absent, hash))
		return NULL;
	if (former->has_highest && (nulls[0] == 'n' || compare_to_highest(former, target, values[0]) <= 0))
		return "No row has this key, and the table was too large for the run to note which keys it had.";
	return NULL;
}

void
former_keys_check(const FormerKeys *former, const Target *target, TableRows *rows, const bool *missing)
{
	MemoryContext caller = CurrentMemoryContext;
	SPIPlanPtr hasher;

	SPI_connect();
	hasher = former->present.count + former->absent.count > 0 ? prepare_hash(target, "true") : NULL;
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		bool certain = false;
		const char *reason = missing[row] && !rows_deletes(rows, row)
								 ? judge_key(former, target, hasher, &rows->batch, row, &certain)
								 : NULL;
		MemoryContext inner;

		if (reason == NULL)
			continue;
		inner = MemoryContextSwitchTo(caller);
		rows->errors[row] = error_make(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "%s",
									   certain ? "the row with this record's key has been deleted"
											   : "the row with this record's key may have been deleted");
		rows->errors[row]->detail = reason;
		rows->errors[row]->hint =
			"Discard the reject, or set \"replay_inserts\" with sluice.set_replay_options() to insert the row all the same.";
		MemoryContextSwitchTo(inner);
	}
	SPI_finish();
}

/* MERGED overtaken.c */

const char *
overtaken_obstacle(const Target *target)
{
	char relkind = target->relation->rd_rel->relkind;

	if ((relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE) || target->base->remote_tables != NIL)
		return "A view or foreign table does not show whether a newer record has changed a row.";
	return NULL;
}

static SPIPlanPtr
prepare_lookup(const Target *target)
{
	const MatchKey *key = target->key;
	Oid *types = palloc(key->nparts * sizeof(Oid));
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT xmin FROM %s WHERE true", target_sql_name(target));
	for (int i = 0; i < key->nparts; i++)
	{
		int column = key->parts[i].column;

		types[i] = target_attribute(target, column)->atttypid;
		appendStringInfoString(&sql, " AND ");
		match_key_append_equality(&sql, target, &key->parts[i], quote_identifier(column_name(target->columns, column)),
								  psprintf("$%d", i + 1));
	}
	return SPI_prepare(sql.data, key->nparts, types);
}

static bool
is_written_since(TransactionId xmin, FullTransactionId since)
{
	FullTransactionId next = ReadNextFullTransactionId();
	uint32 age = XidFromFullTransactionId(next) - xmin;

	return age <= U64FromFullTransactionId(next) - U64FromFullTransactionId(since);
}

static bool
is_overtaken(TransactionId xmin, const SluiceOrigin *origin, const SluiceReplay *replay)
{
	/* A row that was missing, and that the run did not write, has been put there as the cure. */
	if (origin->key_was_missing && !FullTransactionIdIsValid(replay->end_xid))
		return false;
	if (!FullTransactionIdIsValid(replay->first_xid))
		return true;
	if (origin->key_was_missing && is_written_since(xmin, replay->end_xid))
		return false;
	return is_written_since(xmin, replay->first_xid);
}

/* Why a row must not be written, or NULL. */
static const char *
judge_row(const Target *target, SPIPlanPtr lookup, const TableRows *rows, int row, const SluiceReplay *replay,
		  bool *missing)
{
	const MatchKey *key = target->key;
	Datum *values = palloc(key->nparts * sizeof(Datum));
	char *nulls = palloc(key->nparts);

	for (int i = 0; i < key->nparts; i++)
	{
		int column = key->parts[i].column;

		if (!bms_is_member(column, target->supplied) || rows_value_is_absent(rows, row, column))
			return "It does not bring its whole key, so there is no telling whether a newer record had the same.";
		values[i] = sluice_row_values(&rows->batch, row)[column];
		nulls[i] = sluice_row_nulls(&rows->batch, row)[column] ? 'n' : ' ';
	}
	if (SPI_execute_plan(lookup, values, nulls, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not look up a key in \"%s\"", RelationGetRelationName(target->relation));

	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;

		if (is_overtaken(DatumGetTransactionId(SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull)),
						 &rows->batch.origins[row], replay))
			return FullTransactionIdIsValid(replay->first_xid)
					   ? "The row with its key was written by the same run or after it."
					   : "The run was restored from a dump, which does not show when the row with its key was written.";
	}
	*missing = SPI_processed == 0;
	return NULL;
}

void
overtaken_check(const Target *target, TableRows *rows, const SluiceReplay *replay, const FormerKeys *former)
{
	bool *missing = palloc0(rows->batch.nrows * sizeof(bool));
	SPIPlanPtr lookup;

	SPI_connect();
	lookup = prepare_lookup(target);
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		const char *reason =
			rows->errors[row] == NULL ? judge_row(target, lookup, rows, row, replay, &missing[row]) : NULL;
		const SluiceOrigin *origin = &rows->batch.origins[row];

		if (reason == NULL)
			continue;
		*rows->error_origin = *origin;
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			origin->line > 0 ? errmsg("cannot replay the record of line %lld, which a newer one may have overtaken",
									  (long long) origin->line)
							 : errmsg("cannot replay record %lld, which a newer one may have overtaken",
									  (long long) origin->record_no),
			errdetail("%s", reason),
			errhint(
				"Apply it by hand if it still holds, and give its reject up with sluice.discard() to replay the others."));
	}
	SPI_finish();
	if (former != NULL)
		former_keys_check(former, target, rows, missing);
}
