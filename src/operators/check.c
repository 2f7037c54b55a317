/*
 * check.c
 *	  Reject the records that break a rule.
 *
 * Rules work as CHECK constraints do: NULL passes, and they are tried in the
 * order of their names.  A rule sees only the records that passed those before it.
 */
#include "postgres.h"

#include "core/document.h"
#include "core/guard.h"
#include "core/text.h"
#include "expr/analyze.h"
#include "expr/evaluate.h"
#include "operators/builtins.h"
#include "operators/dispatch.h"
#include "operators/missing_columns.h"

typedef struct Rule
{
	const char *name;
	const char *option; /* what an error blames */
	const char *sql;
	Expr *condition;
	Evaluator *evaluator;
} Rule;

static char *
rule_sql(Jsonb *definition)
{
	List *lines = NIL;
	ListCell *cell;

	foreach(cell, doc_elements(definition))
	{
		if (doc_type(lfirst(cell)) != jbvString)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a rule must be a string or an array of lines, not %s", doc_excerpt(definition)));
		lines = lappend(lines, doc_text(lfirst(cell)));
	}
	return text_join(lines, "\n");
}

static Rule *
rule_create(SluiceNode *node, const char *name, Jsonb *definition)
{
	Rule *rule = palloc0(sizeof(Rule));
	BooleanTest *test = makeNode(BooleanTest);

	rule->name = name;
	node->current_option = rule->option = psprintf("rules.%s", name);
	rule->sql = rule_sql(definition);
	test->arg = analyze_condition(namespace_create(node->inputs, 1, 0), rule->sql);
	test->booltesttype = IS_NOT_FALSE;
	test->location = -1;
	rule->condition = (Expr *) test;
	missing_columns_note_reads(node, (Node *) test);
	return rule;
}

/* The node's state is its list of rules. */
static void
check_resolve(SluiceNode *node)
{
	Jsonb *definitions = sluice_option(node, "rules")->json;
	List *names = doc_type(definitions) == jbvObject ? doc_keys(definitions) : NIL;
	List *rules = NIL;
	ListCell *cell;

	node->current_option = "rules";
	if (names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expected an object with at least one rule, not %s", doc_excerpt(definitions)),
				errhint("Give each condition a name, as in {\"positive\": \"amount > 0\"}."));

	text_sort(names);
	foreach(cell, names)
		rules = lappend(rules, rule_create(node, lfirst(cell), doc_field(definitions, lfirst(cell))));
	node->state = rules;
	node->outputs[0].columns = node->inputs[0].columns;
}

static void
check_begin(SluiceNode *node, SluiceMode mode)
{
	ListCell *cell;

	foreach(cell, node->state)
	{
		Rule *rule = lfirst(cell);

		node->current_option = rule->option;
		rule->evaluator = evaluator_create(node, 1, 0, rule->condition, NIL);
	}
}

static SluiceError *
violation(const Rule *rule)
{
	SluiceError *error = error_make(ERRCODE_CHECK_VIOLATION, "record violates rule \"%s\"", rule->name);

	error->detail = psprintf("The condition is: %s", rule->sql);
	return error;
}

/* Try a rule on the rows that have no error yet.  "steps" is room for them all. */
static void
apply_rule(const Rule *rule, const SluiceBatch *batch, EvalRow *steps, SluiceError **errors)
{
	const EvalResult *result;
	SluiceError *broken = NULL;
	int nsteps = 0;

	for (int row = 0; row < batch->nrows; row++)
		if (errors[row] == NULL)
			steps[nsteps++] = eval_row(batch, row);
	if (nsteps == 0)
		return;

	result = evaluate(rule->evaluator, steps, nsteps);
	for (int step = 0; step < nsteps; step++)
	{
		SluiceError *error = result->errors[step];

		if (result->passed[step])
			continue;
		if (error == NULL)
			error = broken = broken ? broken : violation(rule);
		error->constraint_name = rule->name;
		errors[steps[step].origin - batch->origins] = error;
	}
}

static int
check_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	SluiceError **errors = palloc0(batch->nrows * sizeof(SluiceError *));
	EvalRow *steps = palloc(batch->nrows * sizeof(EvalRow));
	ListCell *cell;

	foreach(cell, node->state)
		apply_rule(lfirst(cell), batch, steps, errors);
	return dispatch_records(node, input, batch, (Fates){.rows = batch, .errors = errors});
}

static void
check_end(SluiceNode *node, SluiceOutcome outcome)
{
	ListCell *cell;

	if (outcome != SLUICE_OUTCOME_SUCCEEDED)
		return;
	foreach(cell, node->state)
		evaluator_close(((Rule *) lfirst(cell))->evaluator);
}

static const SluiceOption check_options[] = {
	{
		.name = "rules",
		.type = SLUICE_OPTION_JSON,
		.description = "conditions by name; a record for which one is false is rejected",
		.required = true,
	},
	{0},
};

const SluiceOperator check_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "check",
	.description = "rejects the records that break a rule",
	.kind = SLUICE_TRANSFORM,
	.options = check_options,
	.replayable = true,
	.passes_columns = true,
	.resolve = check_resolve,
	.begin = check_begin,
	.process = check_process,
	.end = check_end,
};
