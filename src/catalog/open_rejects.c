/*
 * open_rejects.c
 *	  Hand a run's open rejects to a replay, from whichever table holds them.
 */
#include "postgres.h"

#include "executor/tstoreReceiver.h"
#include "executor/tuptable.h"
#include "utils/tuplestore.h"

#include "catalog/access.h"
#include "catalog/mended_raw.h"
#include "catalog/rejects.h"
#include "compat.h"

#define SCAN_MEMORY_KB 1024

struct RejectScan
{
	Tuplestorestate *rows;
	TupleTableSlot *slot;
};

static SluiceBatch *
execute_on_rejects(const RunRecord *run, const char *before_table, const char *after_table, const CatalogArg *args,
				   DestReceiver *dest)
{
	bool is_users = OidIsValid(run->reject_table);

	return catalog_execute_as(
		is_users ? &run->graph->identity : NULL,
		psprintf("%s %s %s", before_table, is_users ? rejects_table_name(run) : "sluice.reject_data", after_table),
		args, dest);
}

void
rejects_lock(const RunRecord *run)
{
	catalog_query("SELECT FROM sluice.run_data WHERE run_id = $1 FOR NO KEY UPDATE", arg_int(run->run_id));
}

List *
rejects_find_open(const RunRecord *run, const SavedIteration *iteration)
{
	const CatalogArg args[] = {
		arg_int(run->run_id), arg_int(iteration->first_reject), arg_int(iteration->last_reject), {0}};
	SluiceBatch *rows;
	List *inputs = NIL;

	rows = execute_on_rejects(
		run, "SELECT node::pg_catalog.text, port::integer FROM",
		"WHERE run_id = $1 AND reject_id BETWEEN $2 AND $3 AND replayed_by IS NULL AND (node, port) IS NOT NULL"
		" GROUP BY node, port ORDER BY pg_catalog.min(reject_id)",
		args, NULL);
	for (int row = 0; row < rows->nrows; row++)
	{
		Datum *values = sluice_row_values(rows, row);
		RejectingInput *input = palloc(sizeof(RejectingInput));

		*input = (RejectingInput){TextDatumGetCString(values[0]), DatumGetInt32(values[1])};
		inputs = lappend(inputs, input);
	}
	return inputs;
}

RejectScan *
rejects_take(const RunRecord *run, const SavedIteration *iteration, const char *node, int input, int64 replayed_by)
{
	RejectScan *scan = palloc(sizeof(RejectScan));
	DestReceiver *dest = CreateTuplestoreDestReceiver();
	TupleDesc columns = rejects_columns();

	scan->rows = tuplestore_begin_heap(false, false, SCAN_MEMORY_KB);
	scan->slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	SetTuplestoreDestReceiverParams(dest, scan->rows, CurrentMemoryContext, false, columns,
									"the reject table has the wrong columns");

	/* One statement, so that exactly those are marked that are read. */
	execute_on_rejects(run, "WITH taken AS (UPDATE",
					   psprintf("SET replayed_by = $4 WHERE run_id = $1 AND node = $2 AND port = $3"
								" AND reject_id BETWEEN $5 AND $6 AND replayed_by IS NULL RETURNING %s)"
								" SELECT * FROM taken ORDER BY reject_id",
								rejects_column_list()),
					   (const CatalogArg[]){arg_int(run->run_id),
											arg_text(node),
											arg_int(input),
											arg_int(replayed_by),
											arg_int(iteration->first_reject),
											arg_int(iteration->last_reject),
											{0}},
					   dest);
	dest->rDestroy(dest);
	return scan;
}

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
