/*
 * defaults.c
 *	  Fill in what the table computes: defaults, identity and generated columns.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "core/guard.h"
#include "table/defaults.h"

struct Defaults
{
	const Target *target;
	MemoryContext memory;
	ExprContext *context;

	/*
	 * Each column's default, or NULL.  It is compiled when it is first needed, because a role that
	 * always supplies a column may lack the right to run its default.
	 */
	ExprState **expressions;
	Bitmapset *compiled;

	/* The columns to fill in the current rows; the generated ones come last. */
	int *wanted;
	int nwanted;
};

/* Return the expression for a column that is left out, or NULL if it is simply left NULL. */
Expr *
defaults_expression(const Target *target, int column)
{
	Form_pg_attribute attribute = target_attribute(target, column);
	Node *expression = base_table_default(target->relation, column);

	/* As in INSERT, a domain's constraints apply to the NULL of a column left out. */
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
choose_columns(Defaults *defaults, const Bitmapset *absent_columns)
{
	const Target *target = defaults->target;

	defaults->nwanted = 0;
	for (int column = 0; column < target->columns->natts; column++)
	{
		Form_pg_attribute attribute = target_attribute(target, column);

		if (!attribute->attisdropped && !attribute->attgenerated &&
			(target->field_of[column] == NO_FIELD || bms_is_member(column, absent_columns)))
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
	defaults->context = target_make_context(target);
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

/* Complete the rows.  One for which an expression fails gets the error. */
void
defaults_fill(Defaults *defaults, TableRows *rows)
{
	choose_columns(defaults, rows->absent_columns);
	if (defaults->nwanted == 0)
		return;
	ResetExprContext(defaults->context);
	rows_change(rows, fill_row, defaults, false);
}

/* ----------------------------------------------------- exhausted sequences */

/* Return the sequence whose next value is a column's default, or InvalidOid. */
static Oid
sequence_of(Relation table, int column)
{
	const FuncExpr *call = (const FuncExpr *) strip_implicit_coercions(build_column_default(table, column + 1));
	const Const *sequence;

	if (call == NULL || !IsA(call, FuncExpr) || call->funcid != F_NEXTVAL)
		return InvalidOid;
	sequence = linitial(call->args);
	return IsA(sequence, Const) && !sequence->constisnull ? DatumGetObjectId(sequence->constvalue) : InvalidOid;
}

static bool
has_outgrown(Oid sequence, Oid type)
{
	LOCAL_FCINFO(call, 1);
	int64 last;

	if (pg_class_aclcheck(sequence, GetUserId(), ACL_SELECT | ACL_USAGE) != ACLCHECK_OK)
		return false;
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){.value = ObjectIdGetDatum(sequence)};
	last = DatumGetInt64(pg_sequence_last_value(call));
	return !call->isnull && (type == INT2OID ? last != (int16) last : last != (int32) last);
}

static bool
is_out_of_range(const TableRows *rows, int row)
{
	return rows->errors[row] != NULL && rows->errors[row]->sqlerrcode == ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE;
}

/* Did a row that is out of range leave this column of the base table to its default? */
static bool
default_was_needed(const Target *target, const TableRows *rows, int base_column)
{
	int column = bms_next_member(target->supplied, -1);

	while (column >= 0 && target->base->column_of[column] != base_column)
		column = bms_next_member(target->supplied, column);
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		if (is_out_of_range(rows, row) && (column < 0 || rows_value_is_absent(rows, row, column)))
			return true;
	}
	return false;
}

/*
 * After writing rows, raise an error if any failed because a sequence has outgrown its column.
 *
 * A sequence that reaches its own limit raises an error that says so.  But an integer column is
 * often filled from a bigint sequence, as every serial was before PostgreSQL 10.  Then the cast
 * fails like that of any number that is out of range, and good records would be rejected.
 */
void
defaults_check_sequences(const Target *target, const TableRows *rows)
{
	Relation table;
	int row = 0;

	while (row < rows->batch.nrows && !is_out_of_range(rows, row))
		row++;
	if (row == rows->batch.nrows || !target_inserts(target))
		return;

	table = table_open(target->base->oid, NoLock);
	for (int column = 0; column < RelationGetNumberOfAttributes(table); column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), column);
		Oid type = attribute->attisdropped ? InvalidOid : getBaseType(attribute->atttypid);
		Oid sequence = type == INT2OID || type == INT4OID ? sequence_of(table, column) : InvalidOid;

		if (OidIsValid(sequence) && default_was_needed(target, rows, column) && has_outgrown(sequence, type))
			ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
					errmsg("sequence \"%s\" has run out of values that fit column \"%s\" of relation \"%s\"",
						   get_rel_name(sequence), NameStr(attribute->attname), RelationGetRelationName(table)),
					errhint("Change the column's type to bigint."));
	}
	table_close(table, NoLock);
}
