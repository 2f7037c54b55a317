/*
 * describe.c
 *	  sluice.describe(): the columns and dialect that a file appears to have.
 *
 * This is no run, and writes nothing.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "api/arguments.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/template.h"
#include "core/text.h"
#include "graph/stand_in.h"
#include "operators/builtins.h"
#include "operators/read_file.h"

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
