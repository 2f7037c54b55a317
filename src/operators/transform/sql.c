/*
 * sql.c
 *	  The operator that runs one SELECT over its whole inputs.
 *
 * Half of the node's memory holds the inputs, and the other half is the
 * query's work_mem.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "core/identity.h"
#include "expr/query.h"
#include "operators/registry.h"

#define MIN_WORK_MEM_KB 64

typedef struct Sql
{
	const char *query;
	InputTables *tables;
	Snapshot snapshot;
	int open_inputs;
} Sql;

static const SluiceOption sql_options[] = {
	{.name = "query",
	 .type = SLUICE_OPTION_SQL,
	 .description = "one SELECT, in which each input is a table",
	 .required = true},
	{NULL},
};

static void
sql_resolve(SluiceNode *node)
{
	Sql *sql = palloc0(sizeof(Sql));

	node->state = sql;
	sql->query = sluice_option(node, "query")->text;
	sql->tables = input_tables_create(node);
	node->current_option = "query";
	node->outputs[0].columns = query_columns_over(sql->tables, sql->query);
}

static void
sql_begin(SluiceNode *node, SluiceMode mode)
{
	Sql *sql = node->state;

	sql->open_inputs = node->ninputs;
	input_tables_begin(sql->tables, node->memory_limit / 2);

	/* The query starts late, but sees other tables as a reader that begins now does. */
	PushCopiedSnapshot(GetActiveSnapshot());
	sql->snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
}

static int
sql_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	input_tables_add(((Sql *) node->state)->tables, input, batch);
	return batch->nrows;
}

/* The query is planned only now, when the planner can be told the inputs' sizes. */
static QueryReader *
start_query(SluiceNode *node, const Sql *sql)
{
	Size kilobytes = node->memory_limit / 2 / 1024 / input_tables_memory_users(sql->tables);
	MemoryContext caller = MemoryContextSwitchTo(node->context);
	QueryReader *reader;

	identity_set("work_mem", psprintf("%zu", Max(kilobytes, MIN_WORK_MEM_KB)));
	identity_set("hash_mem_multiplier", "1");

	PushActiveSnapshot(sql->snapshot);
	reader = query_open_over(sql->tables, node, sql->query, node->name);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
	return reader;
}

static void
sql_input_closed(SluiceNode *node, int input)
{
	Sql *sql = node->state;
	QueryReader *reader;
	int settings;

	if (--sql->open_inputs > 0)
		return;

	node->current_option = "query";
	settings = NewGUCNestLevel();
	reader = start_query(node, sql);
	while (query_emit_batch(reader) == SLUICE_MORE)
	{
		sluice_flush(node);
		MemoryContextReset(node->batch_context);
	}
	AtEOXact_GUC(true, settings);

	input_tables_end(sql->tables);
	UnregisterSnapshot(sql->snapshot);
}

const SluiceOperator sql_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "sql",
	.description = "runs one query over its whole inputs",
	.kind = SLUICE_TRANSFORM,
	.options = sql_options,
	.many_inputs = true,
	.holds_records = true,
	.handles_gaps = true, /* by ignoring them: a result's rows have no position in the inputs */
	.resolve = sql_resolve,
	.begin = sql_begin,
	.process = sql_process,
	.input_closed = sql_input_closed,
};
