/*
 * assign.c
 *	  Put incoming values in the table's order, and cast them to its types.
 *
 * Records that already have the table's shape, as those of a plain load do,
 * are not even copied.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/guard.h"
#include "table/assign.h"
#include "table/match_key.h"

/* MERGED absent_values.c: Find the values that rows lack, and the statements that can write such rows.
 *
 * A column that all rows of a statement lack is left out of it.  For one that
 * only some lack, the statement chooses row by row between the incoming value
 * and the default or the old one; see row_sql.c.  So the number of statements
 * does not depend on which columns each record has. */

static void
check_unsure_null(const Target *target, const TableRows *rows, int row, int column)
{
	bool updates =
		(target->mode == WRITE_UPSERT || target->mode == WRITE_UPDATE) && !bms_is_member(column, target->key->columns);

	if (rows_deletes(rows, row) ||
		!(updates || (target_inserts(target) && base_table_default(target->relation, column) != NULL)))
		return;
	*rows->blame = rows->batch.origins[row];
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot tell whether column \"%s\" is NULL or absent", column_name(target->columns, column)),
		updates
			? errdetail(
				  "A query or function gave NULL for records that lack a value. NULL would replace the row's value, and an absent value would keep it.")
			: errdetail(
				  "A query or function gave NULL for records that lack a value. An absent value would take the column's default."),
		errhint(
			"Compute the column in a \"map\" node, give it a value with coalesce(), or set the reader's option \"absent_as_null\"."));
}

void
absent_values_find(const Target *target, TableRows *rows)
{
	const SluiceBatch *batch = &rows->batch;
	const bool *end = sluice_row_nulls(batch, batch->nrows);
	bool *lacked = palloc0(batch->ncolumns * sizeof(bool));
	bool *harmless = palloc0(batch->ncolumns * sizeof(bool));
	Bitmapset *lacking = NULL;

	/* Rows without a NULL are passed over at the speed of memchr(). */
	for (const bool *next = batch->nulls; (next = memchr(next, true, end - next)) != NULL;)
	{
		int row = (int) ((next - batch->nulls) / batch->ncolumns);
		const Datum *values = sluice_row_values(batch, row);
		const bool *nulls = sluice_row_nulls(batch, row);

		for (int column = (int) (next - nulls); column < batch->ncolumns; column++)
		{
			NullKind kind = null_kind(values[column], nulls[column]);

			lacked[column] |= kind == NULL_ABSENT;
			if (unlikely(kind == NULL_UNSURE) && !harmless[column])
			{
				check_unsure_null(target, rows, row, column);
				harmless[column] = !rows_deletes(rows, row);
			}
		}
		next = nulls + batch->ncolumns;
	}
	for (int column = 0; column < batch->ncolumns; column++)
	{
		if (lacked[column])
			lacking = bms_add_member(lacking, column);
	}
	rows->lacking = lacking;
}

void
absent_values_check_keys(const Target *target, TableRows *rows)
{
	const Bitmapset *parts = target->key != NULL ? bms_intersect(target->key->columns, rows->lacking) : NULL;
	int column = -1;

	while ((column = bms_next_member(parts, column)) >= 0)
	{
		const char *name = column_name(target->columns, column);

		if (!match_key_needs(target, column))
			continue;
		for (int row = 0; row < rows->batch.nrows; row++)
		{
			if (rows->errors[row] != NULL || !rows_value_is_absent(rows, row, column))
				continue;
			rows->errors[row] = error_make(ERRCODE_NOT_NULL_VIOLATION, "record lacks key column \"%s\"", name);
			rows->errors[row]->column_name = name;
		}
	}
}

bool
absent_values_agree(const TableRows *rows, int row, int other, const Bitmapset *columns)
{
	int column = -1;

	while ((column = bms_next_member(columns, column)) >= 0)
	{
		if (rows_value_is_absent(rows, row, column) != rows_value_is_absent(rows, other, column))
			return false;
	}
	return true;
}

/*
 * The columns in which a row must be like the others of its statement.  A key
 * is matched before any default is known.  Where the table derives it, an upsert
 * is left to ON CONFLICT, which cannot tell one incoming row from another.
 */
static const Bitmapset *
columns_to_agree(const Target *target, const TableRows *rows, int row)
{
	const Bitmapset *key = target->key != NULL ? target->key->columns : NULL;
	int column = -1;

	while (target->mode == WRITE_UPSERT && (column = bms_next_member(key, column)) >= 0)
	{
		if (!bms_is_member(column, target->supplied) || rows_value_is_absent(rows, row, column))
			return rows->lacking;
	}
	return key;
}

TableRows
absent_values_take_rows(const Target *target, const TableRows *rows, int first, Bitmapset **columns)
{
	const Bitmapset *agreeing = columns_to_agree(target, rows, first);
	int end = bms_is_empty(rows->lacking) ? rows->batch.nrows : first + 1;
	Bitmapset *partial = NULL;
	int column = -1;
	TableRows taken;

	while (end < rows->batch.nrows && (rows->errors[end] != NULL || absent_values_agree(rows, first, end, agreeing)))
		end++;

	*columns = bms_copy(target->supplied);
	while ((column = bms_next_member(rows->lacking, column)) >= 0)
	{
		bool some_lack = false;
		bool some_have = false;

		for (int row = first; row < end && !(some_lack && some_have); row++)
		{
			if (rows->errors[row] == NULL && !rows_deletes(rows, row))
				*(rows_value_is_absent(rows, row, column) ? &some_lack : &some_have) = true;
		}
		if (some_lack && some_have)
			partial = bms_add_member(partial, column);
		else if (some_lack)
			*columns = bms_del_member(*columns, column);
	}
	taken = rows_slice(rows, first, end - first);
	taken.lacking = partial;
	return taken;
}

/* A trigger on UPDATE OF a column fires whenever that is set, and a foreign table may have one out of sight. */
static bool
sees_which_columns_are_set(Oid table)
{
	Relation relation = table_open(table, NoLock);
	bool result = relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE;

	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
		result |= relation->trigdesc->triggers[i].tgnattr > 0;
	table_close(relation, NoLock);
	return result;
}

bool
absent_values_can_keep(const Target *target)
{
	Oid table = RelationGetRelid(target->relation);
	bool reads_all = pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
	int column = -1;
	ListCell *cell;

	while (!reads_all && (column = bms_next_member(target->supplied, column)) >= 0)
	{
		if (pg_attribute_aclcheck(table, (AttrNumber) (column + 1), GetUserId(), ACL_SELECT) != ACLCHECK_OK)
			return false;
	}
	foreach(cell, find_all_inheritors(target->base->oid, AccessShareLock, NULL))
	{
		if (sees_which_columns_are_set(lfirst_oid(cell)))
			return false;
	}
	return true;
}

/* MERGED assign.c */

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
