/*
 * row_query.c
 *	  A statement that takes its rows from memory.
 *
 * The rows reach it as a named tuplestore of the table's own shape, with two
 * more columns: one numbers them, and one tells which values each lacks.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_node.h"
#include "tcop/tcopprot.h"
#include "utils/array.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "table/absent_values.h"
#include "table/defaults.h"
#include "table/match_key.h"
#include "table/row_query.h"

struct RowQuery
{
	const Target *target;
	RowAction action;
	TupleDesc shape;
	MemoryContext memory;
	MemoryContextCallback on_release;

	/* The latest plan.  Its columns seldom change but from one file to the next. */
	SPIPlanPtr plan;
	Bitmapset *columns;
	Bitmapset *lacking;

	/* What absent_values_can_keep() said, if it has been asked. */
	bool asked;
	bool can_keep;

	/* A plan made for a small table scans it all, so it is made again as the table may grow. */
	uint64 executions;
	uint64 plan_expires;
};

static TupleDesc
numbered_shape(const Target *target)
{
	int ncolumns = target->columns->natts;
	TupleDesc shape = CreateTemplateTupleDesc(ncolumns + 2);

	for (int column = 1; column <= ncolumns; column++)
		TupleDescCopyEntry(shape, (AttrNumber) column, target->columns, (AttrNumber) column);
	TupleDescInitEntry(shape, (AttrNumber) (ncolumns + 1), ROW_NUMBER_NAME, INT4OID, -1, 0);
	TupleDescInitEntry(shape, (AttrNumber) (ncolumns + 2), ROW_LACKS_NAME, BOOLARRAYOID, -1, 1);
	return shape;
}

static EphemeralNamedRelation
make_named_rows(const Target *target, TupleDesc shape)
{
	EphemeralNamedRelation named = palloc0(sizeof(EphemeralNamedRelationData));

	named->md.name = pstrdup(ROWS_NAME);
	named->md.tupdesc = shape;
	named->md.enrtype = ENR_NAMED_TUPLESTORE;

	/* Told of a whole batch, the planner would scan a middling table once for each. */
	named->md.enrtuples = target->key != NULL && target->key->indexed ? 1 : SLUICE_BATCH_ROWS;
	named->reldata = tuplestore_begin_heap(false, false, work_mem);
	return named;
}

List *
row_query_rehearse(const Target *target, RowAction action)
{
	const char *sql = row_sql(target, action, target->supplied, NULL);
	EphemeralNamedRelation named = make_named_rows(target, numbered_shape(target));
	QueryEnvironment *environment = create_queryEnv();
	List *queries;
	List *plans;
	ListCell *cell;

	register_ENR(environment, named);
	queries = pg_analyze_and_rewrite_fixedparams(linitial(pg_parse_query(sql)), sql, NULL, 0, environment);
	plans = pg_plan_queries(queries, sql, 0, NULL);

	foreach(cell, plans)
	{
		PlannedStmt *plan = lfirst(cell);
		QueryDesc *query;

		if (plan->commandType == CMD_UTILITY)
			continue;
		query = CreateQueryDesc(plan, sql, GetActiveSnapshot(), InvalidSnapshot, None_Receiver, NULL, environment, 0);
		ExecutorStart(query, EXEC_FLAG_EXPLAIN_ONLY);
		ExecutorEnd(query);
		FreeQueryDesc(query);
	}
	tuplestore_end(named->reldata);
	return plans;
}

static void
forget_plan(void *arg)
{
	RowQuery *query = arg;

	if (query->plan != NULL)
		SPI_freeplan(query->plan);
	query->plan = NULL;
}

RowQuery *
row_query_create(const Target *target, RowAction action)
{
	RowQuery *query = palloc0(sizeof(RowQuery));

	query->target = target;
	query->action = action;
	query->shape = numbered_shape(target);
	query->memory = CurrentMemoryContext;
	query->on_release = (MemoryContextCallback){.func = forget_plan, .arg = query};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &query->on_release);
	return query;
}

/* The default goes in as the rewriter would put it, since as text it could need privileges that INSERT does not. */
static Node *
default_for_parameter(ParseState *pstate, ParamRef *parameter)
{
	const RowQuery *query = pstate->p_ref_hook_state;
	Form_pg_attribute attribute = target_attribute(query->target, parameter->number - 1);
	Expr *value = defaults_expression(query->target, parameter->number - 1);

	return value != NULL ? (Node *) value
						 : (Node *) makeNullConst(attribute->atttypid, attribute->atttypmod, attribute->attcollation);
}

static void
set_up_parser(ParseState *pstate, void *query)
{
	pstate->p_paramref_hook = default_for_parameter;
	pstate->p_ref_hook_state = query;
}

static void
prepare(RowQuery *query, const Bitmapset *columns, const Bitmapset *lacking)
{
	SPIPlanPtr plan =
		SPI_prepare_params(row_sql(query->target, query->action, columns, lacking), set_up_parser, query, 0);
	MemoryContext caller;

	if (plan == NULL)
		elog(ERROR, "SPI_prepare failed: %s", SPI_result_code_string(SPI_result));
	forget_plan(query);

	caller = MemoryContextSwitchTo(query->memory);
	bms_free(query->columns);
	query->columns = bms_copy(columns);
	bms_free(query->lacking);
	query->lacking = bms_copy(lacking);
	MemoryContextSwitchTo(caller);

	SPI_keepplan(plan);
	query->plan = plan;
	query->plan_expires = query->action == ROW_INSERT ? PG_UINT64_MAX : 2 * query->executions;
}

static void
store_rows(EphemeralNamedRelation named, const TableRows *rows, const bool *chosen)
{
	int ncolumns = rows->batch.ncolumns;
	Datum *values = palloc0((ncolumns + 2) * sizeof(Datum));
	bool *nulls = palloc0((ncolumns + 2) * sizeof(bool));
	ArrayType *lacks = bms_is_empty(rows->lacking)
						   ? NULL
						   : construct_array(values, ncolumns, BOOLOID, sizeof(bool), true, TYPALIGN_CHAR);

	values[ncolumns + 1] = PointerGetDatum(lacks);
	nulls[ncolumns + 1] = lacks == NULL;
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		if (!chosen[row])
			continue;
		memcpy(values, sluice_row_values(&rows->batch, row), ncolumns * sizeof(Datum));
		memcpy(nulls, sluice_row_nulls(&rows->batch, row), ncolumns * sizeof(bool));
		values[ncolumns] = Int32GetDatum(row);
		for (int column = 0; lacks != NULL && column < ncolumns; column++)
			((bool *) ARR_DATA_PTR(lacks))[column] = rows_value_is_absent(rows, row, column);
		tuplestore_putvalues(named->reldata, named->md.tupdesc, values, nulls);
	}
}

static int
execute(RowQuery *query, const Bitmapset *columns, const TableRows *rows, bool *chosen)
{
	EphemeralNamedRelation named;
	uint64 count;
	int status;

	if (memchr(chosen, true, rows->batch.nrows) == NULL)
		return 0;

	SPI_connect();
	named = make_named_rows(query->target, query->shape);
	store_rows(named, rows, chosen);
	count = tuplestore_tuple_count(named->reldata);
	SPI_register_relation(named);

	if (++query->executions >= query->plan_expires || !bms_equal(columns, query->columns) ||
		!bms_equal(rows->lacking, query->lacking))
		prepare(query, columns, rows->lacking);
	status = SPI_execute_plan(query->plan, NULL, NULL, false, 0);
	if (status < 0)
		elog(ERROR, "SPI_execute_plan failed: %s", SPI_result_code_string(status));

	for (uint64 i = 0; SPI_tuptable != NULL && i < SPI_tuptable->numvals; i++)
	{
		bool is_null;

		chosen[DatumGetInt32(SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &is_null))] = false;
	}

	/* A rule, or a key that is not unique, may touch more rows than were given. */
	count -= Min(SPI_processed, count);
	tuplestore_end(named->reldata);
	SPI_finish();
	return (int) count;
}

/* Update the rows that lack the same columns as "first", and take them from those that are left. */
static int
update_alike(RowQuery *query, const Bitmapset *columns, const TableRows *rows, int first, bool *left, bool *chosen)
{
	/* Looking further would take quadratic time where few rows are alike. */
	TableRows range = rows_slice(rows, first, Min(rows->batch.nrows - first, SLUICE_BATCH_ROWS));
	Bitmapset *given = bms_copy(columns);
	bool alike[SLUICE_BATCH_ROWS];
	bool unreached[SLUICE_BATCH_ROWS];
	int column = -1;
	int missed;

	while ((column = bms_next_member(rows->lacking, column)) >= 0)
	{
		if (rows_value_is_absent(rows, first, column))
			given = bms_del_member(given, column);
	}
	for (int row = 0; row < range.batch.nrows; row++)
		alike[row] = unreached[row] = left[first + row] && absent_values_agree(&range, 0, row, rows->lacking);
	range.lacking = NULL;
	missed = execute(query, given, &range, unreached);
	for (int row = 0; row < range.batch.nrows; row++)
	{
		if (!alike[row])
			continue;
		left[first + row] = false;
		chosen[first + row] = unreached[row];
	}
	bms_free(given);
	return missed;
}

int
row_query_execute(RowQuery *query, const Bitmapset *columns, const TableRows *rows, bool *chosen)
{
	int nrows = rows->batch.nrows;
	int missed = 0;
	bool *left;

	if (query->action != ROW_UPDATE || bms_is_empty(rows->lacking))
		return execute(query, columns, rows, chosen);
	if (!query->asked)
		query->can_keep = absent_values_can_keep(query->target);
	query->asked = true;
	if (query->can_keep)
		return execute(query, columns, rows, chosen);

	/* The rows have distinct keys, so each set of columns can have a statement in any order. */
	left = memcpy(palloc(nrows), chosen, nrows);
	for (int row = 0; row < nrows; row++)
	{
		if (left[row])
			missed += update_alike(query, columns, rows, row, left, chosen);
	}
	pfree(left);
	return missed;
}
