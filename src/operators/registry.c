/*
 * registry.c
 *	  Find operators by name, among the built-in and the registered ones.
 *
 * A registered operator comes from another library, through a handler function.  Before the executor
 * sees it, this file makes sure that the library was compiled with the current sluice/operator.h,
 * and that the operator declares what its kind needs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_language_d.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "utils/builtins.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "core/text.h"
#include "operators/registry.h"

#define OPERATOR_ADDRESS(name) &name##_operator,
static const SluiceOperator *const builtins[] = {BUILTIN_OPERATORS(OPERATOR_ADDRESS) NULL};

/* Return the built-in operators, as a list of SluiceOperator. */
List *
registry_builtins(void)
{
	List *operators = NIL;

	for (int i = 0; builtins[i]; i++)
		operators = lappend(operators, unconstify(SluiceOperator *, builtins[i]));
	return operators;
}

/* Return NULL if no built-in operator has that name. */
const SluiceOperator *
registry_find_builtin(const char *name)
{
	for (int i = 0; builtins[i]; i++)
		if (strcmp(builtins[i]->name, name) == 0)
			return builtins[i];
	return NULL;
}

/* Raise an error, with the nearest spelling, if no operator has that name. */
const SluiceOperator *
registry_find(const char *name)
{
	const SluiceOperator *builtin = registry_find_builtin(name);
	List *names = NIL;
	ListCell *cell;

	if (builtin)
		return builtin;
	for (int i = 0; builtins[i]; i++)
		names = lappend(names, pstrdup(builtins[i]->name));
	foreach(cell, operators_list())
	{
		const Registration *registration = lfirst(cell);

		if (strcmp(registration->name, name) == 0)
			return registry_load(registration);
		names = lappend(names, pstrdup(registration->name));
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("unknown operator \"%s\"", name),
			errhint_nearest(name, names));
}

/* -------------------------------------------------- checking a declaration */

void
registry_report_invalid(const SluiceOperator *op, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg("operator \"%s\" is not valid", op->name),
			errdetail_internal("%s", detail));
}

static void
require(const SluiceOperator *op, bool holds, const char *detail)
{
	if (!holds)
		registry_report_invalid(op, detail);
}

static void
check_inputs(const SluiceOperator *op)
{
	bool needs_input = op->kind == SLUICE_TRANSFORM || op->kind == SLUICE_CONSUMER;

	require(op, (unsigned) op->intake <= SLUICE_INTAKE_LOCKSTEP, "Its \"intake\" is unknown.");
	require(op, op->kind == SLUICE_ITERATOR || !op->optional_input, "Only an iterator can have \"optional_input\".");
	require(op, needs_input || !(op->many_inputs || op->side_input || op->passes_columns),
			"Only a transform or a consumer can have \"many_inputs\", \"side_input\" or \"passes_columns\".");
	require(op, !(op->many_inputs && op->side_input), "It cannot have both \"many_inputs\" and \"side_input\".");

	require(op, needs_input || op->produce, "A producer or an iterator needs produce().");
	require(op, !(needs_input || op->optional_input) || op->process, "An operator with an input needs process().");
	require(op, op->intake != SLUICE_INTAKE_LOCKSTEP || op->wanted_input,
			"An operator that takes its inputs in lockstep needs wanted_input().");
}

static void
check_outputs(const SluiceOperator *op)
{
	List *names = NIL;

	for (int port = 0; op->ports && op->ports[port]; port++)
	{
		const char *name = op->ports[port];
		Size letters = strcspn(name, "0123456789");
		char *stem =
			name[letters + strspn(name + letters, "0123456789")] == '\0' ? pnstrdup(name, letters) : pstrdup(name);

		/* Numbers, "reject1" and the like already name ports. */
		if (stem[0] == '\0' || strcmp(stem, "reject") == 0 || strcmp(stem, "error") == 0 || strchr(name, '.') ||
			strstr(name, "->"))
			registry_report_invalid(op, psprintf("A port cannot be called \"%s\".", name));
		if (text_position_in(name, names) >= 0)
			registry_report_invalid(op, psprintf("It has two ports called \"%s\".", name));
		names = lappend(names, pstrdup(name));
	}

	if (op->kind == SLUICE_CONSUMER)
	{
		require(op, names == NIL, "A consumer has no \"ports\".");
		return;
	}
	require(op, op->ports == NULL || names != NIL, "Its list of \"ports\" is empty.");
	require(op, op->kind != SLUICE_ITERATOR || list_length(names) <= 1, "An iterator has one port.");
	require(op, op->resolve != NULL, "An operator with an output needs resolve(), to set its columns.");
}

static void
check_option(const SluiceOperator *op, const SluiceOption *option)
{
	const char *problem = NULL;

	if ((unsigned) option->type > SLUICE_OPTION_JSON)
		problem = "has an unknown type";
	else if (option->type == SLUICE_OPTION_CHOICE && (option->choices == NULL || option->choices[0] == NULL))
		problem = "has no choices";
	else if (option->type != SLUICE_OPTION_CHOICE && option->choices)
		problem = "has choices, but its type is not SLUICE_OPTION_CHOICE";
	else if (option->required && option->default_json)
		problem = "is required, but has a default";
	if (problem)
		registry_report_invalid(op, psprintf("Option \"%s\" %s.", option->name, problem));
}

/* Raise an error unless the executor can drive the operator. */
static void
check_declaration(const SluiceOperator *op)
{
	require(op, (unsigned) op->kind <= SLUICE_ITERATOR, "Its \"kind\" is unknown.");
	require(op, !op->iterator.pack_item == !op->iterator.unpack_item, "pack_item() and unpack_item() need each other.");
	check_inputs(op);
	check_outputs(op);
	for (const SluiceOption *option = op->options; option->name; option++)
		check_option(op, option);
}

/* ---------------------------------------------------------------- handlers */

/* Return the handler of a registration, or InvalidOid if it has been dropped or renamed. */
Oid
registry_handler(const Registration *registration)
{
	Oid argument = INTERNALOID;

	/* The parser's lookup would demand a privilege on the schema, which the user need not have. */
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(registration->function),
						   PointerGetDatum(buildoidvector(&argument, 1)),
						   ObjectIdGetDatum(get_namespace_oid(registration->schema, true)));
}

static char *
function_text(HeapTuple function, AttrNumber column)
{
	bool isnull;

	return TextDatumGetCString(SysCacheGetAttr(PROCOID, function, column, &isnull));
}

/*
 * Raise an error unless the function is a handler that was compiled with our operator.h.  An index
 * support function has the same signature and would crash, so the proof is the second symbol that
 * SLUICE_OPERATOR_HANDLER() defines.
 */
static void
check_handler(const char *name, Oid handler)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(handler));
	Form_pg_proc function;
	char *library;
	char *symbol;
	int (*version)(void);

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION), errmsg("function with OID %u does not exist", handler));
	function = (Form_pg_proc) GETSTRUCT(tuple);
	if (function->prolang != ClanguageId || function->prokind != PROKIND_FUNCTION || function->proretset ||
		function->prorettype != INTERNALOID || function->pronargs != 1 ||
		function->proargtypes.values[0] != INTERNALOID)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("function %s is not an operator handler", format_procedure(handler)),
				errdetail("A handler is written in C, takes one argument of type internal, and returns internal."));
	library = function_text(tuple, Anum_pg_proc_probin);
	symbol = function_text(tuple, Anum_pg_proc_prosrc);
	ReleaseSysCache(tuple);

	/* The macro of sluice 0.1.0 gave its symbol the other name. */
	version = (int (*)(void)) load_external_function(library, psprintf("sluice_version_%s", symbol), false, NULL);
	if (version == NULL && load_external_function(library, psprintf("sluice_layout_%s", symbol), false, NULL) == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("function %s is not an operator handler", format_procedure(handler)),
				errhint("Define it with SLUICE_OPERATOR_HANDLER()."));
	if (version == NULL || version() != SLUICE_OPERATOR_VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("operator \"%s\" was compiled for another version of sluice and must be recompiled", name),
				errhint("Recompile library \"%s\" with the installed sluice/operator.h, and reconnect.", library));
}

/* Return a checked copy of a handler's operator, under the given name. */
const SluiceOperator *
registry_call_handler(const char *name, Oid handler)
{
	static const SluiceOption no_options[] = {{0}};
	SluiceOperator *op = palloc(sizeof(SluiceOperator));

	check_handler(name, handler);
	*op = *(const SluiceOperator *) DatumGetPointer(OidFunctionCall1(handler, PointerGetDatum(NULL)));
	if (op->version != SLUICE_OPERATOR_VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("operator \"%s\" has interface version %d, but sluice has version %d", name, op->version,
					   SLUICE_OPERATOR_VERSION),
				errhint("Set its \"version\" to SLUICE_OPERATOR_VERSION, and recompile it."));
	op->name = name;
	if (op->options == NULL)
		op->options = no_options;
	check_declaration(op);
	return op;
}

const SluiceOperator *
registry_load(const Registration *registration)
{
	Oid handler = registry_handler(registration);

	if (!OidIsValid(handler))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("handler %s of operator \"%s\" does not exist",
					   quote_qualified_identifier(registration->schema, registration->function), registration->name),
				errhint("Create it or its extension again, or call sluice.register_operator() with its new name."));
	return registry_call_handler(registration->name, handler);
}
