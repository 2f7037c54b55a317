/*
 * open_rejects.c
 *	  Hand a run's open rejects to a replay or discard them, in whichever table they are.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "executor/tuptable.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "catalog/access.h"
#include "catalog/rejects.h"
#include "compat.h"
#include "expr/analyze.h"

/* ------------------------------------------------------------- mended text */

PG_FUNCTION_INFO_V1(sluice_clear_stale_raw);

/*
 * This trigger clears "raw" when an update changes only "raw_bytes".  If both were kept and neither
 * were clean text, mended_raw() could not tell which was mended.
 */
Datum
sluice_clear_stale_raw(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	TupleDesc columns;
	int raw;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BEFORE(trigger->tg_event) ||
		!TRIGGER_FIRED_FOR_ROW(trigger->tg_event) || !TRIGGER_FIRED_BY_UPDATE(trigger->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"clear_stale_raw\" must be fired before update, for each row"));

	columns = trigger->tg_relation->rd_att;
	raw = SPI_fnumber(columns, "raw");
	return PointerGetDatum(
		heap_modify_tuple_by_cols(trigger->tg_newtuple, columns, 1, &raw, &(Datum){0}, &(bool){true}));
}

/* Return the byte that a \xNN at "from" encodes, if it is one that text may be unable to hold, or else -1. */
static int
escaped_byte(const char *from, const char *end)
{
	char byte;

	if (end - from < 4 || from[0] != '\\' || from[1] != 'x' || !isxdigit((unsigned char) from[2]) ||
		!isxdigit((unsigned char) from[3]))
		return -1;
	hex_decode(from + 2, 2, &byte);
	return byte == 0 || IS_HIGHBIT_SET(byte) ? (unsigned char) byte : -1;
}

static bool
has_escaped_byte(const text *raw)
{
	const char *end = VARDATA_ANY(raw) + VARSIZE_ANY_EXHDR(raw);

	for (const char *from = VARDATA_ANY(raw); from < end; from++)
		if (escaped_byte(from, end) >= 0)
			return true;
	return false;
}

/* Where "raw" still has the \xNN of a byte that text could not hold, put that byte back. */
static text *
restore_bytes(const text *raw, const bytea *original)
{
	const char *from = VARDATA_ANY(raw);
	const char *end = from + VARSIZE_ANY_EXHDR(raw);
	text *result = palloc(VARHDRSZ + (end - from));
	char *to = VARDATA(result);
	bool escaped[PG_UINT8_MAX + 1] = {0};

	for (Size i = 0; i < VARSIZE_ANY_EXHDR(original); i++)
		escaped[(unsigned char) VARDATA_ANY(original)[i]] = true;
	while (from < end)
	{
		int byte = escaped_byte(from, end);

		if (byte >= 0 && escaped[byte])
		{
			*to++ = (char) byte;
			from += 4;
		}
		else
			*to++ = *from++;
	}
	SET_VARSIZE(result, to - (char *) result);
	return result;
}

/*
 * Return the bytes to replay, which need not be valid text, or NULL if both columns are.  Either
 * column may have been mended: "raw" has been if its escapes are gone, and then it wins; the bytes
 * have been if they are valid text.
 */
static const text *
mended_raw(const text *raw, const bytea *bytes)
{
	if (bytes == NULL || (raw != NULL && !has_escaped_byte(raw)))
		return raw;
	if (raw == NULL || pg_verifymbstr(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), true))
		return bytes;
	return restore_bytes(raw, bytes);
}

/* --------------------------------------------------------------- replaying */

#define SCAN_MEMORY_KB 1024

struct RejectScan
{
	Tuplestorestate *rows;
	TupleTableSlot *slot;
};

/* Return the SQL name of the table that stores a run's rejects. */
static const char *
storage_name(const RunRecord *run)
{
	return OidIsValid(run->reject_table) ? rejects_table_name(run) : "sluice.reject_data";
}

/* Run a statement on that table.  On a user's table, it runs as the graph's owner. */
static SluiceBatch *
execute_on_rejects(const RunRecord *run, const char *sql, const CatalogArg *args, DestReceiver *dest)
{
	return catalog_execute_as(OidIsValid(run->reject_table) ? &run->graph->identity : NULL, sql, args, dest);
}

/* Do the same for a statement that returns whole rejects. */
static Tuplestorestate *
collect(const RunRecord *run, const char *sql, const CatalogArg *args, int kilobytes)
{
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, kilobytes);
	DestReceiver *dest = CreateTuplestoreDestReceiver();

	SetTuplestoreDestReceiverParams(dest, rows, CurrentMemoryContext, false, rejects_columns(),
									"the reject table has the wrong columns");
	execute_on_rejects(run, sql, args, dest);
	dest->rDestroy(dest);
	return rows;
}

/* Wait for other replays of a run that runs_fetch() has returned, and keep them out until the transaction ends. */
void
rejects_lock(const RunRecord *run)
{
	catalog_query("SELECT FROM sluice.run_data WHERE run_id = $1 FOR NO KEY UPDATE", arg_int(run->run_id));
}

/* Return a RejectingInput for each input of a node that has open rejects in an iteration. */
List *
rejects_find_open(const RunRecord *run, const SavedIteration *iteration)
{
	SluiceBatch *rows = execute_on_rejects(
		run,
		psprintf(
			"SELECT node::pg_catalog.text, port::integer FROM %s"
			" WHERE run_id = $1 AND reject_id BETWEEN $2 AND $3 AND replayed_by IS NULL AND (node, port) IS NOT NULL"
			" GROUP BY node, port ORDER BY pg_catalog.min(reject_id)",
			storage_name(run)),
		CATALOG_ARGS(arg_int(run->run_id), arg_int(iteration->first_reject), arg_int(iteration->last_reject)), NULL);
	List *inputs = NIL;

	for (int row = 0; row < rows->nrows; row++)
	{
		Datum *values = sluice_row_values(rows, row);
		RejectingInput *input = palloc(sizeof(RejectingInput));

		*input = (RejectingInput){TextDatumGetCString(values[0]), DatumGetInt32(values[1])};
		inputs = lappend(inputs, input);
	}
	return inputs;
}

/*
 * Mark one input's open rejects as replayed, and begin to read them in order of reject_id.  Call
 * this inside the new run, whose failure then opens them again.  The scan belongs to the current
 * memory context and resource owner.
 */
RejectScan *
rejects_take(const RunRecord *run, const SavedIteration *iteration, const char *node, int input, int64 replayed_by)
{
	RejectScan *scan = palloc(sizeof(RejectScan));

	/* It is one statement, so that exactly those rejects are marked that are read. */
	char *sql = psprintf("WITH taken AS (UPDATE %s SET replayed_by = $4 WHERE run_id = $1 AND node = $2 AND port = $3"
						 " AND reject_id BETWEEN $5 AND $6 AND replayed_by IS NULL RETURNING %s)"
						 " SELECT * FROM taken ORDER BY reject_id",
						 storage_name(run), rejects_column_list());

	scan->slot = MakeSingleTupleTableSlot(rejects_columns(), &TTSOpsMinimalTuple);
	scan->rows = collect(run, sql,
						 CATALOG_ARGS(arg_int(run->run_id), arg_text(node), arg_int(input), arg_int(replayed_by),
									  arg_int(iteration->first_reject), arg_int(iteration->last_reject)),
						 SCAN_MEMORY_KB);
	return scan;
}

/* Read the next reject into the current memory context.  Returns false at the end. */
bool
rejects_next(RejectScan *scan, OpenReject *reject)
{
	const Datum *values = scan->slot->tts_values;
	const bool *nulls = scan->slot->tts_isnull;
	MemoryContext caller = MemoryContextSwitchTo(scan->slot->tts_mcxt);
	bool found = tuplestore_gettupleslot(scan->rows, true, false, scan->slot);
	const text *raw;

	MemoryContextSwitchTo(caller);
	if (!found)
		return false;
	slot_getallattrs(scan->slot);

	*reject = (OpenReject){
		.source = nulls[REJECT_SOURCE] ? NULL : TextDatumGetCString(values[REJECT_SOURCE]),
		.line = nulls[REJECT_LINE] ? 0 : DatumGetInt64(values[REJECT_LINE]),
		.record_no = nulls[REJECT_RECORD_NO] ? 0 : DatumGetInt64(values[REJECT_RECORD_NO]),
		.record = nulls[REJECT_RECORD] ? NULL : DatumGetJsonbPCopy(values[REJECT_RECORD]),
		.found_no_row = !nulls[REJECT_SQLSTATE] && strcmp(TextDatumGetCString(values[REJECT_SQLSTATE]),
														  unpack_sql_state(ERRCODE_NO_DATA_FOUND)) == 0,
	};
	raw = mended_raw(nulls[REJECT_RAW] ? NULL : DatumGetTextPP(values[REJECT_RAW]),
					 nulls[REJECT_RAW_BYTES] ? NULL : DatumGetByteaPP(values[REJECT_RAW_BYTES]));
	if (raw)
	{
		reject->raw_length = VARSIZE_ANY_EXHDR(raw);
		reject->raw = memcpy(palloc0(reject->raw_length + 1), VARDATA_ANY(raw), reject->raw_length);
	}
	return true;
}

void
rejects_end(RejectScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	tuplestore_end(scan->rows);
	pfree(scan);
}

/* -------------------------------------------------------------- discarding */

/*
 * Users have no DELETE privilege on sluice.rejects, because it would also let them lock the view,
 * and with it the tables that every run writes to.
 *
 * The filter is the caller's SQL, and a reject table can run its owner's code, in a policy or a
 * trigger.  Neither may get the other's privileges, nor those of the catalog's owner.  So one
 * statement chooses ids as the caller, and another deletes them.
 */

#define OPEN_IN_RUN "run_id = $1 AND replayed_by IS NULL"

/* Copy the open rejects from a user's table, so that the caller can read them without running its owner's code. */
static EphemeralNamedRelation
copy_reject_table(const RunRecord *run)
{
	EphemeralNamedRelation copy = palloc0(sizeof(EphemeralNamedRelationData));

	copy->reldata =
		collect(run, psprintf("SELECT %s FROM %s WHERE " OPEN_IN_RUN, rejects_column_list(), rejects_table_name(run)),
				CATALOG_ARGS(arg_int(run->run_id)), work_mem);
	copy->md.name = pstrdup("sluice_open_rejects");
	copy->md.tupdesc = rejects_columns();
	copy->md.enrtype = ENR_NAMED_TUPLESTORE;
	copy->md.enrtuples = (double) tuplestore_tuple_count(copy->reldata);
	return copy;
}

/* Return an array of the ids of the rejects that pass the filter, which runs as the caller. */
static Datum
choose_rejects(const RunRecord *run, const char *filter)
{
	EphemeralNamedRelation copy = OidIsValid(run->reject_table) ? copy_reject_table(run) : NULL;
	Datum run_id = Int64GetDatum(run->run_id);
	Datum ids;
	bool isnull;
	char *sql;

	/* OFFSET keeps the filter from the rejects of other runs, on which it might raise an error. */
	(void) fragment_parse_expression(filter);
	sql = psprintf(
		"SELECT ARRAY(SELECT reject_id FROM"
		" (SELECT * FROM %s WHERE run_id OPERATOR(pg_catalog.=) $1 AND replayed_by IS NULL OFFSET 0) AS rejects WHERE (%s\n))",
		copy ? copy->md.name : "sluice.rejects", filter);

	SPI_connect();
	if (copy)
		SPI_register_relation(copy);
	if (SPI_execute_with_args(sql, 1, &(Oid){INT8OID}, &run_id, NULL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not execute \"%s\"", sql);
	ids = SPI_datumTransfer(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull), false, -1);
	SPI_finish();

	if (copy)
		tuplestore_end(copy->reldata);
	return ids;
}

static CatalogArg
column_of(TupleTableSlot *reject, RejectColumn column)
{
	CatalogArg arg = {.type = TupleDescAttr(reject->tts_tupleDescriptor, column)->atttypid};

	arg.value = slot_getattr(reject, (int) column + 1, &arg.isnull);
	return arg;
}

/* Record who discarded these rejects.  The history says where each record came from, and holds none of its values. */
static void
add_to_history(const RunRecord *run, Tuplestorestate *rejects, const char *reason)
{
	TupleTableSlot *reject = MakeSingleTupleTableSlot(rejects_columns(), &TTSOpsMinimalTuple);
	Spool *history = spool_create_for("reject_history_data");
	CatalogArg action = arg_text("discard");
	CatalogArg who = arg_text(GetUserNameFromId(GetUserId(), false));
	CatalogArg when = arg_time(GetCurrentTimestamp());
	CatalogArg why = arg_text(reason);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice discard", ALLOCSET_SMALL_SIZES);

	while (tuplestore_gettupleslot(rejects, true, false, reject))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		catalog_spool(history, arg_int(run->run_id), column_of(reject, REJECT_ID), column_of(reject, REJECT_NODE),
					  column_of(reject, REJECT_SOURCE), column_of(reject, REJECT_LINE),
					  column_of(reject, REJECT_RECORD_NO), action, who, when, why);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	spool_store(history);
	spool_destroy(history);
	ExecDropSingleTupleTableSlot(reject);
}

/*
 * Delete those open rejects of a run from runs_fetch() that pass a filter, and return how many.
 * The filter and the reason may be NULL.
 */
int64
discard_rejects(const RunRecord *run, const char *filter, const char *reason)
{
	CatalogArg ids = {INT8ARRAYOID, filter ? choose_rejects(run, filter) : 0, filter == NULL};
	Tuplestorestate *deleted;
	int64 count;
	char *sql;

	/* This keeps a purge from taking the run before the history refers to it, and does not hold up its worker. */
	if (catalog_query("SELECT 1 FROM sluice.run_data WHERE run_id = $1 FOR KEY SHARE", arg_int(run->run_id))->nrows ==
		0)
		runs_report_missing(run->run_id);

	/* A reject that a concurrent replay takes is no longer open when this has waited for it. */
	sql = psprintf("DELETE FROM %s WHERE " OPEN_IN_RUN " AND ($2 IS NULL OR reject_id = ANY ($2)) RETURNING %s",
				   storage_name(run), rejects_column_list());
	deleted = collect(run, sql, CATALOG_ARGS(arg_int(run->run_id), ids), work_mem);
	count = tuplestore_tuple_count(deleted);
	add_to_history(run, deleted, reason);
	tuplestore_end(deleted);
	return count;
}
