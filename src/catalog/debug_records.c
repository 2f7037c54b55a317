/*
 * debug_records.c
 *	  The rows of sluice.debug, and the edges that they come from.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/debug_records.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/text.h"

/* List every column of some TupleDescs for SQL.  One that has no single type that SQL can name becomes text. */
static char *
merge_layouts(List *layouts)
{
	Jsonb *types = doc_parse("{}");
	StringInfoData columns;
	ListCell *cell;

	foreach(cell, layouts)
	{
		TupleDesc layout = lfirst(cell);

		for (int column = 0; column < layout->natts; column++)
		{
			Oid oid = TupleDescAttr(layout, column)->atttypid;
			char kind = get_typtype(oid);
			const char *type =
				kind == '\0' || kind == TYPTYPE_PSEUDO
					? "text"
					: format_type_extended(oid, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
			Jsonb *known = doc_field(types, column_name(layout, column));

			if (known == NULL || strcmp(doc_text(known), type) != 0)
				types = doc_with(types, column_name(layout, column), doc_string(known ? "text" : type));
		}
	}

	initStringInfo(&columns);
	foreach(cell, doc_keys(types))
		appendStringInfo(&columns, "%s%s %s", columns.len > 0 ? ", " : "", quote_identifier(lfirst(cell)),
						 doc_text(doc_field(types, lfirst(cell))));
	return columns.data;
}

/* Store a debugged edge.  "names" has all that a user may call it, and "layouts" each TupleDesc that it has had. */
void
debug_edges_store(int64 run_id, const char *edge, List *names, List *layouts)
{
	List *strings = NIL;
	ListCell *cell;

	foreach(cell, names)
		strings = lappend(strings, doc_string(lfirst(cell)));
	catalog_query("INSERT INTO sluice.debug_edge_data (run_id, edge, names, columns) VALUES ($1, $2, $3, $4)",
				  arg_int(run_id), arg_text(edge), arg_jsonb(doc_array(strings)), arg_text(merge_layouts(layouts)));
}

/*
 * Return the DebugEdges that go by a name, or all if that is NULL, in one of the current user's
 * runs.  Without a run_id, that is the latest run that has any.
 */
List *
debug_edges_fetch(const char *name, const int64 *run_id)
{
	SluiceBatch *rows = catalog_query(
		"WITH named AS NOT MATERIALIZED ("
		" SELECT run_id, edge, columns FROM sluice.debug_edge_data JOIN sluice.run_data USING (run_id)"
		" WHERE ($1 IS NULL OR names ? $1) AND ($2 OR run_id = $3) AND pg_has_role($4::oid, owner, 'USAGE'))"
		" SELECT * FROM named WHERE run_id = (SELECT run_id FROM named ORDER BY run_id DESC LIMIT 1)"
		" ORDER BY edge COLLATE \"C\"",
		arg_text(name), arg_bool(run_id == NULL), arg_int(run_id ? *run_id : 0), arg_role(GetUserId()));
	List *edges = NIL;

	for (int row = 0; row < rows->nrows; row++)
	{
		const Datum *values = sluice_row_values(rows, row);
		DebugEdge *edge = palloc(sizeof(DebugEdge));

		*edge = (DebugEdge){DatumGetInt64(values[0]), TextDatumGetCString(values[1]), TextDatumGetCString(values[2])};
		edges = lappend(edges, edge);
	}
	return edges;
}

/* Add records to a spool for debug_data.  The batch's one column is the record, and each record_no its "seq". */
void
debug_records_add(Spool *spool, int64 run_id, const char *edge, const char *source, const SluiceBatch *records)
{
	Datum edge_name = CStringGetTextDatum(edge);
	Datum source_name = source ? CStringGetTextDatum(text_from_bytes(source, strlen(source))) : 0;

	for (int row = 0; row < records->nrows; row++)
	{
		const SluiceOrigin *origin = &records->origins[row];
		Datum values[] = {
			Int64GetDatum(run_id),		 edge_name,			  Int64GetDatum(origin->record_no), source_name,
			Int64GetDatum(origin->line), records->values[row]};
		bool nulls[] = {false, false, false, source == NULL, origin->line == 0, false};

		if (spool_columns(spool)->natts != lengthof(values))
			elog(ERROR, "table \"sluice.debug_data\" does not match the library");
		spool_add(spool, values, nulls);
	}
	if (spool_has_batch(spool))
		spool_store(spool);
}

/* Return an edge's next records in order, as rows of DebugColumns. */
SluiceBatch *
debug_records_fetch(const DebugEdge *edge, int64 after_seq, int limit)
{
	return catalog_query(
		"SELECT seq, source, line, record FROM sluice.debug_data WHERE run_id = $1 AND edge = $2 AND seq > $3 ORDER BY seq LIMIT $4",
		arg_int(edge->run_id), arg_text(edge->name), arg_int(after_seq), arg_int(limit));
}
