/*
 * defaults.c
 *	  Fill in what the table computes: defaults, identity and generated columns.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/typcache.h"

#include "core/text_casts.h"
#include "table/defaults.h"

struct Defaults
{
	const Target *target;
	MemoryContext memory;
	ExprContext *context;

	/*
	 * For each column, or NULL if it is simply left NULL.  Compiled at first
	 * need: a role that always supplies a column may lack the right to run its
	 * default.
	 */
	ExprState **expressions;
	Bitmapset *compiled;

	/* The columns to fill in the rows at hand; the generated ones come last. */
	int *wanted;
	int nwanted;
};

Expr *
defaults_expression(const Target *target, int column)
{
	Form_pg_attribute attribute = target_attribute(target, column);
	Node *expression = base_table_default(target->relation, column);

	/* As in INSERT, a domain has its say about the NULL of a column left out. */
	if (expression == NULL && DomainHasConstraints(attribute->atttypid))
		expression = coerce_to_target_type(NULL, (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid), UNKNOWNOID,
										   attribute->atttypid, attribute->atttypmod, COERCION_ASSIGNMENT,
										   COERCE_IMPLICIT_CAST, -1);
	return (Expr *) expression;
}

static void
want_column(Defaults *defaults, int column)
{
	if (!bms_is_member(column, defaults->compiled))
	{
		MemoryContext caller = MemoryContextSwitchTo(defaults->memory);

		defaults->expressions[column] =
			text_casts_mark(ExecInitExpr(expression_planner(defaults_expression(defaults->target, column)), NULL));
		defaults->compiled = bms_add_member(defaults->compiled, column);
		MemoryContextSwitchTo(caller);
	}
	if (defaults->expressions[column] != NULL)
		defaults->wanted[defaults->nwanted++] = column;
}

static void
choose_columns(Defaults *defaults, const Bitmapset *lacking)
{
	const Target *target = defaults->target;

	defaults->nwanted = 0;
	for (int column = 0; column < target->columns->natts; column++)
	{
		Form_pg_attribute attribute = target_attribute(target, column);

		if (!attribute->attisdropped && !attribute->attgenerated &&
			(target->field_of[column] == NO_FIELD || bms_is_member(column, lacking)))
			want_column(defaults, column);
	}

	/* Each partition generates its own. */
	if (target->relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		return;
	for (int column = 0; column < target->columns->natts; column++)
	{
		if (target_attribute(target, column)->attgenerated)
			want_column(defaults, column);
	}
}

Defaults *
defaults_create(const Target *target)
{
	Defaults *defaults = palloc0(sizeof(Defaults));

	defaults->target = target;
	defaults->memory = CurrentMemoryContext;
	defaults->context = CreateStandaloneExprContext();
	defaults->context->ecxt_scantuple = target_make_slot(target);
	defaults->expressions = palloc0(target->columns->natts * sizeof(ExprState *));
	defaults->wanted = palloc(target->columns->natts * sizeof(int));
	return defaults;
}

static SluiceError *
fill_row(void *arg, TableRows *rows, int row)
{
	Defaults *defaults = arg;
	Datum *values = sluice_row_values(&rows->batch, row);
	bool *nulls = sluice_row_nulls(&rows->batch, row);

	rows_point_slot(defaults->context->ecxt_scantuple, &rows->batch, row);
	for (int i = 0; i < defaults->nwanted; i++)
	{
		int column = defaults->wanted[i];

		if (defaults->target->field_of[column] == NO_FIELD || rows_value_is_absent(rows, row, column) ||
			(nulls[column] && target_attribute(defaults->target, column)->attgenerated))
			values[column] = ExecEvalExpr(defaults->expressions[column], defaults->context, &nulls[column]);
	}
	return NULL;
}

void
defaults_fill(Defaults *defaults, TableRows *rows)
{
	choose_columns(defaults, rows->lacking);
	if (defaults->nwanted == 0)
		return;
	ResetExprContext(defaults->context);
	rows_change(rows, fill_row, defaults, false);
}
