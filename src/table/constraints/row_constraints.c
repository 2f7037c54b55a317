/*
 * row_constraints.c
 *	  Test complete rows against a table's NOT NULL, CHECK and partition constraints.
 *
 * This makes the tests of ExecConstraints(), in its order.  The messages are copies of its own,
 * because it can only raise them, and catching each would cost a subtransaction for every bad row.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/partcache.h"

#include "compat.h"
#include "core/columns.h"
#include "core/guard.h"
#include "table/constraints/row_constraints.h"

typedef struct NotNullCheck
{
	int column;
	SluiceError *violation;
} NotNullCheck;

typedef struct RowCheck
{
	ExprState *condition;
	SluiceError *violation;
} RowCheck;

struct Constraints
{
	NotNullCheck *not_nulls;
	int nnot_nulls;
	RowCheck *checks;
	int nchecks;
	ExprContext *context;
};

static void
add_not_null(Constraints *constraints, const Target *target, int column)
{
	NotNullCheck *not_null = &constraints->not_nulls[constraints->nnot_nulls++];
	const char *name = column_name(target->columns, column);

	not_null->column = column;
	not_null->violation = error_make(ERRCODE_NOT_NULL_VIOLATION,
									 "null value in column \"%s\" of relation \"%s\" violates not-null constraint",
									 name, RelationGetRelationName(target->relation));
	not_null->violation->column_name = name;
}

static SluiceError *
check_violation(Relation relation, const char *name)
{
	SluiceError *error =
		error_make(ERRCODE_CHECK_VIOLATION, "new row for relation \"%s\" violates check constraint \"%s\"",
				   RelationGetRelationName(relation), name);

	error->constraint_name = pstrdup(name);
	return error;
}

/* Make the error for a row that lies outside a partition. */
SluiceError *
constraints_bounds_violation(Relation partition)
{
	return error_make(ERRCODE_CHECK_VIOLATION, "new row for relation \"%s\" violates partition constraint",
					  RelationGetRelationName(partition));
}

static void
add_check(Constraints *constraints, Expr *condition, SluiceError *violation)
{
	constraints->checks[constraints->nchecks++] =
		(RowCheck){text_casts_mark(ExecInitExpr(expression_planner(condition), NULL)), violation};
}

/* Does a condition depend on the supplied columns and nothing else? */
static bool
follows_from_supplied(const Target *target, Node *condition)
{
	Bitmapset *used = NULL;
	int member = -1;

	pull_varattnos(condition, 1, &used);
	while ((member = bms_next_member(used, member)) >= 0)
	{
		int column = member + FirstLowInvalidHeapAttributeNumber - 1;

		if (column < 0 || !bms_is_member(column, target->supplied))
			return false;
	}
	return !contain_volatile_functions(condition);
}

/* With "only_supplied", take just the constraints that can be tested before defaults are filled in. */
Constraints *
constraints_create(const Target *target, bool only_supplied)
{
	Constraints *constraints = palloc0(sizeof(Constraints));
	Relation relation = target->relation;
	TupleDesc descriptor = CreateTupleDescCopyConstr(RelationGetDescr(relation));
	int ndefined = descriptor->constr == NULL ? 0 : descriptor->constr->num_check;

	constraints->not_nulls = palloc(descriptor->natts * sizeof(NotNullCheck));
	for (int column = 0; column < descriptor->natts; column++)
	{
		if (TupleDescAttr(descriptor, column)->attnotnull &&
			(!only_supplied || bms_is_member(column, target->supplied)))
			add_not_null(constraints, target, column);
	}

	constraints->checks = palloc((ndefined + 1) * sizeof(RowCheck));
	for (int i = 0; i < ndefined; i++)
	{
		const ConstrCheck *definition = &descriptor->constr->check[i];
		Node *condition = stringToNode(definition->ccbin);

		if (check_is_enforced(definition) && (!only_supplied || follows_from_supplied(target, condition)))
			add_check(constraints, (Expr *) condition, check_violation(relation, definition->ccname));
	}
	if (relation->rd_rel->relispartition && !target->routed && !only_supplied)
		add_check(constraints, make_ands_explicit(RelationGetPartitionQual(relation)),
				  constraints_bounds_violation(relation));

	if (constraints->nchecks > 0)
		constraints->context = target_make_context(target);
	return constraints;
}

static void
validate_not_null(const NotNullCheck *not_null, TableRows *rows)
{
	const bool *null = rows->batch.nulls + not_null->column;
	int nrows = rows->batch.nrows;
	int stride = rows->batch.ncolumns;

	for (int row = 0; row < nrows; row++, null += stride)
	{
		if (unlikely(*null) && rows->errors[row] == NULL)
			rows->errors[row] = not_null->violation;
	}
}

static SluiceError *
check_row(void *arg, TableRows *rows, int row)
{
	Constraints *constraints = arg;

	ResetExprContext(constraints->context);
	rows_point_slot(constraints->context->ecxt_scantuple, &rows->batch, row);
	for (int i = 0; i < constraints->nchecks; i++)
	{
		if (!ExecCheck(constraints->checks[i].condition, constraints->context))
			return constraints->checks[i].violation;
	}
	return NULL;
}

/* Give an error to each row that breaks a constraint.  Rows that break the same one share their error. */
void
constraints_validate(Constraints *constraints, TableRows *rows)
{
	for (int i = 0; i < constraints->nnot_nulls; i++)
		validate_not_null(&constraints->not_nulls[i], rows);
	if (constraints->nchecks > 0)
		rows_guard(rows, check_row, constraints, false);
}
