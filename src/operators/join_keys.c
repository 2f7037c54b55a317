/*
 * join_keys.c
 *	  Compute, hash and compare the keys of a join's records.
 *
 * A key's expressions are the user's, and may fail for a record.  Hashing and
 * equality come from an operator class, which must take any value of its type,
 * so they are called directly.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/text.h"
#include "expr/evaluate.h"
#include "operators/join_keys.h"

typedef struct KeyFunctions
{
	FmgrInfo hash[JOIN_INPUTS];
	FmgrInfo equal;
	Oid collation;
	bool main_is_left;
} KeyFunctions;

typedef struct InputKeys
{
	Evaluator *evaluator;
	TupleDesc stored_columns;
	SluiceBatch *stored_row;
	bool *needed; /* the columns worth storing; NULL for all */
	int64 records;
	EvalRow steps[SLUICE_BATCH_ROWS * JOIN_INPUTS];
} InputKeys;

struct JoinKeys
{
	SluiceNode *node;
	const JoinPlan *plan;
	int nkeys;
	KeyFunctions *functions;
	InputKeys inputs[JOIN_INPUTS];

	KeyedBatch keyed;
	int64 hashes[SLUICE_BATCH_ROWS];
	int64 numbers[SLUICE_BATCH_ROWS];
};

static void
find_functions(KeyFunctions *functions, const JoinKey *key)
{
	OpExpr *equality = key->equality;
	RegProcedure hash[2];

	if (!get_op_hash_functions(equality->opno, &hash[0], &hash[1]))
		elog(ERROR, "could not find hash functions for operator %u", equality->opno);
	for (int input = 0; input < JOIN_INPUTS; input++)
		fmgr_info(hash[key->argument[input]], &functions->hash[input]);
	fmgr_info(get_opcode(equality->opno), &functions->equal);
	fmgr_info_set_expr((Node *) equality, &functions->equal);
	functions->collation = equality->inputcollid;
	functions->main_is_left = key->argument[MAIN_INPUT] == 0;
}

static void
prepare_input(JoinKeys *keys, int input)
{
	InputKeys *side = &keys->inputs[input];
	TupleDesc columns = keys->node->inputs[input].columns;
	TupleDesc stored = CreateTemplateTupleDesc(keys->nkeys + columns->natts);
	List *expressions = NIL;
	AttrNumber attno = 1;

	for (int key = 0; key < keys->nkeys; key++)
	{
		Expr *expression = join_key_expression(list_nth(keys->plan->keys, key), input);

		expressions = lappend(expressions, expression);
		TupleDescInitEntry(stored, attno++, NULL, exprType((Node *) expression), -1, 0);
	}
	for (int column = 0; column < columns->natts; column++)
		TupleDescCopyEntry(stored, attno++, columns, (AttrNumber) (column + 1));

	side->evaluator = evaluator_create(keys->node, JOIN_INPUTS, input, NULL, expressions);
	side->stored_columns = stored;
	side->stored_row = batch_create(stored->natts, 1);
	side->stored_row->nrows = 1;
	if (input == LOOKUP_INPUT)
		side->needed = join_plan_lookup_columns(keys->plan, columns);
}

JoinKeys *
join_keys_create(SluiceNode *node, const JoinPlan *plan)
{
	JoinKeys *keys = palloc0(sizeof(JoinKeys));

	keys->node = node;
	keys->plan = plan;
	keys->nkeys = list_length(plan->keys);
	keys->functions = palloc(keys->nkeys * sizeof(KeyFunctions));
	for (int key = 0; key < keys->nkeys; key++)
		find_functions(&keys->functions[key], list_nth(plan->keys, key));
	for (int input = 0; input < JOIN_INPUTS; input++)
		prepare_input(keys, input);
	return keys;
}

void
join_keys_close(JoinKeys *keys)
{
	for (int input = 0; input < JOIN_INPUTS; input++)
		evaluator_close(keys->inputs[input].evaluator);
}

static int64
hash_keys(JoinKeys *keys, int input, const Datum *values, const bool *nulls)
{
	uint32 hash = 0;

	for (int key = 0; key < keys->nkeys; key++)
	{
		KeyFunctions *functions = &keys->functions[key];

		if (nulls[key])
			return NO_HASH;
		hash = hash_combine(
			hash, DatumGetUInt32(FunctionCall1Coll(&functions->hash[input], functions->collation, values[key])));
	}
	return hash;
}

const KeyedBatch *
join_keys_compute(JoinKeys *keys, int input, const SluiceBatch *batch)
{
	InputKeys *side = &keys->inputs[input];
	const EvalResult *result;

	for (int row = 0; row < batch->nrows; row++)
		side->steps[row * JOIN_INPUTS + input] = eval_row(batch, row);
	result = evaluate_some(side->evaluator, side->steps, batch->nrows);

	for (int row = 0; row < result->batch.nrows; row++)
	{
		keys->numbers[row] = side->records++;
		if (result->passed[row] && !batch->origins[row].gap)
			keys->hashes[row] =
				hash_keys(keys, input, sluice_row_values(&result->batch, row), sluice_row_nulls(&result->batch, row));
		else
			keys->hashes[row] = NO_HASH;
	}

	keys->keyed = (KeyedBatch){
		.records = batch_slice(batch, 0, result->batch.nrows),
		.keys = result->batch,
		.hashes = keys->hashes,
		.numbers = keys->numbers,
		.errors = result->errors,
	};
	return &keys->keyed;
}

const SluiceBatch *
join_stored_row(JoinKeys *keys, int input, const KeyedBatch *keyed, int row)
{
	InputKeys *side = &keys->inputs[input];
	SluiceBatch *stored = side->stored_row;
	SluiceBatch record = join_stored_record(stored, keys->nkeys);

	memcpy(stored->values, sluice_row_values(&keyed->keys, row), keys->nkeys * sizeof(Datum));
	memcpy(stored->nulls, sluice_row_nulls(&keyed->keys, row), keys->nkeys * sizeof(bool));
	record.nrows = 0;
	batch_append_rows(&record, &keyed->records, row, 1);
	if (side->needed != NULL)
		for (int column = 0; column < record.ncolumns; column++)
			record.nulls[column] |= !side->needed[column];
	return stored;
}

TupleDesc
join_stored_columns(const JoinKeys *keys, int input)
{
	return keys->inputs[input].stored_columns;
}

bool
join_keys_equal(JoinKeys *keys, const Datum *main_keys, const Datum *lookup_keys)
{
	for (int key = 0; key < keys->nkeys; key++)
	{
		KeyFunctions *functions = &keys->functions[key];
		Datum left = functions->main_is_left ? main_keys[key] : lookup_keys[key];
		Datum right = functions->main_is_left ? lookup_keys[key] : main_keys[key];

		if (!DatumGetBool(FunctionCall2Coll(&functions->equal, functions->collation, left, right)))
			return false;
	}
	return true;
}

/* The main input's column that a key is, casts aside; or NULL. */
static const char *
key_column_name(const JoinKeys *keys, int key)
{
	Node *expression =
		strip_implicit_coercions((Node *) join_key_expression(list_nth(keys->plan->keys, key), MAIN_INPUT));

	if (!IsA(expression, Var) || ((Var *) expression)->varattno <= 0)
		return NULL;
	return column_name(keys->node->inputs[MAIN_INPUT].columns, ((Var *) expression)->varattno - 1);
}

static char *
key_value_text(const JoinKeys *keys, int key, Datum value)
{
	char *string = text_from_value(TupleDescAttr(keys->inputs[MAIN_INPUT].stored_columns, key)->atttypid, value);

	return text_excerpt(string, strlen(string));
}

SluiceError *
join_keys_describe(const JoinKeys *keys, const KeyedBatch *keyed, int row, SluiceError *error)
{
	const Datum *values = sluice_row_values(&keyed->keys, row);
	const bool *nulls = sluice_row_nulls(&keyed->keys, row);
	StringInfoData names;
	StringInfoData texts;

	initStringInfo(&names);
	initStringInfo(&texts);
	for (int key = 0; key < keys->nkeys; key++)
	{
		const char *separator = key > 0 ? ", " : "";
		const char *name = key_column_name(keys, key);

		appendStringInfo(&names, "%s%s", separator, name ? name : "expression");
		appendStringInfo(&texts, "%s%s", separator, nulls[key] ? "null" : key_value_text(keys, key, values[key]));
	}
	error->detail = psprintf("The key is (%s)=(%s).", names.data, texts.data);
	if (keys->nkeys == 1)
		error->column_name = key_column_name(keys, 0);
	pfree(names.data);
	pfree(texts.data);
	return error;
}
