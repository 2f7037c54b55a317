/*
 * view_data.c
 *	  sluice.view_data(): the records that an edge has captured.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "api/arguments.h"
#include "catalog/debug.h"
#include "core/batch.h"
#include "core/columns.h"
#include "core/record.h"
#include "core/text.h"
#include "expr/analyze.h"
#include "expr/program.h"

PG_FUNCTION_INFO_V1(sluice_view_data);

#define PAGE_ROWS 500

typedef struct Filter
{
	SluiceNode node; /* first; it stands in for a node, to tell the program _source */
	SluiceSource source;
	const DebugEdge *edge;
	const char *sql;
	const Identity *owner;
	TupleDesc columns;
	RecordCodec *codec;
	Program *program;
	ExprState *condition;

	const SluiceBatch *page;
	SluiceBatch *typed; /* the page's records */
} Filter;

static const DebugEdge *
find_edge(const char *name, const int64 *run_id)
{
	List *edges = debug_edges_fetch(name, run_id);
	List *names = NIL;
	ListCell *cell;

	foreach(cell, edges)
		if (list_length(edges) == 1 || strcmp(((DebugEdge *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);

	foreach(cell, edges != NIL ? edges : debug_edges_fetch(NULL, run_id))
		names = lappend(names, pstrdup(((DebugEdge *) lfirst(cell))->name));
	if (edges != NIL)
		graph_refuse_ambiguous_edge(name, names);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			run_id ? errmsg("the run did not debug an edge \"%s\"", name)
				   : errmsg("no run has debugged an edge \"%s\"", name),
			names != NIL ? errhint_nearest(name, names)
						 : errhint("Set \"debug\" on the edge, on the graph or in sluice.run()."));
}

static const SluiceSource *
current_source(SluiceNode *node, int32 id)
{
	return &((Filter *) node)->source;
}

static void
compile_filter(void *arg)
{
	static const SluiceEngine engine = {.source = current_source};
	Filter *filter = arg;
	const char *edge = filter->edge->name;
	SluiceInput input = {.name = pnstrdup(edge, strcspn(edge, ".")), .columns = columns_parse(filter->edge->columns)};

	filter->node.engine = &engine;
	filter->columns = input.columns;
	filter->codec = record_codec_create(input.columns);
	filter->program = program_create(&filter->node);
	filter->condition =
		program_add_condition(filter->program, analyze_condition(namespace_create(&input, 1, 0), filter->sql));
	program_finish(filter->program);
}

/* A type's input may run its owner's code, so this is done as the run's owner. */
static void
decode_page(void *arg)
{
	Filter *filter = arg;

	filter->typed = batch_create(filter->columns->natts, filter->page->nrows);
	for (int row = 0; row < filter->page->nrows; row++)
	{
		Jsonb *record = DatumGetJsonbP(sluice_row_values(filter->page, row)[DEBUG_RECORD]);
		SluiceError *error = record_from_jsonb(filter->codec, record, sluice_row_values(filter->typed, row),
											   sluice_row_nulls(filter->typed, row));

		if (error)
			ereport(
				ERROR, errcode(error->sqlerrcode),
				errmsg("a record no longer fits the columns of edge \"%s\": %s", filter->edge->name, error->message));
	}
}

static bool
passes(Filter *filter, int row)
{
	const Datum *values = sluice_row_values(filter->page, row);
	const bool *nulls = sluice_row_nulls(filter->page, row);
	SluiceOrigin origin = {.line = nulls[DEBUG_LINE] ? 0 : DatumGetInt64(values[DEBUG_LINE]),
						   .source = !nulls[DEBUG_SOURCE]};

	filter->source.name = nulls[DEBUG_SOURCE] ? NULL : TextDatumGetCString(values[DEBUG_SOURCE]);
	program_load(filter->program,
				 &(EvalRow){sluice_row_values(filter->typed, row), sluice_row_nulls(filter->typed, row), &origin});
	return ExecQual(filter->condition, filter->program->context);
}

/* The filter may be NULL. */
static void
put_records(ReturnSetInfo *result, const DebugEdge *edge, int64 wanted, Filter *filter)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice view_data", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 seq = 0;

	while (wanted > 0)
	{
		SluiceBatch *page = debug_records_fetch(edge, seq, PAGE_ROWS);

		if (page->nrows == 0)
			break;
		if (filter)
		{
			filter->page = page;
			as_identity(filter->owner, decode_page, filter);
		}
		for (int row = 0; row < page->nrows && wanted > 0; row++)
		{
			CHECK_FOR_INTERRUPTS();
			seq = DatumGetInt64(sluice_row_values(page, row)[DEBUG_SEQ]);
			if (filter && !passes(filter, row))
				continue;
			tuplestore_putvalues(result->setResult, result->setDesc, sluice_row_values(page, row),
								 sluice_row_nulls(page, row));
			wanted--;
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

Datum
sluice_view_data(PG_FUNCTION_ARGS)
{
	char *name = argument_text(fcinfo, 0, "edge");
	const RunRecord *run = PG_ARGISNULL(1) ? NULL : runs_fetch(PG_GETARG_INT64(1));
	int64 max_rows = PG_ARGISNULL(2) ? PG_INT64_MAX : PG_GETARG_INT32(2);
	Filter filter = {.edge = find_edge(name, run ? &run->run_id : NULL), .sql = argument_text_or_null(fcinfo, 3)};
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	if (max_rows < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("argument \"max_rows\" must not be negative"),
				errhint("NULL gives all rows."));

	InitMaterializedSRF(fcinfo, 0);
	if (filter.sql == NULL || filter.edge->columns[0] == '\0')
		put_records(result, filter.edge, max_rows, NULL);
	else
	{
		filter.owner = &runs_fetch(filter.edge->run_id)->graph->identity;
		with_blame(&(Blame){.edge = filter.edge->name, .option = "filter"}, compile_filter, &filter);
		put_records(result, filter.edge, max_rows, &filter);
		program_close(filter.program);
	}
	return (Datum) 0;
}
