/*
 * error_location.c
 *	  Say which part of a graph an error is about.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "graph/error_location.h"

static void
append_part(StringInfo prefix, const char *kind, const char *name)
{
	if (name)
		appendStringInfo(prefix, "%s%s \"%s\"", prefix->len > 0 ? ", " : "", kind, name);
}

/* Put the location in front of the error's message. */
void
error_add_location(const ErrorLocation *location, ErrorData *error)
{
	StringInfoData prefix;

	/* A cancel is no fault of the graph, and clients recognize its exact message. */
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		return;

	initStringInfo(&prefix);
	if (location->edge)
		append_part(&prefix, "edge", location->edge);
	else
		append_part(&prefix, "node", location->node);
	append_part(&prefix, "option", location->option);
	if (prefix.len > 0)
		error->message = psprintf("%s: %s", prefix.data, error->message);
}

/* Do the work, which keeps *location up to date, and add that to any error that it raises. */
void
with_error_location(const ErrorLocation *location, GuardedWork work, void *arg)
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
		error_add_location(location, error);
		ReThrowError(error);
	}
	PG_END_TRY();
}
