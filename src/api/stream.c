/*
 * stream.c
 *	  sluice.stream(), sluice.read() and sluice.read_as(): records as a result.
 *
 * The caller becomes a consumer in the graph, which fills a tuplestore.
 */
#include "postgres.h"

#include "funcapi.h"

#include "api/arguments.h"
#include "api/load.h"
#include "core/columns.h"

PG_FUNCTION_INFO_V1(sluice_stream);
PG_FUNCTION_INFO_V1(sluice_read);
PG_FUNCTION_INFO_V1(sluice_read_as);

static int
return_rows(SluiceNode *node, int input, const SluiceBatch *batch)
{
	ReturnSetInfo *result = node->state;
	TupleDesc columns = result->setDesc;
	Datum *values = palloc0(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));

	for (int row = 0; row < batch->nrows; row++)
	{
		/* A table's row type has its dropped columns too. */
		for (int column = 0, field = 0; column < columns->natts; column++)
		{
			nulls[column] = true;
			if (TupleDescAttr(columns, column)->attisdropped)
				continue;
			values[column] = sluice_row_values(batch, row)[field];
			nulls[column] = sluice_row_nulls(batch, row)[field++];
		}
		tuplestore_putvalues(result->setResult, columns, values, nulls);
	}
	return batch->nrows;
}

static const SluiceOperator caller_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "(caller)",
	.kind = SLUICE_CONSUMER,
	.process = return_rows,
};

static Datum
return_port(FunctionCallInfo fcinfo, RunRequest *request, const char *port)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	if (get_call_result_type(fcinfo, NULL, NULL) != TYPEFUNC_COMPOSITE)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("the columns of the result are not known"),
			errhint(
				"Call it in FROM with a column list, such as AS t(id int, name text), or give sluice.read_as() a table's type, such as NULL::orders."));

	/* This makes a copy: the executor frees the descriptor, and may call again. */
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	graph_tap(request->graph, port, columns_copy(result->setDesc), &caller_operator, result);
	run_execute(request);
	return 0;
}

Datum
sluice_stream(PG_FUNCTION_ARGS)
{
	RunRequest request = request_for_graph(argument_text(fcinfo, 0, "graph"));

	request.params = argument_object(fcinfo, 2, "params");
	return return_port(fcinfo, &request, argument_text_or_null(fcinfo, 1));
}

static Datum
return_file(FunctionCallInfo fcinfo, int path_position)
{
	char *path = argument_text(fcinfo, path_position, "path");
	RunRequest request = request_for_file(NULL, path, argument_object(fcinfo, path_position + 1, "options"));

	return return_port(fcinfo, &request, NULL);
}

Datum
sluice_read(PG_FUNCTION_ARGS)
{
	return return_file(fcinfo, 0);
}

Datum
sluice_read_as(PG_FUNCTION_ARGS)
{
	return return_file(fcinfo, 1);
}
