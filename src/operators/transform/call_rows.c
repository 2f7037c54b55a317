/*
 * call_rows.c
 *	  Call a function, and hold the rows that it gives until their subtransaction is over.
 *
 * The newest rows are in a batch, and the older ones in a queue, which spills.  While a row is
 * held, the record_no of its origin is the position of its record in the input batch.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/regproc.h"
#include "utils/typcache.h"

#include "compat.h"
#include "core/batch.h"
#include "core/batch_queue.h"
#include "core/columns.h"
#include "core/guard.h"
#include "core/record_json.h"
#include "operators/transform/call.h"

#define QUEUE_BUDGET ((Size) 4 * SLUICE_BATCH_BYTES)

struct CallRows
{
	SluiceNode *node;
	const Callee *callee;
	Expr *call;
	RecordCodec *codec; /* if the function takes jsonb */
	TupleTableSlot *slot;
	MemoryContext argument_context;

	/* An error leaves a function's own state half way, so each reset frees all this. */
	MemoryContext call_context;
	ExprContext *expression_context;
	ExprState *single;
	SetExprState *set;
	Oid checked_type;
	int32 checked_typmod;

	/* For each input column: does the function get it?  For each result column: the input's of that name, or -1. */
	bool *passed;
	int *same_names;

	/* The current record, and whether it lacks any value that the function gets. */
	const Datum *record_values;
	const bool *record_nulls;
	bool record_lacks;

	/* One result, with any dropped columns. */
	Datum *values;
	bool *nulls;

	Queue *older;
	SluiceBatch *newest;
	MemoryContext newest_context;
	Size newest_bytes;
};

static void
match_names(CallRows *rows, TupleDesc input)
{
	TupleDesc wanted = callee_wanted_columns(rows->callee);
	TupleDesc result = rows->callee->columns;

	rows->passed = palloc(input->natts * sizeof(bool));
	for (int column = 0; column < input->natts; column++)
		rows->passed[column] = wanted == NULL || columns_find(wanted, column_name(input, column)) >= 0;
	rows->same_names = palloc(result->natts * sizeof(int));
	for (int column = 0; column < result->natts; column++)
	{
		int same_name = columns_find(input, column_name(result, column));

		rows->same_names[column] = same_name >= 0 && rows->passed[same_name] ? same_name : -1;
	}
}

/* "input" has the columns of the records, or is NULL if the function takes none. */
CallRows *
call_rows_create(SluiceNode *node, const Callee *callee, TupleDesc input)
{
	CallRows *rows = palloc0(sizeof(CallRows));
	int width = callee->row_type ? callee->row_type->natts : 1;

	rows->node = node;
	rows->callee = callee;
	rows->call = callee_plan(callee, input ? callee_record_argument(callee, input) : NULL);
	if (input)
		match_names(rows, input);
	if (callee->argument_type == JSONBOID)
	{
		rows->codec = record_codec_create(input);
		input = CreateTemplateTupleDesc(1);
		TupleDescInitEntry(input, 1, "record", JSONBOID, -1, 0);
	}
	if (input)
		rows->slot = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(input, &TTSOpsVirtual));

	rows->argument_context =
		AllocSetContextCreate(CurrentMemoryContext, "sluice call argument", ALLOCSET_DEFAULT_SIZES);
	rows->call_context = AllocSetContextCreate(CurrentMemoryContext, "sluice call", ALLOCSET_DEFAULT_SIZES);
	rows->newest_context = AllocSetContextCreate(CurrentMemoryContext, "sluice call rows", ALLOCSET_DEFAULT_SIZES);
	rows->values = palloc(width * sizeof(Datum));
	rows->nulls = palloc(width * sizeof(bool));
	rows->newest = batch_create(callee->columns->natts, SLUICE_BATCH_ROWS);
	return rows;
}

static void
clear_newest(CallRows *rows)
{
	rows->newest->nrows = 0;
	rows->newest_bytes = 0;
	MemoryContextReset(rows->newest_context);
}

/* Forget all rows, and whatever an error has left behind.  Call it outside any guard, before and after the rest. */
void
call_rows_reset(CallRows *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->node->context);

	if (rows->older)
		queue_destroy(rows->older);
	rows->older = queue_create(rows->callee->columns, QUEUE_BUDGET);
	MemoryContextSwitchTo(caller);

	clear_newest(rows);
	MemoryContextReset(rows->call_context);
	rows->expression_context = NULL;
	rows->checked_type = InvalidOid;
}

/* ---------------------------------------------------------------- holding */

/* A function may change its result's type while it runs, and one in C may return anything. */
static void
check_row_type(CallRows *rows, HeapTupleHeader row)
{
	TupleDesc expected = rows->callee->row_type;
	TupleDesc actual = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
	bool same = actual->natts == expected->natts;

	for (int column = 0; same && column < expected->natts; column++)
	{
		Form_pg_attribute a = TupleDescAttr(actual, column);
		Form_pg_attribute b = TupleDescAttr(expected, column);

		same = a->atttypid == b->atttypid && a->attlen == b->attlen && a->attalign == b->attalign;
	}
	ReleaseTupleDesc(actual);
	if (!same)
		ereport(ERROR, errcode(ERRCODE_SLUICE_STOP),
				errmsg("function %s returned a row of the wrong shape", format_procedure(rows->callee->oid)));
	rows->checked_type = HeapTupleHeaderGetTypeId(row);
	rows->checked_typmod = HeapTupleHeaderGetTypMod(row);
}

static void
hold_row(CallRows *rows, HeapTupleHeader row, const SluiceOrigin *origin)
{
	TupleDesc row_type = rows->callee->row_type;
	HeapTupleData copy = {.t_len = HeapTupleHeaderGetDatumLength(row)};
	int kept = 0;

	if (HeapTupleHeaderGetTypeId(row) != rows->checked_type || HeapTupleHeaderGetTypMod(row) != rows->checked_typmod)
		check_row_type(rows, row);
	copy.t_data = memcpy(MemoryContextAlloc(rows->newest_context, copy.t_len), row, copy.t_len);
	rows->newest_bytes += copy.t_len;

	heap_deform_tuple(&copy, row_type, rows->values, rows->nulls);
	for (int column = 0; row_type->natts != rows->newest->ncolumns && column < row_type->natts; column++)
	{
		rows->values[kept] = rows->values[column];
		rows->nulls[kept] = rows->nulls[column];
		kept += !TupleDescAttr(row_type, column)->attisdropped;
	}
	batch_append(rows->newest, rows->values, rows->nulls, origin);
}

static void
hold_scalar(CallRows *rows, Datum value, const SluiceOrigin *origin)
{
	TupleDesc columns = rows->callee->columns;
	bool isnull = false;
	MemoryContext caller;

	if (TupleDescAttr(columns, 0)->attlen == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		value = PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(value)));
	caller = MemoryContextSwitchTo(rows->newest_context);
	rows->newest_bytes += batch_append_copy(rows->newest, columns, &value, &isnull, origin);
	MemoryContextSwitchTo(caller);
}

/*
 * The function got an absent value as a NULL.  Where it returns NULL under the
 * name of a NULL that it got, it has passed that on.  There is no telling where
 * any other NULL came from.
 */
static void
mark_absent_results(CallRows *rows)
{
	Datum *values = sluice_row_values(rows->newest, rows->newest->nrows - 1);
	const bool *nulls = sluice_row_nulls(rows->newest, rows->newest->nrows - 1);

	for (int column = 0; column < rows->newest->ncolumns; column++)
	{
		int same_name = rows->same_names[column];

		if (nulls[column])
			values[column] = same_name >= 0 && rows->record_nulls[same_name] ? rows->record_values[same_name]
																			 : null_datum(NULL_UNSURE);
	}
}

/* Keep a copy of one result of the function. */
static void
hold(CallRows *rows, Datum value, bool isnull, int record)
{
	SluiceOrigin origin = {.record_no = record};

	if (rows->newest->nrows == SLUICE_BATCH_ROWS || rows->newest_bytes >= SLUICE_BATCH_BYTES)
	{
		queue_put(rows->older, rows->newest);
		clear_newest(rows);
	}
	if (isnull)
	{
		memset(rows->values, 0, rows->newest->ncolumns * sizeof(Datum));
		memset(rows->nulls, true, rows->newest->ncolumns * sizeof(bool));
		batch_append(rows->newest, rows->values, rows->nulls, &origin);
	}
	else if (rows->callee->row_type)
		hold_row(rows, DatumGetHeapTupleHeader(value), &origin);
	else
		hold_scalar(rows, value, &origin);
	if (rows->record_lacks)
		mark_absent_results(rows);
}

/* Are so many rows held that they should be emitted before any more are added? */
bool
call_rows_are_many(const CallRows *rows)
{
	return queue_spilled_bytes(rows->older) > 0;
}

/* ---------------------------------------------------------------- calling */

static void
prepare_call(CallRows *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->call_context);

	rows->expression_context = CreateStandaloneExprContext();
	rows->expression_context->ecxt_scantuple = rows->slot;
	if (rows->callee->returns_set)
		rows->set = ExecInitFunctionResultSet(rows->call, rows->expression_context, NULL);
	else
		rows->single = ExecInitExpr(rows->call, NULL);
	MemoryContextSwitchTo(caller);
}

static void
note_record(CallRows *rows, const SluiceBatch *batch, int record)
{
	rows->record_values = sluice_row_values(batch, record);
	rows->record_nulls = sluice_row_nulls(batch, record);
	rows->record_lacks = false;
	for (int column = 0; column < batch->ncolumns; column++)
		rows->record_lacks |=
			rows->passed[column] && null_kind(rows->record_values[column], rows->record_nulls[column]) != NULL_GIVEN;
}

static void
load_record(CallRows *rows, const Datum *values, const bool *nulls)
{
	TupleTableSlot *slot = rows->slot;

	if (rows->codec)
	{
		MemoryContext caller = MemoryContextSwitchTo(rows->argument_context);

		slot->tts_values[0] = JsonbPGetDatum(record_to_jsonb(rows->codec, values, nulls));
		slot->tts_isnull[0] = false;
		MemoryContextSwitchTo(caller);
		return;
	}
	memcpy(slot->tts_values, values, slot->tts_nvalid * sizeof(Datum));
	memcpy(slot->tts_isnull, nulls, slot->tts_nvalid * sizeof(bool));
}

/* A NULL in place of a row is no row, but a NULL scalar is a value like any other. */
static bool
call_once(CallRows *rows, int record)
{
	bool isnull;
	Datum value = ExecEvalExpr(rows->single, rows->expression_context, &isnull);

	if (isnull && rows->callee->row_type)
		return false;
	hold(rows, value, isnull, record);
	return true;
}

static bool
call_for_set(CallRows *rows, int record)
{
	ExprDoneCond done = ExprMultipleResult;
	bool any = false;

	while (done == ExprMultipleResult)
	{
		bool isnull;
		Datum value =
			ExecMakeFunctionResultSet(rows->set, rows->expression_context, rows->argument_context, &isnull, &done);

		if (done == ExprEndResult)
			break;
		hold(rows, value, isnull, record);
		any = true;
		ResetExprContext(rows->expression_context);
		CHECK_FOR_INTERRUPTS();
	}
	return any;
}

/* Call the function for a row of the batch, or for none.  Returns whether it gave any rows. */
bool
call_rows_add(CallRows *rows, const SluiceBatch *batch, int record)
{
	MemoryContext caller;
	bool any;

	if (rows->expression_context == NULL)
		prepare_call(rows);
	ResetExprContext(rows->expression_context);
	MemoryContextReset(rows->argument_context);
	if (batch)
	{
		note_record(rows, batch, record);
		load_record(rows, rows->record_values, rows->record_nulls);
	}

	caller = MemoryContextSwitchTo(rows->expression_context->ecxt_per_tuple_memory);
	any = rows->callee->returns_set ? call_for_set(rows, record) : call_once(rows, record);
	MemoryContextSwitchTo(caller);
	return any;
}

/* --------------------------------------------------------------- emitting */

/* Give held rows their real origins and emit them.  Returns false if it stopped at record "end". */
static bool
emit_batch(CallRows *rows, SluiceBatch batch, const SluiceOrigin *origins, int end)
{
	SluiceOrigin *held = batch.origins;
	int count = 0;

	for (; count < batch.nrows && held[count].record_no < end; count++)
		held[count] = origins[held[count].record_no];
	sluice_emit_rows(rows->node, 0, &batch, 0, count);
	sluice_flush(rows->node);
	return count == batch.nrows;
}

/* Emit the rows of the records before "end", with their origins. */
void
call_rows_emit(CallRows *rows, const SluiceOrigin *origins, int end)
{
	const SluiceBatch *batch;

	while ((batch = queue_peek(rows->older)) != NULL)
	{
		if (!emit_batch(rows, *batch, origins, end))
			return;
		queue_advance(rows->older, batch->nrows);
	}
	emit_batch(rows, *rows->newest, origins, end);
}
