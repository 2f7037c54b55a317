/*
 * debug_crew.c
 *	  Bring the records that a crew's member has captured to its run.
 *
 * After each item a member sends what its keepers chose, and the run's keepers
 * choose again.  For each edge there is a count, then layouts, then records.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/batch.h"
#include "engine/debug.h"

typedef enum NoteKind
{
	NOTE_COUNT,
	NOTE_LAYOUT, /* a TupleDesc follows */
	NOTE_RECORD, /* a Jsonb follows, and then any source's name */
} NoteKind;

typedef struct Note
{
	NoteKind kind;
	int edge;
	int64 position;
	int64 line;
} Note;

typedef struct Sending
{
	Capture *capture;
	shm_mq_handle *queue;
} Sending;

/* If the run has stopped listening, it is about to end this process. */
static void
send_note(const Sending *sending, Note note, const void *body, Size length, const char *source)
{
	shm_mq_iovec parts[] = {{(char *) &note, sizeof(note)}, {body, length}, {source, source ? strlen(source) + 1 : 0}};

	note.edge = sending->capture->plan->id;
	(void) shm_mq_sendv(sending->queue, parts, 1 + (body != NULL) + (source != NULL), false, true);
}

static void
send_sheaf(const Sheaf *sheaf, void *arg)
{
	Sending *sending = arg;
	Sheaf records = capture_encode(sending->capture, sheaf);

	for (int row = 0; row < records.batch.nrows; row++)
	{
		const SluiceOrigin *origin = &records.batch.origins[row];
		Jsonb *record = DatumGetJsonbP(records.batch.values[row]);

		send_note(sending, (Note){.kind = NOTE_RECORD, .position = origin->record_no, .line = origin->line}, record,
				  VARSIZE(record), records.source);
	}
}

void
debug_send(const Run *run, shm_mq_handle *queue)
{
	for (int id = 0; id < list_length(run->graph->edges); id++)
	{
		Sending sending = {run->captures[id], queue};
		ListCell *cell;

		if (sending.capture == NULL)
			continue;
		send_note(&sending, (Note){.kind = NOTE_COUNT, .position = sending.capture->position}, NULL, 0, NULL);
		foreach(cell, sending.capture->layouts)
			send_note(&sending, (Note){.kind = NOTE_LAYOUT}, lfirst(cell), TupleDescSize((TupleDesc) lfirst(cell)),
					  NULL);
		keeper_finish(sending.capture->keeper, send_sheaf, &sending);
	}
}

void
debug_forget(const Run *run)
{
	debug_close(run);
	for (int id = 0; id < list_length(run->graph->edges); id++)
		if (run->captures[id])
			run->captures[id]->position = 0;
}

/* "offset" keeps, for one member, where the positions of its current edge begin. */
void
debug_receive(const Run *run, void *message, Size length, int64 *offset)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice debug note", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Note *note = message;
	Capture *capture = run->captures[note->edge];
	char *body = (char *) (note + 1);

	if (note->kind == NOTE_COUNT)
	{
		*offset = capture->position;
		capture->position += note->position;
	}
	else if (note->kind == NOTE_LAYOUT)
		capture_layout(capture, (TupleDesc) body);
	else
	{
		Sheaf sheaf = {capture->encoded_columns, sizeof(Note) + VARSIZE(body) < length ? body + VARSIZE(body) : NULL,
					   *batch_create(1, 1)};

		batch_append(&sheaf.batch, &(Datum){PointerGetDatum(body)}, (bool[]){false},
					 &(SluiceOrigin){.line = note->line, .record_no = *offset + note->position});
		keeper_offer(capture->keeper, &sheaf);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
