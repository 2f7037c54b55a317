/*
 * batch_queue.c
 *	  A first-in, first-out queue of batches that spills to a temporary file.
 *
 * The batches in memory are always older than those in the file: once one has
 * gone to disk, the rest follow it until the file has been read to its end.
 */
#include "postgres.h"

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

struct Queue
{
	TupleDesc columns;
	Size budget;
	MemoryContext context;
	ResourceOwner owner;

	List *batches; /* of PackedBatch; those before "oldest" are gone */
	int oldest;
	int rows_taken; /* from the oldest */
	Size bytes;
	SluiceBatch view; /* what queue_peek() returns */

	BufFile *file;
	int64 batches_in_file;
	FilePosition read_position;
	FilePosition write_position;
	int64 spilled_bytes;
};

Queue *
queue_create(TupleDesc columns, Size budget)
{
	Queue *queue = palloc0(sizeof(Queue));

	queue->columns = columns;
	queue->budget = budget;
	queue->context = CurrentMemoryContext;
	queue->owner = CurrentResourceOwner;
	return queue;
}

void
queue_destroy(Queue *queue)
{
	if (queue->file)
		BufFileClose(queue->file);
	for (int i = queue->oldest; i < list_length(queue->batches); i++)
		pfree(list_nth(queue->batches, i));
	list_free(queue->batches);
	pfree(queue);
}

static void
seek(Queue *queue, FilePosition position)
{
	if (BufFileSeek(queue->file, position.segment, position.offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in temporary file"));
}

static void
hold(Queue *queue, PackedBatch *packed)
{
	queue->batches = lappend(queue->batches, packed);
	queue->bytes += GetMemoryChunkSpace(packed);
}

static void
spill(Queue *queue, PackedBatch *packed)
{
	LastingWrite write;

	lasting_write_begin(&write);
	if (queue->file == NULL)
	{
		ResourceOwner owner = CurrentResourceOwner;

		CurrentResourceOwner = queue->owner;
		queue->file = BufFileCreateTemp(is_lasting(queue->owner));
		CurrentResourceOwner = owner;
	}
	if (queue->batches_in_file == 0)
		queue->read_position = queue->write_position = (FilePosition){0};

	seek(queue, queue->write_position);
	BufFileWrite(queue->file, packed, packed->size);
	lasting_write_end(&write);
	BufFileTell(queue->file, &queue->write_position.segment, &queue->write_position.offset);
	queue->batches_in_file++;
	queue->spilled_bytes += packed->size;
	pfree(packed);
}

static void
read_back(Queue *queue)
{
	MemoryContext caller = MemoryContextSwitchTo(queue->context);
	PackedBatch header;
	PackedBatch *packed;

	seek(queue, queue->read_position);
	BufFileReadExact(queue->file, &header, sizeof(header));
	packed = palloc_extended(header.size, MCXT_ALLOC_HUGE);
	*packed = header;
	BufFileReadExact(queue->file, packed + 1, header.size - sizeof(header));
	BufFileTell(queue->file, &queue->read_position.segment, &queue->read_position.offset);
	queue->batches_in_file--;

	batch_rebase(packed, queue->columns);
	hold(queue, packed);
	MemoryContextSwitchTo(caller);
}

void
queue_put(Queue *queue, const SluiceBatch *batch)
{
	MemoryContext caller;
	PackedBatch *packed;

	if (batch->nrows == 0)
		return;

	caller = MemoryContextSwitchTo(queue->context);
	packed = batch_pack(batch, queue->columns);

	/* A lone batch stays whatever its size: it would only be read straight back. */
	if (queue_is_empty(queue) || (queue->batches_in_file == 0 && queue->bytes + packed->size <= queue->budget))
		hold(queue, packed);
	else
		spill(queue, packed);
	MemoryContextSwitchTo(caller);
}

const SluiceBatch *
queue_peek(Queue *queue)
{
	PackedBatch *packed;

	if (queue_is_empty(queue))
		return NULL;
	if (queue->batches == NIL)
		read_back(queue);

	packed = list_nth(queue->batches, queue->oldest);
	queue->view = batch_slice(&packed->batch, queue->rows_taken, packed->batch.nrows - queue->rows_taken);
	return &queue->view;
}

void
queue_advance(Queue *queue, int count)
{
	PackedBatch *packed = list_nth(queue->batches, queue->oldest);

	queue->rows_taken += count;
	if (queue->rows_taken < packed->batch.nrows)
		return;

	queue->bytes -= GetMemoryChunkSpace(packed);
	pfree(packed);
	queue->rows_taken = 0;

	/* Closing up the list each time would be quadratic. */
	if (++queue->oldest * 2 >= list_length(queue->batches))
	{
		queue->batches = list_delete_first_n(queue->batches, queue->oldest);
		queue->oldest = 0;
	}
}

bool
queue_is_empty(const Queue *queue)
{
	return queue->batches == NIL && queue->batches_in_file == 0;
}

int64
queue_spilled_bytes(const Queue *queue)
{
	return queue->spilled_bytes;
}
