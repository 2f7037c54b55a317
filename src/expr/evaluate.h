/*
 * evaluate.h
 *	  Evaluate analyzed expressions over many records, with errors as values.
 *
 * An evaluator is "SELECT expressions WHERE condition", applied to steps; a
 * step is one row from each input.  An error costs only its own step.  All
 * steps of a call share one subtransaction, or none if nothing can raise.
 */
#ifndef SLUICE_EVALUATE_H
#define SLUICE_EVALUATE_H

#include "sluice/operator.h"

typedef struct Evaluator Evaluator;

/* One input's part in a step.  All zeros is a row of NULLs. */
typedef struct EvalRow
{
	const Datum *values;
	const bool *nulls;
	const SluiceOrigin *origin; /* NULL if unknown */
} EvalRow;

/*
 * What became of each step.  The arrays belong to the evaluator and last until
 * its next call.  Computed values and errors are in the caller's memory
 * context; a value that is just an input's column still points into the input.
 */
typedef struct EvalResult
{
	/*
	 * A row for each step, whose values are set only if it passed.  Its origin
	 * is the main input's or, without one, the first that the step has.
	 */
	SluiceBatch batch;
	bool *passed;		  /* the condition was true and nothing failed */
	SluiceError **errors; /* NULL for a step that did not fail */
	int npassed;
	int nerrors;
} EvalResult;

/*
 * Plan the expressions (Expr or TargetEntry) and the condition, either of which
 * may be missing, for steps of "ninputs" rows.  This checks privileges and may
 * run functions, so it belongs in begin().  The node gives names to sources.
 */
extern Evaluator *evaluator_create(SluiceNode *node, int ninputs, int main_input, Expr *condition, List *expressions);

/* Close its subqueries.  Call it in end() if the run succeeded, and only then. */
extern void evaluator_close(Evaluator *evaluator);

/*
 * Evaluate up to SLUICE_BATCH_ROWS steps.  Input i of step s is
 * rows[s * ninputs + i]; inputs that no expression reads may be all zeros.
 */
extern const EvalResult *evaluate(Evaluator *evaluator, const EvalRow *rows, int nsteps);

/*
 * The same, but stop once the computed values fill a batch.  The result's
 * batch.nrows tells how many steps were done: at least one.
 */
extern const EvalResult *evaluate_some(Evaluator *evaluator, const EvalRow *rows, int nsteps);

/* evaluate_some() with each row of a batch as a step, for a single input. */
extern const EvalResult *evaluate_batch(Evaluator *evaluator, const SluiceBatch *batch);

/* How many steps from "first" on have passed, or have not, without an error. */
extern int eval_run_length(const EvalResult *result, int first);

static inline EvalRow
eval_row(const SluiceBatch *batch, int row)
{
	return (EvalRow){sluice_row_values(batch, row), sluice_row_nulls(batch, row), &batch->origins[row]};
}

#endif /* SLUICE_EVALUATE_H */
