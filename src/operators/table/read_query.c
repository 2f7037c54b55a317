/*
 * read_query.c
 *	  The operators read_query and read_table, which produce the rows of a local SELECT.
 *
 * read_table writes a SELECT and runs that, so privileges, row security, views and partitions behave as in any query.
 *
 * With a watermark, the query gains a condition on that column.  The column and the table's primary key are also added
 * after the node's own columns, and are not emitted.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "core/columns.h"
#include "expr/analyze.h"
#include "expr/query.h"
#include "operators/registry.h"
#include "operators/watermark/watermark.h"

/* The clauses of the node's query, each already checked. */
typedef struct SelectClauses
{
	const char *select;
	const char *from;
	const char *where;	  /* or NULL */
	const char *order_by; /* or NULL */
	Oid table;			  /* if that is what "from" names */
} SelectClauses;

typedef struct WatermarkQuery
{
	SelectClauses clauses; /* with the added columns */
	const char *column;	   /* quoted */
	WatermarkType info;
	ColumnOrigin origin;
	List *repeatable; /* the positions of the columns that are the same whenever their row is read */
	WatermarkSource source;
	Watermark *watermark;
	QueryReader *reader;
	const SluiceBatch *batch;
	int64 emitted;
} WatermarkQuery;

static bool
has_watermark(SluiceNode *node)
{
	return sluice_option(node, "watermark")->text != NULL;
}

/* A fragment may end in a comment, so a line ends after each. */
static char *
select_sql(const SelectClauses *clauses)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT %s\nFROM %s", clauses->select, clauses->from);
	if (clauses->where != NULL)
		appendStringInfo(&sql, "\nWHERE %s", clauses->where);
	if (clauses->order_by != NULL)
		appendStringInfo(&sql, "\nORDER BY %s", clauses->order_by);
	return sql.data;
}

/* Return the names of the columns of a table's primary key, if the user may read them. */
static List *
primary_key(Oid table)
{
	Relation relation = relation_open(table, AccessShareLock);
	Bitmapset *key = RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_PRIMARY_KEY);
	bool readable = pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
	List *names = NIL;

	relation_close(relation, NoLock);
	for (int member = -1; (member = bms_next_member(key, member)) >= 0;)
	{
		AttrNumber column = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);

		if (!readable && pg_attribute_aclcheck(table, column, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
			return NIL;
		names = lappend(names, get_attname(table, column, false));
	}
	return names;
}

/* Will a result column be the same when its row is read again? */
static bool
is_repeatable(Query *query, AttrNumber column)
{
	TargetEntry *target = get_tle_by_resno(query->targetList, column);

	check_stack_depth();
	if (target == NULL)
		return true;
	if (IsA(target->expr, Var))
	{
		Var *var = (Var *) target->expr;
		RangeTblEntry *entry = var->varlevelsup == 0 ? rt_fetch(var->varno, query->rtable) : NULL;

		return entry == NULL || entry->rtekind != RTE_SUBQUERY || is_repeatable(entry->subquery, var->varattno);
	}
	return !contain_mutable_functions((Node *) target->expr) && !contain_window_function((Node *) target->expr);
}

/* Return the positions of one of a table's keys in a query's result, if all of it is there. */
static List *
key_in_result(Query *query, int ncolumns, Oid table)
{
	List *numbers = NIL;

	for (int column = 1; column <= ncolumns; column++)
	{
		ColumnOrigin origin = origin_of_column(query, (AttrNumber) column);

		numbers = lappend_int(numbers, origin.sole && origin.table == table ? origin.column : InvalidAttrNumber);
	}
	return source_table_key(NULL, table, numbers);
}

/* Choose the columns that tell rows apart.  Returns whether a key of the watermark's table is among them. */
static bool
choose_identity(WatermarkQuery *self, Query *query, bool key_was_added)
{
	WatermarkSource *source = &self->source;
	List *key = key_was_added ? NIL : key_in_result(query, source->column + 1, self->origin.table);

	for (int column = 0; column < source->columns->natts; column++)
	{
		bool repeatable = column != source->column && is_repeatable(query, (AttrNumber) (column + 1));
		bool follows_from_key = key != NIL && !list_member_int(key, column) &&
								origin_of_column(query, (AttrNumber) (column + 1)).table == self->origin.table;

		if (repeatable)
			self->repeatable = lappend_int(self->repeatable, column);
		if (key_was_added ? column > source->column : repeatable && !follows_from_key)
			source->identity = lappend(source->identity, pstrdup(column_name(source->columns, column)));
	}
	source->is_key = list_length(key) == 1 &&
					 origin_of_column(query, (AttrNumber) (linitial_int(key) + 1)).column == self->origin.column;
	return key_was_added || key != NIL;
}

static uint64
hash_row(void *arg, int row)
{
	const WatermarkQuery *self = arg;
	uint64 hash = 0;
	ListCell *cell;

	foreach(cell, self->repeatable)
	{
		int column = lfirst_int(cell);

		hash = watermark_hash(TupleDescAttr(self->source.columns, column)->atttypid,
							  sluice_row_values(self->batch, row)[column], sluice_row_nulls(self->batch, row)[column],
							  hash);
	}
	return hash;
}

/* The transactions behind a foreign table cannot be seen from here.  A file has none. */
static void
check_no_foreign_table(SluiceNode *node, Query *query, ColumnOrigin origin)
{
	ListCell *cell;

	if (sluice_option(node, "lookback")->text != NULL)
		return;
	foreach(cell, origin.sole ? foreign_tables_under(origin.table) : foreign_tables_in(query))
		if (!foreign_table_has_handler(lfirst_oid(cell), "file_fdw_handler"))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a watermark on foreign table \"%s\" needs a lookback", get_rel_name(lfirst_oid(cell))),
				errdetail("A row that commits late on the other server would be missed."),
				errhint(
					"Read a PostgreSQL server with read_remote, or give \"lookback\" and write with \"upsert\" or \"skip\"."));
}

/* A table, and each value of a parameter that the query names, has a watermark of its own.  The run's id does not count. */
static char *
source_name(const SluiceNode *node, Oid table, Query *query)
{
	const char *name =
		OidIsValid(table)
			? quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(table)), get_rel_name(table))
			: "query";

	return psprintf("%s%s", name, param_calls_values((Node *) query, node->declares_run_id ? NULL : "run_id"));
}

/*
 * Extend the node's query for its watermark, if it has one. observe_horizon() may have called this already,
 * before the snapshot, and then its horizon must be kept.
 */
static void
resolve_watermark(SluiceNode *node, const SelectClauses *select)
{
	const char *name = watermark_column(node);
	WatermarkQuery *self;
	WatermarkSource *source;
	List *key;
	Query *query;
	ListCell *cell;

	if (name == NULL || node->state != NULL)
		return;
	node->current_option = "watermark";
	columns_require(query_columns(psprintf("SELECT * FROM %s", select->from)), name);
	self = palloc0(sizeof(WatermarkQuery));
	source = &self->source;
	self->column = quote_identifier(name);
	self->clauses = *select;
	self->clauses.select = psprintf("%s\n, %s AS \"watermark: value\"", select->select, self->column);

	key = OidIsValid(select->table) ? primary_key(select->table) : NIL;
	foreach(cell, key)
		self->clauses.select = psprintf("%s, %s AS \"key: %d\"", self->clauses.select, quote_identifier(lfirst(cell)),
										foreach_current_index(cell) + 1);
	query = query_analyze(select_sql(&self->clauses));
	source->name = source_name(node, select->table, query);
	source->columns = query_columns(select_sql(&self->clauses));
	source->column = node->outputs[0].columns->natts;
	source->hash_row = hash_row;
	source->arg = self;
	self->origin = origin_of_column(query, (AttrNumber) (source->column + 1));
	check_no_foreign_table(node, query, self->origin);

	self->info = watermark_check_type(node, TupleDescAttr(source->columns, source->column)->atttypid);
	source->keyed = choose_identity(self, query, key != NIL);
	source->horizon = horizon_find(&self->info, self->origin, source->keyed);
	source->serial = self->info.type == INT8OID && list_length(key) == 1 && strcmp(linitial(key), name) == 0;
	node->state = self;
}

/* Look at the other sessions before the phase takes its snapshot. "resolve" is the node's own callback. */
static void
observe_horizon(SluiceNode *node, void (*resolve)(SluiceNode *node))
{
	WatermarkQuery *self;

	if (!has_watermark(node) || !node->saves_state)
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	resolve(node);
	self = node->state;
	if (self->source.horizon != NULL)
		horizon_observe(self->source.horizon);
	PopActiveSnapshot();
}

/* Start the query. "sql" is what to run if the node has no watermark. */
static void
begin_query(SluiceNode *node, const char *sql, const char *source_name)
{
	WatermarkQuery *self = node->state;
	ParamListInfo params;
	Mark bound;

	if (!has_watermark(node))
	{
		node->state = query_open(node, sql, source_name);
		return;
	}
	if (node->saves_state && (self->source.horizon == NULL || !horizon_suffices(self->source.horizon)))
		self->source.open = activity_open_transactions();
	if (OidIsValid(self->origin.table))
		self->source.table = source_table_read(NULL, self->origin.table, self->origin.column);
	self->watermark = watermark_begin(node, &self->source);
	bound = watermark_bound(self->watermark);
	params = makeParamList(bound.set ? 1 : 0);
	if (bound.set)
	{
		const char *condition = psprintf("%s OPERATOR(pg_catalog.>=) $1", self->column);

		params->params[0] =
			(ParamExternData){.value = bound.value, .pflags = PARAM_FLAG_CONST, .ptype = self->info.type};
		if (!self->source.serial)
			condition = psprintf("%s OR %s IS NULL", condition, self->column);
		if (self->info.type != INT8OID)
			condition = psprintf("%s OR %s OPERATOR(pg_catalog.=) '-infinity'::%s", condition, self->column,
								 format_type_be(self->info.type));
		self->clauses.where =
			self->clauses.where ? psprintf("(%s\n) AND (%s)", self->clauses.where, condition) : condition;
	}
	self->reader = query_open_with(node, select_sql(&self->clauses), params, self->source.columns, source_name);
}

static SluiceProgress
produce_rows(SluiceNode *node)
{
	WatermarkQuery *self = node->state;
	const SluiceBatch *batch;
	bool more;

	if (!has_watermark(node))
		return query_produce(node);
	batch = self->batch = query_fetch(self->reader, &more);
	for (int row = 0; row < batch->nrows; row++)
		if (watermark_admits(self->watermark, row, sluice_row_values(batch, row), sluice_row_nulls(batch, row)))
			sluice_emit(node, 0, sluice_row_values(batch, row), sluice_row_nulls(batch, row),
						&(SluiceOrigin){.source = batch->origins[row].source, .record_no = ++self->emitted});
	watermark_end_batch(self->watermark);
	if (more)
		return SLUICE_MORE;
	watermark_save(self->watermark);
	return SLUICE_END_OF_DATA;
}

static void
end_query(SluiceNode *node, SluiceOutcome outcome)
{
	if (!has_watermark(node))
		query_end(node, outcome);
	else
		query_close(((WatermarkQuery *) node->state)->reader, outcome);
}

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
	resolve_watermark(node, &(SelectClauses){.select = "*", .from = psprintf("%s AS query", query_as_subquery(sql))});
}

static void
read_query_lock(SluiceNode *node)
{
	observe_horizon(node, read_query_resolve);
}

static void
read_query_begin(SluiceNode *node, SluiceMode mode)
{
	begin_query(node, sluice_option(node, "query")->text, node->name);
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
	.produce = produce_rows,
	.end = end_query,
};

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

static SelectClauses
clauses_of(SluiceNode *node)
{
	const RangeVar *table = sluice_option(node, "table")->table;

	return (SelectClauses){
		.select = sluice_option(node, "select")->text,
		.from = quote_qualified_identifier(table->schemaname, table->relname),
		.where = sluice_option(node, "where")->text,
		.order_by = sluice_option(node, "order_by")->text,
	};
}

/*
 * Each option is first parsed alone, which proves that it cannot reach beyond its clause. The query grows by one
 * clause at a time, so that an error names its option.
 */
static void
read_table_resolve(SluiceNode *node)
{
	SelectClauses all = clauses_of(node);
	SelectClauses checked = {.select = all.select, .from = all.from};

	node->current_option = "table";
	all.table = RangeVarGetRelid(sluice_option(node, "table")->table, AccessShareLock, false);

	node->current_option = "select";
	fragment_parse_select(all.select);
	node->outputs[0].columns = query_columns(select_sql(&checked));

	if (all.where != NULL)
	{
		node->current_option = "where";
		fragment_parse_expression(all.where);
		checked.where = all.where;
		query_columns(select_sql(&checked));
	}
	if (all.order_by != NULL)
	{
		node->current_option = "order_by";
		fragment_parse_order_by(all.order_by);
		query_columns(select_sql(&all));
	}
	resolve_watermark(node, &all);
}

static void
read_table_lock(SluiceNode *node)
{
	observe_horizon(node, read_table_resolve);
}

static void
read_table_begin(SluiceNode *node, SluiceMode mode)
{
	SelectClauses clauses = clauses_of(node);

	begin_query(node, select_sql(&clauses), clauses.from);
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
	.produce = produce_rows,
	.end = end_query,
};
