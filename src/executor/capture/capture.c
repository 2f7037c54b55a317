/*
 * capture.c
 *	  Capture the records that pass a debugged edge, and store them after the run.
 *
 * The captures belong to the run, so they span its iterations and outlive any
 * rollback.  The records stay Datums until the end, when few are left to be
 * encoded as jsonb.  A capture must not affect the run, so whatever may call a
 * user's code runs read-only and is rolled back, and its errors become one
 * warning.
 *
 * In a captured record's origin, record_no is its position on the edge.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "catalog/pg_operator_d.h"
#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "catalog/debug_records.h"
#include "compat.h"
#include "core/batch.h"
#include "core/columns.h"
#include "core/worker_process.h"
#include "executor/capture/capture.h"
#include "executor/counts.h"
#include "expr/analyze.h"
#include "expr/program.h"
#include "settings.h"

#define RANK_SORT_KB 1024

typedef enum KeepPolicy
{
	KEEP_FIRST,
	KEEP_LAST,
	KEEP_SAMPLE,
} KeepPolicy;

/* What the run has captured on one edge of the graph. */
typedef struct Capture
{
	Run *run;
	const GraphEdge *plan;
	DebugSettings settings;
	List *layouts;			   /* each distinct TupleDesc that the edge has had */
	TupleDesc encoded_columns; /* of a record that is already jsonb */
	int64 position;			   /* of the latest record */
	bool warned;

	KeepPolicy policy;
	int64 limit;
	Queue *newer;
	Queue *older;
	uint64 seed;  /* of a sample's ranks */
	int64 cutoff; /* no record of this rank or higher can be in the sample */

	/* These are set only while a queue is being scanned. */
	int64 rows_to_skip;
	Tuplesortstate *ranks;
	Spool *spool;
} Capture;

/* The link from an EdgeState, which may last for only one iteration, to its Capture. */
typedef struct EdgeCapture
{
	Capture *capture;
	EdgeState *edge;
	TupleDesc layout;
	bool encodes_at_once;
	Expr *condition;
} EdgeCapture;

typedef struct ReadOnlyCall
{
	const Identity *identity;
	GuardedWork work;
	void *arg;
} ReadOnlyCall;

typedef struct ConditionTest
{
	const EdgeCapture *link;
	const SluiceBatch *batch;
	int next; /* the first row that has not been tried */
	bool *matches;
} ConditionTest;

typedef struct EncodeCall
{
	const SourceBatch *rows;
	SluiceBatch *records;
} EncodeCall;

/* A message from a parallel worker to its leader.  Its first byte must not be 'E' or 'N'; see worker_process.c. */
typedef struct CaptureMessage
{
	enum
	{
		CAPTURED_COUNT,
		CAPTURED_LAYOUT, /* a TupleDesc follows */
		CAPTURED_RECORD, /* a Jsonb follows, and then the name of its source, if it has one */
	} kind;
	int edge;
	int64 position;
	int64 line;
} CaptureMessage;

/*
 * Choosing records
 *
 * Two queues take turns, so that memory is bounded for any limit n, and disk
 * by a small multiple of n.  For the last n records, the older queue is thrown
 * away each time the newer has n.  A sample is the n records with the lowest
 * random rank, and the queue is thinned out to those each time it has doubled.
 */

static void
swap_queues(Capture *capture)
{
	Queue *spare = capture->older;

	queue_clear(spare);
	capture->older = capture->newer;
	capture->newer = spare;
}

/*
 * Returns a random rank that is the same each time for one record.  Either weight puts about three quarters
 * of a small sample in the favoured half of the edge's records, however many there are.
 */
static int64
rank_of(const Capture *capture, const SluiceOrigin *origin)
{
	double position = (double) origin->record_no;
	double weight = capture->settings.last ? position : 1 / sqrt(position);
	pg_prng_state random;
	double rank;
	int64 bits;

	pg_prng_seed(&random, capture->seed + origin->record_no);
	rank = pg_prng_double(&random) / weight;

	/* Positive doubles sort as their bits do. */
	memcpy(&bits, &rank, sizeof(bits));
	return bits;
}

static void
keep_candidates(const SourceBatch *rows, void *arg)
{
	Capture *capture = arg;
	SourceBatch candidates = {rows->columns, rows->source, *batch_create(rows->batch.ncolumns, rows->batch.nrows)};

	for (int row = 0; row < rows->batch.nrows; row++)
		if (rank_of(capture, &rows->batch.origins[row]) < capture->cutoff)
			batch_append_rows(&candidates.batch, &rows->batch, row, 1);
	queue_put_with_source(capture->newer, &candidates);
}

static void
sort_ranks(const SourceBatch *rows, void *arg)
{
	Capture *capture = arg;

	for (int row = 0; row < rows->batch.nrows; row++)
		tuplesort_putdatum(capture->ranks, Int64GetDatum(rank_of(capture, &rows->batch.origins[row])), false);
}

static void
thin_out_sample(Capture *capture)
{
	Datum first_excluded;
	bool isnull;

	Assert(queue_rows(capture->newer) > capture->limit);
	capture->ranks =
		tuplesort_begin_datum(INT8OID, Int8LessOperator, InvalidOid, false, RANK_SORT_KB, NULL, TUPLESORT_NONE);
	queue_scan(capture->newer, sort_ranks, capture);
	tuplesort_performsort(capture->ranks);
	tuplesort_skiptuples(capture->ranks, capture->limit, true);
	tuplesort_next_datum(capture->ranks, &first_excluded, &isnull);
	capture->cutoff = DatumGetInt64(first_excluded);
	tuplesort_end(capture->ranks);

	swap_queues(capture);
	queue_scan(capture->older, keep_candidates, capture);
	queue_clear(capture->older);
}

/* Keep those of the rows that may be among the chosen ones in the end. */
static void
keep_rows(Capture *capture, SourceBatch rows)
{
	int count = (int) Min(rows.batch.nrows, capture->limit);

	switch (capture->policy)
	{
		case KEEP_FIRST:
			rows.batch.nrows = (int) Min(count, capture->limit - queue_rows(capture->newer));
			queue_put_with_source(capture->newer, &rows);
			break;
		case KEEP_LAST:
			rows.batch = batch_slice(&rows.batch, rows.batch.nrows - count, count);
			if (queue_rows(capture->newer) >= capture->limit)
				swap_queues(capture);
			queue_put_with_source(capture->newer, &rows);
			break;
		case KEEP_SAMPLE:
			keep_candidates(&rows, capture);
			if ((queue_rows(capture->newer) - SLUICE_BATCH_ROWS) / 2 > capture->limit)
				thin_out_sample(capture);
			break;
	}
}

/* Pass all the kept rows to a callback, which calls encode_chosen().  They stay, in case a commit fails. */
static void
scan_kept(Capture *capture, QueueScanCallback callback)
{
	if (capture->policy == KEEP_SAMPLE && queue_rows(capture->newer) > capture->limit)
		thin_out_sample(capture);
	capture->rows_to_skip = Max(queue_rows(capture->older) + queue_rows(capture->newer) - capture->limit, 0);
	queue_scan(capture->older, callback, capture);
	queue_scan(capture->newer, callback, capture);
}

/* ---------------------------------------------------- calling a user's code */

static void
work_read_only(void *arg)
{
	ReadOnlyCall *call = arg;

	/* No rollback would undo nextval().  The subtransaction's end resets this. */
	XactReadOnly = true;
	as_identity(call->identity, call->work, call->arg);
}

/* Do some work as the graph's owner, and roll it back.  Returns false after any error but a cancel. */
static bool
try_read_only(Capture *capture, GuardedWork work, void *arg)
{
	ErrorData *error =
		guard_all_and_undo(work_read_only, &(ReadOnlyCall){&capture->run->record.graph->identity, work, arg});

	if (error == NULL)
		return true;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (!capture->warned)
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("edge \"%s\", option \"debug\": %s", capture->plan->name, error->message),
				errdetail("Records that raise an error here are not kept for debugging. The run is not affected."));
	capture->warned = true;
	return false;
}

/* ------------------------------------------------------------- setting up */

void
capture_create(Run *run)
{
	int nedges = list_length(run->graph->edges);
	Size budget = Min(SLUICE_BATCH_BYTES, (Size) memory_limit_kb * 1024 / 16 / Max(nedges, 1));

	run->captures = palloc0(nedges * sizeof(Capture *));
	foreach_ptr(const GraphEdge, plan, run->graph->edges)
	{
		DebugSettings settings = debug_settings_of(run->graph, plan);
		Capture *capture;

		if (!settings.on || run->record.run_id == 0)
			continue;
		capture = run->captures[plan->id] = palloc(sizeof(Capture));
		*capture = (Capture){
			.run = run,
			.plan = plan,
			.settings = settings,
			.policy = KEEP_FIRST,
			.limit = settings.max_records == NO_LIMIT ? PG_INT64_MAX : settings.max_records,
			.newer = queue_create(NULL, budget),
			.older = queue_create(NULL, budget),
			.seed = pg_prng_uint64(&pg_global_prng_state),
			.cutoff = PG_INT64_MAX,
			.encoded_columns = CreateTemplateTupleDesc(1),
		};
		TupleDescInitEntry(capture->encoded_columns, 1, "record", JSONBOID, -1, 0);
		if (settings.max_records > 0 && (settings.sample || settings.last))
			capture->policy = settings.sample ? KEEP_SAMPLE : KEEP_LAST;
	}
}

/* Returns the capture's own copy of some columns, without their domains, which may be gone by the end of the run. */
static TupleDesc
add_layout(Capture *capture, TupleDesc columns)
{
	TupleDesc layout = CreateTemplateTupleDesc(columns->natts);
	MemoryContext caller;

	for (int column = 0; column < columns->natts; column++)
	{
		int32 typmod = -1;

		TupleDescInitEntry(layout, column + 1, column_name(columns, column),
						   getBaseTypeAndTypmod(TupleDescAttr(columns, column)->atttypid, &typmod), -1, 0);
	}
	foreach_ptr(TupleDescData, known, capture->layouts)
		if (equalTupleDescs(known, layout))
			return known;

	caller = MemoryContextSwitchTo(capture->run->context);
	capture->layouts = lappend(capture->layouts, CreateTupleDescCopy(layout));
	MemoryContextSwitchTo(caller);
	return llast(capture->layouts);
}

/* Might a column hold composite values?  Those cannot be read once their type has changed, as by a rollback. */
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
analyze_link(void *arg)
{
	EdgeCapture *link = arg;

	link->condition = analyze_where(link->edge, link->capture->settings.where);
}

/*
 * Should a mistake in the condition raise an error?  A user who has just typed it is told, but a condition
 * that a later change of the data or the schema has spoiled must not stop the load.
 */
static bool
is_strict(const Run *run, const GraphEdge *plan)
{
	return run->checking || (plan->to->iterator == NULL && !run_is_replay(run) &&
							 (plan->debug->requested || run->record.graph->name == NULL));
}

/* Start to capture an edge's records if it is debugged.  Call this once its columns have been resolved. */
void
capture_attach(EdgeState *edge)
{
	GraphExecState *estate = edge->to->estate;
	const GraphEdge *plan = edge->plan;
	Capture *capture = estate->run->captures[plan->id];
	EdgeCapture *link;

	if (edge->columns && plan->debug && plan->debug->where && (capture || estate->run->checking) &&
		is_strict(estate->run, plan))
	{
		estate->current_edge = plan;
		analyze_where(edge, plan->debug->where);
		estate->current_edge = NULL;
	}
	if (capture == NULL || edge->columns == NULL || plan->to->skipped)
		return;

	link = palloc(sizeof(EdgeCapture));
	*link = (EdgeCapture){.capture = capture, .edge = edge, .layout = add_layout(capture, edge->columns)};
	link->encodes_at_once = may_hold_rows(link->layout);
	if (capture->settings.where == NULL || try_read_only(capture, analyze_link, link))
		edge->capture = link;
}

/* -------------------------------------------------------------- capturing */

/* The condition is planned anew each time, so that it holds no table open while the nodes work. */
static void
test_rows(void *arg)
{
	ConditionTest *test = arg;
	int first = test->next;
	Program *program = program_create(&test->link->edge->to->node);
	ExprState *condition;

	/* If planning fails, it would for each row. */
	test->next = test->batch->nrows;
	condition = program_add_condition(program, test->link->condition);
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

/* Returns the rows that are not gaps and that meet the condition, if there is one. */
static SluiceBatch *
matching_records(const EdgeCapture *link, const SluiceBatch *batch)
{
	ConditionTest test = {.link = link, .batch = batch, .matches = palloc0(batch->nrows * sizeof(bool))};
	SluiceBatch *records = batch_create(batch->ncolumns, batch->nrows);

	while (link->condition && test.next < batch->nrows)
	{
		MemoryContext scratch =
			AllocSetContextCreate(CurrentMemoryContext, "sluice debug condition", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		try_read_only(link->capture, test_rows, &test);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
	}
	for (int row = 0; row < batch->nrows; row++)
		if (link->condition ? test.matches[row] : !batch->origins[row].gap)
			batch_append_rows(records, batch, row, 1);
	return records;
}

static void
encode_rows(void *arg)
{
	EncodeCall *call = arg;
	const SluiceBatch *batch = &call->rows->batch;
	RecordCodec *codec = record_codec_create(call->rows->columns);

	for (int row = 0; row < batch->nrows; row++)
	{
		Datum record =
			JsonbPGetDatum(record_to_jsonb(codec, sluice_row_values(batch, row), sluice_row_nulls(batch, row)));

		batch_append(call->records, &record, (bool[]){false}, &batch->origins[row]);
	}
}

/* Returns the rows as jsonb, or none from the first that cannot be encoded. */
static SourceBatch
encode_batch(Capture *capture, const SourceBatch *rows)
{
	EncodeCall call = {.rows = rows};

	if (rows->columns == capture->encoded_columns)
		return *rows;
	call.records = batch_create(1, rows->batch.nrows);
	try_read_only(capture, encode_rows, &call);
	return (SourceBatch){capture->encoded_columns, rows->source, *call.records};
}

static void
keep_by_source(const EdgeCapture *link, const SluiceBatch *records)
{
	for (int first = 0, end = 0; first < records->nrows; first = end)
	{
		const SluiceSource *source = sluice_source(&link->edge->to->node, records->origins[first].source);
		SourceBatch rows;

		while (end < records->nrows && records->origins[end].source == records->origins[first].source)
			end++;
		rows = (SourceBatch){link->layout, source ? source->name : NULL, batch_slice(records, first, end - first)};
		if (link->encodes_at_once)
			rows = encode_batch(link->capture, &rows);
		keep_rows(link->capture, rows);
	}
}

/* Offer a batch that is passing the edge.  This leaves its working memory in the current context. */
void
capture_batch(const EdgeState *edge, const SluiceBatch *batch)
{
	const EdgeCapture *link = edge->capture;
	Capture *capture = link->capture;
	SluiceBatch numbered = *batch;
	int64 position = capture->position;
	bool has_gaps;

	if (capture->policy == KEEP_FIRST && queue_rows(capture->newer) == capture->limit)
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

	keep_by_source(link, link->condition || has_gaps ? matching_records(link, &numbered) : &numbered);
}

/* ---------------------------------------------------------------- storing */

/* Returns as jsonb those of the next kept rows that are chosen, which are all but the oldest that exceed the limit. */
static SluiceBatch
encode_chosen(Capture *capture, SourceBatch rows)
{
	int skipped = (int) Min(capture->rows_to_skip, rows.batch.nrows);

	capture->rows_to_skip -= skipped;
	rows.batch = batch_slice(&rows.batch, skipped, rows.batch.nrows - skipped);
	return rows.batch.nrows > 0 ? encode_batch(capture, &rows).batch : rows.batch;
}

static void
store_rows(const SourceBatch *rows, void *arg)
{
	Capture *capture = arg;
	SluiceBatch records = encode_chosen(capture, *rows);

	debug_records_add(capture->spool, capture->run->record.run_id, capture->plan->name, rows->source, &records);
}

bool
capture_write_failed(const Run *run)
{
	for (int id = 0; id < list_length(run->graph->edges); id++)
		if (run->captures[id] &&
			(queue_write_failed(run->captures[id]->newer) || queue_write_failed(run->captures[id]->older)))
			return true;
	return false;
}

/* Insert the chosen records.  Call this after the run's subtransaction, once the run's row has been stored. */
void
capture_store(const Run *run)
{
	for (int id = 0; id < list_length(run->graph->edges); id++)
	{
		Capture *capture = run->captures[id];

		/* A replay may have skipped the edge in its last iteration, but not in others. */
		if (capture == NULL || (capture->plan->to->skipped && !run->counts->took_part[capture->plan->to->id]))
			continue;
		debug_edges_store(run->record.run_id, capture->plan->name, graph_edge_names(capture->plan), capture->layouts);
		capture->spool = spool_create_for("debug_data");
		scan_kept(capture, store_rows);
		spool_store(capture->spool);
		spool_destroy(capture->spool);
	}
}

/* Forget all that has been captured, and close the temporary files. */
void
capture_reset(const Run *run)
{
	for (int id = 0; id < list_length(run->graph->edges); id++)
	{
		Capture *capture = run->captures[id];

		if (capture == NULL)
			continue;
		queue_clear(capture->older);
		queue_clear(capture->newer);
		capture->cutoff = PG_INT64_MAX;
		capture->position = 0;
	}
}

/*
 * Parallel workers
 *
 * After each item a worker sends the records that it has chosen, and the leader
 * chooses again among them.  For each edge it sends a count, then the layouts,
 * then the records.
 */

static void
send_message(const Capture *capture, CaptureMessage header, const void *body, Size length, const char *source)
{
	shm_mq_iovec parts[] = {
		{(char *) &header, sizeof(header)}, {body, length}, {source, source ? strlen(source) + 1 : 0}};

	header.edge = capture->plan->id;
	worker_send(parts, 1 + (body != NULL) + (source != NULL));
}

static void
send_rows(const SourceBatch *rows, void *arg)
{
	Capture *capture = arg;
	SluiceBatch records = encode_chosen(capture, *rows);

	for (int row = 0; row < records.nrows; row++)
	{
		const SluiceOrigin *origin = &records.origins[row];
		CaptureMessage header = {.kind = CAPTURED_RECORD, .position = origin->record_no, .line = origin->line};
		Jsonb *record = DatumGetJsonbP(records.values[row]);

		send_message(capture, header, record, VARSIZE(record), rows->source);
	}
}

void
capture_send(const Run *run)
{
	for (int id = 0; id < list_length(run->graph->edges); id++)
	{
		Capture *capture = run->captures[id];

		if (capture == NULL)
			continue;
		send_message(capture, (CaptureMessage){.kind = CAPTURED_COUNT, .position = capture->position}, NULL, 0, NULL);
		foreach_ptr(TupleDescData, layout, capture->layouts)
			send_message(capture, (CaptureMessage){.kind = CAPTURED_LAYOUT}, layout, TupleDescSize(layout), NULL);
		scan_kept(capture, send_rows);
	}
}

/*
 * Take one message from a worker.  The caller keeps an "offset" for each worker, which is what must be
 * added to the positions on the edge that the worker is sending.
 */
void
capture_receive(const Run *run, void *message, Size length, int64 *offset)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "sluice capture message", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	CaptureMessage *header = message;
	Capture *capture = run->captures[header->edge];
	char *body = (char *) (header + 1);

	if (header->kind == CAPTURED_COUNT)
	{
		*offset = capture->position;
		capture->position += header->position;
	}
	else if (header->kind == CAPTURED_LAYOUT)
		add_layout(capture, (TupleDesc) body);
	else
	{
		SourceBatch rows = {capture->encoded_columns,
							sizeof(CaptureMessage) + VARSIZE(body) < length ? body + VARSIZE(body) : NULL,
							*batch_create(1, 1)};

		batch_append(&rows.batch, &(Datum){PointerGetDatum(body)}, (bool[]){false},
					 &(SluiceOrigin){.line = header->line, .record_no = *offset + header->position});
		keep_rows(capture, rows);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
