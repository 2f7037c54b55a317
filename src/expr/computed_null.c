/*
 * computed_null.c
 *	  Decide whether the NULL that an expression gave is an absent value.
 *
 * It is, if the expression read one: for a record without an email,
 * lower(email) says as little as the record does.  A CASE reads only the
 * conditions that it tests and the result that it takes, so that
 * "CASE WHEN erased THEN NULL ELSE email END" erases the email in any case.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"

#include "expr/computed_null.h"

struct ComputedNull
{
	Program *program;
	List *columns; /* the Vars that it may read */
	bool only_casts;

	/* For a CASE: the number of the branch that is taken, and the Vars that each reads. */
	ExprState *branch;
	List *branch_columns;
};

Expr *
expression_without_casts(Expr *expression)
{
	for (;;)
	{
		if (IsA(expression, RelabelType))
			expression = castNode(RelabelType, expression)->arg;
		else if (IsA(expression, CoerceToDomain))
			expression = castNode(CoerceToDomain, expression)->arg;
		else if (IsA(expression, CoerceViaIO))
			expression = castNode(CoerceViaIO, expression)->arg;
		else if (IsA(expression, ArrayCoerceExpr))
			expression = castNode(ArrayCoerceExpr, expression)->arg;
		else if (IsA(expression, FuncExpr) && (castNode(FuncExpr, expression)->funcformat == COERCE_EXPLICIT_CAST ||
											   castNode(FuncExpr, expression)->funcformat == COERCE_IMPLICIT_CAST))
			expression = linitial(castNode(FuncExpr, expression)->args);
		else
			return expression;
	}
}

CaseExpr *
expression_as_repeatable_case(Expr *expression)
{
	Node *inner = (Node *) expression_without_casts(expression);

	return IsA(inner, CaseExpr) && !contain_volatile_functions(inner) ? castNode(CaseExpr, inner) : NULL;
}

static List *
columns_read(Expr *expression)
{
	return pull_vars_of_level((Node *) expression, 0);
}

/* Note what the next branch of a CASE reads, and return its number to stand in for its result. */
static Expr *
add_branch(ComputedNull *computed, List *tested, Expr *result)
{
	int number = list_length(computed->branch_columns);

	computed->branch_columns = lappend(computed->branch_columns, list_concat_copy(tested, columns_read(result)));
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(number), false, true);
}

static void
add_branches(ComputedNull *computed, const CaseExpr *original)
{
	CaseExpr *choice = copyObjectImpl(original);
	List *tested = columns_read(choice->arg);
	ListCell *cell;

	foreach(cell, choice->args)
	{
		CaseWhen *when = lfirst(cell);

		tested = list_concat(tested, columns_read(when->expr));
		when->result = add_branch(computed, tested, when->result);
	}
	choice->defresult = add_branch(computed, tested, choice->defresult);
	choice->casetype = INT4OID;
	choice->casecollid = InvalidOid;
	computed->branch = program_add_value(computed->program, (Expr *) choice);
}

ComputedNull *
computed_null_create(Program *program, Expr *expression)
{
	ComputedNull *computed = palloc0(sizeof(ComputedNull));
	const CaseExpr *choice = expression_as_repeatable_case(expression);

	computed->program = program;
	computed->columns = columns_read(expression);
	computed->only_casts = IsA(expression_without_casts(expression), Var);
	if (choice != NULL)
		add_branches(computed, choice);
	return computed;
}

NullKind
null_kind_of_columns(List *columns, const EvalRow *step)
{
	NullKind kind = NULL_GIVEN;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Var *column = lfirst(cell);
		const EvalRow *row = &step[column->varno - 1];

		if (column->varattno > 0 && row->values != NULL)
			kind = null_kind_with(kind, row->values[column->varattno - 1], row->nulls[column->varattno - 1]);
	}
	return kind;
}

bool
computed_null_is_foregone(const ComputedNull *computed, const EvalRow *step)
{
	return computed->only_casts && null_kind_of_columns(computed->columns, step) != NULL_GIVEN;
}

NullKind
computed_null_kind(const ComputedNull *computed, const EvalRow *step)
{
	NullKind kind = null_kind_of_columns(computed->columns, step);
	bool isnull;
	Datum branch;

	if (kind == NULL_GIVEN || computed->branch == NULL)
		return kind;
	branch = ExecEvalExprSwitchContext(computed->branch, computed->program->context, &isnull);
	return null_kind_of_columns(list_nth(computed->branch_columns, DatumGetInt32(branch)), step);
}
