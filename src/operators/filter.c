/*
 * filter.c
 *	  Send each record one way or the other, by a condition.
 */
#include "postgres.h"

#include "core/batch.h"
#include "expr/analyze.h"
#include "expr/evaluate.h"
#include "operators/builtins.h"
#include "operators/dispatch.h"
#include "operators/missing_columns.h"

enum
{
	PORT_OUT,
	PORT_ELSE,
};

typedef struct Filter
{
	Expr *condition;
	Evaluator *evaluator;
} Filter;

static void
filter_resolve(SluiceNode *node)
{
	Filter *filter = palloc0(sizeof(Filter));

	node->state = filter;
	node->outputs[PORT_OUT].columns = node->inputs[0].columns;
	node->outputs[PORT_ELSE].columns = node->inputs[0].columns;
	node->current_option = "where";
	filter->condition = analyze_condition(namespace_create(node->inputs, 1, 0), sluice_option(node, "where")->text);
	missing_columns_note_reads(node, (Node *) filter->condition);
}

static void
filter_begin(SluiceNode *node, SluiceMode mode)
{
	Filter *filter = node->state;

	node->current_option = "where";
	filter->evaluator = evaluator_create(node, 1, 0, filter->condition, NIL);
}

static int
filter_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	const Filter *filter = node->state;
	const EvalResult *result = evaluate_batch(filter->evaluator, batch);
	SluiceBatch judged = batch_slice(batch, 0, result->batch.nrows);

	return dispatch_records(node, input, batch, (Fates){&judged, result->errors, result->passed});
}

static void
filter_end(SluiceNode *node, SluiceOutcome outcome)
{
	if (outcome == SLUICE_OUTCOME_SUCCEEDED)
		evaluator_close(((Filter *) node->state)->evaluator);
}

static const SluiceOption filter_options[] = {
	{
		.name = "where",
		.type = SLUICE_OPTION_SQL,
		.description =
			"the condition; a record leaves by \"out\" if it is true, and by \"else\" if it is false or NULL",
		.required = true,
	},
	{0},
};

const SluiceOperator filter_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "filter",
	.description = "splits records by a condition",
	.kind = SLUICE_TRANSFORM,
	.options = filter_options,
	.ports = (const char *const[]){"out", "else", NULL},
	.passes_columns = true,
	.replayable = true,
	.resolve = filter_resolve,
	.begin = filter_begin,
	.process = filter_process,
	.end = filter_end,
};
