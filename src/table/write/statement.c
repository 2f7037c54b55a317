/*
 * statement.c
 *	  Apply rows to a table through SQL, as its mode says.
 *
 * One statement cannot touch a key twice, and keeping only a key's last row
 * would lose a good one when the last is bad.  So the rows are cut into
 * stretches at each repeated key, and where deletes begin or end.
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
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "core/columns.h"
#include "table/assign.h"
#include "table/defaults.h"
#include "table/match_key.h"
#include "table/write/statement.h"

/* MERGED row_sql.c: The text of the statements that carry out a target's mode.
 *
 * In all of them "t" is the table and "r" the incoming rows. */

#define ROW_NUMBER "r.\"" ROW_NUMBER_NAME "\""

static const char *
quoted_column(const Target *target, int column)
{
	return quote_identifier(column_name(target->columns, column));
}

/* "a, b" or, with a source, "a = source.a, b = source.b". */
static char *
column_list(const Target *target, const Bitmapset *columns, const char *source)
{
	StringInfoData list;
	int column = -1;

	initStringInfo(&list);
	while ((column = bms_next_member(columns, column)) >= 0)
	{
		appendStringInfo(&list, "%s%s", list.len > 0 ? ", " : "", quoted_column(target, column));
		if (source != NULL)
			appendStringInfo(&list, " = %s.%s", source, quoted_column(target, column));
	}
	return list.data;
}

/* The incoming values, in place of which a row that lacks one gives the default or, to an update, the old value. */
static char *
incoming_list(const Target *target, RowAction action, const Bitmapset *columns, const Bitmapset *lacking)
{
	StringInfoData list;
	int column = -1;

	initStringInfo(&list);
	while ((column = bms_next_member(columns, column)) >= 0)
	{
		const char *name = quoted_column(target, column);

		if (list.len > 0)
			appendStringInfoString(&list, ", ");
		if (action == ROW_UPDATE)
			appendStringInfo(&list, "%s = ", name);
		if (bms_is_member(column, lacking))
			appendStringInfo(&list, "CASE WHEN r.\"" ROW_LACKS_NAME "\"[%d] THEN %s ELSE r.%s END", column + 1,
							 action == ROW_UPDATE ? psprintf("t.%s", name) : psprintf("$%d", column + 1), name);
		else
			appendStringInfo(&list, "r.%s", name);
	}
	return list.data;
}

/*
 * Setting the key would take a lock that blocks foreign key checks, so that is
 * done only when there is nothing else.  An identity never changes.
 */
static Bitmapset *
columns_to_set(const Target *target, const Bitmapset *columns)
{
	Bitmapset *settable = NULL;
	int column = -1;

	while ((column = bms_next_member(columns, column)) >= 0)
	{
		if (!target_is_fixed_identity(target, column))
			settable = bms_add_member(settable, column);
	}
	return bms_is_subset(settable, target->key->columns) ? settable : bms_difference(settable, target->key->columns);
}

static void
append_part_matches(StringInfo sql, const Target *target, const KeyPart *part)
{
	const char *name = quoted_column(target, part->column);
	Form_pg_attribute attribute = target_attribute(target, part->column);
	char *stored = psprintf("t.%s", name);

	match_key_append_equality(sql, target, part, stored, psprintf("r.%s", name));

	/* A join stays here, but an array is sent to the remote server and spares a full scan. */
	if ((target->base->relkind == RELKIND_FOREIGN_TABLE || target->base->remote_tables != NIL) &&
		OidIsValid(get_array_type(attribute->atttypid)) && !type_is_array_domain(attribute->atttypid))
		appendStringInfo(sql, " AND %s = ANY (ARRAY(SELECT %s FROM " ROWS_NAME "))", stored, name);
}

static char *
keys_match(const Target *target)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < target->key->nparts; i++)
	{
		if (i > 0)
			appendStringInfoString(&sql, " AND ");
		append_part_matches(&sql, target, &target->key->parts[i]);
	}
	return sql.data;
}

static const char *
conflict_clause(const Target *target, const Bitmapset *columns, const Bitmapset *lacking)
{
	const char *key;
	const Bitmapset *set;

	if (target->key == NULL)
		return target->mode == WRITE_SKIP ? " ON CONFLICT DO NOTHING" : "";
	if (!target->key->arbitrates)
		return "";

	/*
	 * DO UPDATE could not tell a default from an incoming value.  These rows have
	 * just been found to be new, so a conflict is rare.  It fails the statement,
	 * and the writer tries fewer rows, down to some that all lack the same.
	 */
	if (target->mode == WRITE_UPSERT && !bms_is_empty(lacking))
		return "";

	key = column_list(target, target->key->columns, NULL);
	set = target->mode == WRITE_UPSERT ? columns_to_set(target, columns) : NULL;
	if (bms_is_empty(set))
		return psprintf(" ON CONFLICT (%s) DO NOTHING", key);
	return psprintf(" ON CONFLICT (%s) DO UPDATE SET %s", key, column_list(target, set, "excluded"));
}

/* Like COPY, it writes the values that it is given for an identity column. */
static char *
insert_sql(const Target *target, const Bitmapset *columns, const Bitmapset *lacking)
{
	const char *names = column_list(target, columns, NULL);

	return psprintf("INSERT INTO %s AS t %s SELECT %s FROM " ROWS_NAME " r%s", target_sql_name(target),
					bms_is_empty(columns) ? "" : psprintf("(%s) OVERRIDING SYSTEM VALUE", names),
					incoming_list(target, ROW_INSERT, columns, lacking), conflict_clause(target, columns, lacking));
}

/* Under row security, a row that the role may see but not change is not found. */
static char *
find_sql(const Target *target)
{
	bool lock = target->base->row_security && target->mode != WRITE_SKIP;

	return psprintf("SELECT " ROW_NUMBER " FROM " ROWS_NAME " r, %s t WHERE %s%s", target_sql_name(target),
					keys_match(target), lock ? " FOR NO KEY UPDATE OF t" : "");
}

static const char *
returning(const Target *target)
{
	return target->base->has_rules ? "" : " RETURNING " ROW_NUMBER;
}

char *
row_sql(const Target *target, RowAction action, const Bitmapset *columns, const Bitmapset *lacking)
{
	const Bitmapset *set;

	switch (action)
	{
		case ROW_INSERT:
			return insert_sql(target, columns, lacking);
		case ROW_UPDATE:
			set = columns_to_set(target, columns);
			if (bms_is_empty(set))
				return find_sql(target);
			return psprintf("UPDATE %s t SET %s FROM " ROWS_NAME " r WHERE %s%s", target_sql_name(target),
							incoming_list(target, ROW_UPDATE, set, lacking), keys_match(target), returning(target));
		case ROW_DELETE:
			return psprintf("DELETE FROM %s t USING " ROWS_NAME " r WHERE %s%s", target_sql_name(target),
							keys_match(target), returning(target));
		case ROW_FIND:
			return find_sql(target);
	}
	pg_unreachable();
}

/* MERGED row_query.c: A statement that takes its rows from memory.
 *
 * The rows reach it as a named tuplestore of the table's own shape, with two
 * more columns: one numbers them, and one tells which values each lacks. */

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
execute_plan(RowQuery *query, const Bitmapset *columns, const TableRows *rows, bool *chosen)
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
	missed = execute_plan(query, given, &range, unreached);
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
		return execute_plan(query, columns, rows, chosen);
	if (!query->asked)
		query->can_keep = absent_values_can_keep(query->target);
	query->asked = true;
	if (query->can_keep)
		return execute_plan(query, columns, rows, chosen);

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

/* MERGED statement.c */

struct Statement
{
	const Target *target;
	RowQuery *queries[ROW_ACTIONS];
};

/* Rows with distinct keys, on their way through the statements. */
typedef struct Stretch
{
	Statement *statement;
	const Bitmapset *columns;
	TableRows rows;
	bool *pending; /* for each row: nothing has become of it yet */
	int dropped;
} Stretch;

List *
statement_rehearse(const Target *target)
{
	List *plans = NIL;

	if (target_inserts(target))
		plans = row_query_rehearse(target, ROW_INSERT);
	if (target->mode == WRITE_UPDATE || target->mode == WRITE_UPSERT)
		plans = list_concat(plans, row_query_rehearse(target, ROW_UPDATE));
	if (target->mode == WRITE_DELETE || target->some_delete)
		plans = list_concat(plans, row_query_rehearse(target, ROW_DELETE));
	return plans;
}

Statement *
statement_create(const Target *target)
{
	Statement *statement = palloc0(sizeof(Statement));

	statement->target = target;
	for (int action = 0; action < ROW_ACTIONS; action++)
		statement->queries[action] = row_query_create(target, (RowAction) action);
	return statement;
}

static int
execute(const Stretch *stretch, RowAction action, bool *chosen)
{
	return row_query_execute(stretch->statement->queries[action], stretch->columns, &stretch->rows, chosen);
}

/* Take the rows whose keys exist from those pending, and return them. */
static bool *
take_existing(Stretch *stretch)
{
	int nrows = stretch->rows.batch.nrows;
	bool *existing = memcpy(palloc(nrows), stretch->pending, nrows);

	execute(stretch, ROW_FIND, stretch->pending);
	for (int row = 0; row < nrows; row++)
		existing[row] &= !stretch->pending[row];
	return existing;
}

static void
drop_existing(Stretch *stretch)
{
	const bool *existing = take_existing(stretch);

	for (int row = 0; row < stretch->rows.batch.nrows; row++)
		stretch->dropped += existing[row];
}

/* Update or delete the rows whose keys exist, and leave the others pending. */
static void
change_existing(Stretch *stretch, RowAction action)
{
	const BaseTable *base = stretch->statement->target->base;

	/* A rule may have no RETURNING to tell which rows it reached. */
	if (base->has_rules)
	{
		stretch->dropped += execute(stretch, action, take_existing(stretch));
		return;
	}
	execute(stretch, action, stretch->pending);

	/* A row that is there but was not reached has been swallowed, unless a policy hid it. */
	if (base->may_swallow && !(base->row_security && action == ROW_DELETE))
		drop_existing(stretch);
}

/*
 * ON CONFLICT judges the row that it would insert, even when it goes on to
 * update, so it cannot take a record that brings only some of the columns.
 */
static bool
must_update_first(const Target *target, const Bitmapset *columns)
{
	const MatchKey *key = target->key;

	return !key->arbitrates || (bms_is_subset(key->columns, columns) && !target_is_whole_row(target, columns));
}

static void
apply_stretch(Stretch *stretch, bool deletes)
{
	const Target *target = stretch->statement->target;

	if (deletes || target->mode == WRITE_UPDATE)
	{
		change_existing(stretch, deletes ? ROW_DELETE : ROW_UPDATE);
		for (int row = 0; row < stretch->rows.batch.nrows; row++)
		{
			if (stretch->pending[row])
				stretch->rows.errors[row] = match_key_missing(target, &stretch->rows.batch, row);
		}
		return;
	}

	if (target->mode == WRITE_UPSERT &&
		(!bms_is_empty(stretch->rows.lacking) || must_update_first(target, stretch->columns)))
		change_existing(stretch, ROW_UPDATE);
	else if (target->mode == WRITE_SKIP && target->key != NULL && !target->key->arbitrates)
		drop_existing(stretch);
	stretch->dropped += execute(stretch, ROW_INSERT, stretch->pending);
}

static bool
may_repeat_keys(const Target *target, const Bitmapset *columns)
{
	return target->key == NULL || !bms_is_subset(target->key->columns, columns) ||
		   (target->mode == WRITE_SKIP && target->key->arbitrates);
}

int
statement_execute(Statement *statement, const Bitmapset *columns, const TableRows *rows)
{
	const Target *target = statement->target;
	int nrows = rows->batch.nrows;
	const int *previous =
		rows->keys_differ || may_repeat_keys(target, columns) ? NULL : match_key_find_repeats(target->key, rows);
	bool *pending = palloc(nrows);
	Stretch stretch = {.statement = statement, .columns = columns};
	int end;

	for (int row = 0; row < nrows; row++)
		pending[row] = rows->errors[row] == NULL;

	for (int first = 0; first < nrows; first = end)
	{
		bool deletes = rows_deletes(rows, first);

		CHECK_FOR_INTERRUPTS();
		end = first + 1;
		while (end < nrows && rows_deletes(rows, end) == deletes && (previous == NULL || previous[end] < first))
			end++;
		stretch.rows = rows_slice(rows, first, end - first);
		stretch.pending = pending + first;
		apply_stretch(&stretch, deletes || target->mode == WRITE_DELETE);
	}
	pfree(pending);
	return stretch.dropped;
}
