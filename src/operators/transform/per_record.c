/*
 * per_record.c
 *	  The transforms that deal with each record by itself: filter, map, check and union.
 *
 * Each works out, for a whole batch, which records fail and what the others become, and leaves
 * emitting and rejecting them to dispatch_records().
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/guard.h"
#include "core/text.h"
#include "expr/analyze.h"
#include "expr/cast.h"
#include "expr/evaluate.h"
#include "operators/operator_support.h"
#include "operators/registry.h"

/*
 * Emit or reject the first records of a batch, and return how many, as process() does.  "rows" has
 * what is emitted for each of them, unless it has an error.  A row goes to port 1 if "passed" is given
 * and false for it.  Neighbours that go to one port go together, so a whole batch needs no copy.
 */
static int
dispatch_records(SluiceNode *node, int input, const SluiceBatch *records, const SluiceBatch *rows,
				 SluiceError *const *errors, const bool *passed)
{
	int nrows = rows->nrows;
	int end;

	for (int first = 0; first < nrows; first = end)
	{
		end = first + 1;
		if (errors[first] != NULL)
		{
			sluice_reject(node, input, records, first, errors[first]);
			continue;
		}
		while (end < nrows && errors[end] == NULL && (passed == NULL || passed[end] == passed[first]))
			end++;
		sluice_emit_rows(node, passed == NULL || passed[first] ? 0 : 1, rows, first, end - first);
	}
	return nrows;
}

/* ------------------------------------------------------------------ filter */

static void
filter_resolve(SluiceNode *node)
{
	node->outputs[0].columns = node->outputs[1].columns = node->inputs[0].columns;
	node->current_option = "where";
	node->state = sluice_evaluator(node, 0, sluice_option(node, "where")->text, NULL, NULL);
}

static int
filter_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	const SluiceResult *result = sluice_evaluate(node, node->state, batch);
	SluiceBatch evaluated = batch_slice(batch, 0, result->batch.nrows);

	return dispatch_records(node, input, batch, &evaluated, result->errors, result->passed);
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
	.process = filter_process,
};

/* --------------------------------------------------------------------- map */

static void
map_resolve(SluiceNode *node)
{
	node->current_option = "select";
	node->state = sluice_evaluator(node, 0, NULL, sluice_option(node, "select")->text, &node->outputs[0].columns);
}

static int
map_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	const SluiceResult *result = sluice_evaluate(node, node->state, batch);

	return dispatch_records(node, input, batch, &result->batch, result->errors, NULL);
}

static const SluiceOption map_options[] = {
	{
		.name = "select",
		.type = SLUICE_OPTION_SQL_LIST,
		.description = "the output columns, as a select list",
		.required = true,
	},
	{0},
};

const SluiceOperator map_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "map",
	.description = "computes new columns from each record",
	.kind = SLUICE_TRANSFORM,
	.options = map_options,
	.replayable = true,
	.resolve = map_resolve,
	.process = map_process,
};

/* ------------------------------------------------------------------- check */

/*
 * Rules work as CHECK constraints do: NULL passes, and they are tried in the order of their names.
 * A rule sees only the records that passed those before it.
 */
typedef struct Rule
{
	const char *name;
	const char *option; /* how an error in it names it */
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
	const SluiceResult *result;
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
	return dispatch_records(node, input, batch, batch, errors, NULL);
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

/* ------------------------------------------------------------------- union */

static void
require_columns_of(const SluiceInput *model, const SluiceInput *input)
{
	for (int column = 0; column < model->columns->natts; column++)
	{
		const char *name = column_name(model->columns, column);

		if (columns_find(input->columns, name) < 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("input \"%s\" has no column \"%s\", which input \"%s\" has", input->name, name, model->name),
					errdetail("Its columns are (%s).", columns_format(input->columns)),
					errhint("Add or rename the column with a \"map\", or leave it out of an edge's \"columns\"."));
	}
}

/* Return the column of that name from each input, as Vars. */
static List *
columns_named(const SluiceNode *node, const char *name)
{
	List *columns = NIL;

	for (int input = 0; input < node->ninputs; input++)
	{
		TupleDesc all = node->inputs[input].columns;
		Form_pg_attribute column = TupleDescAttr(all, columns_find(all, name));

		columns = lappend(
			columns, makeVar(input + 1, column->attnum, column->atttypid, column->atttypmod, column->attcollation, 0));
	}
	return columns;
}

/* Return the type that SQL's UNION would choose for these columns. */
static Oid
common_type(const SluiceNode *node, const char *name, List *columns)
{
	Oid type = select_common_type(NULL, columns, NULL, NULL);
	List *compared = NIL;

	if (OidIsValid(type) && verify_common_type(type, columns))
		return type;

	/* Find the first input that does not fit those before it. */
	do
	{
		compared = lappend(compared, list_nth(columns, list_length(compared)));
		type = select_common_type(NULL, compared, NULL, NULL);
	} while (OidIsValid(type) && verify_common_type(type, compared));
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" is %s in input \"%s\", but %s in input \"%s\"", name,
				   format_type_be(linitial_node(Var, compared)->vartype), node->inputs[0].name,
				   format_type_be(llast_node(Var, compared)->vartype), node->inputs[list_length(compared) - 1].name),
			errhint("Cast it with an edge's \"columns\"."));
}

static TupleDesc
common_columns(const SluiceNode *node)
{
	TupleDesc first = node->inputs[0].columns;
	TupleDesc common = CreateTemplateTupleDesc(first->natts);

	for (int column = 0; column < first->natts; column++)
	{
		const char *name = column_name(first, column);
		List *columns = columns_named(node, name);
		Oid type = common_type(node, name, columns);
		Oid collation = select_common_collation(NULL, columns, false);

		TupleDescInitEntry(common, (AttrNumber) (column + 1), name, type, select_common_typmod(NULL, columns, type), 0);
		if (OidIsValid(collation) && type_is_collatable(type))
			TupleDescInitEntryCollation(common, (AttrNumber) (column + 1), collation);
	}
	return common;
}

/* The node's state is a cast for each input, which is NULL where the records fit as they are. */
static void
union_resolve(SluiceNode *node)
{
	RecordCast **casts = palloc(node->ninputs * sizeof(RecordCast *));

	for (int input = 1; input < node->ninputs; input++)
	{
		require_columns_of(&node->inputs[0], &node->inputs[input]);
		require_columns_of(&node->inputs[input], &node->inputs[0]);
	}
	node->outputs[0].columns = common_columns(node);
	for (int input = 0; input < node->ninputs; input++)
		casts[input] = cast_create(node->inputs[input].columns, node->outputs[0].columns);
	node->state = casts;
}

static void
union_begin(SluiceNode *node, SluiceMode mode)
{
	RecordCast **casts = node->state;

	for (int input = 0; input < node->ninputs; input++)
		if (casts[input] != NULL)
			cast_begin(casts[input], node);
}

static int
union_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	RecordCast **casts = node->state;
	SluiceError **errors = palloc0(batch->nrows * sizeof(SluiceError *));
	const SluiceBatch *rows = casts[input] != NULL ? cast_batch(casts[input], batch, errors) : batch;

	return dispatch_records(node, input, batch, rows, errors, NULL);
}

const SluiceOperator union_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "union",
	.description = "passes on the records of each input in turn",
	.kind = SLUICE_TRANSFORM,
	.options = (const SluiceOption[]){{0}},
	.many_inputs = true,
	.intake = SLUICE_INTAKE_IN_TURN,
	.replayable = true,
	.passes_columns = true,
	.resolve = union_resolve,
	.begin = union_begin,
	.process = union_process,
};
