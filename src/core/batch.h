/*
 * batch.h
 *	  Make, fill, slice and pack batches, and tell the kinds of NULL apart.
 */
#ifndef SLUICE_BATCH_H
#define SLUICE_BATCH_H

#include "access/htup.h"

#include "sluice/operator.h"

/*
 * A value that a record lacks and one that it gives as NULL are both NULL to an expression.  The
 * difference is kept in the NULL's Datum, which has no other use, so it follows the value through
 * every copy, queue and temporary file at no cost.  A heap tuple has no Datum for a NULL, so code
 * that passes records through one must restore the difference.
 *
 * A NULL that is computed from several values has the highest of their kinds.
 */
typedef enum NullKind
{
	NULL_GIVEN, /* also the kind of any value that is not NULL */
	NULL_ABSENT,
	NULL_UNSURE, /* one of those two, and a query or function has lost which */
} NullKind;

static inline Datum
null_datum(NullKind kind)
{
	return kind == NULL_GIVEN ? (Datum) 0 : SLUICE_ABSENT + (kind == NULL_UNSURE);
}

static inline NullKind
null_kind(Datum value, bool isnull)
{
	if (!isnull || value - SLUICE_ABSENT > 1)
		return NULL_GIVEN;
	return value == SLUICE_ABSENT ? NULL_ABSENT : NULL_UNSURE;
}

/* The higher of a kind and that of another value. */
static inline NullKind
null_kind_with(NullKind kind, Datum value, bool isnull)
{
	NullKind other = null_kind(value, isnull);

	return Max(kind, other);
}

/* The highest kind among some values. */
static inline NullKind
null_kind_of_all(const Datum *values, const bool *nulls, int count)
{
	NullKind kind = NULL_GIVEN;

	for (int i = 0; i < count; i++)
		kind = null_kind_with(kind, values[i], nulls[i]);
	return kind;
}

extern SluiceBatch *batch_create(int ncolumns, int capacity);
extern void batch_append(SluiceBatch *batch, const Datum *values, const bool *nulls, const SluiceOrigin *origin);
extern void batch_append_rows(SluiceBatch *batch, const SluiceBatch *from, int first, int count);
extern void batch_append_gap(SluiceBatch *batch, const SluiceOrigin *origin);
extern Size batch_append_copy(SluiceBatch *batch, TupleDesc columns, const Datum *values, const bool *nulls,
							  const SluiceOrigin *origin);
extern Datum batch_copy_value(Datum value, int16 length);
extern int batch_count_records(const SluiceBatch *batch);
extern const SluiceBatch *batch_without_gaps(const SluiceBatch *batch);

/* A view of some rows, valid as long as the batch is. */
static inline SluiceBatch
batch_slice(const SluiceBatch *batch, int first, int count)
{
	return (SluiceBatch){
		.nrows = count,
		.ncolumns = batch->ncolumns,
		.values = sluice_row_values(batch, first),
		.nulls = sluice_row_nulls(batch, first),
		.origins = batch->origins + first,
		.tuples = batch->tuples != NULL ? batch->tuples + first : NULL,
	};
}

/*
 * A batch and all its values in one allocation, which pfree() releases.  It
 * can be written out as "size" bytes, read back anywhere, and then rebased.
 */
typedef struct PackedBatch
{
	Size size;
	SluiceBatch batch;
} PackedBatch;

extern PackedBatch *batch_pack(const SluiceBatch *batch, TupleDesc columns);
extern Size batch_packed_size(const SluiceBatch *batch, TupleDesc columns);
extern void batch_pack_into(PackedBatch *packed, const SluiceBatch *batch, TupleDesc columns);
extern char *batch_point_at_arrays(PackedBatch *packed);
extern void batch_rebase(PackedBatch *packed, TupleDesc columns);

#endif /* SLUICE_BATCH_H */
