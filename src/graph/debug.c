/*
 * debug.c
 *	  Which of its records each edge is to keep for a person to look at.
 */
#include "postgres.h"

#include "core/document.h"
#include "graph/debug.h"

static const SluiceOption debug_options[] = {
	{.name = "max_records", .type = SLUICE_OPTION_INTEGER},
	{.name = "last", .type = SLUICE_OPTION_BOOLEAN, .default_json = "true"},
	{.name = "sample", .type = SLUICE_OPTION_BOOLEAN},
	{.name = "where", .type = SLUICE_OPTION_SQL},
	{0},
};

typedef struct Request
{
	Graph *graph;
	Jsonb *settings;
	Blame blame;
} Request;

static bool
is_true(Jsonb *json)
{
	return strcmp(doc_text(json), "true") == 0;
}

DebugSettings *
debug_settings_parse(Jsonb *json, Blame *blame)
{
	DebugSettings *settings = palloc0(sizeof(DebugSettings));
	Options *options;

	blame->option = "debug";
	if (doc_type(json) == jbvBool)
	{
		settings->on = is_true(json);
		json = doc_parse("{}");
	}
	else if (doc_type(json) == jbvObject)
		settings->on = true;
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("must be true, false or an object, not %s", doc_excerpt(json)),
				errhint("To keep the last 100 records, give {\"max_records\": 100}."));

	options_check_keys(json, options_names(debug_options));
	options = options_read(debug_options, json, &blame->option);
	settings->max_records =
		options_get(options, "max_records")->given ? options_get(options, "max_records")->integer : NO_LIMIT;
	settings->last = options_get(options, "last")->boolean;
	settings->sample = options_get(options, "sample")->boolean;
	settings->where = options_get(options, "where")->text;
	return settings;
}

static void
request_for_edge(Request *request, GraphEdge *edge, Jsonb *json)
{
	request->blame.edge = edge->name;
	if (edge->debug && edge->debug->requested)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("it is named twice"));
	edge->debug = debug_settings_parse(json, &request->blame);
	edge->debug->requested = true;
	request->blame = (Blame){.option = "debug"};
}

static void
read_request(void *arg)
{
	Request *request = arg;
	ListCell *cell;

	if (doc_type(request->settings) == jbvBool)
	{
		foreach(cell, request->graph->edges)
			request_for_edge(request, lfirst(cell), request->settings);
	}
	else if (doc_type(request->settings) == jbvObject)
	{
		foreach(cell, doc_keys(request->settings))
		{
			GraphEdge *edge = graph_find_edge(request->graph, lfirst(cell));
			Jsonb *json = doc_field(request->settings, lfirst(cell));

			if (doc_type(json) != jbvNull)
				request_for_edge(request, edge, json);
		}
	}
	else if (doc_type(request->settings) != jbvNull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("must be true, false or an object of edges and their settings, not %s",
					   doc_excerpt(request->settings)));
}

void
debug_settings_request(Graph *graph, Jsonb *settings)
{
	Request request = {.graph = graph, .settings = settings, .blame.option = "debug"};

	with_blame(&request.blame, read_request, &request);
}

DebugSettings
debug_settings_of(const Graph *graph, const GraphEdge *edge)
{
	const SluiceValue *all = options_get(graph->options, "debug");
	const SluiceValue *max_records = options_get(graph->options, "debug_max_records");
	DebugSettings settings = {.on = all->boolean, .max_records = NO_LIMIT, .last = true};

	if (edge->debug)
		settings = *edge->debug;
	if (all->given && !all->boolean && !settings.requested)
		settings.on = false;
	if (settings.max_records == NO_LIMIT && max_records->given)
		settings.max_records = max_records->integer;
	return settings;
}
