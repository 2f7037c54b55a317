/*
 * each_row.c
 *	  The iterators over rows: each_row takes those of an input, a query, a list of values or a
 *	  range of integers, and wait_for_query waits until a query has some.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "core/columns.h"
#include "core/document.h"
#include "expr/query.h"
#include "operators/operator_support.h"
#include "operators/registry.h"

static const SluiceOption each_row_options[] = {
	{.name = "query", .type = SLUICE_OPTION_SQL, .description = "a SELECT whose rows are the items"},
	{.name = "values", .type = SLUICE_OPTION_JSON, .description = "an array whose elements are the items"},
	{.name = "range", .type = SLUICE_OPTION_JSON, .description = "integers, as [first, last] or [first, last, step]"},
	{NULL},
};

static char *
range_query(Jsonb *range)
{
	List *given = doc_elements(range);
	int64 numbers[3] = {0, 0, 1};
	ListCell *cell;

	if (list_length(given) != 2 && list_length(given) != 3)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expected [first, last] or [first, last, step], not %s", doc_excerpt(range)));
	foreach(cell, given)
		numbers[foreach_current_index(cell)] = pg_strtoint64(doc_text(lfirst(cell)));

	if (numbers[2] == 0 || (numbers[2] > 0 ? numbers[0] > numbers[1] : numbers[0] < numbers[1]))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a step of %lld does not lead from %lld to %lld", (long long) numbers[2], (long long) numbers[0],
					   (long long) numbers[1]),
				errhint("The step is the third number, and is negative to count down."));
	return psprintf("SELECT pg_catalog.generate_series('%lld'::bigint, '%lld'::bigint, '%lld'::bigint) AS value",
					(long long) numbers[0], (long long) numbers[1], (long long) numbers[2]);
}

/* The query that gives the items, or NULL if they come another way. */
static const char *
items_query(SluiceNode *node)
{
	const SluiceValue *range = sluice_option(node, "range");

	return range->given ? range_query(range->json) : sluice_option(node, "query")->text;
}

static void
each_row_resolve(SluiceNode *node)
{
	const SluiceValue *values = sluice_option(node, "values");
	bool has_range = sluice_option(node, "range")->given;

	if (node->ninputs + sluice_option(node, "query")->given + values->given + has_range != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("exactly one of \"from\", \"query\", \"values\" and \"range\" is required"));

	if (node->ninputs > 0)
		node->outputs[0].columns = node->inputs[0].columns;
	else if (values->given)
	{
		node->current_option = "values";
		if (doc_type(values->json) != jbvArray)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("expected an array, not %s", doc_excerpt(values->json)));
		node->outputs[0].columns = columns_parse("value text");
	}
	else
	{
		node->current_option = has_range ? "range" : "query";
		node->outputs[0].columns = query_columns(items_query(node));
	}
}

static void
each_row_begin(SluiceNode *node, SluiceMode mode)
{
	const char *query = items_query(node);

	if (query != NULL)
		node->state = query_open(node, query, node->name);
}

static SluiceProgress
each_row_produce(SluiceNode *node)
{
	SluiceOrigin origin = {0};
	ListCell *cell;

	if (node->state != NULL)
		return query_produce(node);

	foreach(cell, doc_elements(sluice_option(node, "values")->json))
	{
		bool null = doc_type(lfirst(cell)) == jbvNull;
		char *text = doc_text(lfirst(cell));
		Datum value = CStringGetTextDatum(text);

		origin.record_no++;
		sluice_emit(node, 0, &value, &null, &origin);
		pfree(text);
	}
	return SLUICE_END_OF_DATA;
}

static int
each_row_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	sluice_emit_rows(node, 0, batch, 0, batch->nrows);
	return batch->nrows;
}

static void
each_row_end(SluiceNode *node, SluiceOutcome outcome)
{
	if (node->state != NULL)
		query_end(node, outcome);
}

const SluiceOperator each_row_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "each_row",
	.description = "iterates over a flow, a query, a list or a range",
	.kind = SLUICE_ITERATOR,
	.options = each_row_options,
	.optional_input = true,
	.resolve = each_row_resolve,
	.begin = each_row_begin,
	.produce = each_row_produce,
	.process = each_row_process,
	.end = each_row_end,
};

/* ---------------------------------------------------------- wait_for_query */

typedef struct WaitForQuery
{
	Polling polling;
	MemoryContext look_context; /* holds the reader */
	QueryReader *reader;		/* NULL between two looks */
	bool found;
} WaitForQuery;

static const SluiceOption wait_for_query_options[] = {
	{.name = "query", .type = SLUICE_OPTION_SQL, .description = "the SELECT that is repeated", .required = true},
	POLLING_OPTIONS,
	{NULL},
};

static void
wait_for_query_resolve(SluiceNode *node)
{
	polling_start(node);
	node->current_option = "query";
	node->outputs[0].columns = query_columns(sluice_option(node, "query")->text);
}

static void
wait_for_query_begin(SluiceNode *node, SluiceMode mode)
{
	WaitForQuery *state = palloc0(sizeof(WaitForQuery));

	state->polling = polling_start(node);
	state->look_context = AllocSetContextCreate(node->context, "sluice look", ALLOCSET_DEFAULT_SIZES);
	node->state = state;
}

/* Start the query on all that has been committed by now. */
static void
start_look(SluiceNode *node, WaitForQuery *state)
{
	MemoryContext caller_context = MemoryContextSwitchTo(state->look_context);

	pgstat_clear_snapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
	state->reader = query_open(node, sluice_option(node, "query")->text, NULL);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller_context);
}

/* "SELECT EXISTS (...)" always has a row, but is meant to wait for true. */
static bool
says_not_yet(TupleDesc columns, const SluiceBatch *batch, int row)
{
	if (columns->natts != 1 || TupleDescAttr(columns, 0)->atttypid != BOOLOID)
		return false;
	return sluice_row_nulls(batch, row)[0] || !DatumGetBool(sluice_row_values(batch, row)[0]);
}

/* Raise an error if another look could not see what others have committed since the first. */
static void
check_can_wait(SluiceNode *node)
{
	ListCell *cell;

	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot wait for a query above isolation level READ COMMITTED"),
				errdetail("The query returns no rows yet, and this transaction would never see what others commit."));
	foreach(cell, foreign_tables_in(query_analyze(sluice_option(node, "query")->text)))
		if (foreign_table_has_handler(lfirst_oid(cell), "postgres_fdw_handler"))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot wait for a query that reads foreign table \"%s\"", get_rel_name(lfirst_oid(cell))),
				errdetail(
					"The query returns no rows yet, and postgres_fdw keeps one remote snapshot for the whole transaction."),
				errhint("Read the other server with dblink(), or run the graph on a schedule."));
}

static SluiceProgress
wait_for_query_produce(SluiceNode *node)
{
	WaitForQuery *state = node->state;
	const SluiceBatch *batch;
	bool more;

	if (state->reader == NULL)
		start_look(node, state);
	batch = query_fetch(state->reader, &more);
	for (int row = 0; row < batch->nrows; row++)
	{
		if (says_not_yet(node->outputs[0].columns, batch, row))
			continue;
		sluice_emit_rows(node, 0, batch, row, 1);
		state->found = true;
	}
	if (more)
		return SLUICE_MORE;
	if (state->found)
		return SLUICE_END_OF_DATA;

	check_can_wait(node);
	state->reader = NULL;
	MemoryContextReset(state->look_context);
	polling_pause(node, &state->polling, "the query to return a row");
	return SLUICE_MORE;
}

const SluiceOperator wait_for_query_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "wait_for_query",
	.description = "waits for a query to have rows, and iterates over them",
	.kind = SLUICE_ITERATOR,
	.options = wait_for_query_options,
	.resolve = wait_for_query_resolve,
	.begin = wait_for_query_begin,
	.produce = wait_for_query_produce,
};
