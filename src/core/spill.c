/*
 * spill.c
 *	  An array of bytes and a sort of rows, which both spill to temporary files.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "commands/tablespace.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/tuplesort.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "core/spill.h"

/*
 * An array of bytes that has no end.  Its front is in memory and the rest in a temporary file.  It
 * is meant for small accesses at random, for each of which a BufFile would move a whole block.
 */
struct SpillArray
{
	char *front;
	Size allocated;
	Size budget;
	File file; /* -1 until needed */
	ResourceOwner owner;
};

/* The array belongs to the current memory context and resource owner, and keeps "budget" bytes in memory. */
SpillArray *
spill_array_create(Size budget)
{
	SpillArray *array = palloc(sizeof(SpillArray));

	*array = (SpillArray){.front = palloc(0), .budget = budget, .file = -1, .owner = CurrentResourceOwner};
	return array;
}

void
spill_array_destroy(SpillArray *array)
{
	if (array->file >= 0)
		FileClose(array->file);
	pfree(array->front);
	pfree(array);
}

/* Return how many bytes of a range belong in memory, and make room for them. */
static Size
reach_front(SpillArray *array, int64 offset, Size size)
{
	Size end = Min(offset + size, array->budget);

	if ((Size) offset >= end)
		return 0;
	if (end > array->allocated)
	{
		Size allocated = Min(2 * end, array->budget);

		array->front = repalloc_huge(array->front, allocated);
		memset(array->front + array->allocated, 0, allocated - array->allocated);
		array->allocated = allocated;
	}
	return end - offset;
}

/* Bytes that were never written read as zero. */
void
spill_array_read(SpillArray *array, int64 offset, void *data, Size size)
{
	Size done = reach_front(array, offset, size);

	if (done > 0)
		memcpy(data, array->front + offset, done);
	while (done < size && array->file >= 0)
	{
		ssize_t count = FileRead(array->file, (char *) data + done, Min(size - done, MaxAllocSize),
								 (off_t) (offset + done - array->budget), WAIT_EVENT_BUFFILE_READ);

		if (count < 0)
			ereport(ERROR, errcode_for_file_access(), errmsg("could not read from temporary file: %m"));
		if (count == 0)
			break;
		done += count;
	}
	memset((char *) data + done, 0, size - done);
}

void
spill_array_write(SpillArray *array, int64 offset, void *data, Size size)
{
	Size done = reach_front(array, offset, size);

	if (done > 0)
		memcpy(array->front + offset, data, done);
	if (done < size && array->file < 0)
	{
		ResourceOwner owner = CurrentResourceOwner;

		CurrentResourceOwner = array->owner;
		PrepareTempTablespaces();
		array->file = OpenTemporaryFile(false);
		CurrentResourceOwner = owner;
	}
	while (done < size)
	{
		ssize_t count = FileWrite(array->file, (char *) data + done, Min(size - done, MaxAllocSize),
								  (off_t) (offset + done - array->budget), WAIT_EVENT_BUFFILE_WRITE);

		if (count <= 0)
			ereport(ERROR, errcode_for_file_access(), errmsg("could not write to temporary file: %m"));
		done += count;
	}
}

/*
 * A RowSorter sorts rows by two numbers, through tuplesort.c.  These are the columns of the tuples
 * that it sorts.  The row is packed into one bytea, which keeps its origin with it and sets no
 * limit on the number of its columns.
 */
enum
{
	KEY_COLUMN,
	TIEBREAK_COLUMN,
	DESCRIPTOR_COLUMN,
	ROW_COLUMN,
	SORT_COLUMNS,
};

struct RowSorter
{
	MemoryContext context;
	TupleDesc *descriptors;
	Tuplesortstate *sort;
	TupleTableSlot *incoming;
	TupleTableSlot *next; /* empty after the last row */
};

/* Rows may differ in their columns, so each is put with the number of one of these descriptors. */
RowSorter *
row_sorter_create(const TupleDesc *descriptors, int ndescriptors, Size budget, MemoryContext parent)
{
	static const Oid types[SORT_COLUMNS] = {INT8OID, INT8OID, INT4OID, BYTEAOID};
	AttrNumber keys[] = {KEY_COLUMN + 1, TIEBREAK_COLUMN + 1};
	Oid operators[] = {Int8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};
	MemoryContext context = AllocSetContextCreate(parent, "sluice sort", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	RowSorter *sorter = palloc(sizeof(RowSorter));
	TupleDesc columns = CreateTemplateTupleDesc(SORT_COLUMNS);

	for (int column = 0; column < SORT_COLUMNS; column++)
		TupleDescInitEntry(columns, (AttrNumber) (column + 1), NULL, types[column], -1, 0);

	sorter->context = context;
	sorter->descriptors =
		memcpy(palloc(ndescriptors * sizeof(TupleDesc)), descriptors, ndescriptors * sizeof(TupleDesc));
	sorter->sort = tuplesort_begin_heap(columns, lengthof(keys), keys, operators, collations, nulls_first,
										(int) (budget / 1024), NULL, TUPLESORT_NONE);
	sorter->incoming = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	sorter->next = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	MemoryContextSwitchTo(caller);
	return sorter;
}

void
row_sorter_destroy(RowSorter *sorter)
{
	tuplesort_end(sorter->sort);
	MemoryContextDelete(sorter->context);
}

/* Add a copy of a batch of one row. */
void
row_sorter_put(RowSorter *sorter, int64 key, int64 tiebreak, int descriptor, const SluiceBatch *row)
{
	TupleTableSlot *slot = sorter->incoming;
	PackedBatch *packed = batch_pack(row, sorter->descriptors[descriptor]);
	bytea *bytes = palloc(VARHDRSZ + packed->size);

	SET_VARSIZE(bytes, VARHDRSZ + packed->size);
	memcpy(VARDATA(bytes), packed, packed->size);
	pfree(packed);

	ExecClearTuple(slot);
	slot->tts_values[KEY_COLUMN] = Int64GetDatum(key);
	slot->tts_values[TIEBREAK_COLUMN] = Int64GetDatum(tiebreak);
	slot->tts_values[DESCRIPTOR_COLUMN] = Int32GetDatum(descriptor);
	slot->tts_values[ROW_COLUMN] = PointerGetDatum(bytes);
	memset(slot->tts_isnull, false, SORT_COLUMNS * sizeof(bool));
	tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(slot));
	pfree(bytes);
}

static void
advance(RowSorter *sorter)
{
	CHECK_FOR_INTERRUPTS();
	if (tuplesort_gettupleslot(sorter->sort, true, false, sorter->next, NULL))
		slot_getallattrs(sorter->next);
}

void
row_sorter_sort(RowSorter *sorter)
{
	tuplesort_performsort(sorter->sort);
	advance(sorter);
}

/* After row_sorter_sort(), is there a next row whose key is at most "max_key"? */
bool
row_sorter_has(const RowSorter *sorter, int64 max_key)
{
	return !TTS_EMPTY(sorter->next) && DatumGetInt64(sorter->next->tts_values[KEY_COLUMN]) <= max_key;
}

/* Take the next row, which must exist, into the current memory context. */
SortedRow
row_sorter_take(RowSorter *sorter)
{
	const Datum *values = sorter->next->tts_values;
	bytea *bytes = DatumGetByteaPP(values[ROW_COLUMN]);
	SortedRow sorted = {
		.key = DatumGetInt64(values[KEY_COLUMN]),
		.tiebreak = DatumGetInt64(values[TIEBREAK_COLUMN]),
		.descriptor = DatumGetInt32(values[DESCRIPTOR_COLUMN]),
		.row = palloc(VARSIZE_ANY_EXHDR(bytes)),
	};

	memcpy(sorted.row, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
	batch_rebase(sorted.row, sorter->descriptors[sorted.descriptor]);
	advance(sorter);
	return sorted;
}
