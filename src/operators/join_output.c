/*
 * join_output.c
 *	  Hand a join's results to the engine, in the order of the main input.
 *
 * A join that fits in memory finds its results in that order.  One that has
 * spilled does not, so its rows, rejects and gaps are sorted first.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "compat.h"
#include "core/sorter.h"
#include "core/wire.h"
#include "operators/join_output.h"
#include "operators/join_plan.h"

/* What a delayed row is.  A reject is two rows: its error, then its record. */
typedef enum ResultShape
{
	SHAPE_OUT,
	SHAPE_UNMATCHED,
	SHAPE_ERROR, /* one bytea, as wire_put_error() fills it */
	SHAPE_LOOKUP_REJECT,
	SHAPE_MAIN_REJECT,
	RESULT_SHAPES,
} ResultShape;

/* Neighbouring rows go to the engine together, which then need not copy them. */
typedef struct RowRun
{
	const SluiceBatch *batch;
	int port;
	int first;
	int count;
} RowRun;

struct JoinOutput
{
	SluiceNode *node;
	RowRun unsent;
	RowSorter *delayed; /* NULL while results go straight to the engine */
	int64 ndelayed;
	int64 last_dropped; /* the number of the last record sent to a port with no edge */
};

JoinOutput *
join_output_create(SluiceNode *node)
{
	JoinOutput *output = palloc0(sizeof(JoinOutput));

	output->node = node;
	output->last_dropped = -1;
	return output;
}

static TupleDesc
error_columns(void)
{
	TupleDesc columns = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(columns, 1, NULL, BYTEAOID, -1, 0);
	return columns;
}

void
join_output_delay(JoinOutput *output, Size budget)
{
	SluiceNode *node = output->node;
	MemoryContext caller = MemoryContextSwitchTo(node->context);
	TupleDesc shapes[RESULT_SHAPES] = {
		[SHAPE_OUT] = node->outputs[OUT_PORT].columns,
		[SHAPE_UNMATCHED] = node->outputs[UNMATCHED_PORT].columns,
		[SHAPE_ERROR] = error_columns(),
		[SHAPE_LOOKUP_REJECT] = node->inputs[LOOKUP_INPUT].columns,
		[SHAPE_MAIN_REJECT] = node->inputs[MAIN_INPUT].columns,
	};

	output->delayed = row_sorter_create(shapes, RESULT_SHAPES, budget, node->context);
	MemoryContextSwitchTo(caller);
}

static void
delay_row(JoinOutput *output, int64 number, ResultShape shape, const SluiceBatch *batch, int row)
{
	SluiceBatch slice = batch_slice(batch, row, 1);

	row_sorter_put(output->delayed, number, output->ndelayed++, shape, &slice);
}

static void
delay_error(JoinOutput *output, int64 number, const SluiceError *error)
{
	StringInfoData bytes;
	Datum value;
	SluiceBatch row = {
		.nrows = 1, .ncolumns = 1, .values = &value, .nulls = &(bool){false}, .origins = &(SluiceOrigin){0}};

	pq_begintypsend(&bytes);
	wire_put_error(&bytes, error);
	value = PointerGetDatum(pq_endtypsend(&bytes));
	delay_row(output, number, SHAPE_ERROR, &row, 0);
	pfree(bytes.data);
}

static SluiceError *
error_from_row(const SluiceBatch *row)
{
	bytea *bytes = DatumGetByteaPP(row->values[0]);

	return wire_get_error(&(StringInfoData){.data = VARDATA_ANY(bytes), .len = (int) VARSIZE_ANY_EXHDR(bytes)});
}

void
join_send(JoinOutput *output)
{
	RowRun *run = &output->unsent;

	if (run->count > 0)
		sluice_emit_rows(output->node, run->port, run->batch, run->first, run->count);
	*run = (RowRun){0};
}

void
join_flush(JoinOutput *output)
{
	join_send(output);
	sluice_flush(output->node);
}

void
join_emit(JoinOutput *output, int64 number, int port, const SluiceBatch *batch, int first, int count)
{
	RowRun *run = &output->unsent;

	/* The engine would count each row as a dropped main record. */
	if (!output->node->outputs[port].wired)
	{
		if (number != output->last_dropped && number < AFTER_MAIN_INPUT)
			sluice_drop(output->node, MAIN_INPUT, 1);
		output->last_dropped = number;
		return;
	}
	if (output->delayed != NULL)
	{
		for (int row = first; row < first + count; row++)
			delay_row(output, number, port == OUT_PORT ? SHAPE_OUT : SHAPE_UNMATCHED, batch, row);
		return;
	}
	if (run->batch != batch || run->port != port || run->first + run->count != first)
	{
		join_send(output);
		*run = (RowRun){.batch = batch, .port = port, .first = first};
	}
	run->count += count;
}

void
join_reject(JoinOutput *output, int64 number, int input, const SluiceBatch *batch, int row, const SluiceError *error)
{
	bool is_record = !batch->origins[row].gap;

	if (output->delayed != NULL)
	{
		if (is_record)
			delay_error(output, number, error);
		delay_row(output, number, input == MAIN_INPUT ? SHAPE_MAIN_REJECT : SHAPE_LOOKUP_REJECT, batch, row);
		return;
	}
	join_send(output);
	if (is_record)
		sluice_reject(output->node, input, batch, row, error);
	sluice_emit_gap(output->node, &batch->origins[row]);
}

/* Deliver the next result, and return the memory that this took. */
static Size
release_result(JoinOutput *output, RowSorter *results)
{
	SortedRow result = row_sorter_take(results);
	Size bytes = result.row->size;
	const SluiceError *error = NULL;
	const SluiceBatch *row;

	if (result.shape == SHAPE_ERROR)
	{
		error = error_from_row(&result.row->batch);
		result = row_sorter_take(results);
		bytes += result.row->size;
	}
	row = &result.row->batch;
	if (result.shape == SHAPE_OUT || result.shape == SHAPE_UNMATCHED)
		sluice_emit(output->node, result.shape == SHAPE_OUT ? OUT_PORT : UNMATCHED_PORT, row->values, row->nulls,
					row->origins);
	else
		join_reject(output, result.key, result.shape == SHAPE_MAIN_REJECT ? MAIN_INPUT : LOOKUP_INPUT, row, 0, error);
	return bytes;
}

void
join_output_release(JoinOutput *output)
{
	RowSorter *results = output->delayed;
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "sluice join results", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	output->delayed = NULL;
	row_sorter_sort(results);
	while (row_sorter_has(results, PG_INT64_MAX))
	{
		for (Size bytes = 0; bytes < SLUICE_BATCH_BYTES && row_sorter_has(results, PG_INT64_MAX);)
			bytes += release_result(output, results);
		join_flush(output);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	row_sorter_destroy(results);
}
