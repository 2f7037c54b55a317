/*
 * trace.c
 *	  Operators that say what is called, and that go wrong where they are told.
 *
 * Each call is an event such as "read[2].begin(full)": the node, its option
 * "item", the step and its arguments.  Events go to the server's log, and to a
 * list that trace_events() empties.  A record is one integer.
 */
#include "postgres.h"

#include <signal.h>

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "sluice/operator.h"

typedef struct Trace
{
	int produced;
	int count; /* the state that the keeper found */
} Trace;

static const SluiceOption trace_options[] = {
	{"rows", SLUICE_OPTION_INTEGER, "how many records to produce, one for each call", .default_json = "1"},
	{"item", SLUICE_OPTION_PATH, .description = "text to show after the node's name"},
	{"needs_full", SLUICE_OPTION_BOOLEAN, "the answer to that question", "false", .neutral = true},
	{"fail", SLUICE_OPTION_BOOLEAN, "return SLUICE_FAILED from produce", "false", .neutral = true},
	{"raise", SLUICE_OPTION_TEXT, "raise an error in events that contain this", .neutral = true},
	{"cancel", SLUICE_OPTION_TEXT, "cancel the statement in events that contain this", .neutral = true},
	{"hang", SLUICE_OPTION_TEXT, "wait for an interrupt in events that contain this", .neutral = true},
	{"last_words", SLUICE_OPTION_SQL, "a statement to execute in end", .neutral = true},
	{0},
};

static StringInfo events = NULL;

static StringInfo
get_events(void)
{
	if (events == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		events = makeStringInfo();
		MemoryContextSwitchTo(caller);
	}
	return events;
}

PG_FUNCTION_INFO_V1(trace_events);

Datum
trace_events(PG_FUNCTION_ARGS)
{
	text *result = cstring_to_text(get_events()->data);

	resetStringInfo(events);
	PG_RETURN_TEXT_P(result);
}

static bool
is_chosen(SluiceNode *node, const char *option, const char *event)
{
	const char *part = sluice_option(node, option)->text;

	return part != NULL && strstr(event, part) != NULL;
}

static void
trace(SluiceNode *node, const char *step)
{
	const char *item = sluice_option(node, "item")->text;
	char *event = item ? psprintf("%s[%s].%s", node->name, item, step) : psprintf("%s.%s", node->name, step);

	if (node->checking)
		return;
	appendStringInfo(get_events(), "%s%s", get_events()->len > 0 ? " " : "", event);
	ereport(LOG, errmsg("trace: %s", event), errhidestmt(true), errhidecontext(true));

	if (is_chosen(node, "raise", event))
		ereport(ERROR, errcode(ERRCODE_RAISE_EXCEPTION), errmsg("raised in %s", event));
	if (is_chosen(node, "cancel", event))
		kill(MyProcPid, SIGINT);
	while (is_chosen(node, "cancel", event) || is_chosen(node, "hang", event))
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(1000);
	}
}

/* An operator may query the database in any step but lock. */
static void
trace_with_snapshot(SluiceNode *node, const char *step)
{
	if (!ActiveSnapshotSet())
		elog(ERROR, "no snapshot in %s", step);
	trace(node, step);
}

static int
first_value(const SluiceBatch *batch)
{
	return DatumGetInt32(sluice_row_values(batch, 0)[0]);
}

/* -------------------------------------------------------------- the steps */

static bool
trace_needs_full(SluiceNode *node)
{
	trace_with_snapshot(node, "needs_full");
	return sluice_option(node, "needs_full")->boolean;
}

static void
trace_lock(SluiceNode *node)
{
	trace(node, "lock");
}

static void
trace_resolve(SluiceNode *node)
{
	if (node->state != NULL)
		elog(ERROR, "the instance is not fresh");
	node->state = palloc0(sizeof(Trace));
	trace_with_snapshot(node, "resolve");
	if (node->noutputs == 0)
		return;
	node->outputs[0].columns = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(node->outputs[0].columns, 1, "n", INT4OID, -1, 0);
}

static void
trace_begin(SluiceNode *node, SluiceMode mode)
{
	trace_with_snapshot(node, mode == SLUICE_FULL ? "begin(full)" : "begin(incremental)");
}

static SluiceProgress
trace_produce(SluiceNode *node)
{
	Trace *state = node->state;
	Datum value = Int32GetDatum(++state->produced);

	trace_with_snapshot(node, psprintf("produce(%d)", state->produced));
	if (state->produced <= sluice_option(node, "rows")->integer)
		sluice_emit(node, 0, &value, &(bool){false}, &(SluiceOrigin){.record_no = state->produced});
	if (sluice_option(node, "fail")->boolean)
		return SLUICE_FAILED;
	return state->produced < sluice_option(node, "rows")->integer ? SLUICE_MORE : SLUICE_END_OF_DATA;
}

static int
trace_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	trace_with_snapshot(node, psprintf("process(%d,%d)", input, first_value(batch)));
	if (node->noutputs > 0)
		sluice_emit_rows(node, 0, batch, 0, 1);
	return 1;
}

static void
trace_input_closed(SluiceNode *node, int input)
{
	trace_with_snapshot(node, psprintf("input_closed(%d)", input));
}

static void
trace_item_done(SluiceNode *node, const SluiceBatch *item, const ErrorData *error)
{
	trace_with_snapshot(node, psprintf("item_done(%d,%s)", first_value(item), error ? "failed" : "succeeded"));
}

static void
trace_end(SluiceNode *node, SluiceOutcome outcome)
{
	static const char *const steps[] = {
		[SLUICE_OUTCOME_SUCCEEDED] = "end(succeeded)",
		[SLUICE_OUTCOME_FAILED] = "end(failed)",
		[SLUICE_OUTCOME_CANCELLED] = "end(cancelled)",
	};
	const char *statement = sluice_option(node, "last_words")->text;

	trace_with_snapshot(node, steps[outcome]);
	if (statement == NULL)
		return;
	SPI_connect();
	SPI_execute(statement, false, 0);
	SPI_finish();
}

static void
trace_no_items(SluiceNode *node)
{
	trace_with_snapshot(node, "no_items");
}

/* ---------------------------------------------- a consumer that keeps count */

static void
save_next_count(SluiceNode *node)
{
	char *count = psprintf("%d", ((Trace *) node->state)->count + 1);

	sluice_set_state(node, DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(count))));
}

static void
keeper_begin(SluiceNode *node, SluiceMode mode)
{
	Trace *state = node->state;
	Jsonb *saved = sluice_get_state(node);

	state->count = saved ? pg_strtoint32(JsonbToCString(NULL, &saved->root, 0)) : 0;
	trace_begin(node, mode);
	trace(node, psprintf("state(%d)", state->count));
	save_next_count(node);
}

/* Whatever the outcome: it is for the engine to keep only that of a success. */
static void
keeper_end(SluiceNode *node, SluiceOutcome outcome)
{
	save_next_count(node);
	trace_end(node, outcome);
}

/* ---------------------------------------------------------- the operators */

#define TRACING(operator_name, operator_kind)                                                                          \
	.version = SLUICE_OPERATOR_VERSION, .name = (operator_name), .description = "traces its calls",                    \
	.kind = (operator_kind), .options = trace_options, .needs_full = trace_needs_full, .lock = trace_lock,             \
	.resolve = trace_resolve, .target.no_items = trace_no_items

static const SluiceOperator producer = {
	TRACING("trace_producer", SLUICE_PRODUCER),
	.begin = trace_begin,
	.produce = trace_produce,
	.end = trace_end,
};

static const SluiceOperator transform = {
	TRACING("trace_transform", SLUICE_TRANSFORM),
	.many_inputs = true,
	.intake = SLUICE_INTAKE_IN_TURN,
	.begin = trace_begin,
	.process = trace_process,
	.input_closed = trace_input_closed,
	.end = trace_end,
};

static const SluiceOperator consumer = {
	TRACING("trace_consumer", SLUICE_CONSUMER), .begin = trace_begin, .process = trace_process,
	.input_closed = trace_input_closed,			.end = trace_end,
};

static const SluiceOperator iterator = {
	TRACING("trace_iterator", SLUICE_ITERATOR), .begin = trace_begin, .produce = trace_produce,
	.iterator.item_done = trace_item_done,		.end = trace_end,
};

static const SluiceOperator keeper = {
	TRACING("trace_keeper", SLUICE_CONSUMER),
	.keeps_state = true,
	.begin = keeper_begin,
	.process = trace_process,
	.end = keeper_end,
};

SLUICE_OPERATOR_HANDLER(trace_producer, producer);
SLUICE_OPERATOR_HANDLER(trace_transform, transform);
SLUICE_OPERATOR_HANDLER(trace_consumer, consumer);
SLUICE_OPERATOR_HANDLER(trace_iterator, iterator);
SLUICE_OPERATOR_HANDLER(trace_keeper, keeper);
