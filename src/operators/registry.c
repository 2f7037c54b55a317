/*
 * registry.c
 *	  Find operators by name.
 */
#include "postgres.h"

#include "core/text.h"
#include "operators/builtins.h"
#include "operators/registry.h"

static const SluiceOperator *const builtins[] = {
	/* producers */
	&read_file_operator,
	&read_query_operator,
	&read_remote_operator,
	&read_table_operator,

	/* transforms */
	&call_operator,
	&check_operator,
	&dedupe_operator,
	&filter_operator,
	&fuse_operator,
	&map_operator,
	&union_operator,
	&join_operator,
	&sql_operator,

	/* consumers */
	&write_file_operator,
	&write_table_operator,

	/* iterators */
	&each_file_operator,
	&each_row_operator,
	&each_table_operator,
	&wait_for_file_operator,
	&wait_for_query_operator,

	NULL,
};

List *
registry_builtins(void)
{
	List *operators = NIL;

	for (int i = 0; builtins[i]; i++)
		operators = lappend(operators, (void *) (uintptr_t) builtins[i]);
	return operators;
}

const SluiceOperator *
registry_find_builtin(const char *name)
{
	for (int i = 0; builtins[i]; i++)
		if (strcmp(builtins[i]->name, name) == 0)
			return builtins[i];
	return NULL;
}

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
