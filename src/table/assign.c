/*
 * assign.c
 *	  Put incoming values in the table's order, and cast them to its types.
 *
 * Records that already have the table's shape, as those of a plain load do,
 * are not even copied.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "core/columns.h"
#include "core/effects.h"
#include "core/text_casts.h"
#include "table/absent_values.h"
#include "table/assign.h"
#include "table/match_key.h"

typedef struct Cast
{
	int column;
	ExprState *expression; /* of the row's own value in that column */
	bool nulls_only;	   /* any other value is known to fit */
} Cast;

struct Assignment
{
	const Target *target;
	bool same_order; /* field n is column n, and there are no others */
	Cast *casts;
	int ncasts;
	bool has_effects;
	ExprContext *context;
	int *casting; /* for each row, the column that was cast last */
};

static void
report_no_cast(Form_pg_attribute column, Form_pg_attribute field)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" is of type %s but the incoming column is of type %s", NameStr(column->attname),
				   format_type_be(column->atttypid), format_type_be(field->atttypid)),
			errhint("Cast it in a \"map\" node, or give the edge \"columns\"."));
}

static void
add_cast(Assignment *assignment, int column)
{
	const Target *target = assignment->target;
	Form_pg_attribute to = target_attribute(target, column);
	Form_pg_attribute from = TupleDescAttr(target->fields, target->field_of[column]);
	CaseTestExpr *value = makeNode(CaseTestExpr);
	Cast *cast = &assignment->casts[assignment->ncasts];
	Node *expression;

	value->typeId = from->atttypid;
	value->typeMod = from->atttypmod;
	value->collation = from->attcollation;

	/* A NULL can have a domain's type unchecked, as after an outer join. */
	cast->nulls_only = from->atttypid == to->atttypid && DomainHasConstraints(to->atttypid);
	if (cast->nulls_only)
		value->typeId = getBaseTypeAndTypmod(to->atttypid, &value->typeMod);

	expression = coerce_to_target_type(NULL, (Node *) value, value->typeId, to->atttypid, to->atttypmod,
									   COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (expression == NULL)
		report_no_cast(to, from);
	assign_expr_collations(NULL, expression);
	expression = (Node *) expression_planner((Expr *) expression);

	while (IsA(expression, RelabelType))
		expression = (Node *) castNode(RelabelType, expression)->arg;
	if (IsA(expression, CaseTestExpr))
		return;

	cast->column = column;
	cast->expression = text_casts_mark(ExecInitExpr((Expr *) expression, NULL));
	assignment->has_effects |= expression_has_effects(expression);
	assignment->ncasts++;
}

Assignment *
assignment_create(const Target *target)
{
	Assignment *assignment = palloc0(sizeof(Assignment));
	int ncolumns = target->columns->natts;

	assignment->target = target;
	assignment->same_order = target->fields->natts == ncolumns;
	assignment->casts = palloc(ncolumns * sizeof(Cast));
	assignment->context = CreateStandaloneExprContext();

	for (int column = 0; column < ncolumns; column++)
	{
		if (target->field_of[column] != column)
			assignment->same_order = false;
		if (target->field_of[column] != NO_FIELD)
			add_cast(assignment, column);
	}
	return assignment;
}

static SluiceBatch
reorder(const Target *target, const SluiceBatch *batch)
{
	int ncolumns = target->columns->natts;
	SluiceBatch result = {
		.nrows = batch->nrows,
		.ncolumns = ncolumns,
		.values = palloc((Size) batch->nrows * ncolumns * sizeof(Datum)),
		.nulls = palloc((Size) batch->nrows * ncolumns * sizeof(bool)),
		.origins = batch->origins,
	};

	for (int row = 0; row < batch->nrows; row++)
		target_arrange_row(target, batch, row, &result, row);
	return result;
}

static SluiceError *
cast_row(void *arg, TableRows *rows, int row)
{
	Assignment *assignment = arg;
	ExprContext *context = assignment->context;
	Datum *values = sluice_row_values(&rows->batch, row);
	bool *nulls = sluice_row_nulls(&rows->batch, row);

	for (int i = 0; i < assignment->ncasts; i++)
	{
		const Cast *cast = &assignment->casts[i];
		int column = cast->column;

		/* Only its key matters to a delete. */
		if (rows_deletes(rows, row) && !bms_is_member(column, assignment->target->key->columns))
			nulls[column] = true;
		else if (!(cast->nulls_only && !nulls[column]) && !rows_value_is_absent(rows, row, column))
		{
			assignment->casting[row] = column;
			context->caseValue_datum = values[column];
			context->caseValue_isNull = nulls[column];
			values[column] = ExecEvalExpr(cast->expression, context, &nulls[column]);
		}
	}
	return NULL;
}

static void
cast_rows(Assignment *assignment, TableRows *rows)
{
	ResetExprContext(assignment->context);
	assignment->casting = palloc(rows->batch.nrows * sizeof(int));
	rows_change(rows, cast_row, assignment, assignment->has_effects);

	for (int row = 0; row < rows->batch.nrows; row++)
	{
		if (rows->errors[row] != NULL)
			rows->errors[row]->column_name = column_name(assignment->target->columns, assignment->casting[row]);
	}
}

TableRows *
assign_rows(Assignment *assignment, const SluiceBatch *batch, const bool *deletes, SluiceOrigin *blame)
{
	TableRows *rows = palloc0(sizeof(TableRows));

	rows->batch = assignment->same_order ? *batch : reorder(assignment->target, batch);
	rows->deletes = deletes;
	rows->errors = palloc0(batch->nrows * sizeof(SluiceError *));
	rows->blame = blame;

	absent_values_find(assignment->target, rows);
	if (assignment->ncasts > 0)
		cast_rows(assignment, rows);
	absent_values_check_keys(assignment->target, rows);
	return rows;
}
