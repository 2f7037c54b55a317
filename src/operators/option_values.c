/*
 * option_values.c
 *	  What several built-in operators read from their options.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/float.h"

#include "operators/option_values.h"

double
option_seconds(SluiceNode *node, const char *name)
{
	const char *text = sluice_option(node, name)->text;
	Datum interval;
	double seconds;

	if (text == NULL)
		return get_float8_infinity();

	node->current_option = name;
	interval = DirectFunctionCall3(interval_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	seconds = DatumGetFloat8(DirectFunctionCall2(interval_part, CStringGetTextDatum("epoch"), interval));
	if (seconds < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expected a time that is not negative, not \"%s\"", text));
	node->current_option = NULL;
	return seconds;
}

char *
option_name(SluiceNode *node, const char *name)
{
	const SluiceValue *option = sluice_option(node, name);

	if (!option->given)
		return NULL;
	node->current_option = name;
	if (option->table->schemaname != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("expected one name, not \"%s\"", option->text),
				errhint("Put a name that has a dot in double quotes."));
	return option->table->relname;
}
