/*
 * arguments.c
 *	  What the SQL-callable functions share: arguments in, results out.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "core/document.h"

const char *const on_failure_names[] = {"raise", "return", NULL};

typedef struct Choice
{
	const char *word;
	const char *const *choices;
	int position;
} Choice;

void
require_superuser_write(const char *function)
{
	PreventCommandIfReadOnly(function);
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("must be superuser to call %s", function));
}

Datum
argument_datum(FunctionCallInfo fcinfo, int position, const char *name)
{
	if (PG_ARGISNULL(position))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("argument \"%s\" must not be null", name));
	return PG_GETARG_DATUM(position);
}

char *
argument_text(FunctionCallInfo fcinfo, int position, const char *name)
{
	return TextDatumGetCString(argument_datum(fcinfo, position, name));
}

char *
argument_text_or_null(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? NULL : TextDatumGetCString(PG_GETARG_DATUM(position));
}

bool
argument_bool(FunctionCallInfo fcinfo, int position, const char *name)
{
	return DatumGetBool(argument_datum(fcinfo, position, name));
}

int64
argument_int64(FunctionCallInfo fcinfo, int position, const char *name)
{
	return DatumGetInt64(argument_datum(fcinfo, position, name));
}

static void
choose(void *arg)
{
	Choice *choice = arg;

	choice->position = options_choose(choice->word, choice->choices);
}

int
argument_choice(FunctionCallInfo fcinfo, int position, const char *name, const char *const *choices)
{
	Choice choice = {.word = argument_text(fcinfo, position, name), .choices = choices};

	with_blame(&(Blame){.option = name}, choose, &choice);
	return choice.position;
}

Jsonb *
argument_object(FunctionCallInfo fcinfo, int position, const char *name)
{
	Jsonb *object = PG_ARGISNULL(position) ? doc_parse("{}") : PG_GETARG_JSONB_P(position);

	if (doc_type(object) != jbvObject)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"%s\" must be a JSON object, not %s", name, doc_excerpt(object)));
	return object;
}

static RunRequest
request_for(const StoredGraph *stored)
{
	return (RunRequest){
		.stored = stored,
		.graph = graph_parse(stored->definition),
		.params = doc_parse("{}"),
		.raise = true,
	};
}

RunRequest
request_for_definition(Jsonb *definition)
{
	StoredGraph *unnamed = palloc0(sizeof(StoredGraph));

	unnamed->definition = definition;
	unnamed->identity = identity_current();
	return request_for(unnamed);
}

RunRequest
request_for_graph(const char *graph)
{
	if (graph_text_is_definition(graph))
		return request_for_definition(doc_parse(graph));
	return request_for(graphs_fetch(graph, false));
}

Datum
result_summary(FunctionCallInfo fcinfo, const RunRecord *record)
{
	Interval elapsed = {.time = record->finished_at - record->started_at};
	Datum values[] = {
		Int64GetDatum(record->run_id),		 CStringGetTextDatum(record->status),
		Int64GetDatum(record->rows_read),	 Int64GetDatum(record->rows_written),
		Int64GetDatum(record->rows_dropped), Int64GetDatum(record->rows_rejected),
		IntervalPGetDatum(&elapsed),		 record->error ? CStringGetTextDatum(record->error) : 0,
	};
	bool nulls[lengthof(values)] = {record->run_id == 0, [7] = record->error == NULL};
	TupleDesc columns;

	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE || columns->natts != lengthof(values))
		elog(ERROR, "type \"sluice.run_summary\" does not match the library");
	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}
