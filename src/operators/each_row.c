/*
 * each_row.c
 *	  The iterator over the records of a flow, the rows of a query, a list of
 *	  values or a range of integers.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "core/columns.h"
#include "core/document.h"
#include "expr/query.h"
#include "operators/builtins.h"

static const SluiceOption each_row_options[] = {
	{.name = "query", .type = SLUICE_OPTION_SQL, .description = "one SELECT"},
	{.name = "values", .type = SLUICE_OPTION_JSON, .description = "an array of values"},
	{.name = "range", .type = SLUICE_OPTION_JSON, .description = "integers, as [first, last] or [first, last, step]"},
	{NULL},
};

static char *
range_query(Jsonb *range)
{
	List *given = doc_elements(range);
	int64 numbers[3] = {0, 0, 1};
	ListCell *cell;

	if (list_length(given) != 2 && list_length(given) != 3)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expected [first, last] or [first, last, step], not %s", doc_excerpt(range)));
	foreach(cell, given)
		numbers[foreach_current_index(cell)] = pg_strtoint64(doc_text(lfirst(cell)));

	if (numbers[2] == 0 || (numbers[2] > 0 ? numbers[0] > numbers[1] : numbers[0] < numbers[1]))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a step of %lld does not lead from %lld to %lld", (long long) numbers[2], (long long) numbers[0],
					   (long long) numbers[1]),
				errhint("The step is the third number, and is negative to count down."));
	return psprintf("SELECT pg_catalog.generate_series('%lld'::bigint, '%lld'::bigint, '%lld'::bigint) AS value",
					(long long) numbers[0], (long long) numbers[1], (long long) numbers[2]);
}

/* The query that gives the items, or NULL if they come another way. */
static const char *
items_query(SluiceNode *node)
{
	const SluiceValue *range = sluice_option(node, "range");

	return range->given ? range_query(range->json) : sluice_option(node, "query")->text;
}

static void
each_row_resolve(SluiceNode *node)
{
	const SluiceValue *values = sluice_option(node, "values");
	bool has_range = sluice_option(node, "range")->given;

	if (node->ninputs + sluice_option(node, "query")->given + values->given + has_range != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("exactly one of \"from\", \"query\", \"values\" and \"range\" is required"));

	if (node->ninputs > 0)
		node->outputs[0].columns = node->inputs[0].columns;
	else if (values->given)
	{
		node->current_option = "values";
		if (doc_type(values->json) != jbvArray)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("expected an array, not %s", doc_excerpt(values->json)));
		node->outputs[0].columns = columns_parse("value text");
	}
	else
	{
		node->current_option = has_range ? "range" : "query";
		node->outputs[0].columns = query_columns(items_query(node));
	}
}

static void
each_row_begin(SluiceNode *node, SluiceMode mode)
{
	const char *query = items_query(node);

	if (query != NULL)
		node->state = query_open(node, query, node->name);
}

static SluiceProgress
each_row_produce(SluiceNode *node)
{
	SluiceOrigin origin = {0};
	ListCell *cell;

	if (node->state != NULL)
		return query_produce(node);

	foreach(cell, doc_elements(sluice_option(node, "values")->json))
	{
		bool null = doc_type(lfirst(cell)) == jbvNull;
		char *text = doc_text(lfirst(cell));
		Datum value = CStringGetTextDatum(text);

		origin.record_no++;
		sluice_emit(node, 0, &value, &null, &origin);
		pfree(text);
	}
	return SLUICE_END_OF_DATA;
}

static int
each_row_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	sluice_emit_rows(node, 0, batch, 0, batch->nrows);
	return batch->nrows;
}

static void
each_row_end(SluiceNode *node, SluiceOutcome outcome)
{
	if (node->state != NULL)
		query_end(node, outcome);
}

const SluiceOperator each_row_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "each_row",
	.description = "iterates over a flow, a query, a list or a range",
	.kind = SLUICE_ITERATOR,
	.options = each_row_options,
	.optional_input = true,
	.resolve = each_row_resolve,
	.begin = each_row_begin,
	.produce = each_row_produce,
	.process = each_row_process,
	.end = each_row_end,
};
