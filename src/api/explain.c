/*
 * explain.c
 *	  sluice.explain().
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "api/arguments.h"
#include "core/document.h"
#include "graph/explain.h"

PG_FUNCTION_INFO_V1(sluice_explain);

static const char *const format_names[] = {"text", "mermaid", "dot", NULL};
static List *(*const formats[])(const Explanation *) = {explain_as_text, explain_as_mermaid, explain_as_dot};

static Explanation *
explain_graph(const char *graph)
{
	RunRequest request = request_for_graph(graph);
	Explanation *explanation = palloc0(sizeof(Explanation));

	explanation->name = request.stored->name;
	explanation->graph = request.graph;
	explanation->columns = run_check(request.stored, request.graph);
	return explanation;
}

static bool
is_run_of(const RunRecord *run, const char *graph)
{
	if (graph_text_is_definition(graph))
		return compareJsonbContainers(&doc_parse(graph)->root, &run->graph->definition->root) == 0;
	return run->graph->name != NULL && strcmp(run->graph->name, graph) == 0;
}

static Explanation *
explain_run_of(const char *graph, int64 run_id)
{
	const RunRecord *run = runs_fetch(run_id);

	if (graph != NULL && !is_run_of(run, graph))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("run %lld is not a run of that graph", (long long) run_id),
				errhint("Pass NULL as the graph to explain any run."));
	return explain_run(run);
}

Datum
sluice_explain(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	int format = argument_choice(fcinfo, 1, "format", format_names);
	const Explanation *explanation;
	List *lines;
	ListCell *cell;

	if (PG_ARGISNULL(2))
		explanation = explain_graph(argument_text(fcinfo, 0, "graph"));
	else
		explanation = explain_run_of(argument_text_or_null(fcinfo, 0), PG_GETARG_INT64(2));
	lines = formats[format](explanation);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, lines)
		tuplestore_putvalues(result->setResult, result->setDesc, &(Datum){CStringGetTextDatum(lfirst(cell))},
							 &(bool){false});
	return 0;
}
