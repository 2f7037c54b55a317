/*
 * files.c
 *	  The files that the nodes of stored graphs have dealt with.
 *
 * A table that grows within one run has no statistics.  So every index begins
 * with a column that is nearly unique, which leaves the planner no bad choice.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/files.h"
#include "catalog/graphs.h"
#include "core/text.h"
#include "storage/storage.h"

static const char *const status_names[] = {
	[FILE_LOADED] = "loaded", [FILE_DUPLICATE] = "duplicate", [FILE_FAILED] = "failed"};

static CatalogArg
arg_fingerprint(const Fingerprint *fingerprint)
{
	return (CatalogArg){UUIDOID, PointerGetDatum(fingerprint), false};
}

/* A node's history, for a query whose first arguments are HISTORY_ARGS(). */
#define OF_HISTORY "graph = $1 AND node = $2 AND state_id IN ($3, $4)"
#define HISTORY_ARGS(node)                                                                                             \
	arg_text((node)->graph), arg_text((node)->name), arg_int((node)->increments.state_id),                             \
		arg_int((node)->increments.inherits_state ? FIRST_STATE : NO_STATE)

static CatalogArg
arg_array(Datum *elements, int count, Oid type)
{
	int16 length;
	bool by_value;
	char align;

	get_typlenbyvalalign(type, &length, &by_value, &align);
	return (CatalogArg){get_array_type(type),
						PointerGetDatum(construct_array(elements, count, type, length, by_value, align)), false};
}

/* A name that is not valid in the database's encoding is stored with escapes. */
static CatalogArg
arg_path(const char *path)
{
	return arg_text(text_from_bytes(path, strlen(path)));
}

/* ------------------------------------------------------------------ history */

FileStatus *
files_recall(const SluiceNode *node, const List *files)
{
	int count = list_length(files);
	FileStatus *statuses = palloc0(sizeof(FileStatus) * count);
	Fingerprint *versions = palloc(sizeof(Fingerprint) * count);
	Datum *elements = palloc(sizeof(Datum) * count);
	const SluiceBatch *rows;

	for (int i = 0; i < count; i++)
	{
		versions[i] = fingerprint_version(list_nth(files, i), node->graph, node->name);
		elements[i] = PointerGetDatum(&versions[i]);
	}
	rows = catalog_query(
		"SELECT position, status = 'failed'"
		" FROM unnest($5) WITH ORDINALITY AS listed (version, position) JOIN sluice.file_data USING (version) WHERE " OF_HISTORY,
		HISTORY_ARGS(node), arg_array(elements, count, UUIDOID));
	for (int row = 0; row < rows->nrows; row++)
	{
		const Datum *values = sluice_row_values(rows, row);

		statuses[DatumGetInt64(values[0]) - 1] = DatumGetBool(values[1]) ? FILE_FAILED : FILE_LOADED;
	}
	return statuses;
}

char *
files_find_content(const SluiceNode *node, const Fingerprint *content)
{
	SluiceBatch *rows = catalog_query(
		"SELECT path FROM sluice.file_data WHERE content = $5 AND status = 'loaded' AND " OF_HISTORY " LIMIT 1",
		HISTORY_ARGS(node), arg_fingerprint(content));

	return rows->nrows > 0 ? TextDatumGetCString(rows->values[0]) : NULL;
}

bool
files_loaded_other_since(const SluiceNode *node, const Fingerprint *content)
{
	SluiceBatch *rows = catalog_query(
		"SELECT 1 FROM sluice.file_data WHERE content <> $5 AND status = 'loaded' AND " OF_HISTORY
		" AND run_id >= (SELECT max(run_id) FROM sluice.file_data WHERE content = $5 AND status = 'loaded' AND " OF_HISTORY
		") LIMIT 1",
		HISTORY_ARGS(node), arg_fingerprint(content));

	return rows->nrows > 0;
}

/* A file that was renamed and has grown has several rows.  All that 0.1.0 recorded count as latest, and go by their runs. */
#define SELECT_EARLIER(condition)                                                                                      \
	"SELECT path, size, modified_at, content, inode, EXISTS (SELECT FROM sluice.move_data m"                           \
	" WHERE (m.modified_at, m.size, m.path, m.graph) = (f.modified_at, f.size, f.path, f.graph))"                      \
	" FROM sluice.file_data f WHERE " condition " AND latest AND status <> 'failed' AND " OF_HISTORY                   \
	" ORDER BY state_id DESC, CASE WHEN inode IS NOT NULL THEN size END DESC, run_id DESC LIMIT 1"

static EarlierFile *
earlier_file(const SluiceBatch *rows)
{
	EarlierFile *file;

	if (rows->nrows == 0)
		return NULL;
	file = palloc(sizeof(EarlierFile));
	*file = (EarlierFile){
		.path = TextDatumGetCString(rows->values[0]),
		.size = DatumGetInt64(rows->values[1]),
		.modified_at = DatumGetTimestampTz(rows->values[2]),
		.content = *DatumGetUUIDP(rows->values[3]),
		.file_id = rows->nulls[4] ? NULL : TextDatumGetCString(rows->values[4]),
		.moves = DatumGetBool(rows->values[5]),
	};
	return file;
}

EarlierFile *
files_find_path(const SluiceNode *node, const char *path)
{
	return earlier_file(catalog_query(SELECT_EARLIER("path = $5"), HISTORY_ARGS(node), arg_text(path)));
}

EarlierFile *
files_find_id(const SluiceNode *node, const char *file_id)
{
	return earlier_file(catalog_query(SELECT_EARLIER("inode = $5"), HISTORY_ARGS(node), arg_text(file_id)));
}

/*
 * A path has a row for each content that it has had, and one for unknown
 * content, which a failure takes until the path is dealt with.  A file that is
 * a duplicate of itself was only touched, and keeps the run that loaded it.
 */
void
files_record(const SluiceNode *node, const ListedFile *file, const Fingerprint *content, const char *file_id,
			 FileStatus status, const char *error)
{
	static const Fingerprint unknown = {{0}};
	Fingerprint version = fingerprint_version(file, node->graph, node->name);

	catalog_query(
		"WITH mended AS (DELETE FROM sluice.file_data WHERE path = $3 AND graph = $1 AND node = $2 AND state_id = $12 AND content = $11 AND $4 <> $11),"
		" superseded AS (UPDATE sluice.file_data SET latest = false"
		" WHERE path = $3 AND latest AND graph = $1 AND node = $2 AND state_id = $12 AND content NOT IN ($4, $11) AND $9 <> 'failed')"
		" INSERT INTO sluice.file_data AS f (graph, node, path, content, version, size, modified_at, run_id, status, error, state_id, inode)"
		" VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $12, $13)"
		" ON CONFLICT (path, content, graph, node, state_id) DO UPDATE SET version = $5, size = $6, modified_at = $7, error = $10, inode = $13, latest = true,"
		" run_id = CASE $9 WHEN 'duplicate' THEN f.run_id ELSE $8 END, status = CASE $9 WHEN 'duplicate' THEN f.status ELSE $9 END",
		arg_text(node->graph), arg_text(node->name), arg_path(file->path),
		arg_fingerprint(content ? content : &unknown), arg_fingerprint(&version), arg_int(file->size),
		arg_time(file->modified_at), arg_int(node->run_id), arg_text(status_names[status]), arg_text(error),
		arg_fingerprint(&unknown), arg_int(node->increments.state_id), arg_text(file_id));
}

void
files_forget(const char *graph, int64 state_id)
{
	catalog_query("DELETE FROM sluice.file_data WHERE graph = $1 AND state_id = $2", arg_text(graph),
				  arg_int(state_id));
}

bool
files_were_loaded(const char *graph, int64 state_id)
{
	SluiceBatch *rows =
		catalog_query("SELECT 1 FROM sluice.file_data WHERE graph = $1 AND state_id = $2 AND status = 'loaded' LIMIT 1",
					  arg_text(graph), arg_int(state_id));

	return rows->nrows > 0;
}

/* -------------------------------------------------------------------- moves */

void
files_record_move(const SluiceNode *node, const ListedFile *file)
{
	catalog_query(
		"INSERT INTO sluice.move_data (modified_at, size, path, graph, state_id, run_id) VALUES ($1, $2, $3, $4, $5, $6)"
		" ON CONFLICT (modified_at, size, path, graph) DO UPDATE SET state_id = $5, run_id = $6",
		arg_time(file->modified_at), arg_int(file->size), arg_path(file->path), arg_text(node->graph),
		arg_int(node->increments.state_id), arg_int(node->run_id));
}

bool
files_were_moved(const char *graph, int64 state_id, bool ever)
{
	SluiceBatch *rows = catalog_query(
		"SELECT 1 FROM sluice.move_data WHERE graph = $1 AND state_id = $2"
		" AND ($3 OR run_id >= (SELECT max(run_id) FROM sluice.baseline_data WHERE graph = $1 AND state_id = $2)) LIMIT 1",
		arg_text(graph), arg_int(state_id), arg_bool(ever));

	return rows->nrows > 0;
}

/*
 * A move keeps a file's size and time.  The moves of all graphs count, since
 * several may share a folder.  Those of 0.1.0 show only in the history.
 */
List *
files_not_recorded(const char *graph, const List *files)
{
	int count = list_length(files);
	Datum *times = palloc(sizeof(Datum) * count);
	Datum *sizes = palloc(sizeof(Datum) * count);
	Datum *names = palloc(sizeof(Datum) * count);
	Datum *unnumbered = palloc(sizeof(Datum) * count);
	const SluiceBatch *rows;
	List *lacking = NIL;

	for (int i = 0; i < count; i++)
	{
		const ListedFile *file = list_nth(files, i);

		times[i] = TimestampTzGetDatum(file->modified_at);
		sizes[i] = Int64GetDatum(file->size);
		names[i] = arg_path(path_name(file->path)).value;
		unnumbered[i] = arg_path(path_name_without_number(file->path)).value;
	}
	rows = catalog_query(
		"WITH listed (modified_at, size, name, unnumbered, position) AS (SELECT * FROM unnest($2, $3, $4, $5) WITH ORDINALITY),"
		" recorded AS (SELECT modified_at, size, path FROM sluice.move_data"
		" UNION ALL SELECT modified_at, size, path FROM sluice.file_data WHERE graph = $1 AND inode IS NULL AND status <> 'failed')"
		" SELECT position FROM listed EXCEPT SELECT position FROM listed, unnest(ARRAY[name, unnumbered]) original, recorded r"
		" WHERE (r.modified_at, r.size, split_part(r.path, '/', -1)) = (listed.modified_at, listed.size, original) ORDER BY 1",
		arg_text(graph), arg_array(times, count, TIMESTAMPTZOID), arg_array(sizes, count, INT8OID),
		arg_array(names, count, TEXTOID), arg_array(unnumbered, count, TEXTOID));
	for (int row = 0; row < rows->nrows; row++)
		lacking = lappend(lacking, list_nth(files, (int) DatumGetInt64(rows->values[row]) - 1));
	return lacking;
}
