/*
 * load.c
 *	  The graphs behind sluice.load() and sluice.read().
 *
 * Their one object of options is dealt out to the reader, the writer, the graph
 * and the run, whichever knows each key.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/arguments.h"
#include "api/load.h"
#include "core/document.h"
#include "core/template.h"
#include "core/text.h"
#include "operators/registry.h"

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
