/*
 * replay_conflicts.c
 *	  Keep replayed records from undoing what newer ones have done.
 *
 * A row's xmin shows whether it was written since a run began, at no cost to that run.  It does not
 * show by which record, so any such row fails the replay.  A restore gives every row a new xmin, so
 * then they all do.
 *
 * A deleted row leaves no trace that outlasts VACUUM, and the key of a reject may be known only
 * once it has been mended.  So a run that has rejects saves a description of all its table's keys
 * as it ends:
 *
 *	  {"key": "id integer", "hashes": "<base64 of a big-endian int64 for each row>"}
 *
 * For a table that is too large to read, "highest" replaces "hashes".  It is the greatest value of
 * the key's first column, above which a key is surely new.  Beside it, "new" has the hashes of the
 * keys that were rejected and that the table does not have.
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

#include "core/document.h"
#include "core/guard.h"
#include "table/match_key.h"
#include "table/replay_conflicts.h"

/* Rejected keys beyond this much are not noted, and a replay treats them like any other that may have been deleted. */
#define MAX_REJECTED_BYTES ((Size) 16 * 1024 * 1024)

typedef struct KeyHashes
{
	int64 *values; /* in ascending order, once all are there */
	Size count;
} KeyHashes;

struct SavedKeys
{
	bool described;		 /* the first run has saved a description, for the key that the table has now */
	bool deleted_by_run; /* it deleted some rows before it described the rest */
	KeyHashes present;	 /* the keys that the table had */
	KeyHashes absent;	 /* some that it surely did not have */
	bool has_highest;
	Datum highest;
};

typedef struct DescribeKeysCall
{
	const Target *target;
	int64 max_rows;
	const RejectedKeys *rejected;
	MemoryContext context;
	Jsonb *result;
} DescribeKeysCall;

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

/* Describe the key's columns and types.  Saved hashes mean nothing once those have changed. */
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

/* Return the SQL for a part of the key, as its column or as a parameter, with the collation of its index. */
static char *
part_sql(const Target *target, int part, bool as_parameter)
{
	Oid collation = target->key->parts[part].order.ssup_collation;
	const char *value =
		as_parameter ? psprintf("$%d", part + 1) : quote_identifier(NameStr(part_attribute(target, part)->attname));

	return OidIsValid(collation) ? psprintf("%s COLLATE %s", value, generate_collation_name(collation))
								 : pstrdup(value);
}

/* Return the SQL for a key's hash.  An enum's label is hashed, because a restore changes its OID. */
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

/* Return the condition that a row has the key which the parameters give. */
static char *
has_key_sql(const Target *target)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < target->key->nparts; i++)
	{
		appendStringInfoString(&sql, i > 0 ? " AND " : "");
		match_key_append_equality(&sql, target, &target->key->parts[i],
								  quote_identifier(NameStr(part_attribute(target, i)->attname)),
								  psprintf("$%d", i + 1));
	}
	return sql.data;
}

/* Prepare a query whose parameters are the parts of a key. */
static SPIPlanPtr
prepare_for_key(const Target *target, const char *sql)
{
	Oid *types = palloc(target->key->nparts * sizeof(Oid));

	for (int i = 0; i < target->key->nparts; i++)
		types[i] = part_attribute(target, i)->atttypid;
	return SPI_prepare(sql, target->key->nparts, types);
}

/* Run a query that selects a key's hash.  Returns false if it gives no row. */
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

/* Note the key of a rejected row, whose values must have been cast to their columns' types. */
void
rejected_keys_add(RejectedKeys *rejected, const Target *target, const TableRows *rows, int row)
{
	const MatchKey *key = target->key;
	MemoryContext caller;
	Datum *values;

	for (int i = 0; i < key->nparts; i++)
		if (!bms_is_member(key->parts[i].column, target->supplied) ||
			sluice_row_nulls(&rows->batch, row)[key->parts[i].column])
			return;
	if (rejected->context == NULL)
	{
		rejected->context =
			AllocSetContextCreate(GetMemoryChunkContext(rejected), "sluice rejected keys", ALLOCSET_DEFAULT_SIZES);
		rejected->signature = MemoryContextStrdup(rejected->context, key_signature(target));
	}
	if (MemoryContextMemAllocated(rejected->context, false) > MAX_REJECTED_BYTES)
		return;

	caller = MemoryContextSwitchTo(rejected->context);
	values = palloc(key->nparts * sizeof(Datum));
	for (int i = 0; i < key->nparts; i++)
		values[i] = datumCopy(sluice_row_values(&rows->batch, row)[key->parts[i].column],
							  part_attribute(target, i)->attbyval, part_attribute(target, i)->attlen);
	rejected->keys = lappend(rejected->keys, values);
	MemoryContextSwitchTo(caller);
}

/* Return, in base64, the hashes of those keys that no row has. */
static char *
hash_new_keys(const Target *target, List *keys)
{
	SPIPlanPtr hasher =
		prepare_for_key(target, psprintf("SELECT %s WHERE NOT EXISTS (SELECT FROM %s WHERE %s)", hash_sql(target, true),
										 target_sql_name(target), has_key_sql(target)));
	StringInfoData hashes;
	ListCell *cell;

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

/* Return the one value that a query gives, as text, or NULL if it gives none. */
static char *
query_text(const char *sql)
{
	if (SPI_execute(sql, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not execute \"%s\"", sql);
	return SPI_processed > 0 ? SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1) : NULL;
}

/* Do the work of saved_keys_describe(), which catches its errors. */
static void
describe(void *arg)
{
	DescribeKeysCall *call = arg;
	const Target *target = call->target;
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
		hash_sql(target, false), table, (long long) call->max_rows + 1, (long long) call->max_rows));
	if (value == NULL)
	{
		field = "highest";
		value =
			query_text(psprintf("SELECT %s FROM %s WHERE %s IS NOT NULL ORDER BY 1 DESC LIMIT 1", first, table, first));
		if (call->rejected->keys != NIL && strcmp(call->rejected->signature, key_signature(target)) == 0)
			new_keys = hash_new_keys(target, call->rejected->keys);
	}

	caller = MemoryContextSwitchTo(call->context);
	if (value != NULL)
		call->result = doc_with(doc_with(NULL, "key", doc_string(key_signature(target))), field, doc_string(value));
	if (value != NULL && new_keys != NULL)
		call->result = doc_with(call->result, "new", doc_string(new_keys));
	MemoryContextSwitchTo(caller);
	SPI_finish();
}

/*
 * Describe the keys that the table has now, reading about "max_rows" rows at most, and empty
 * "rejected".  Returns NULL if the keys cannot be read.
 */
Jsonb *
saved_keys_describe(const Target *target, int64 max_rows, RejectedKeys *rejected)
{
	DescribeKeysCall call = {
		.target = target, .max_rows = max_rows, .rejected = rejected, .context = CurrentMemoryContext};
	ErrorData *error = guard_all(describe, &call);

	if (rejected->context != NULL)
		MemoryContextDelete(rejected->context);
	*rejected = (RejectedKeys){0};

	/*
	 * The role may lack SELECT, or the type a hash function.  That must not fail the load.  A replay
	 * then assumes that any missing key may have been deleted.
	 */
	if (error != NULL && error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE &&
		error->sqlerrcode != ERRCODE_UNDEFINED_FUNCTION)
		ReThrowError(error);
	return call.result;
}

/* -------------------------------------------------------------- loading */

static int
compare_to_highest(const SavedKeys *saved, const Target *target, Datum value)
{
	TypeCacheEntry *type =
		lookup_type_cache(getBaseType(part_attribute(target, 0)->atttypid), TYPECACHE_CMP_PROC_FINFO);

	return DatumGetInt32(
		FunctionCall2Coll(&type->cmp_proc_finfo, target->key->parts[0].order.ssup_collation, value, saved->highest));
}

static void
add_highest(SavedKeys *saved, const Target *target, char *text)
{
	Oid input;
	Oid parameter;
	Datum value;

	getTypeInputInfo(getBaseType(part_attribute(target, 0)->atttypid), &input, &parameter);
	value = OidInputFunctionCall(input, text, parameter, -1);
	if (!saved->has_highest || compare_to_highest(saved, target, value) > 0)
		saved->highest = value;
	saved->has_highest = true;
}

static void
add_hashes(KeyHashes *hashes, const char *base64)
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

/* Load the descriptions that a run and its replays have saved, into the current memory context. */
SavedKeys *
saved_keys_load(const Target *target, const SluiceReplay *replay)
{
	SavedKeys *saved = palloc0(sizeof(SavedKeys));
	const char *signature = key_signature(target);
	ListCell *cell;

	saved->deleted_by_run = replay->deleted;
	foreach(cell, list_concat_copy(replay->first_descriptions, replay->later_descriptions))
	{
		Jsonb *description = lfirst(cell);
		Jsonb *hashes = doc_field(description, "hashes");
		bool of_first_run = foreach_current_index(cell) < list_length(replay->first_descriptions);

		if (strcmp(doc_text(doc_field(description, "key")), signature) != 0)
			continue;
		saved->described |= of_first_run;

		/* A replay's "highest" is ignored: with its few records it may find the table too large, though its run did not. */
		if (hashes != NULL)
			add_hashes(&saved->present, doc_text(hashes));
		else if (of_first_run)
		{
			add_highest(saved, target, doc_text(doc_field(description, "highest")));
			if (doc_field(description, "new") != NULL)
				add_hashes(&saved->absent, doc_text(doc_field(description, "new")));
		}
	}
	sort_hashes(saved->present.values, saved->present.count);
	sort_hashes(saved->absent.values, saved->absent.count);
	return saved;
}

/* --------------------------------------------------------------- checking */

static int
compare_hashes(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

static bool
hashes_include(const KeyHashes *hashes, int64 hash)
{
	return hashes->count > 0 && bsearch(&hash, hashes->values, hashes->count, sizeof(int64), compare_hashes) != NULL;
}

/*
 * For a key that no row has, return a sentence on why one may have had it, or NULL if it is new.
 * *certain is set if one surely had.  "hasher" is NULL if no hashes were saved.
 */
static const char *
why_maybe_deleted(const SavedKeys *saved, const Target *target, SPIPlanPtr hasher, Datum *values, const char *nulls,
				  bool *certain)
{
	int64 hash = 0;
	bool hashed;

	/* Such a key identifies no row, past or present. */
	if (!target->key->nulls_match && memchr(nulls, 'n', target->key->nparts) != NULL)
		return NULL;

	hashed = hasher != NULL && compute_hash(hasher, values, nulls, &hash);
	*certain = hashed && hashes_include(&saved->present, hash);
	if (*certain)
		return "The table had a row with this key when the run ended, and has none now.";
	if (saved->deleted_by_run)
		return "No row has this key, and the run deleted some rows, perhaps because of a later record.";
	if (!saved->described)
		return "No row has this key, and the run did not note which keys the table had.";
	if (hashed && hashes_include(&saved->absent, hash))
		return NULL;
	if (saved->has_highest && (nulls[0] == 'n' || compare_to_highest(saved, target, values[0]) <= 0))
		return "No row has this key, and the table was too large for the run to note which keys it had.";
	return NULL;
}

static SluiceError *
deleted_row_error(MemoryContext context, const char *reason, bool certain)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	SluiceError *error = error_make(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "%s",
									certain ? "the row with this record's key has been deleted"
											: "the row with this record's key may have been deleted");

	error->detail = reason;
	error->hint =
		"Discard the reject, or set \"replay_inserts\" with sluice.set_replay_options() to insert the row all the same.";
	MemoryContextSwitchTo(caller);
	return error;
}

/* Return a sentence on why conflicts cannot be detected for this target, or NULL if they can. */
const char *
replay_conflicts_obstacle(const Target *target)
{
	char relkind = target->relation->rd_rel->relkind;

	if ((relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE) || target->base->remote_tables != NIL)
		return "A view or foreign table does not show whether a newer record has changed a row.";
	return NULL;
}

/* Compare by age, since a 32-bit xmin may have wrapped around. */
static bool
is_written_since(TransactionId xmin, FullTransactionId since)
{
	FullTransactionId next = ReadNextFullTransactionId();
	uint32 age = XidFromFullTransactionId(next) - xmin;

	return age <= U64FromFullTransactionId(next) - U64FromFullTransactionId(since);
}

/* May the row with this xmin hold a newer record than the replayed one? */
static bool
may_be_newer(TransactionId xmin, const SluiceOrigin *origin, const SluiceReplay *replay)
{
	/* If the record failed for want of its row, and the run did not write that, a user added it for this replay. */
	if (origin->key_was_missing && !FullTransactionIdIsValid(replay->end_xid))
		return false;
	if (!FullTransactionIdIsValid(replay->first_xid))
		return true;
	if (origin->key_was_missing && is_written_since(xmin, replay->end_xid))
		return false;
	return is_written_since(xmin, replay->first_xid);
}

static void
report_conflict(TableRows *rows, int row, const char *reason)
{
	const SluiceOrigin *origin = &rows->batch.origins[row];

	*rows->error_origin = *origin;
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		origin->line > 0 ? errmsg("cannot replay the record of line %lld, because that might undo a newer change",
								  (long long) origin->line)
						 : errmsg("cannot replay record %lld, because that might undo a newer change",
								  (long long) origin->record_no),
		errdetail("%s", reason),
		errhint(
			"If the record is still right, apply it by hand. Then discard its reject with sluice.discard(), and replay the others."));
}

/* Copy a row's key into SPI's form of parameters. */
static void
read_key(const Target *target, TableRows *rows, int row, Datum *values, char *nulls)
{
	for (int i = 0; i < target->key->nparts; i++)
	{
		int column = target->key->parts[i].column;

		if (!bms_is_member(column, target->supplied) || rows_value_is_absent(rows, row, column))
			report_conflict(
				rows, row,
				"The record lacks part of its key, so sluice cannot tell whether a newer record had the same key.");
		values[i] = sluice_row_values(&rows->batch, row)[column];
		nulls[i] = sluice_row_nulls(&rows->batch, row)[column] ? 'n' : ' ';
	}
}

/*
 * Raise an error if the key of a row may have been written by the run that first read it or since,
 * as the active snapshot sees it.  Unless "saved" is NULL, also give an error to each row that
 * might bring a deleted one back.
 */
void
replay_conflicts_check(const Target *target, TableRows *rows, const SluiceReplay *replay, const SavedKeys *saved)
{
	MemoryContext caller = CurrentMemoryContext;
	Datum *values = palloc(target->key->nparts * sizeof(Datum));
	char *nulls = palloc(target->key->nparts);
	SPIPlanPtr lookup;
	SPIPlanPtr hasher = NULL;

	SPI_connect();
	lookup =
		prepare_for_key(target, psprintf("SELECT xmin FROM %s WHERE %s", target_sql_name(target), has_key_sql(target)));
	if (saved != NULL && saved->present.count + saved->absent.count > 0)
		hasher = prepare_for_key(target, psprintf("SELECT %s", hash_sql(target, true)));

	for (int row = 0; row < rows->batch.nrows; row++)
	{
		const char *reason;
		bool certain;

		if (rows->errors[row] != NULL)
			continue;
		read_key(target, rows, row, values, nulls);
		if (SPI_execute_plan(lookup, values, nulls, true, 0) != SPI_OK_SELECT)
			elog(ERROR, "could not look up a key in \"%s\"", RelationGetRelationName(target->relation));
		for (uint64 i = 0; i < SPI_processed; i++)
		{
			bool isnull;
			Datum xmin = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull);

			if (may_be_newer(DatumGetTransactionId(xmin), &rows->batch.origins[row], replay))
				report_conflict(
					rows, row,
					FullTransactionIdIsValid(replay->first_xid)
						? "The row with its key was written by the same run or after it."
						: "The run was restored from a dump, which does not show when the row with its key was written.");
		}

		if (SPI_processed > 0 || saved == NULL || rows_deletes(rows, row))
			continue;
		reason = why_maybe_deleted(saved, target, hasher, values, nulls, &certain);
		if (reason != NULL)
			rows->errors[row] = deleted_row_error(caller, reason, certain);
	}
	SPI_finish();
}
