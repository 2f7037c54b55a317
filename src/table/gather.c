/*
 * gather.c
 *	  Collect batches into a longer one, for a writer that gains by it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "table/gather.h"

/* For the rows' arrays, and again for the values that they point to. */
#define MOST_BYTES ((Size) 8 * 1024 * 1024)

struct Gather
{
	TupleDesc columns;
	MemoryContext memory;
	Size budget;

	SluiceBatch *held; /* or NULL */
	int enough;		   /* rows; there is room for one batch more */
};

Gather *
gather_create(TupleDesc columns, Size memory_limit)
{
	Gather *gather = palloc0(sizeof(Gather));

	gather->columns = columns;
	gather->memory = GenerationContextCreate(CurrentMemoryContext, "sluice gathered rows", 0, ALLOCSET_DEFAULT_INITSIZE,
											 SLUICE_BATCH_BYTES);
	gather->budget = Min(memory_limit / 8, MOST_BYTES);
	return gather;
}

static Size
row_bytes(const Gather *gather)
{
	return sizeof(SluiceOrigin) + gather->columns->natts * (sizeof(Datum) + sizeof(bool));
}

const SluiceBatch *
gather_add(Gather *gather, const SluiceBatch *batch, int64 wanted)
{
	MemoryContext caller;

	if (gather->held == NULL)
	{
		MemoryContextReset(gather->memory);
		gather->enough = (int) Min(wanted, (int64) (gather->budget / row_bytes(gather)));
		if (gather->enough <= SLUICE_BATCH_ROWS)
			return batch;
	}

	caller = MemoryContextSwitchTo(gather->memory);
	if (gather->held == NULL)
		gather->held = batch_create(batch->ncolumns, gather->enough + SLUICE_BATCH_ROWS);
	for (int row = 0; row < batch->nrows; row++)
		batch_append_copy(gather->held, gather->columns, sluice_row_values(batch, row), sluice_row_nulls(batch, row),
						  &batch->origins[row]);
	MemoryContextSwitchTo(caller);

	if (gather->held->nrows < gather->enough && MemoryContextMemAllocated(gather->memory, false) < 2 * gather->budget)
		return NULL;
	return gather_take(gather);
}

const SluiceBatch *
gather_take(Gather *gather)
{
	const SluiceBatch *held = gather->held;

	gather->held = NULL;
	return held;
}
