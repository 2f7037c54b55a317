/*
 * error_location.c
 *	  Say which part of a graph an error is about.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "graph/error_location.h"

static void
append_place(StringInfo place, const char *kind, const char *name)
{
	if (name)
		appendStringInfo(place, "%s%s \"%s\"", place->len > 0 ? ", " : "", kind, name);
}

void
blame_error(const Blame *blame, ErrorData *error)
{
	StringInfoData place;

	/* Nothing in the graph is at fault, and clients recognize these words. */
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		return;

	initStringInfo(&place);
	if (blame->edge)
		append_place(&place, "edge", blame->edge);
	else
		append_place(&place, "node", blame->node);
	append_place(&place, "option", blame->option);
	if (place.len > 0)
		error->message = psprintf("%s: %s", place.data, error->message);
}

void
with_blame(const Blame *blame, GuardedWork work, void *arg)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		work(arg);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		blame_error(blame, error);
		ReThrowError(error);
	}
	PG_END_TRY();
}
