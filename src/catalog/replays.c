/*
 * replays.c
 *	  What a run leaves behind so that its rejects can be replayed.
 */
#include "postgres.h"

#include "access/xact.h"

#include "catalog/access.h"
#include "catalog/replays.h"
#include "core/text.h"

/* The name is spelled as in the source's rejects. */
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

static void
add_node(Spool *spool, int64 run_id, int64 iteration, const char *node, const char *columns, const SavedTarget *target,
		 Oid described, Jsonb *description)
{
	catalog_spool(spool, arg_int(run_id), arg_int(iteration), arg_text(node), arg_text(columns),
				  arg_table(target->relid), arg_bool(target->deleted),
				  arg_int(U64FromFullTransactionId(ReadNextFullTransactionId())), arg_table(described),
				  arg_jsonb(description), {INT8OID, 0, true});
}

void
replays_add_columns(Spool *spool, int64 run_id, int64 iteration, const char *node, const char *columns)
{
	add_node(spool, run_id, iteration, node, columns, &(SavedTarget){0}, InvalidOid, NULL);
}

void
replays_add_target(Spool *spool, int64 run_id, const char *node, const SavedTarget *target)
{
	add_node(spool, run_id, 0, node, NULL, target, InvalidOid, NULL);
}

void
replays_add_description(Spool *spool, int64 run_id, const char *node, Oid table, Jsonb *description)
{
	add_node(spool, run_id, 0, node, NULL, &(SavedTarget){0}, table, description);
}

/* No run should wait or fail for this, so it leaves to the next what it cannot have at once. */
void
replays_forget_descriptions(int64 first_run, Oid table)
{
	if (!IsolationUsesXactSnapshot())
		catalog_query("DELETE FROM sluice.node_data WHERE ctid = ANY (ARRAY(SELECT ctid FROM sluice.node_data"
					  " WHERE described = $2 AND run_id < $1 FOR UPDATE SKIP LOCKED))",
					  arg_int(first_run), arg_table(table));
}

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

SluiceReplay *
replays_own_writes(const SluiceReplay *lineage, Oid target)
{
	SluiceBatch *rows = catalog_query("SELECT coalesce(max(end_xid), 0), coalesce(bool_or(deleted), false)"
									  " FROM sluice.node_data JOIN sluice.run_data USING (run_id)"
									  " WHERE target = $2 AND run_id >= $1 AND first_run = $1",
									  arg_int(lineage->first_run), arg_table(target));
	SluiceReplay *replay = palloc(sizeof(SluiceReplay));

	*replay = *lineage;
	replay->end_xid = FullTransactionIdFromU64(DatumGetInt64(rows->values[0]));
	replay->deleted = DatumGetBool(rows->values[1]);
	return replay;
}
