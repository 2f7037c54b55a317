/*
 * stream.c
 *	  Read from any stream, and look at its first bytes.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "streams/stream.h"

/* MERGED stream.c */

/* Bytes that were looked at, followed by the rest of their source. */
typedef struct PeekedStream
{
	Stream stream;
	Stream *source;
	Size length;
	Size position;
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} PeekedStream;

Size
stream_read(Stream *stream, char *buffer, Size size)
{
	Size total = 0;

	while (total < size)
	{
		Size length;

		CHECK_FOR_INTERRUPTS();
		length = stream->read(stream, buffer + total, size - total);
		if (length == 0)
			break;
		total += length;
	}
	return total;
}

static Size
peeked_read(Stream *stream, char *buffer, Size size)
{
	PeekedStream *peeked = (PeekedStream *) stream;

	if (peeked->position == peeked->length)
		return peeked->source->read(peeked->source, buffer, size);

	size = Min(size, peeked->length - peeked->position);
	memcpy(buffer, peeked->bytes + peeked->position, size);
	peeked->position += size;
	return size;
}

Size
stream_peek(Stream **stream, char *buffer, Size size)
{
	PeekedStream *peeked = palloc0(offsetof(PeekedStream, bytes) + size);

	peeked->stream = (Stream){peeked_read, (*stream)->name};
	peeked->source = *stream;
	peeked->length = stream_read(*stream, peeked->bytes, size);
	memcpy(buffer, peeked->bytes, peeked->length);
	*stream = &peeked->stream;
	return peeked->length;
}

/* MERGED filter.c: Buffer the source of a stream that transforms another. */

void *
filter_create(Size size, Stream *source, Size (*read)(Stream *stream, char *buffer, Size size))
{
	Filter *filter = palloc0(size);

	filter->stream = (Stream){read, source->name};
	filter->source = source;
	filter->next = filter->buffer;
	return filter;
}

bool
filter_require(Filter *filter, Size wanted)
{
	Assert(wanted <= FILTER_BUFFER_SIZE);

	/* Every filter's loop comes through here, even one that yields nothing. */
	CHECK_FOR_INTERRUPTS();

	if (filter->available < wanted && !filter->source_ended)
	{
		int64 position = filter_position(filter);

		memmove(filter->buffer, filter->next, filter->available);
		filter->next = filter->buffer;
		filter->available +=
			stream_read(filter->source, filter->buffer + filter->available, FILTER_BUFFER_SIZE - filter->available);
		filter->fetched = position + (int64) filter->available;
		filter->source_ended = filter->available < FILTER_BUFFER_SIZE;
	}
	return filter->available >= wanted;
}

/* MERGED tape.c: Read the start of a stream several times, though it cannot be reopened.
 *
 * Each read from the source becomes one bytea in a tuplestore. */

#define CHUNK_SIZE ((Size) 64 * 1024)

struct Tape
{
	Stream *source;
	MemoryContext context;
	Tuplestorestate *chunks;
	TupleTableSlot *slot;
	bool stopped;
};

typedef struct TapeStream
{
	Stream stream;
	Tape *tape;
	int pointer; /* its read pointer in the tuplestore */
	bytea *chunk;
	Size length;
	Size position;
} TapeStream;

static bool
replay_chunk(TapeStream *reader)
{
	Tape *tape = reader->tape;
	MemoryContext caller = MemoryContextSwitchTo(tape->context);
	bool found;

	tuplestore_select_read_pointer(tape->chunks, reader->pointer);
	found = !tuplestore_ateof(tape->chunks) && tuplestore_gettupleslot(tape->chunks, true, false, tape->slot);
	if (found)
	{
		bool isnull;
		const bytea *kept = DatumGetByteaPP(slot_getattr(tape->slot, 1, &isnull));

		reader->length = VARSIZE_ANY_EXHDR(kept);
		reader->position = 0;
		memcpy(VARDATA(reader->chunk), VARDATA_ANY(kept), reader->length);
		ExecClearTuple(tape->slot);
	}
	MemoryContextSwitchTo(caller);
	return found;
}

/* The selected read pointer stays at the end of a tuplestore that grows, and the others get the new chunk. */
static void
record_chunk(TapeStream *reader)
{
	Tape *tape = reader->tape;
	Datum value = PointerGetDatum(reader->chunk);
	bool isnull = false;

	reader->length = stream_read(tape->source, VARDATA(reader->chunk), CHUNK_SIZE);
	reader->position = 0;
	SET_VARSIZE(reader->chunk, VARHDRSZ + reader->length);
	if (reader->length > 0)
		tuplestore_putvalues(tape->chunks, tape->slot->tts_tupleDescriptor, &value, &isnull);
}

static Size
tape_read(Stream *stream, char *buffer, Size size)
{
	TapeStream *reader = (TapeStream *) stream;
	Tape *tape = reader->tape;

	if (reader->position == reader->length && !replay_chunk(reader))
	{
		if (tape->stopped)
			return tape->source->read(tape->source, buffer, size);
		record_chunk(reader);
	}

	size = Min(size, reader->length - reader->position);
	memcpy(buffer, VARDATA(reader->chunk) + reader->position, size);
	reader->position += size;
	return size;
}

Tape *
tape_create(Stream *source)
{
	Tape *tape = palloc0(sizeof(Tape));
	TupleDesc columns = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(columns, 1, "chunk", BYTEAOID, -1, 0);
	tape->source = source;
	tape->context = CurrentMemoryContext;
	tape->chunks = tuplestore_begin_heap(false, false, work_mem);
	tape->slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	return tape;
}

void
tape_close(Tape *tape)
{
	tuplestore_end(tape->chunks);
}

/* A new read pointer starts where pointer 0 is, and that never moves. */
Stream *
tape_rewind(Tape *tape)
{
	TapeStream *reader = palloc0(sizeof(TapeStream));

	Assert(!tape->stopped);
	reader->stream = (Stream){.read = tape_read, .name = tape->source->name};
	reader->tape = tape;
	reader->pointer = tuplestore_alloc_read_pointer(tape->chunks, EXEC_FLAG_REWIND);
	reader->chunk = palloc(VARHDRSZ + CHUNK_SIZE);
	return &reader->stream;
}

void
tape_stop(Tape *tape)
{
	tape->stopped = true;
}

bool
tape_is_stopped(const Tape *tape)
{
	return tape->stopped;
}
