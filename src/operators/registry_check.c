/*
 * registry_check.c
 *	  Find the mistakes in an operator's declaration.
 */
#include "postgres.h"

#include "core/text.h"
#include "operators/registry.h"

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

void
registry_check(const SluiceOperator *op)
{
	require(op, (unsigned) op->kind <= SLUICE_ITERATOR, "Its \"kind\" is unknown.");
	check_inputs(op);
	check_outputs(op);
	for (const SluiceOption *option = op->options; option->name; option++)
		check_option(op, option);
}
