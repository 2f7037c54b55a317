/*
 * operator_funcs.c
 *	  sluice.register_operator(), sluice.unregister_operator() and the view sluice.operators.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "commands/extension.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/arguments.h"
#include "core/document.h"
#include "core/guard.h"
#include "core/text.h"
#include "operators/registry.h"

PG_FUNCTION_INFO_V1(sluice_register_operator);
PG_FUNCTION_INFO_V1(sluice_unregister_operator);
PG_FUNCTION_INFO_V1(sluice_operator_options);

typedef struct OperatorLoad
{
	const Registration *registration;
	const SluiceOperator *op;
} OperatorLoad;

/* Check that a registration may be changed, lock it and return it, or NULL if there is none yet. */
static Registration *
prepare_change(const char *function, const char *name)
{
	require_superuser_write(function);
	if (registry_find_builtin(name))
		ereport(ERROR, errcode(ERRCODE_RESERVED_NAME), errmsg("operator \"%s\" is built in", name));
	operators_lock();
	return operators_fetch(name);
}

Datum
sluice_register_operator(PG_FUNCTION_ARGS)
{
	char *name = argument_text(fcinfo, 0, "name");
	Oid handler = DatumGetObjectId(argument_datum(fcinfo, 1, "handler"));
	Registration *existing = prepare_change("sluice.register_operator()", name);
	Oid old_handler = existing ? registry_handler(existing) : InvalidOid;
	Registration registration = {.name = name};

	/* An operator's name is also the default name of its nodes. */
	if (!graph_name_is_valid(name))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid operator name \"%s\"", text_excerpt(name, strlen(name))),
				errdetail("A name has 1 to %d bytes, and neither \".\" nor \"->\".", NAMEDATALEN - 1));

	/* A dropped extension leaves its registration behind, which must not keep it from coming back. */
	if (OidIsValid(old_handler) && old_handler != handler)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("operator \"%s\" already exists", name),
				errdetail("Its handler is %s.", quote_qualified_identifier(existing->schema, existing->function)),
				errhint("Choose another name, or call sluice.unregister_operator() first."));

	graph_check_operator(registry_call_handler(name, handler));
	registration.schema = get_namespace_name(get_func_namespace(handler));
	registration.function = get_func_name(handler);
	registration.by_extension = creating_extension || (old_handler == handler && existing && existing->by_extension);
	operators_store(&registration);
	PG_RETURN_VOID();
}

Datum
sluice_unregister_operator(PG_FUNCTION_ARGS)
{
	char *name = argument_text(fcinfo, 0, "name");

	if (prepare_change("sluice.unregister_operator()", name) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("operator \"%s\" is not registered", name));
	operators_delete(name);
	PG_RETURN_VOID();
}

static Datum
choices_array(const char *const *choices)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	for (; *choices; choices++)
		accumArrayResult(array, CStringGetTextDatum(*choices), false, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

static void
add_option(ReturnSetInfo *result, const SluiceOperator *op, const SluiceOption *option)
{
	Datum values[] = {
		CStringGetTextDatum(op->name),
		CStringGetTextDatum(option->name),
		CStringGetTextDatum(options_type_name(option->type)),
		option->default_json ? CStringGetTextDatum(doc_text(doc_parse(option->default_json))) : 0,
		option->description ? CStringGetTextDatum(option->description) : 0,
		BoolGetDatum(option->required),
		option->choices ? choices_array(option->choices) : 0,
	};
	bool nulls[] = {false, false, false, !option->default_json, !option->description, false, !option->choices};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static const char *
describe_from(const SluiceOperator *op)
{
	if (op->optional_input)
		return "its edge, if it has one";
	return op->many_inputs ? "its edges; by default, one from the node above"
						   : "its edge; by default, from the node above";
}

static void
add_operator(ReturnSetInfo *result, const SluiceOperator *op)
{
	int64 before = tuplestore_tuple_count(result->setResult);

	if (op->side_input)
		add_option(result, op,
				   &(SluiceOption){.name = op->side_input,
								   .type = SLUICE_OPTION_JSON,
								   .description = "the edge that is read first, as input 0",
								   .required = true});
	if (graph_needs_input(op) || op->optional_input)
		add_option(result, op,
				   &(SluiceOption){.name = "from", .type = SLUICE_OPTION_JSON, .description = describe_from(op)});
	for (const SluiceOption *option = op->options; option && option->name; option++)
		add_option(result, op, option);

	/* An operator without options needs a row too. */
	if (tuplestore_tuple_count(result->setResult) == before)
		add_option(result, op,
				   &(SluiceOption){.name = "name", .type = SLUICE_OPTION_TEXT, .description = "the node's name"});
}

static void
load_operator(void *arg)
{
	OperatorLoad *load = arg;

	load->op = registry_load(load->registration);
	graph_check_operator(load->op);
}

/* A registered operator that is broken gets a warning, so that it does not hide the others. */
static void
add_registered(ReturnSetInfo *result, const Registration *registration)
{
	OperatorLoad load = {.registration = registration};
	ErrorData *error;

	if (registration->by_extension && !OidIsValid(registry_handler(registration)))
		return;
	error = guard_all(load_operator, &load);
	if (error == NULL)
		add_operator(result, load.op);
	else if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	else
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("skipping operator \"%s\": %s", registration->name, error->message));
}

Datum
sluice_operator_options(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, registry_builtins())
		add_operator(result, lfirst(cell));
	foreach(cell, operators_list())
		add_registered(result, lfirst(cell));
	return 0;
}
