/*
 * iterations.c
 *	  The rows of sluice.iterations.
 */
#include "postgres.h"

#include "catalog/access.h"
#include "catalog/iterations.h"

void
iterations_add(Spool *spool, int64 run_id, const SavedIteration *iteration)
{
	const char *error = iteration->error;

	catalog_spool(spool, arg_int(run_id), arg_int(iteration->number), arg_int(iteration->parent),
				  arg_int(iteration->last_nested), arg_text(iteration->node), arg_jsonb(iteration->params),
				  arg_int(iteration->rows_read), arg_int(iteration->rows_written), arg_int(iteration->rows_rejected),
				  arg_int(iteration->first_reject), arg_int(iteration->last_reject),
				  arg_text(error ? unpack_sql_state(iteration->sqlerrcode) : NULL), arg_text(error),
				  arg_time(iteration->started_at), arg_time(GetCurrentTimestamp()));
}

bool
iterations_fetch_next(int64 run_id, int64 parent, const char *node, SavedIteration *iteration)
{
	SluiceBatch *rows =
		catalog_query("SELECT iteration, params, first_reject_id, last_reject_id FROM sluice.iteration_data"
					  " WHERE run_id = $1 AND parent = $2 AND node = $3 AND iteration > $4"
					  " AND error IS NULL AND rows_rejected > 0 ORDER BY iteration LIMIT 1",
					  arg_int(run_id), arg_int(parent), arg_text(node), arg_int(iteration->number));

	if (rows->nrows == 0)
		return false;
	*iteration = (SavedIteration){
		.number = DatumGetInt64(rows->values[0]),
		.params = DatumGetJsonbPCopy(rows->values[1]),
		.first_reject = DatumGetInt64(rows->values[2]),
		.last_reject = DatumGetInt64(rows->values[3]),
	};
	return true;
}
