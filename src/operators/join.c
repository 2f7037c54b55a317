/*
 * join.c
 *	  The operator that joins each record to the lookup records with its key.
 *
 * It reads the whole lookup into a hash table (join_table.c), and then streams
 * the main input past it (join_probe.c).  Should the table outgrow the memory
 * limit, both inputs go to temporary files instead, and are joined when the
 * main input ends (join_spill.c).
 */
#include "postgres.h"

#include "expr/analyze.h"
#include "operators/builtins.h"
#include "operators/join_spill.h"

/*
 * Each record's match lies on a different page.  With this many at a time,
 * those are still in the processor's caches when the nodes downstream read them.
 */
#define RECORDS_PER_CALL 256

typedef struct Join
{
	JoinPlan *plan;
	JoinKeys *keys;
	JoinOutput *output;
	Prober *prober;

	/* The lookup is in one of these, and the other is NULL. */
	JoinTable *table;
	JoinSpill *spill;
} Join;

static const char *const join_ports[] = {"out", "unmatched", NULL};
static const char *const type_choices[] = {"inner", "left", "full", "semi", "anti", NULL};
static const char *const match_choices[] = {"all", "first", "last", "one", NULL};
static const char *const on_miss_choices[] = {"reject", "drop", NULL};

static const SluiceOption join_options[] = {
	{.name = "on",
	 .type = SLUICE_OPTION_LIST,
	 .description = "shared column names, or a condition with at least one equality",
	 .required = true},
	{.name = "type",
	 .type = SLUICE_OPTION_CHOICE,
	 .description = "the kind of join",
	 .default_json = "\"inner\"",
	 .choices = type_choices},
	{.name = "select",
	 .type = SLUICE_OPTION_SQL_LIST,
	 .description = "the output columns, as a select list",
	 .default_json = "\"*\""},
	{.name = "match",
	 .type = SLUICE_OPTION_CHOICE,
	 .description = "which of a record's matches to use",
	 .default_json = "\"all\"",
	 .choices = match_choices},
	{.name = "on_miss",
	 .type = SLUICE_OPTION_CHOICE,
	 .description = "what an inner join does with a record that has no match, unless the port \"unmatched\" is wired",
	 .default_json = "\"reject\"",
	 .choices = on_miss_choices},
	{NULL},
};

static void
join_resolve(SluiceNode *node)
{
	Join *join = palloc0(sizeof(Join));

	join->plan = join_plan(node);
	node->state = join;
	if (join->plan->kind == JOIN_KIND_FULL)
		node->replay_obstacle = "A full join would add the lookup's unmatched records once more.";
	node->outputs[OUT_PORT].columns = select_columns(join->plan->targets);
	node->outputs[UNMATCHED_PORT].columns = node->inputs[MAIN_INPUT].columns;
}

static void
join_begin(SluiceNode *node, SluiceMode mode)
{
	Join *join = node->state;

	join->keys = join_keys_create(node, join->plan);
	join->output = join_output_create(node);
	join->prober = prober_create(node, join->plan, join->keys, join->output);
	join->table = join_table_create(join_stored_columns(join->keys, LOOKUP_INPUT), node->context);
}

static void
store_lookup_record(SluiceNode *node, const KeyedBatch *batch, int row)
{
	Join *join = node->state;
	const SluiceBatch *stored = join_stored_row(join->keys, LOOKUP_INPUT, batch, row);

	if (join->spill != NULL)
	{
		join_spill_add(join->spill, LOOKUP_INPUT, stored, batch->hashes[row], batch->numbers[row]);
		return;
	}
	join_table_add(join->table, stored, batch->hashes[row], batch->numbers[row]);
	if (join_table_exceeds(join->table, node->memory_limit))
	{
		join->spill = join_spill_begin(node, join->plan, join->keys, join->output, join->table);
		join->table = NULL;
	}
}

/* The lookup's order is not the output's, so its gaps and rejects hold no place. */
static void
take_lookup_batch(SluiceNode *node, const KeyedBatch *batch)
{
	Join *join = node->state;

	for (int row = 0; row < batch->records.nrows; row++)
	{
		if (batch->records.origins[row].gap)
			continue;
		if (batch->errors[row] != NULL)
			sluice_reject(node, LOOKUP_INPUT, &batch->records, row, batch->errors[row]);
		else if (batch->hashes[row] != NO_HASH || join->plan->kind == JOIN_KIND_FULL)
			store_lookup_record(node, batch, row);
	}
}

static void
spill_main_batch(Join *join, const KeyedBatch *batch)
{
	for (int row = 0; row < batch->records.nrows; row++)
	{
		if (batch->errors[row] != NULL || batch->records.origins[row].gap)
			join_reject(join->output, batch->numbers[row], MAIN_INPUT, &batch->records, row, batch->errors[row]);
		else
			join_spill_add(join->spill, MAIN_INPUT, join_stored_row(join->keys, MAIN_INPUT, batch, row),
						   batch->hashes[row], batch->numbers[row]);
	}
}

static int
join_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	Join *join = node->state;
	SluiceBatch some = batch_slice(batch, 0, Min(batch->nrows, RECORDS_PER_CALL));
	const KeyedBatch *keyed = join_keys_compute(join->keys, input, &some);

	if (input == LOOKUP_INPUT)
		take_lookup_batch(node, keyed);
	else if (join->spill != NULL)
		spill_main_batch(join, keyed);
	else
		probe_batch(join->prober, join->table, keyed);
	return keyed->records.nrows;
}

static void
join_input_closed(SluiceNode *node, int input)
{
	Join *join = node->state;

	if (join->spill != NULL)
	{
		if (input == MAIN_INPUT)
			join_spill_finish(join->spill, join->prober);
	}
	else if (input == LOOKUP_INPUT)
		join_table_index(join->table, join->plan->match == MATCH_LAST);
	else
	{
		probe_finish(join->prober, join->table);
		join_table_destroy(join->table);
		join->table = NULL;
	}
}

static void
join_end(SluiceNode *node, SluiceOutcome outcome)
{
	Join *join = node->state;

	if (outcome != SLUICE_OUTCOME_SUCCEEDED)
		return;
	prober_close(join->prober);
	join_keys_close(join->keys);
}

const SluiceOperator join_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "join",
	.description = "joins each record to the lookup records with its key",
	.kind = SLUICE_TRANSFORM,
	.options = join_options,
	.ports = join_ports,
	.side_input = "lookup",
	.intake = SLUICE_INTAKE_IN_TURN,
	.holds_records = true,
	.handles_gaps = true,
	.replayable = true,
	.resolve = join_resolve,
	.begin = join_begin,
	.process = join_process,
	.input_closed = join_input_closed,
	.end = join_end,
};
