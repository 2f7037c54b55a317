/*
 * read_query.c
 *	  The operator that produces the rows of a SELECT.
 */
#include "postgres.h"

#include "expr/query.h"
#include "operators/builtins.h"
#include "operators/watermark_query.h"

static const SluiceOption read_query_options[] = {
	{.name = "query", .type = SLUICE_OPTION_SQL, .description = "one SELECT", .required = true},
	WATERMARK_OPTIONS,
	{NULL},
};

static void
read_query_resolve(SluiceNode *node)
{
	const char *sql = sluice_option(node, "query")->text;

	node->current_option = "query";
	node->outputs[0].columns = query_columns(sql);
	watermark_query_resolve(node,
							&(WatermarkSelect){.select = "*", .from = psprintf("%s AS query", query_as_subquery(sql))});
}

static void
read_query_lock(SluiceNode *node)
{
	watermark_query_lock(node, read_query_resolve);
}

static void
read_query_begin(SluiceNode *node, SluiceMode mode)
{
	watermark_query_begin(node, sluice_option(node, "query")->text, node->name);
}

const SluiceOperator read_query_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "read_query",
	.description = "reads the rows of a query",
	.kind = SLUICE_PRODUCER,
	.options = read_query_options,
	.lock = read_query_lock,
	.resolve = read_query_resolve,
	.begin = read_query_begin,
	.produce = watermark_query_produce,
	.end = watermark_query_end,
};
