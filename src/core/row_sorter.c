/*
 * row_sorter.c
 *	  A sort of rows by two numbers, which spills to a temporary file.
 *
 * Rows are encoded into one buffer.  When that is full, they are sorted and written to a tape as a
 * run, and in the end the runs are merged.
 *
 * tuplesort.c would need each row wrapped in a tuple, and would take that apart to break a tie.  It
 * also wants 256 kB for each run that it merges, so a small budget would cost it many passes.  Here
 * a run needs one block, since only the header of its next row is in memory.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/logtape.h"
#include "utils/memutils.h"

#include "compat.h"
#include "core/row_sorter.h"

/* A smaller budget would make runs so short, and merge so few at once, that the sort would crawl. */
#define MIN_BUDGET (64 * 1024)

#define INITIAL_BUFFER_BYTES 8192

/* How many rows ahead one is fetched into the processor's cache, and how much of it. */
#define LOOKAHEAD 8
#define CACHE_LINE_BYTES 64
#define PREFETCH_BYTES (3 * CACHE_LINE_BYTES)

/* What is sorted.  On a tape, each is followed by its row. */
typedef struct RowHeader
{
	int64 key;
	int64 tiebreak;
	Size offset;   /* of the encoded row in the buffer; unused on a tape */
	uint32 length; /* of the encoded row */
	int32 descriptor;
} RowHeader;

typedef struct SortedRun
{
	LogicalTape *tape;
	RowHeader next; /* while it is merged: the tape is at this one's row */
} SortedRun;

struct RowSorter
{
	MemoryContext context;
	TupleDesc *descriptors;
	Size budget;

	/* Rows fill the buffer from its start, and their headers from its end.  In a merge it holds just one row. */
	char *buffer;
	Size capacity;
	Size used; /* by rows */
	Size nheaders;

	LogicalTapeSet *tapes; /* NULL while all rows are in the buffer */
	List *runs;			   /* those that no merge has taken yet */
	binaryheap *merging;   /* of SortedRun */

	const RowHeader *next; /* once sorted: the row to take, or NULL after the last */
};

/* ---------------------------------------------------------------- encoding */

/*
 * An encoded row is its origin and then, for each column, a tag and the value's bytes, with no
 * padding.  A tag is a NullKind, or SHORT_TAG plus the value's length, or LONG_TAG before a length
 * of four bytes.
 */
#define SHORT_TAG (NULL_UNSURE + 1)
#define LONG_TAG PG_UINT8_MAX

static inline Size
value_length(Datum value, Form_pg_attribute attribute)
{
	if (attribute->attbyval)
		return value == (uint32) value ? sizeof(uint32) : sizeof(Datum);
	return attribute->attlen == -1 ? VARSIZE_ANY(DatumGetPointer(value))
								   : datumGetSize(value, false, attribute->attlen);
}

static Size
encoded_length(const SluiceBatch *row, TupleDesc columns)
{
	Size total = sizeof(SluiceOrigin) + columns->natts;

	for (int column = 0; column < columns->natts; column++)
	{
		Size length = row->nulls[column] ? 0 : value_length(row->values[column], TupleDescAttr(columns, column));

		total += length + (SHORT_TAG + length < LONG_TAG ? 0 : sizeof(uint32));
	}
	return total;
}

static inline char *
put_bytes(char *to, const void *bytes, Size length)
{
	memcpy(to, bytes, length);
	return to + length;
}

static inline const char *
get_bytes(const char *from, void *bytes, Size length)
{
	memcpy(bytes, from, length);
	return from + length;
}

static void
encode_row(char *to, const SluiceBatch *row, TupleDesc columns)
{
	to = put_bytes(to, row->origins, sizeof(SluiceOrigin));
	for (int column = 0; column < columns->natts; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(columns, column);
		Datum value = row->values[column];
		uint32 length;

		if (row->nulls[column])
		{
			*to++ = (char) null_kind(value, true);
			continue;
		}
		length = value_length(value, attribute);
		*to++ = (char) Min(SHORT_TAG + length, LONG_TAG);
		if (SHORT_TAG + length >= LONG_TAG)
			to = put_bytes(to, &length, sizeof(length));

		if (!attribute->attbyval)
			to = put_bytes(to, DatumGetPointer(value), length);
		else if (length == sizeof(uint32))
			to = put_bytes(to, &(uint32){(uint32) value}, sizeof(uint32));
		else
			to = put_bytes(to, &value, sizeof(Datum));
	}
}

static PackedBatch *
decode_row(const char *from, Size encoded, TupleDesc columns)
{
	/* Each value may need a Datum and padding.  Its tag makes room for its null flag. */
	Size most = sizeof(PackedBatch) + encoded + MAXIMUM_ALIGNOF + columns->natts * (sizeof(Datum) + MAXIMUM_ALIGNOF);
	PackedBatch *packed = palloc_extended(most, MCXT_ALLOC_HUGE);
	SluiceBatch *row = &packed->batch;
	char *data;

	*row = (SluiceBatch){.nrows = 1, .ncolumns = columns->natts};
	data = batch_point_at_arrays(packed);
	from = get_bytes(from, row->origins, sizeof(SluiceOrigin));
	for (int column = 0; column < columns->natts; column++)
	{
		uint8 tag = (uint8) *from++;
		uint32 length = tag - SHORT_TAG;
		uint32 narrow;

		row->nulls[column] = tag < SHORT_TAG;
		if (tag == LONG_TAG)
			from = get_bytes(from, &length, sizeof(length));

		if (tag < SHORT_TAG)
			row->values[column] = null_datum((NullKind) tag);
		else if (!TupleDescAttr(columns, column)->attbyval)
		{
			row->values[column] = PointerGetDatum(data);
			from = get_bytes(from, data, length);
			data += MAXALIGN(length);
		}
		else if (length == sizeof(uint32))
		{
			from = get_bytes(from, &narrow, sizeof(narrow));
			row->values[column] = narrow;
		}
		else
			from = get_bytes(from, &row->values[column], sizeof(Datum));
	}
	packed->size = data - (char *) packed;
	Assert(packed->size <= most);
	return packed;
}

/* ----------------------------------------------------------------- filling */

static inline int
compare_headers(const RowHeader *a, const RowHeader *b)
{
	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	return (a->tiebreak > b->tiebreak) - (a->tiebreak < b->tiebreak);
}

/* The headers are sorted in descending order, which is how rows that came in order have left them. */
#define ST_SORT sort_headers
#define ST_ELEMENT_TYPE RowHeader
#define ST_COMPARE(a, b) compare_headers(b, a)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static inline RowHeader *
headers_of(const RowSorter *sorter)
{
	return (RowHeader *) (sorter->buffer + sorter->capacity) - sorter->nheaders;
}

/* Rows may differ in their columns, so each is put with the number of one of these descriptors. */
RowSorter *
row_sorter_create(const TupleDesc *descriptors, int ndescriptors, Size budget, MemoryContext parent)
{
	MemoryContext context = AllocSetContextCreate(parent, "sluice sort", ALLOCSET_SMALL_SIZES);
	RowSorter *sorter = MemoryContextAllocZero(context, sizeof(RowSorter));
	Size size = ndescriptors * sizeof(TupleDesc);

	sorter->context = context;
	sorter->descriptors = memcpy(MemoryContextAlloc(context, size), descriptors, size);
	sorter->budget = MAXALIGN_DOWN(Max(budget, MIN_BUDGET));
	sorter->capacity = INITIAL_BUFFER_BYTES;
	sorter->buffer = MemoryContextAlloc(context, sorter->capacity);
	return sorter;
}

void
row_sorter_destroy(RowSorter *sorter)
{
	if (sorter->tapes != NULL)
		LogicalTapeSetClose(sorter->tapes);
	MemoryContextDelete(sorter->context);
}

static void
resize_buffer(RowSorter *sorter, Size capacity)
{
	Size header_bytes = sorter->nheaders * sizeof(RowHeader);
	Size old_start = sorter->capacity - header_bytes;

	Assert(capacity >= sorter->capacity || sorter->nheaders == 0);
	sorter->capacity = MAXALIGN(capacity);
	sorter->buffer = repalloc_huge(sorter->buffer, sorter->capacity);
	if (header_bytes > 0)
		memmove(headers_of(sorter), sorter->buffer + old_start, header_bytes);
}

/* Sorted rows are read from all over the buffer, and each would miss the processor's cache. */
static pg_attribute_always_inline void
prefetch_row(const RowSorter *sorter, const RowHeader *header)
{
	for (int offset = 0; offset < PREFETCH_BYTES; offset += CACHE_LINE_BYTES)
		__builtin_prefetch(sorter->buffer + header->offset + offset);
}

static void
write_row(LogicalTape *tape, RowHeader header, char *row)
{
	CHECK_FOR_INTERRUPTS();
	LogicalTapeWrite(tape, &header, sizeof(header));
	LogicalTapeWrite(tape, row, header.length);
}

/* A tape has no buffer from now until it is first read. */
static void
finish_run(RowSorter *sorter, LogicalTape *tape)
{
	SortedRun *run = palloc(sizeof(SortedRun));

	LogicalTapeRewindForRead(tape, BLCKSZ);
	run->tape = tape;
	sorter->runs = lappend(sorter->runs, run);
}

/* Empty the buffer into a new run. */
static void
spill_buffer(RowSorter *sorter)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->context);
	RowHeader *headers = headers_of(sorter);
	LogicalTape *tape;

	if (sorter->tapes == NULL)
	{
		PrepareTempTablespaces();
		sorter->tapes = LogicalTapeSetCreate(false, NULL, -1);
	}
	tape = LogicalTapeCreate(sorter->tapes);
	sort_headers(headers, sorter->nheaders);
	for (Size i = sorter->nheaders; i-- > 0;)
	{
		if (i >= LOOKAHEAD)
			prefetch_row(sorter, &headers[i - LOOKAHEAD]);
		write_row(tape, headers[i], sorter->buffer + headers[i].offset);
	}
	finish_run(sorter, tape);

	sorter->used = 0;
	sorter->nheaders = 0;
	if (sorter->capacity > sorter->budget)
		resize_buffer(sorter, sorter->budget);
	MemoryContextSwitchTo(caller);
}

static inline Size
bytes_with_row(const RowSorter *sorter, Size length)
{
	return sorter->used + length + (sorter->nheaders + 1) * sizeof(RowHeader);
}

/* Add a copy of a batch of one row. */
void
row_sorter_put(RowSorter *sorter, int64 key, int64 tiebreak, int descriptor, const SluiceBatch *row)
{
	TupleDesc columns = sorter->descriptors[descriptor];
	Size length = encoded_length(row, columns);

	Assert(row->nrows == 1 && row->ncolumns == columns->natts);
	if (!AllocSizeIsValid(length))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("cannot sort a record of %zu bytes", length));

	/* A row that is larger than the budget is held alone. */
	if (bytes_with_row(sorter, length) > sorter->budget && sorter->nheaders > 0)
		spill_buffer(sorter);
	if (bytes_with_row(sorter, length) > sorter->capacity)
		resize_buffer(sorter, Max(bytes_with_row(sorter, length), Min(2 * sorter->capacity, sorter->budget)));

	encode_row(sorter->buffer + sorter->used, row, columns);
	sorter->nheaders++;
	*headers_of(sorter) = (RowHeader){key, tiebreak, sorter->used, (uint32) length, descriptor};
	sorter->used += length;
}

/* ----------------------------------------------------------------- merging */

/* A binaryheap has its greatest node first. */
static int
compare_runs(Datum a, Datum b, void *arg)
{
	return compare_headers(&((SortedRun *) DatumGetPointer(b))->next, &((SortedRun *) DatumGetPointer(a))->next);
}

/* Read a row of this length into the buffer, and the header after it into run->next.  Returns false if there is none. */
static bool
read_run(RowSorter *sorter, SortedRun *run, Size length)
{
	Size wanted = length + sizeof(RowHeader);
	Size count;

	if (wanted > sorter->capacity)
		resize_buffer(sorter, wanted);
	count = LogicalTapeRead(run->tape, sorter->buffer, wanted);
	if (count == length)
		return false;
	if (count != wanted)
		elog(ERROR, "unexpected end of tape");
	memcpy(&run->next, sorter->buffer + length, sizeof(RowHeader));
	return true;
}

static SortedRun *
first_run(const RowSorter *sorter)
{
	return binaryheap_empty(sorter->merging) ? NULL : (SortedRun *) DatumGetPointer(binaryheap_first(sorter->merging));
}

/* Start to merge the oldest runs. */
static void
begin_merge(RowSorter *sorter, int count)
{
	binaryheap_reset(sorter->merging);
	for (int i = 0; i < count; i++)
	{
		SortedRun *run = list_nth(sorter->runs, i);

		if (read_run(sorter, run, 0))
			binaryheap_add(sorter->merging, PointerGetDatum(run));
	}
	sorter->runs = list_delete_first_n(sorter->runs, count);
}

/* Read the merge's next row into the buffer, and return its header. */
static RowHeader
merge_row(RowSorter *sorter)
{
	SortedRun *run = (SortedRun *) DatumGetPointer(binaryheap_first(sorter->merging));
	RowHeader header = run->next;

	header.offset = 0;
	if (read_run(sorter, run, header.length))
		binaryheap_replace_first(sorter->merging, PointerGetDatum(run));
	else
	{
		binaryheap_remove_first(sorter->merging);
		LogicalTapeClose(run->tape);
		pfree(run);
	}
	return header;
}

/* Merge runs until the budget has a block for each that is left, and start to merge those. */
static void
merge_runs(RowSorter *sorter)
{
	/* The buffer, the file and the tape that is written take a block each too. */
	int most = (int) Min(sorter->budget / BLCKSZ - 3, (Size) list_length(sorter->runs));

	resize_buffer(sorter, INITIAL_BUFFER_BYTES);
	sorter->merging = binaryheap_allocate(most, compare_runs, NULL);
	while (list_length(sorter->runs) > most)
	{
		LogicalTape *tape = LogicalTapeCreate(sorter->tapes);

		begin_merge(sorter, Min(most, list_length(sorter->runs) - most + 1));
		while (first_run(sorter) != NULL)
		{
			RowHeader header = merge_row(sorter);

			write_row(tape, header, sorter->buffer);
		}
		finish_run(sorter, tape);
	}
	begin_merge(sorter, list_length(sorter->runs));
}

/* ----------------------------------------------------------------- reading */

/* Return the header of the least row that is left, or NULL. */
static const RowHeader *
least_header(const RowSorter *sorter)
{
	const SortedRun *run;

	if (sorter->tapes == NULL)
		return sorter->nheaders > 0 ? headers_of(sorter) + sorter->nheaders - 1 : NULL;
	run = first_run(sorter);
	return run != NULL ? &run->next : NULL;
}

void
row_sorter_sort(RowSorter *sorter)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->context);

	if (sorter->tapes == NULL)
		sort_headers(headers_of(sorter), sorter->nheaders);
	else
	{
		spill_buffer(sorter);
		merge_runs(sorter);
	}
	sorter->next = least_header(sorter);
	MemoryContextSwitchTo(caller);
}

/* After row_sorter_sort(), is there a next row whose key is at most "max_key"? */
bool
row_sorter_has(const RowSorter *sorter, int64 max_key)
{
	return sorter->next != NULL && sorter->next->key <= max_key;
}

/* Take the next row, which must exist, into the current memory context. */
SortedRow
row_sorter_take(RowSorter *sorter)
{
	RowHeader header = *sorter->next;

	CHECK_FOR_INTERRUPTS();
	if (sorter->tapes == NULL)
	{
		/* The headers end where the buffer does, so this gives up the last one and moves no other. */
		sorter->capacity -= sizeof(RowHeader);
		if (--sorter->nheaders >= LOOKAHEAD)
			prefetch_row(sorter, headers_of(sorter) + sorter->nheaders - LOOKAHEAD);
	}
	else
	{
		MemoryContext caller = MemoryContextSwitchTo(sorter->context);

		header = merge_row(sorter);
		MemoryContextSwitchTo(caller);
	}
	sorter->next = least_header(sorter);
	return (SortedRow){
		header.key, header.tiebreak, header.descriptor,
		decode_row(sorter->buffer + header.offset, header.length, sorter->descriptors[header.descriptor])};
}
