/*
 * capture.c
 *	  Bring the records that a crew's member has captured to its run.
 *
 * After each item a member sends what its keepers chose, and the run's keepers
 * choose again.  For each edge there is a count, then layouts, then records.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/debug_records.h"
#include "core/batch.h"
#include "core/columns.h"
#include "executor/capture/capture.h"
#include "executor/capture/capture_buffer.h"
#include "expr/analyze.h"
#include "expr/program.h"
#include "settings.h"

/* MERGED debug.c: Capture the records that pass an edge, and store them after the run.
 *
 * The captures belong to the run, so they span its iterations and outlive any
 * rollback.  They stay Datums until the end, when few are left to be encoded.
 * Whatever may call a user's code runs read-only and is undone, and its errors
 * become one warning. */

typedef struct Capture
{
	Run *run;
	const GraphEdge *plan;
	DebugSettings settings;
	Keeper *keeper;
	List *layouts;			   /* each distinct TupleDesc that the edge has had */
	TupleDesc encoded_columns; /* of a record that is already jsonb */
	int64 position;			   /* of the latest record */
	bool warned;
	Spool *spool; /* while storing */
} Capture;

/* A capture as one flow's edge feeds it. */
typedef struct EdgeCapture
{
	Capture *capture;
	EdgeState *edge;
	TupleDesc layout;
	bool encodes_at_once;
	Expr *condition;
} EdgeCapture;

typedef struct Harmless
{
	const Identity *identity;
	GuardedWork work;
	void *arg;
} Harmless;

typedef struct Test
{
	const EdgeCapture *probe;
	const SluiceBatch *batch;
	int next;
	bool *matches;
} Test;

typedef struct Encoding
{
	const Sheaf *sheaf;
	SluiceBatch *records;
} Encoding;

/* ---------------------------------------------------------- doing no harm */

static void
work_read_only(void *arg)
{
	Harmless *harmless = arg;

	/* No rollback would undo nextval().  The subtransaction's end resets this. */
	XactReadOnly = true;
	as_identity(harmless->identity, harmless->work, harmless->arg);
}

/* Returns whether the work succeeded. */
static bool
do_harmlessly(Capture *capture, GuardedWork work, void *arg)
{
	ErrorData *error =
		guard_all_and_undo(work_read_only, &(Harmless){&capture->run->record.graph->identity, work, arg});

	if (error == NULL)
		return true;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (!capture->warned)
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("edge \"%s\", option \"debug\": %s", capture->plan->name, error->message),
				errdetail("Records that raise an error are not captured. The run is not affected."));
	capture->warned = true;
	return false;
}

/* ------------------------------------------------------------- setting up */

void
capture_create(Run *run)
{
	int nedges = list_length(run->graph->edges);
	Size budget = Min((Size) 2 * SLUICE_BATCH_BYTES, (Size) memory_limit_kb * 1024 / 8 / Max(nedges, 1));
	ListCell *cell;

	run->captures = palloc0(nedges * sizeof(Capture *));
	foreach(cell, run->graph->edges)
	{
		const GraphEdge *plan = lfirst(cell);
		DebugSettings settings = debug_settings_of(run->graph, plan);
		Capture *capture;

		if (!settings.on || run->record.run_id == 0)
			continue;
		capture = run->captures[plan->id] = palloc(sizeof(Capture));
		*capture = (Capture){
			.run = run,
			.plan = plan,
			.settings = settings,
			.keeper = keeper_create(&settings, budget),
			.encoded_columns = CreateTemplateTupleDesc(1),
		};
		TupleDescInitEntry(capture->encoded_columns, 1, "record", JSONBOID, -1, 0);
	}
}

static TupleDesc
capture_layout(Capture *capture, TupleDesc columns)
{
	TupleDesc layout = CreateTemplateTupleDesc(columns->natts);
	MemoryContext caller;
	ListCell *cell;

	for (int column = 0; column < columns->natts; column++)
	{
		int32 typmod = -1;

		TupleDescInitEntry(layout, column + 1, column_name(columns, column),
						   getBaseTypeAndTypmod(TupleDescAttr(columns, column)->atttypid, &typmod), -1, 0);
	}
	foreach(cell, capture->layouts)
		if (equalTupleDescs(lfirst(cell), layout))
			return lfirst(cell);

	caller = MemoryContextSwitchTo(capture->run->context);
	capture->layouts = lappend(capture->layouts, CreateTupleDescCopy(layout));
	MemoryContextSwitchTo(caller);
	return llast(capture->layouts);
}

/* A row's bytes cannot be read once its type has changed, as by a rollback. */
static bool
may_hold_rows(TupleDesc layout)
{
	for (int column = 0; column < layout->natts; column++)
	{
		Oid type = TupleDescAttr(layout, column)->atttypid;
		Oid element = get_element_type(type);
		char kind = get_typtype(OidIsValid(element) ? element : type);

		if (kind == TYPTYPE_PSEUDO || kind == TYPTYPE_COMPOSITE ||
			(type >= FirstNormalObjectId && kind != TYPTYPE_BASE && kind != TYPTYPE_ENUM))
			return true;
	}
	return false;
}

static Expr *
analyze_where(const EdgeState *edge, const char *where)
{
	SluiceInput input = {.name = edge->plan->alias, .columns = edge->columns};

	return analyze_condition(namespace_create(&input, 1, 0), where);
}

static void
analyze_probe(void *arg)
{
	EdgeCapture *probe = arg;

	probe->condition = analyze_where(probe->edge, probe->capture->settings.where);
}

/*
 * Whoever has just typed a condition is told of a mistake in it.  One that a
 * later change of the data or the schema has spoiled must not stop the load.
 */
static bool
is_strict(const Run *run, const GraphEdge *plan)
{
	return run->checking || (plan->to->iterator == NULL && !run_is_replay(run) &&
							 (plan->debug->requested || run->record.graph->name == NULL));
}

/* Once the edge's columns are known. */
void
capture_attach(EdgeState *edge)
{
	GraphExecState *estate = edge->to->estate;
	const GraphEdge *plan = edge->plan;
	Capture *capture = estate->run->captures[plan->id];
	EdgeCapture *probe;

	if (edge->columns && plan->debug && plan->debug->where && (capture || estate->run->checking) &&
		is_strict(estate->run, plan))
	{
		estate->current_edge = plan;
		analyze_where(edge, plan->debug->where);
		estate->current_edge = NULL;
	}
	if (capture == NULL || edge->columns == NULL || plan->to->skipped)
		return;

	probe = palloc(sizeof(EdgeCapture));
	*probe = (EdgeCapture){.capture = capture, .edge = edge, .layout = capture_layout(capture, edge->columns)};
	probe->encodes_at_once = may_hold_rows(probe->layout);
	if (capture->settings.where == NULL || do_harmlessly(capture, analyze_probe, probe))
		edge->capture = probe;
}

/* -------------------------------------------------------------- capturing */

/* The condition is planned anew each time, so that it holds no table open while the nodes work. */
static void
test_rows(void *arg)
{
	Test *test = arg;
	int first = test->next;
	Program *program = program_create(&test->probe->edge->to->node);
	ExprState *condition;

	/* If planning fails, it would for each row. */
	test->next = test->batch->nrows;
	condition = program_add_condition(program, test->probe->condition);
	program_finish(program);

	for (int row = first; row < test->batch->nrows; row++)
	{
		EvalRow step = eval_row(test->batch, row);

		CHECK_FOR_INTERRUPTS();
		test->next = row + 1;
		program_load(program, &step);
		test->matches[row] = !step.origin->gap && ExecQual(condition, program->context);
	}
	program_close(program);
}

/* The records that meet the condition, if there is one. */
static SluiceBatch *
matching_records(const EdgeCapture *probe, const SluiceBatch *batch)
{
	Test test = {.probe = probe, .batch = batch, .matches = palloc0(batch->nrows * sizeof(bool))};
	SluiceBatch *records = batch_create(batch->ncolumns, batch->nrows);

	while (probe->condition && test.next < batch->nrows)
	{
		MemoryContext scratch =
			AllocSetContextCreate(CurrentMemoryContext, "sluice debug condition", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		do_harmlessly(probe->capture, test_rows, &test);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
	}
	for (int row = 0; row < batch->nrows; row++)
		if (probe->condition ? test.matches[row] : !batch->origins[row].gap)
			batch_append_rows(records, batch, row, 1);
	return records;
}

static void
encode_rows(void *arg)
{
	Encoding *encoding = arg;
	const SluiceBatch *batch = &encoding->sheaf->batch;
	RecordCodec *codec = record_codec_create(encoding->sheaf->columns);

	for (int row = 0; row < batch->nrows; row++)
	{
		Datum record =
			JsonbPGetDatum(record_to_jsonb(codec, sluice_row_values(batch, row), sluice_row_nulls(batch, row)));

		batch_append(encoding->records, &record, (bool[]){false}, &batch->origins[row]);
	}
}

static Sheaf
capture_encode(Capture *capture, const Sheaf *sheaf)
{
	Encoding encoding = {.sheaf = sheaf};

	if (sheaf->columns == capture->encoded_columns)
		return *sheaf;
	encoding.records = batch_create(1, sheaf->batch.nrows);
	do_harmlessly(capture, encode_rows, &encoding);
	return (Sheaf){capture->encoded_columns, sheaf->source, *encoding.records};
}

static void
offer_by_source(const EdgeCapture *probe, const SluiceBatch *records)
{
	for (int first = 0, end = 0; first < records->nrows; first = end)
	{
		const SluiceSource *source = sluice_source(&probe->edge->to->node, records->origins[first].source);
		Sheaf sheaf;

		while (end < records->nrows && records->origins[end].source == records->origins[first].source)
			end++;
		sheaf = (Sheaf){probe->layout, source ? source->name : NULL, batch_slice(records, first, end - first)};
		if (probe->encodes_at_once)
			sheaf = capture_encode(probe->capture, &sheaf);
		keeper_offer(probe->capture->keeper, &sheaf);
	}
}

/* It leaves its working memory in the current context. */
void
capture_batch(const EdgeState *edge, const SluiceBatch *batch)
{
	const EdgeCapture *probe = edge->capture;
	Capture *capture = probe->capture;
	SluiceBatch numbered = *batch;
	int64 position = capture->position;
	bool has_gaps;

	if (keeper_is_full(capture->keeper))
		return;

	numbered.origins =
		memcpy(palloc(batch->nrows * sizeof(SluiceOrigin)), batch->origins, batch->nrows * sizeof(SluiceOrigin));
	for (int row = 0; row < batch->nrows; row++)
	{
		position += !batch->origins[row].gap;
		numbered.origins[row].record_no = position;
	}
	has_gaps = position - capture->position < batch->nrows;
	capture->position = position;

	offer_by_source(probe, probe->condition || has_gaps ? matching_records(probe, &numbered) : &numbered);
}

/* ---------------------------------------------------------------- storing */

static void
store_sheaf(const Sheaf *sheaf, void *arg)
{
	Capture *capture = arg;
	Sheaf records = capture_encode(capture, sheaf);

	debug_records_add(capture->spool, capture->run->record.run_id, capture->plan->name, records.source, &records.batch);
}

bool
capture_write_failed(const Run *run)
{
	for (int id = 0; id < list_length(run->graph->edges); id++)
		if (run->captures[id] && keeper_is_torn(run->captures[id]->keeper))
			return true;
	return false;
}

/* After the run's subtransaction, and its row. */
void
capture_store(const Run *run)
{
	for (int id = 0; id < list_length(run->graph->edges); id++)
	{
		Capture *capture = run->captures[id];

		if (capture == NULL || capture->plan->to->skipped)
			continue;
		debug_edges_store(run->record.run_id, capture->plan->name, graph_edge_names(capture->plan), capture->layouts);
		capture->spool = spool_create_for("debug_data");
		keeper_finish(capture->keeper, store_sheaf, capture);
		spool_store(capture->spool);
		spool_destroy(capture->spool);
	}
}

void
capture_reset(const Run *run)
{
	for (int id = 0; id < list_length(run->graph->edges); id++)
		if (run->captures[id])
		{
			keeper_release(run->captures[id]->keeper);
			run->captures[id]->position = 0;
		}
}

/* MERGED debug_crew.c */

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
capture_send(const Run *run, shm_mq_handle *queue)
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

/* "offset" keeps, for one member, where the positions of its current edge begin. */
void
capture_receive(const Run *run, void *message, Size length, int64 *offset)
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
