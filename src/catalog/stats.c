/*
 * stats.c
 *	  What a run has counted at its nodes and edges.
 */
#include "postgres.h"

#include "catalog/access.h"
#include "catalog/stats.h"

void
stats_store_input(int64 run_id, const char *node, const char *op, int input, const InputCounts *counts)
{
	catalog_query(
		"INSERT INTO sluice.node_stat_data (run_id, node, port, op, rows_in, rows_passed, rows_dropped, rows_rejected, elapsed)"
		" VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (run_id, node, port) DO UPDATE"
		" SET rows_in = $5, rows_passed = $6, rows_dropped = $7, rows_rejected = $8, elapsed = $9",
		arg_int(run_id), arg_text(node), arg_int(input), arg_text(op), arg_int(counts->in),
		arg_int(counts_passed(counts)), arg_int(counts->dropped), arg_int(counts->rejected),
		arg_microseconds(counts->nanoseconds / 1000));
}

void
stats_store_edge(int64 run_id, const char *edge, const char *type, const EdgeCounts *counts)
{
	catalog_query(
		"INSERT INTO sluice.edge_stat_data (run_id, edge, type, rows, spilled_bytes, columns) VALUES ($1, $2, $3, $4, $5, $6)"
		" ON CONFLICT (run_id, edge) DO UPDATE SET rows = $4, spilled_bytes = $5, columns = coalesce($6, edge_stat_data.columns)",
		arg_int(run_id), arg_text(edge), arg_text(type), arg_int(counts->rows), arg_int(counts->spilled_bytes),
		arg_text(counts->columns));
}

InputCounts *
stats_fetch_inputs(int64 run_id, const char *node, int ninputs)
{
	SluiceBatch *rows =
		catalog_query("SELECT rows_in, rows_dropped, rows_rejected, (extract(epoch FROM elapsed) * 1e9)::bigint"
					  " FROM sluice.node_stat_data WHERE run_id = $1 AND node = $2 ORDER BY port",
					  arg_int(run_id), arg_text(node));
	InputCounts *counts;

	if (rows->nrows != ninputs)
		return NULL;
	counts = palloc(ninputs * sizeof(InputCounts));
	for (int input = 0; input < ninputs; input++)
	{
		const Datum *values = sluice_row_values(rows, input);

		counts[input] = (InputCounts){
			.in = DatumGetInt64(values[0]),
			.dropped = DatumGetInt64(values[1]),
			.rejected = DatumGetInt64(values[2]),
			.nanoseconds = DatumGetInt64(values[3]),
		};
	}
	return counts;
}

EdgeCounts *
stats_fetch_edge(int64 run_id, const char *edge)
{
	SluiceBatch *rows =
		catalog_query("SELECT rows, spilled_bytes, columns FROM sluice.edge_stat_data WHERE run_id = $1 AND edge = $2",
					  arg_int(run_id), arg_text(edge));
	EdgeCounts *counts;

	if (rows->nrows == 0)
		return NULL;
	counts = palloc(sizeof(EdgeCounts));
	*counts = (EdgeCounts){
		.rows = DatumGetInt64(rows->values[0]),
		.spilled_bytes = DatumGetInt64(rows->values[1]),
		.columns = rows->nulls[2] ? NULL : TextDatumGetCString(rows->values[2]),
	};
	return counts;
}
