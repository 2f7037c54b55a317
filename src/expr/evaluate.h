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
 * The SluiceResult has a row for each step, whose origin is the main input's or, without one, the
 * first that the step has.  Its arrays belong to the evaluator and last until its next call.  Computed
 * values and errors are in the caller's memory context; a value that is just an input's column still
 * points into the input.
 */
extern Evaluator *evaluator_create(SluiceNode *node, int ninputs, int main_input, Expr *condition, List *expressions);
extern void evaluator_close(Evaluator *evaluator);
extern const SluiceResult *evaluate(Evaluator *evaluator, const EvalRow *rows, int nsteps);
extern const SluiceResult *evaluate_some(Evaluator *evaluator, const EvalRow *rows, int nsteps);
extern const SluiceResult *evaluate_batch(Evaluator *evaluator, const SluiceBatch *batch);
extern int eval_run_length(const SluiceResult *result, int first);

static inline EvalRow
eval_row(const SluiceBatch *batch, int row)
{
	return (EvalRow){sluice_row_values(batch, row), sluice_row_nulls(batch, row), &batch->origins[row]};
}

#endif /* SLUICE_EVALUATE_H */
