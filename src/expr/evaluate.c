/*
 * evaluate.c
 *	  Evaluate analyzed expressions over many records, with errors as values.
 *
 * Outputs that are just an input's columns never reach the executor: they are
 * copied, as Datums, in runs of neighbours.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "core/batch.h"
#include "core/guard.h"
#include "expr/evaluate.h"
#include "expr/program.h"

/* Neighbouring outputs that are neighbouring columns of one input. */
typedef struct CopiedRun
{
	int input;
	int from;
	int to;
	int count;
} CopiedRun;

typedef struct ComputedColumn
{
	ExprState *state;
	ComputedNull *when_null;
	const char *name; /* NULL for a bare Expr */
	int to;
	int16 type_length;
	bool type_by_value;
} ComputedColumn;

struct Evaluator
{
	int ninputs;
	int main_input;
	Program *program;
	ExprState *condition; /* NULL if every step passes */
	CopiedRun *copied;
	int ncopied;
	ComputedColumn *computed;
	int ncomputed;
	EvalRow *batch_rows; /* for evaluate_batch() */

	/* The call under way. */
	const EvalRow *rows;
	Size room;				 /* bytes left for computed values */
	int furthest;			 /* the highest step begun */
	const char **working_on; /* for each step, the output last begun */
	EvalResult result;
};

/* --------------------------------------------------------------- creating */

static void
add_copied(Evaluator *evaluator, const Var *column, int to)
{
	CopiedRun next = {.input = column->varno - 1, .from = column->varattno - 1, .to = to, .count = 1};

	if (evaluator->ncopied > 0)
	{
		CopiedRun *last = &evaluator->copied[evaluator->ncopied - 1];

		if (last->input == next.input && last->from + last->count == next.from && last->to + last->count == next.to)
		{
			last->count++;
			return;
		}
	}
	evaluator->copied[evaluator->ncopied++] = next;
}

static void
add_output(Evaluator *evaluator, Expr *expression, int to)
{
	const char *name = NULL;
	ComputedColumn *column;

	if (IsA(expression, TargetEntry))
	{
		name = castNode(TargetEntry, expression)->resname;
		expression = castNode(TargetEntry, expression)->expr;
	}
	if (IsA(expression, Var) && castNode(Var, expression)->varattno > 0)
	{
		add_copied(evaluator, castNode(Var, expression), to);
		return;
	}

	column = &evaluator->computed[evaluator->ncomputed++];
	*column = (ComputedColumn){.state = program_add_value(evaluator->program, expression), .name = name, .to = to};
	column->when_null = computed_null_create(evaluator->program, expression);
	get_typlenbyval(exprType((Node *) expression), &column->type_length, &column->type_by_value);
}

Evaluator *
evaluator_create(SluiceNode *node, int ninputs, int main_input, Expr *condition, List *expressions)
{
	Evaluator *evaluator = palloc0(sizeof(Evaluator));
	int ncolumns = list_length(expressions);

	CHECK_FOR_INTERRUPTS();
	evaluator->ninputs = ninputs;
	evaluator->main_input = main_input;
	evaluator->program = program_create(node);
	evaluator->copied = palloc(ncolumns * sizeof(CopiedRun));
	evaluator->computed = palloc(ncolumns * sizeof(ComputedColumn));
	if (condition != NULL)
		evaluator->condition = program_add_condition(evaluator->program, condition);
	for (int column = 0; column < ncolumns; column++)
		add_output(evaluator, list_nth(expressions, column), column);
	program_finish(evaluator->program);

	if (ninputs == 1)
		evaluator->batch_rows = palloc(SLUICE_BATCH_ROWS * sizeof(EvalRow));
	evaluator->working_on = palloc(SLUICE_BATCH_ROWS * sizeof(char *));
	evaluator->result.batch = *batch_create(ncolumns, SLUICE_BATCH_ROWS);
	evaluator->result.passed = palloc(SLUICE_BATCH_ROWS * sizeof(bool));
	evaluator->result.errors = palloc(SLUICE_BATCH_ROWS * sizeof(SluiceError *));
	return evaluator;
}

void
evaluator_close(Evaluator *evaluator)
{
	program_close(evaluator->program);
}

/* --------------------------------------------------------------- one step */

static SluiceOrigin
step_origin(const Evaluator *evaluator, const EvalRow *step)
{
	const SluiceOrigin *origin = step[evaluator->main_input].origin;

	for (int input = 0; origin == NULL && input < evaluator->ninputs; input++)
		origin = step[input].origin;
	return origin != NULL ? *origin : (SluiceOrigin){0};
}

static void
copy_columns(const Evaluator *evaluator, const EvalRow *step, Datum *values, bool *nulls)
{
	for (int i = 0; i < evaluator->ncopied; i++)
	{
		const CopiedRun run = evaluator->copied[i];
		const EvalRow row = step[run.input];

		if (row.values == NULL)
		{
			memset(values + run.to, 0, run.count * sizeof(Datum));
			memset(nulls + run.to, true, run.count * sizeof(bool));
		}
		else if (run.count == 1) /* not worth two calls */
		{
			values[run.to] = row.values[run.from];
			nulls[run.to] = row.nulls[run.from];
		}
		else
		{
			memcpy(values + run.to, row.values + run.from, run.count * sizeof(Datum));
			memcpy(nulls + run.to, row.nulls + run.from, run.count * sizeof(bool));
		}
	}
}

/* A flat copy, in the current memory context, of a value that is not by value. */
static Datum
keep_value(Evaluator *evaluator, Datum value, int16 type_length)
{
	Size size;

	if (type_length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)))
	{
		value = PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(value)));
		size = VARSIZE_ANY(DatumGetPointer(value));
	}
	else
	{
		size = datumGetSize(value, false, type_length);
		value = PointerGetDatum(memcpy(palloc(size), DatumGetPointer(value), size));
	}
	evaluator->room -= Min(size, evaluator->room);
	return value;
}

/* The part of a step that needs the executor.  It may run more than once. */
static void
compute_step(void *arg, int step)
{
	Evaluator *evaluator = arg;
	Program *program = evaluator->program;
	EvalResult *result = &evaluator->result;
	const EvalRow *inputs = evaluator->rows + (Size) step * evaluator->ninputs;
	Datum *values = sluice_row_values(&result->batch, step);
	bool *nulls = sluice_row_nulls(&result->batch, step);

	if (step > evaluator->furthest)
	{
		if (evaluator->room == 0)
			return;
		evaluator->furthest = step;
	}

	program->node->current_origin = result->batch.origins[step];
	evaluator->working_on[step] = NULL;
	program_load(program, inputs);
	result->passed[step] = ExecQual(evaluator->condition, program->context);
	if (!result->passed[step])
		return;

	for (int i = 0; i < evaluator->ncomputed; i++)
	{
		const ComputedColumn *column = &evaluator->computed[i];
		Datum value = 0;

		evaluator->working_on[step] = column->name;
		nulls[column->to] = computed_null_is_foregone(column->when_null, inputs);
		if (likely(!nulls[column->to]))
			value = ExecEvalExprSwitchContext(column->state, program->context, &nulls[column->to]);
		if (nulls[column->to])
			value = null_datum(computed_null_kind(column->when_null, inputs));
		else if (!column->type_by_value)
			value = keep_value(evaluator, value, column->type_length);
		values[column->to] = value;
	}
}

/* ------------------------------------------------------------- many steps */

/* Returns how many steps there was room for. */
static int
compute_steps(Evaluator *evaluator, int nsteps)
{
	Program *program = evaluator->program;
	SluiceOrigin blamed = program->node->current_origin;

	evaluator->furthest = -1;
	if (program->can_raise)
		guard_rows(compute_step, evaluator, nsteps, program->writes, evaluator->result.errors);
	else
	{
		for (int step = 0; step < nsteps; step++)
			compute_step(evaluator, step);
	}
	program->node->current_origin = blamed;
	return evaluator->furthest + 1;
}

static const EvalResult *
evaluate_within(Evaluator *evaluator, const EvalRow *rows, int nsteps, Size room)
{
	EvalResult *result = &evaluator->result;

	Assert(nsteps <= SLUICE_BATCH_ROWS);
	CHECK_FOR_INTERRUPTS();
	evaluator->rows = rows;
	evaluator->room = room;
	memset(result->passed, true, nsteps * sizeof(bool));
	memset(result->errors, 0, nsteps * sizeof(SluiceError *));
	for (int step = 0; step < nsteps; step++)
		result->batch.origins[step] = step_origin(evaluator, rows + (Size) step * evaluator->ninputs);
	if (evaluator->condition != NULL || evaluator->ncomputed > 0)
		nsteps = compute_steps(evaluator, nsteps);

	result->batch.nrows = nsteps;
	result->npassed = 0;
	result->nerrors = 0;
	for (int step = 0; step < nsteps; step++)
	{
		SluiceError *error = result->errors[step];

		if (error != NULL)
		{
			if (evaluator->working_on[step] != NULL)
				error->column_name = evaluator->working_on[step];
			result->passed[step] = false;
			result->nerrors++;
		}
		else if (result->passed[step])
		{
			copy_columns(evaluator, rows + (Size) step * evaluator->ninputs, sluice_row_values(&result->batch, step),
						 sluice_row_nulls(&result->batch, step));
			result->npassed++;
		}
	}
	return result;
}

const EvalResult *
evaluate(Evaluator *evaluator, const EvalRow *rows, int nsteps)
{
	return evaluate_within(evaluator, rows, nsteps, SIZE_MAX);
}

const EvalResult *
evaluate_some(Evaluator *evaluator, const EvalRow *rows, int nsteps)
{
	return evaluate_within(evaluator, rows, nsteps, SLUICE_BATCH_BYTES);
}

const EvalResult *
evaluate_batch(Evaluator *evaluator, const SluiceBatch *batch)
{
	Assert(evaluator->ninputs == 1);
	for (int row = 0; row < batch->nrows; row++)
		evaluator->batch_rows[row] = eval_row(batch, row);
	return evaluate_some(evaluator, evaluator->batch_rows, batch->nrows);
}

int
eval_run_length(const EvalResult *result, int first)
{
	int end = first;

	while (end < result->batch.nrows && result->errors[end] == NULL && result->passed[end] == result->passed[first])
		end++;
	return end - first;
}
