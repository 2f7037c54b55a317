/*
 * load_funcs.c
 *	  sluice.describe(): the columns and dialect that a file appears to have.
 *
 * This is no run, and writes nothing.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "api/arguments.h"
#include "api/load_funcs.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/text.h"
#include "graph/options.h"
#include "operators/file/read_file.h"
#include "operators/registry.h"

/* MERGED load.c: The graphs behind sluice.load() and sluice.read().
 *
 * Their one object of options is dealt out to the reader, the writer, the graph
 * and the run, whichever knows each key. */

static const SluiceOption request_options[] = {
	{.name = "on_failure", .type = SLUICE_OPTION_CHOICE, .default_json = "\"raise\"", .choices = on_failure_names},
	{.name = "dry_run", .type = SLUICE_OPTION_BOOLEAN},
	{0},
};

typedef struct RequestOptions
{
	Jsonb *given;
	Options *read;
	Blame blame;
} RequestOptions;

/* Add the names of some options, less one that is an argument of the function. */
static List *
add_names(List *names, const SluiceOption *table, const char *argument)
{
	for (const SluiceOption *option = table; option->name; option++)
		if ((argument == NULL || strcmp(option->name, argument) != 0) && text_position_in(option->name, names) < 0)
			names = lappend(names, pstrdup(option->name));
	return names;
}

static Jsonb *
with_options(Jsonb *object, const SluiceOption *table, Jsonb *options)
{
	ListCell *cell;

	foreach(cell, doc_keys(options))
		if (options_include(table, lfirst(cell)))
			object = doc_with(object, lfirst(cell), doc_field(options, lfirst(cell)));
	return object;
}

static Jsonb *
make_node(const SluiceOperator *op, const char *key, const char *argument, Jsonb *options)
{
	Jsonb *node = doc_with(NULL, "op", doc_string(op->name));

	node = doc_with(node, key, doc_string(template_escape(argument)));
	return with_options(node, op->options, options);
}

static void
read_request_options(void *arg)
{
	RequestOptions *options = arg;

	options->read = options_read(request_options, options->given, &options->blame.option);
}

/* A table that is made from a file gets guessed types, which later values must not be bent to. */
static Jsonb *
with_create_defaults(Jsonb *options)
{
	static const char *const implied[] = {"guess_types", "strict"};
	Jsonb *create = doc_field(options, "create");
	bool creates;

	if (create == NULL || !parse_bool(doc_text(create), &creates) || !creates ||
		doc_field(options, "columns") != NULL || doc_field(options, "like") != NULL)
		return options;
	for (Size i = 0; i < lengthof(implied); i++)
		if (doc_field(options, implied[i]) == NULL)
			options = doc_with(options, implied[i], doc_parse("true"));
	return options;
}

RunRequest
request_for_file(const char *target, const char *path, Jsonb *options)
{
	const SluiceOperator *reader = registry_find("read_file");
	const SluiceOperator *writer = registry_find("write_table");
	List *valid = add_names(add_names(NIL, reader->options, "path"), graph_run_options, NULL);
	List *nodes = list_make1(make_node(reader, "path", path, with_create_defaults(options)));
	RequestOptions own = {.given = options};
	RunRequest request;

	if (target)
	{
		valid = add_names(add_names(valid, writer->options, "table"), request_options, NULL);
		nodes = lappend(nodes, make_node(writer, "table", target, options));
	}
	options_check_keys(options, valid);
	with_blame(&own.blame, read_request_options, &own);

	request =
		request_for_definition(with_options(doc_with(NULL, "nodes", doc_array(nodes)), graph_run_options, options));
	request.raise = options_get(own.read, "on_failure")->integer == ON_FAILURE_RAISE;
	request.dry_run = options_get(own.read, "dry_run")->boolean;
	return request;
}

/* MERGED stream.c: sluice.stream(), sluice.read() and sluice.read_as(): records as a result.
 *
 * The caller becomes a consumer in the graph, which fills a tuplestore. */

PG_FUNCTION_INFO_V1(sluice_stream);
PG_FUNCTION_INFO_V1(sluice_read);
PG_FUNCTION_INFO_V1(sluice_read_as);

static int
return_rows(SluiceNode *node, int input, const SluiceBatch *batch)
{
	ReturnSetInfo *result = node->state;
	TupleDesc columns = result->setDesc;
	Datum *values = palloc0(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));

	for (int row = 0; row < batch->nrows; row++)
	{
		/* A table's row type has its dropped columns too. */
		for (int column = 0, field = 0; column < columns->natts; column++)
		{
			nulls[column] = true;
			if (TupleDescAttr(columns, column)->attisdropped)
				continue;
			values[column] = sluice_row_values(batch, row)[field];
			nulls[column] = sluice_row_nulls(batch, row)[field++];
		}
		tuplestore_putvalues(result->setResult, columns, values, nulls);
	}
	return batch->nrows;
}

static const SluiceOperator caller_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "(caller)",
	.kind = SLUICE_CONSUMER,
	.process = return_rows,
};

static Datum
return_port(FunctionCallInfo fcinfo, RunRequest *request, const char *port)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	if (get_call_result_type(fcinfo, NULL, NULL) != TYPEFUNC_COMPOSITE)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("the columns of the result are not known"),
			errhint(
				"Call it in FROM with a column list, such as AS t(id int, name text), or give sluice.read_as() a table's type, such as NULL::orders."));

	/* This makes a copy: the executor frees the descriptor, and may call again. */
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	graph_tap(request->graph, port, columns_copy(result->setDesc), &caller_operator, result);
	run_execute(request);
	return 0;
}

Datum
sluice_stream(PG_FUNCTION_ARGS)
{
	RunRequest request = request_for_graph(argument_text(fcinfo, 0, "graph"));

	request.params = argument_object(fcinfo, 2, "params");
	return return_port(fcinfo, &request, argument_text_or_null(fcinfo, 1));
}

static Datum
return_file(FunctionCallInfo fcinfo, int path_position)
{
	char *path = argument_text(fcinfo, path_position, "path");
	RunRequest request = request_for_file(NULL, path, argument_object(fcinfo, path_position + 1, "options"));

	return return_port(fcinfo, &request, NULL);
}

Datum
sluice_read(PG_FUNCTION_ARGS)
{
	return return_file(fcinfo, 0);
}

Datum
sluice_read_as(PG_FUNCTION_ARGS)
{
	return return_file(fcinfo, 1);
}

/* MERGED describe.c */

PG_FUNCTION_INFO_V1(sluice_describe);

typedef struct Description
{
	Blame blame;
	Jsonb *given;
	TupleDesc columns;
	Jsonb *found;
	Reasons reasons;
} Description;

static void
describe(void *arg)
{
	Description *description = arg;
	const char **current = &description->blame.option;
	Options *options = options_fill_in(options_read(read_file_operator.options, description->given, current),
									   doc_parse("{}"), false, current);

	description->columns = read_file_describe(stand_in_create(options), &description->found, &description->reasons);
}

/* What the user gave outranks what was found.  The columns are returned on their own. */
static Jsonb *
merge_options(Jsonb *found, Jsonb *given)
{
	ListCell *cell;

	foreach(cell, doc_keys(given))
	{
		const char *key = lfirst(cell);

		if (strcmp(key, "columns") != 0 && strcmp(key, "like") != 0 &&
			(strcmp(key, "header") != 0 || doc_field(found, key) == NULL))
			found = doc_with(found, key, doc_field(given, key));
	}
	return found;
}

Datum
sluice_describe(PG_FUNCTION_ARGS)
{
	char *path = argument_text(fcinfo, 0, "path");
	Jsonb *options = argument_object(fcinfo, 1, "options");
	List *valid = options_names(read_file_operator.options);
	Description description = {.given = doc_with(options, "path", doc_string(template_escape(path))),
							   .reasons.context = CurrentMemoryContext};
	Datum values[2];
	bool nulls[2] = {false, false};
	TupleDesc result;

	if (get_call_result_type(fcinfo, NULL, &result) != TYPEFUNC_COMPOSITE || result->natts != lengthof(values))
		elog(ERROR, "function \"sluice.describe\" does not match the library");
	options_check_keys(options, list_delete_nth_cell(valid, text_position_in("path", valid)));
	with_blame(&description.blame, describe, &description);

	if (description.reasons.sentences != NIL)
		ereport(NOTICE, errmsg("how \"%s\" is read", path),
				errdetail("%s", text_join(description.reasons.sentences, "\n")));

	values[0] = CStringGetTextDatum(columns_format(description.columns));
	values[1] = JsonbPGetDatum(merge_options(description.found, options));
	return HeapTupleGetDatum(heap_form_tuple(result, values, nulls));
}
