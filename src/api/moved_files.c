/*
 * moved_files.c
 *	  sluice.unrecorded_files() and sluice.reload_file().
 *
 * A failover to an asynchronous standby, or a restore, can lose a commit whose
 * files have already been moved away.
 */
#include "postgres.h"

#include <fnmatch.h>

#include "common/string.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "catalog/files.h"
#include "core/document.h"
#include "core/text.h"
#include "graph/params.h"
#include "io/move.h"

PG_FUNCTION_INFO_V1(sluice_unrecorded_files);
PG_FUNCTION_INFO_V1(sluice_reload_file);

/* A node that moves files, with its parameters filled in. */
typedef struct Mover
{
	const char *node;
	const SluiceValue *path;
	const SluiceValue *move_to;
} Mover;

static List *
find_movers(const StoredGraph *stored, Jsonb *given)
{
	const Graph *graph = graph_parse(stored->definition);
	Jsonb *params = params_bind(graph->params, given);
	List *movers = NIL;
	ListCell *cell;

	foreach(cell, graph->nodes)
	{
		const GraphNode *node = lfirst(cell);
		const char *current;
		const Options *options;
		Mover *mover;

		if (node->registered || graph_option_with(node, TRAIT_REMOVES) == NULL)
			continue;
		options = options_fill_in(node->options, params, false, &current);
		mover = palloc(sizeof(Mover));
		*mover = (Mover){node->name, options_get(options, "path"), options_get(options, "move_to")};
		movers = lappend(movers, mover);
	}
	if (movers == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("graph \"%s\" has no node with option \"move_to\"", stored->name));
	return movers;
}

/* The name under which the node would take a moved file again, or NULL if it takes no such file. */
static const char *
name_to_take(const Mover *mover, const char *path)
{
	const char *pattern = path_name(mover->path->pattern);
	const char *name = path_name(path);

	if (fnmatch(pattern, name, FNM_PERIOD) == 0)
		return name;
	name = move_name_without_number(name);
	return fnmatch(pattern, name, FNM_PERIOD) == 0 ? name : NULL;
}

/* Of the ListedFiles that a path in the node's folder for moved files matches. */
static List *
unrecorded_among(const char *graph, const Mover *mover, const char *path, const char *pattern)
{
	List *files = NIL;
	ListCell *cell;

	path_require_folder(pattern);
	foreach(cell, path_list(path, pattern))
		if (name_to_take(mover, ((const ListedFile *) lfirst(cell))->path) != NULL)
			files = lappend(files, lfirst(cell));
	return files_not_recorded(graph, files);
}

static char *
in_folder(const char *folder, const char *name)
{
	return psprintf("%s%s%s", folder, pg_str_endswith(folder, "/") ? "" : "/", name);
}

Datum
sluice_unrecorded_files(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const StoredGraph *graph = graphs_fetch(argument_text(fcinfo, 0, "graph"), false);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, find_movers(graph, argument_object(fcinfo, 1, "params")))
	{
		const Mover *mover = lfirst(cell);
		ListCell *listed;

		foreach(listed, unrecorded_among(graph->name, mover, in_folder(mover->move_to->text, "*"),
										 in_folder(mover->move_to->pattern, "*")))
		{
			const ListedFile *file = lfirst(listed);
			Datum values[] = {
				CStringGetTextDatum(mover->node),
				CStringGetTextDatum(text_from_bytes(file->path, strlen(file->path))),
				Int64GetDatum(file->size),
				TimestampTzGetDatum(file->modified_at),
				TimestampTzGetDatum(file->changed_at),
			};
			bool nulls[lengthof(values)] = {false};

			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		}
	}
	return (Datum) 0;
}

/* Returns the file's new path. */
static char *
put_back(const Mover *mover, const ListedFile *file)
{
	const char *name = name_to_take(mover, file->path);
	bool holds_files;
	const char *folder = path_fixed_folder(mover->path->pattern, &holds_files);

	if (!holds_files)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot tell which folder file \"%s\" came from", file->path),
				errdetail("The option \"path\" of node \"%s\" has a wildcard in place of a folder.", mover->node),
				errhint("Move the file back yourself."));
	move_now(file, folder, name);
	return in_folder(folder, name);
}

Datum
sluice_reload_file(PG_FUNCTION_ARGS)
{
	const StoredGraph *graph = graphs_fetch(argument_text(fcinfo, 0, "graph"), false);
	const char *path = argument_text(fcinfo, 1, "path");
	Jsonb *exactly = doc_with(NULL, "path", doc_string(path));
	ListCell *cell;

	PreventCommandIfReadOnly("sluice.reload_file()");
	foreach(cell, find_movers(graph, argument_object(fcinfo, 2, "params")))
	{
		const Mover *mover = lfirst(cell);
		List *files;

		if (strcmp(path, in_folder(mover->move_to->text, path_name(path))) != 0)
			continue;
		files = unrecorded_among(graph->name, mover, path, params_fill_path("${path}", exactly, true));
		if (files != NIL)
			PG_RETURN_TEXT_P(cstring_to_text(put_back(mover, linitial(files))));
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE),
			errmsg("\"%s\" is not among the unrecorded files of graph \"%s\"", path, graph->name),
			errhint("The function sluice.unrecorded_files() lists them."));
}
