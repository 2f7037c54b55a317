/*
 * batch_queue.c
 *	  A first-in, first-out queue of batches that spills to a temporary file.
 *
 * The batches in memory are always older than those in the file: once one has
 * gone to disk, the rest follow it until the file has been read to its end.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "compat.h"
#include "core/batch.h"
#include "core/batch_queue.h"
#include "core/transaction.h"

typedef struct FilePosition
{
	int segment;
	off_t offset;
} FilePosition;

/* A batch as it is kept, both in memory and in the file.  A PackedBatch follows at the next aligned address. */
typedef struct QueueEntry
{
	Size size; /* including that PackedBatch */
	TupleDesc columns;
	char source[FLEXIBLE_ARRAY_MEMBER]; /* empty for none */
} QueueEntry;

#define ENTRY_HEADER_SIZE(name) MAXALIGN(offsetof(QueueEntry, source) + strlen(name) + 1)

struct Queue
{
	TupleDesc columns;
	Size budget;
	MemoryContext context;
	ResourceOwner owner;
	int64 rows;

	List *entries; /* those in memory; the ones before "oldest" have been freed */
	int oldest;
	int rows_taken; /* from the oldest */
	Size bytes;
	SluiceBatch view; /* what queue_peek() returns */

	BufFile *file;
	int64 entries_in_file;
	FilePosition read_position;
	FilePosition write_position;
	int64 spilled_bytes;
	bool write_failed;
};

/*
 * The queue belongs to the current memory context and resource owner, whichever are current when it is
 * used.  Past "budget" bytes, batches go to disk.  Only queue_put() needs "columns".
 */
Queue *
queue_create(TupleDesc columns, Size budget)
{
	Queue *queue = palloc(sizeof(Queue));

	*queue =
		(Queue){.columns = columns, .budget = budget, .context = CurrentMemoryContext, .owner = CurrentResourceOwner};
	return queue;
}

/* Release the batches and the file, which leaves the queue as new. */
void
queue_clear(Queue *queue)
{
	if (queue->file)
		BufFileClose(queue->file);
	for (int i = queue->oldest; i < list_length(queue->entries); i++)
		pfree(list_nth(queue->entries, i));
	list_free(queue->entries);
	*queue =
		(Queue){.columns = queue->columns, .budget = queue->budget, .context = queue->context, .owner = queue->owner};
}

/* Do not call this once an abort has released the queue's resource owner, which has then closed the file. */
void
queue_destroy(Queue *queue)
{
	queue_clear(queue);
	pfree(queue);
}

static PackedBatch *
packed_batch(QueueEntry *entry)
{
	return (PackedBatch *) ((char *) entry + ENTRY_HEADER_SIZE(entry->source));
}

static void
seek(Queue *queue, FilePosition position)
{
	if (BufFileSeek(queue->file, position.segment, position.offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in temporary file"));
}

static void
keep_in_memory(Queue *queue, QueueEntry *entry)
{
	queue->entries = lappend(queue->entries, entry);
	queue->bytes += GetMemoryChunkSpace(entry);
}

static void
spill(Queue *queue, QueueEntry *entry)
{
	TempFileWrite write;

	queue->write_failed = true;
	temp_file_write_begin(&write);
	if (queue->file == NULL)
	{
		ResourceOwner owner = CurrentResourceOwner;

		CurrentResourceOwner = queue->owner;
		queue->file = BufFileCreateTemp(is_session_resource_owner(queue->owner));
		CurrentResourceOwner = owner;
	}
	if (queue->entries_in_file == 0)
		queue->read_position = queue->write_position = (FilePosition){0};

	seek(queue, queue->write_position);
	BufFileWrite(queue->file, entry, entry->size);
	temp_file_write_end(&write);
	queue->write_failed = false;
	BufFileTell(queue->file, &queue->write_position.segment, &queue->write_position.offset);
	queue->entries_in_file++;
	queue->spilled_bytes += packed_batch(entry)->size;
	pfree(entry);
}

/* Read the entry at "position" into the current memory context, and advance "position" past it. */
static QueueEntry *
read_entry(Queue *queue, FilePosition *position)
{
	QueueEntry *entry;
	Size size;

	seek(queue, *position);
	BufFileReadExact(queue->file, &size, sizeof(size));
	entry = palloc_extended(size, MCXT_ALLOC_HUGE);
	entry->size = size;
	BufFileReadExact(queue->file, (char *) entry + sizeof(size), size - sizeof(size));
	BufFileTell(queue->file, &position->segment, &position->offset);
	batch_rebase(packed_batch(entry), entry->columns);
	return entry;
}

static void
put(Queue *queue, const SluiceBatch *batch, Size packed_size, TupleDesc columns, const char *source)
{
	MemoryContext caller = MemoryContextSwitchTo(queue->context);
	Size size = ENTRY_HEADER_SIZE(source) + packed_size;
	QueueEntry *entry = palloc_extended(size, MCXT_ALLOC_HUGE);

	entry->size = size;
	entry->columns = columns;
	memcpy(entry->source, source, strlen(source) + 1);
	batch_pack_into(packed_batch(entry), batch, columns);

	/* A lone batch stays in memory whatever its size, since it would only be read straight back. */
	if (queue_is_empty(queue) || (queue->entries_in_file == 0 && queue->bytes + size <= queue->budget))
		keep_in_memory(queue, entry);
	else
		spill(queue, entry);
	queue->rows += batch->nrows;
	MemoryContextSwitchTo(caller);
}

/* Add a copy of a batch that has the queue's columns, with its origins and gaps. */
void
queue_put(Queue *queue, const SluiceBatch *batch)
{
	if (batch->nrows > 0)
		put(queue, batch, batch_packed_size(batch, queue->columns), queue->columns, "");
}

/* Add a copy of rows that may have any columns.  They may come back as several batches. */
void
queue_put_with_source(Queue *queue, const SourceBatch *rows)
{
	const SluiceBatch *batch = &rows->batch;
	Size size = batch_packed_size(batch, rows->columns);
	int half = batch->nrows / 2;

	/* A join's rows may all point at one large value, which is copied for each of them. */
	if (size > SLUICE_BATCH_BYTES && half > 0)
	{
		queue_put_with_source(queue, &(SourceBatch){rows->columns, rows->source, batch_slice(batch, 0, half)});
		queue_put_with_source(
			queue, &(SourceBatch){rows->columns, rows->source, batch_slice(batch, half, batch->nrows - half)});
	}
	else if (batch->nrows > 0)
		put(queue, batch, size, rows->columns, rows->source ? rows->source : "");
}

/* Returns the oldest rows, or NULL if there are none.  They are valid until queue_advance(). */
const SluiceBatch *
queue_peek(Queue *queue)
{
	PackedBatch *packed;

	if (queue_is_empty(queue))
		return NULL;
	if (queue->entries == NIL)
	{
		MemoryContext caller = MemoryContextSwitchTo(queue->context);

		keep_in_memory(queue, read_entry(queue, &queue->read_position));
		queue->entries_in_file--;
		MemoryContextSwitchTo(caller);
	}
	packed = packed_batch(list_nth(queue->entries, queue->oldest));
	queue->view = batch_slice(&packed->batch, queue->rows_taken, packed->batch.nrows - queue->rows_taken);
	return &queue->view;
}

/* Remove that many of the rows that queue_peek() has returned. */
void
queue_advance(Queue *queue, int count)
{
	QueueEntry *entry = list_nth(queue->entries, queue->oldest);

	queue->rows -= count;
	queue->rows_taken += count;
	Assert(queue->rows_taken <= packed_batch(entry)->batch.nrows);
	if (queue->rows_taken < packed_batch(entry)->batch.nrows)
		return;

	queue->bytes -= GetMemoryChunkSpace(entry);
	pfree(entry);
	queue->rows_taken = 0;

	/* Closing up the list each time would be quadratic. */
	if (++queue->oldest * 2 >= list_length(queue->entries))
	{
		queue->entries = list_delete_first_n(queue->entries, queue->oldest);
		queue->oldest = 0;
	}
}

/* Pass each batch to a callback, oldest first, and leave it in the queue.  What the callback allocates is freed. */
void
queue_scan(Queue *queue, QueueScanCallback callback, void *arg)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "sluice queue scan", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FilePosition position = queue->read_position;
	int in_memory = list_length(queue->entries);

	Assert(queue->rows_taken == 0);
	for (int64 i = queue->oldest; i < in_memory + queue->entries_in_file; i++)
	{
		QueueEntry *entry = i < in_memory ? list_nth(queue->entries, (int) i) : read_entry(queue, &position);

		CHECK_FOR_INTERRUPTS();
		callback(&(SourceBatch){entry->columns, entry->source[0] ? entry->source : NULL, packed_batch(entry)->batch},
				 arg);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

bool
queue_is_empty(const Queue *queue)
{
	return queue->rows == 0;
}

int64
queue_rows(const Queue *queue)
{
	return queue->rows;
}

int64
queue_spilled_bytes(const Queue *queue)
{
	return queue->spilled_bytes;
}

/* Has an error, such as a full disk, interrupted a write?  Then the queue can only be cleared. */
bool
queue_write_failed(const Queue *queue)
{
	return queue->write_failed;
}
