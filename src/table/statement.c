/*
 * statement.c
 *	  Apply rows to a table through SQL, as its mode says.
 *
 * One statement cannot touch a key twice, and keeping only a key's last row
 * would lose a good one when the last is bad.  So the rows are cut into
 * stretches at each repeated key, and where deletes begin or end.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "table/match_key.h"
#include "table/row_query.h"
#include "table/statement.h"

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
