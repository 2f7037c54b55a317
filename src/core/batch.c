/*
 * batch.c
 *	  Make, fill, copy and pack batches.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/datum.h"

#include "compat.h"
#include "core/batch.h"

/* Make an empty batch with room for "capacity" rows.  Nothing checks that the caller keeps within it. */
SluiceBatch *
batch_create(int ncolumns, int capacity)
{
	SluiceBatch *batch = palloc(sizeof(SluiceBatch));
	Size cells = (Size) ncolumns * capacity;

	batch->nrows = 0;
	batch->ncolumns = ncolumns;
	batch->values = palloc(cells * sizeof(Datum));
	batch->nulls = palloc(cells * sizeof(bool));
	batch->origins = palloc(capacity * sizeof(SluiceOrigin));
	batch->tuples = NULL;
	return batch;
}

/* Add a row.  Like batch_append_rows(), this leaves it pointing at the caller's values. */
void
batch_append(SluiceBatch *batch, const Datum *values, const bool *nulls, const SluiceOrigin *origin)
{
	int row = batch->nrows++;

	memcpy(sluice_row_values(batch, row), values, batch->ncolumns * sizeof(Datum));
	memcpy(sluice_row_nulls(batch, row), nulls, batch->ncolumns * sizeof(bool));
	batch->origins[row] = *origin;
}

void
batch_append_rows(SluiceBatch *batch, const SluiceBatch *from, int first, int count)
{
	int row = batch->nrows;
	Size cells = (Size) batch->ncolumns * count;

	memcpy(sluice_row_values(batch, row), sluice_row_values(from, first), cells * sizeof(Datum));
	memcpy(sluice_row_nulls(batch, row), sluice_row_nulls(from, first), cells * sizeof(bool));
	memcpy(batch->origins + row, from->origins + first, count * sizeof(SluiceOrigin));
	batch->nrows += count;
}

/* Add a gap, which keeps the position of a rejected record for a fuse further down. */
void
batch_append_gap(SluiceBatch *batch, const SluiceOrigin *origin)
{
	int row = batch->nrows++;

	memset(sluice_row_values(batch, row), 0, batch->ncolumns * sizeof(Datum));
	memset(sluice_row_nulls(batch, row), true, batch->ncolumns * sizeof(bool));
	batch->origins[row] = *origin;
	batch->origins[row].gap = true;
}

/* Copy a value that is passed by reference, so that it outlives its slot and does not point into a TOAST table. */
Datum
batch_copy_value(Datum value, int16 length)
{
	if (length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		return PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(value)));
	return datumCopy(value, false, length);
}

/* Count the rows that are not gaps. */
int
batch_count_records(const SluiceBatch *batch)
{
	int count = 0;

	for (int row = 0; row < batch->nrows; row++)
		count += !batch->origins[row].gap;
	return count;
}

/* Return the batch itself if it has no gap, or else one of the other rows, which points at the same values. */
const SluiceBatch *
batch_without_gaps(const SluiceBatch *batch)
{
	int nrecords = batch_count_records(batch);
	SluiceBatch *records;

	if (nrecords == batch->nrows)
		return batch;

	records = batch_create(batch->ncolumns, nrecords);
	for (int row = 0; row < batch->nrows; row++)
		if (!batch->origins[row].gap)
			batch_append_rows(records, batch, row, 1);
	return records;
}

/* The size of a value that is passed by reference. */
static inline Size
value_size(Datum value, int16 length)
{
	return length == -1 ? VARSIZE_ANY(DatumGetPointer(value)) : datumGetSize(value, false, length);
}

/* Add a row with its own copy of each value, in the current memory context.  Returns the bytes copied. */
Size
batch_append_copy(SluiceBatch *batch, TupleDesc columns, const Datum *values, const bool *nulls,
				  const SluiceOrigin *origin)
{
	Datum *copies = sluice_row_values(batch, batch->nrows);
	Size bytes = 0;

	batch_append(batch, values, nulls, origin);
	for (int column = 0; column < batch->ncolumns; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(columns, column);

		if (nulls[column] || attribute->attbyval)
			continue;
		copies[column] = datumCopy(values[column], false, attribute->attlen);
		bytes += value_size(copies[column], attribute->attlen);
	}
	return bytes;
}

/* Point a packed batch at its own arrays, and return where its data begins. */
char *
batch_point_at_arrays(PackedBatch *packed)
{
	SluiceBatch *batch = &packed->batch;
	Size cells = (Size) batch->ncolumns * batch->nrows;

	batch->origins = (SluiceOrigin *) (packed + 1);
	batch->values = (Datum *) (batch->origins + batch->nrows);
	batch->nulls = (bool *) (batch->values + cells);
	return (char *) MAXALIGN(batch->nulls + cells);
}

Size
batch_packed_size(const SluiceBatch *batch, TupleDesc columns)
{
	Size cells = (Size) batch->ncolumns * batch->nrows;
	Size size =
		MAXALIGN(sizeof(PackedBatch) + batch->nrows * sizeof(SluiceOrigin) + cells * (sizeof(Datum) + sizeof(bool)));

	for (int column = 0; column < batch->ncolumns; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(columns, column);

		if (attribute->attbyval)
			continue;
		for (Size cell = column; cell < cells; cell += batch->ncolumns)
			if (!batch->nulls[cell])
				size += MAXALIGN(value_size(batch->values[cell], attribute->attlen));
	}
	return size;
}

/* Pack a batch into memory that is aligned and has at least batch_packed_size() bytes. */
void
batch_pack_into(PackedBatch *packed, const SluiceBatch *batch, TupleDesc columns)
{
	Size cells = (Size) batch->ncolumns * batch->nrows;
	char *data;

	packed->batch = *batch;
	packed->batch.tuples = NULL;
	data = batch_point_at_arrays(packed);
	packed->batch.nrows = 0;
	batch_append_rows(&packed->batch, batch, 0, batch->nrows);

	for (int column = 0; column < batch->ncolumns; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(columns, column);

		if (attribute->attbyval)
			continue;
		for (Size cell = column; cell < cells; cell += batch->ncolumns)
		{
			Size length;

			if (batch->nulls[cell])
				continue;
			length = value_size(batch->values[cell], attribute->attlen);
			memcpy(data, DatumGetPointer(batch->values[cell]), length);
			packed->batch.values[cell] = PointerGetDatum(data);
			data += MAXALIGN(length);
		}
	}
	packed->size = data - (char *) packed;
}

PackedBatch *
batch_pack(const SluiceBatch *batch, TupleDesc columns)
{
	PackedBatch *packed = palloc_extended(batch_packed_size(batch, columns), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	batch_pack_into(packed, batch, columns);
	return packed;
}

/* Correct the pointers of a packed batch whose bytes have been copied to another address. */
void
batch_rebase(PackedBatch *packed, TupleDesc columns)
{
	SluiceBatch *batch = &packed->batch;
	Size cells = (Size) batch->ncolumns * batch->nrows;
	Datum old_base = PointerGetDatum(batch->origins);
	Datum shift;

	batch_point_at_arrays(packed);
	shift = PointerGetDatum(batch->origins) - old_base;

	/* A NULL's Datum is no pointer, and may be SLUICE_ABSENT. */
	for (int column = 0; column < batch->ncolumns; column++)
		if (!TupleDescAttr(columns, column)->attbyval)
			for (Size cell = column; cell < cells; cell += batch->ncolumns)
				batch->values[cell] += batch->nulls[cell] ? 0 : shift;
}
