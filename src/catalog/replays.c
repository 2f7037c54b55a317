/*
 * replays.c
 *	  What a run leaves behind so that its rejects can be replayed.
 */
#include "postgres.h"

#include "access/xact.h"

#include "catalog/access.h"
#include "catalog/replays.h"
#include "core/text.h"

/* Add a source to a spool for source_data.  Its name is escaped as it is in the source's rejects. */
void
replays_add_source(Spool *spool, int64 run_id, int64 iteration, const SavedSource *source)
{
	catalog_spool(spool, arg_int(run_id), arg_int(iteration), arg_text(source->node),
				  arg_text(text_from_bytes(source->name, strlen(source->name))), arg_jsonb(source->description));
}

SavedSource *
replays_fetch_source(int64 run_id, int64 iteration, const char *node, const char *name)
{
	SluiceBatch *rows =
		catalog_query("SELECT description FROM sluice.source_data"
					  " WHERE run_id = $1 AND iteration = $4 AND name = $3 AND node = $2 AND description IS NOT NULL",
					  arg_int(run_id), arg_text(node), arg_text(name), arg_int(iteration));
	SavedSource *source;

	if (rows->nrows == 0)
		return NULL;
	source = palloc(sizeof(SavedSource));
	*source = (SavedSource){node, pstrdup(name), DatumGetJsonbP(rows->values[0])};
	return source;
}

/* Add a row to a spool for node_data, which holds three kinds of fact about a node. */
static void
add_node(Spool *spool, int64 run_id, int64 iteration, const char *node, const char *columns, const SavedTarget *target,
		 Oid described, Jsonb *description)
{
	catalog_spool(spool, arg_int(run_id), arg_int(iteration), arg_text(node), arg_text(columns),
				  arg_table(target->relid), arg_bool(target->deleted),
				  arg_int(U64FromFullTransactionId(ReadNextFullTransactionId())), arg_table(described),
				  arg_jsonb(description), {INT8OID, 0, true});
}

/* Note a producer's columns, as columns_format() gives them. */
void
replays_add_columns(Spool *spool, int64 run_id, int64 iteration, const char *node, const char *columns)
{
	add_node(spool, run_id, iteration, node, columns, &(SavedTarget){0}, InvalidOid, NULL);
}

/* Note that a node has written to a table. */
void
replays_add_target(Spool *spool, int64 run_id, const char *node, const SavedTarget *target)
{
	add_node(spool, run_id, 0, node, NULL, target, InvalidOid, NULL);
}

/* Note what a consumer has said of its table as the run ended. */
void
replays_add_description(Spool *spool, int64 run_id, const char *node, Oid table, Jsonb *description)
{
	add_node(spool, run_id, 0, node, NULL, &(SavedTarget){0}, table, description);
}

/*
 * Delete the descriptions that earlier runs made of a table, since they cannot be replayed once
 * this run has written to it.  No run should wait or fail for this, so whatever cannot be deleted
 * at once is left to the next.
 */
void
replays_forget_descriptions(int64 first_run, Oid table)
{
	if (!IsolationUsesXactSnapshot())
		catalog_query("DELETE FROM sluice.node_data WHERE ctid = ANY (ARRAY(SELECT ctid FROM sluice.node_data"
					  " WHERE described = $2 AND run_id < $1 FOR UPDATE SKIP LOCKED))",
					  arg_int(first_run), arg_table(table));
}

/* Return a table's descriptions, as Jsonb: either those of the first run, or those of its replays. */
List *
replays_fetch_descriptions(int64 first_run, Oid table, bool of_first_run)
{
	SluiceBatch *rows =
		catalog_query("SELECT description FROM sluice.node_data JOIN sluice.run_data USING (run_id)"
					  " WHERE described = $2 AND run_id >= $1 AND first_run = $1 AND (run_id = $1) = $3",
					  arg_int(first_run), arg_table(table), arg_bool(of_first_run));
	List *descriptions = NIL;

	for (int row = 0; row < rows->nrows; row++)
		descriptions = lappend(descriptions, DatumGetJsonbP(rows->values[row]));
	return descriptions;
}

char *
replays_fetch_columns(int64 run_id, int64 iteration, const char *node)
{
	SluiceBatch *rows = catalog_query(
		"SELECT columns FROM sluice.node_data WHERE run_id = $1 AND iteration = $3 AND node = $2 AND columns IS NOT NULL",
		arg_int(run_id), arg_text(node), arg_int(iteration));

	return rows->nrows > 0 ? TextDatumGetCString(rows->values[0]) : NULL;
}

void
replays_store_definition(int64 run_id, Jsonb *definition)
{
	catalog_query("UPDATE sluice.run_data SET definition = $2 WHERE run_id = $1", arg_int(run_id),
				  arg_jsonb(definition));
}

/* Return the first run that wrote newer records to a table than "first_run" did, or 0. */
int64
replays_later_writer(int64 first_run, Oid target)
{
	SluiceBatch *rows = catalog_query(
		"(SELECT run_id FROM sluice.node_data JOIN sluice.run_data USING (run_id)"
		" WHERE target = $2 AND run_id > $1 AND first_run > $1 ORDER BY run_id LIMIT 1)"
		" UNION ALL SELECT purged_run FROM sluice.node_data WHERE target = $2 AND run_id IS NULL AND purged_run > $1"
		" LIMIT 1",
		arg_int(first_run), arg_table(target));

	return rows->nrows > 0 ? DatumGetInt64(rows->values[0]) : 0;
}

/* Return a copy of "first", completed with what that run and its replays have done to a table. */
SluiceReplay *
replays_own_writes(const SluiceReplay *first, Oid target)
{
	SluiceBatch *rows = catalog_query("SELECT coalesce(max(end_xid), 0), coalesce(bool_or(deleted), false)"
									  " FROM sluice.node_data JOIN sluice.run_data USING (run_id)"
									  " WHERE target = $2 AND run_id >= $1 AND first_run = $1",
									  arg_int(first->first_run), arg_table(target));
	SluiceReplay *replay = palloc(sizeof(SluiceReplay));

	*replay = *first;
	replay->end_xid = FullTransactionIdFromU64(DatumGetInt64(rows->values[0]));
	replay->deleted = DatumGetBool(rows->values[1]);
	return replay;
}
