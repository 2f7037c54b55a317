/*
 * tape.c
 *	  Read the start of a stream several times, though it cannot be reopened.
 *
 * Each read from the source becomes one bytea in a tuplestore.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "io/tape.h"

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
