/*
 * read_table.c
 *	  The operator that produces the rows of a table or view.
 *
 * It writes a SELECT and runs that, so privileges, row security, views and
 * partitions behave as in any query.  Each option is first parsed alone, which
 * proves that it cannot reach beyond its clause.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"

#include "expr/fragment.h"
#include "expr/query.h"
#include "operators/builtins.h"
#include "operators/watermark_query.h"

static const SluiceOption read_table_options[] = {
	{.name = "table", .type = SLUICE_OPTION_TABLE, .description = "the table or view to read", .required = true},
	{.name = "select",
	 .type = SLUICE_OPTION_SQL_LIST,
	 .description = "the columns to read, as a select list",
	 .default_json = "\"*\""},
	{.name = "where", .type = SLUICE_OPTION_SQL, .description = "the condition that a row must meet"},
	{.name = "order_by", .type = SLUICE_OPTION_SQL_LIST, .description = "the order of the rows"},
	WATERMARK_OPTIONS,
	{NULL},
};

static WatermarkSelect
clauses_of(SluiceNode *node)
{
	const RangeVar *table = sluice_option(node, "table")->table;

	return (WatermarkSelect){
		.select = sluice_option(node, "select")->text,
		.from = quote_qualified_identifier(table->schemaname, table->relname),
		.where = sluice_option(node, "where")->text,
		.order_by = sluice_option(node, "order_by")->text,
	};
}

/* The query grows by one clause at a time, so that an error names its option. */
static void
read_table_resolve(SluiceNode *node)
{
	WatermarkSelect all = clauses_of(node);
	WatermarkSelect checked = {.select = all.select, .from = all.from};

	node->current_option = "table";
	all.table = RangeVarGetRelid(sluice_option(node, "table")->table, AccessShareLock, false);

	node->current_option = "select";
	fragment_parse_select(all.select);
	node->outputs[0].columns = query_columns(watermark_select_sql(&checked));

	if (all.where != NULL)
	{
		node->current_option = "where";
		fragment_parse_expression(all.where);
		checked.where = all.where;
		query_columns(watermark_select_sql(&checked));
	}
	if (all.order_by != NULL)
	{
		node->current_option = "order_by";
		fragment_parse_order_by(all.order_by);
		query_columns(watermark_select_sql(&all));
	}
	watermark_query_resolve(node, &all);
}

static void
read_table_lock(SluiceNode *node)
{
	watermark_query_lock(node, read_table_resolve);
}

static void
read_table_begin(SluiceNode *node, SluiceMode mode)
{
	WatermarkSelect clauses = clauses_of(node);

	watermark_query_begin(node, watermark_select_sql(&clauses), clauses.from);
}

const SluiceOperator read_table_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "read_table",
	.description = "reads the rows of a table or view",
	.kind = SLUICE_PRODUCER,
	.options = read_table_options,
	.lock = read_table_lock,
	.resolve = read_table_resolve,
	.begin = read_table_begin,
	.produce = watermark_query_produce,
	.end = watermark_query_end,
};
