/*
 * wait_for_query.c
 *	  The iterator that waits until a query has rows, and iterates over them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "expr/foreign_tables.h"
#include "expr/query.h"
#include "operators/builtins.h"
#include "operators/polling.h"

typedef struct WaitForQuery
{
	Polling polling;
	MemoryContext look_context; /* holds the reader */
	QueryReader *reader;		/* NULL between two looks */
	bool found;
} WaitForQuery;

static const SluiceOption wait_for_query_options[] = {
	{.name = "query", .type = SLUICE_OPTION_SQL, .description = "one SELECT", .required = true},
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
				errdetail("It has no rows, and this transaction would never see what others commit."));
	foreach(cell, foreign_tables_in(query_analyze(sluice_option(node, "query")->text)))
		if (foreign_table_has_handler(lfirst_oid(cell), "postgres_fdw_handler"))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot wait for a query that reads foreign table \"%s\"", get_rel_name(lfirst_oid(cell))),
					errdetail("It has no rows, and postgres_fdw keeps one remote snapshot for the whole transaction."),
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
