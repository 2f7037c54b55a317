/*
 * cast.c
 *	  Fit records to other columns than their own.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/text.h"
#include "expr/cast.h"
#include "expr/evaluate.h"

/* Each column is evaluated by itself, so that an error can name it. */
typedef struct ColumnCast
{
	int source;
	Expr *expression; /* NULL if the value fits */
	Evaluator *evaluator;
} ColumnCast;

struct RecordCast
{
	TupleDesc to;
	ColumnCast columns[FLEXIBLE_ARRAY_MEMBER];
};

static void
match_columns(RecordCast *cast, TupleDesc from)
{
	TupleDesc to = cast->to;
	const char *missing = NULL;
	bool in_place = from->natts == to->natts;

	for (int column = 0; column < to->natts; column++)
	{
		int source = columns_find(from, column_name(to, column));

		cast->columns[column].source = source;
		if (source < 0 && missing == NULL)
			missing = column_name(to, column);
		if (source >= 0 && source != column)
			in_place = false;
	}
	if (missing == NULL)
		return;

	/* Going by position must not give a column the values of one of another name. */
	if (!in_place)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("the records have no column \"%s\"", missing),
				errdetail("Their columns are (%s).", columns_format(from)),
				errhint_nearest(missing, columns_names(from)));
	for (int column = 0; column < to->natts; column++)
		cast->columns[column].source = column;
}

static Node *
coerce(Node *value, Oid type, int32 typmod, CoercionContext context)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, typmod, context, COERCE_IMPLICIT_CAST, -1);
}

/* Make the cast of one column, as a Var of the first input. Returns NULL if the value fits as it is. */
Expr *
cast_expression(TupleDesc columns, int source, Form_pg_attribute to)
{
	Form_pg_attribute from = TupleDescAttr(columns, source);
	Node *value;

	if (from->atttypid == to->atttypid && (to->atttypmod < 0 || to->atttypmod == from->atttypmod))
		return NULL;

	/* Any cast may change the type, but only assignment the length: the other truncates. */
	value = (Node *) makeVar(1, source + 1, from->atttypid, from->atttypmod, from->attcollation, 0);
	value = coerce(value, getBaseType(to->atttypid), -1, COERCION_EXPLICIT);
	if (value)
		value = coerce(value, to->atttypid, to->atttypmod, COERCION_ASSIGNMENT);
	if (value == NULL)
		ereport(ERROR, errcode(ERRCODE_CANNOT_COERCE),
				errmsg("cannot cast column \"%s\" from %s to %s", NameStr(from->attname),
					   format_type_be(from->atttypid), format_type_be(to->atttypid)));
	assign_expr_collations(NULL, value);
	return (Expr *) value;
}

/* Returns NULL if the records fit as they are, and raises an error if they cannot be made to. */
RecordCast *
cast_create(TupleDesc from, TupleDesc to)
{
	RecordCast *cast = palloc0(offsetof(RecordCast, columns) + to->natts * sizeof(ColumnCast));
	bool needed = from->natts != to->natts;

	cast->to = to;
	match_columns(cast, from);
	for (int i = 0; i < to->natts; i++)
	{
		ColumnCast *column = &cast->columns[i];

		column->expression = cast_expression(from, column->source, TupleDescAttr(to, i));
		needed |= column->source != i || column->expression != NULL;
	}
	return needed ? cast : NULL;
}

/* Check privileges and prepare to run. The node is the one that gets the records. */
void
cast_begin(RecordCast *cast, SluiceNode *node)
{
	for (int i = 0; i < cast->to->natts; i++)
	{
		ColumnCast *column = &cast->columns[i];

		if (column->expression)
			column->evaluator = evaluator_create(node, 1, 0, NULL, list_make1(column->expression));
	}
}

static void
copy_column(const SluiceBatch *from, int source, SluiceBatch *to, int column)
{
	for (int row = 0; row < from->nrows; row++)
	{
		sluice_row_values(to, row)[column] = sluice_row_values(from, row)[source];
		sluice_row_nulls(to, row)[column] = sluice_row_nulls(from, row)[source];
	}
}

static void
evaluate_column(RecordCast *cast, int column, const EvalRow *rows, SluiceBatch *to, SluiceError **errors)
{
	const SluiceResult *result = evaluate(cast->columns[column].evaluator, rows, to->nrows);

	for (int row = 0; row < to->nrows; row++)
	{
		bool passed = result->passed[row] && !to->origins[row].gap;

		sluice_row_values(to, row)[column] = passed ? result->batch.values[row] : 0;
		sluice_row_nulls(to, row)[column] = !passed || result->batch.nulls[row];
		if (result->errors[row] && errors[row] == NULL && !to->origins[row].gap)
		{
			errors[row] = result->errors[row];
			errors[row]->column_name = column_name(cast->to, column);
		}
	}
}

/*
 * A value that cannot be cast becomes NULL, and errors[row] is the first such error of its row. Values that need
 * no cast still point into the given batch.
 */
SluiceBatch *
cast_batch(RecordCast *cast, const SluiceBatch *batch, SluiceError **errors)
{
	SluiceBatch *result = batch_create(cast->to->natts, batch->nrows);
	EvalRow *rows = palloc(batch->nrows * sizeof(EvalRow));

	result->nrows = batch->nrows;
	for (int row = 0; row < batch->nrows; row++)
	{
		rows[row] = eval_row(batch, row);
		result->origins[row] = batch->origins[row];
		errors[row] = NULL;
	}

	for (int column = 0; column < result->ncolumns; column++)
	{
		if (cast->columns[column].evaluator)
			evaluate_column(cast, column, rows, result, errors);
		else
			copy_column(batch, cast->columns[column].source, result, column);
	}
	return result;
}
