/*
 * running_balance.c
 *	  A transform that adds each account's balance to its records, and keeps
 *	  the balances from one run to the next.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/numeric.h"

#include "sluice/operator.h"

typedef struct Account
{
	int64 id;
	Datum balance; /* a numeric, in the node's context */
} Account;

typedef struct Ledger
{
	int account_column;
	int amount_column;
	Datum opening;
	int64 max_accounts;
	HTAB *accounts;
	TupleTableSlot *row;
} Ledger;

/* The position of the input column that an option names. */
static int
find_column(SluiceNode *node, const char *option, Oid type)
{
	TupleDesc columns = node->inputs[0].columns;
	const char *name = sluice_option(node, option)->text;

	node->current_option = option;
	for (int i = 0; i < columns->natts; i++)
		if (strcmp(NameStr(TupleDescAttr(columns, i)->attname), name) == 0 &&
			TupleDescAttr(columns, i)->atttypid == type)
			return i;
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("the input has no column \"%s\" of type %s", name, format_type_be(type)));
}

static bool
is_finite(Datum number)
{
	return !numeric_is_nan(DatumGetNumeric(number)) && !numeric_is_inf(DatumGetNumeric(number));
}

static void
running_balance_resolve(SluiceNode *node)
{
	TupleDesc input = node->inputs[0].columns;
	TupleDesc output = CreateTemplateTupleDesc(input->natts + 1);
	Ledger *ledger = palloc0(sizeof(Ledger));

	for (int i = 1; i <= input->natts; i++)
		TupleDescCopyEntry(output, i, input, i);
	TupleDescInitEntry(output, output->natts, "balance", NUMERICOID, -1, 0);

	ledger->account_column = find_column(node, "account", INT8OID);
	ledger->amount_column = find_column(node, "amount", NUMERICOID);
	ledger->max_accounts = sluice_option(node, "max_accounts")->integer;
	ledger->opening = NumericGetDatum(int64_to_numeric(sluice_option(node, "opening")->integer));

	ledger->row = MakeSingleTupleTableSlot(output, &TTSOpsVirtual);
	node->outputs[0].columns = output;
	node->state = ledger;
}

/* An account that is new begins with the given balance. */
static Account *
open_account(SluiceNode *node, int64 id, Datum balance)
{
	Ledger *ledger = node->state;
	bool found;
	Account *account = hash_search(ledger->accounts, &id, HASH_ENTER, &found);
	MemoryContext caller;

	if (found)
		return account;
	if (hash_get_num_entries(ledger->accounts) > ledger->max_accounts)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("there are more accounts than \"max_accounts\" of %lld allows", (long long) ledger->max_accounts));

	caller = MemoryContextSwitchTo(node->context);
	account->balance = datumCopy(balance, false, -1);
	MemoryContextSwitchTo(caller);
	return account;
}

/* The state is {"account": balance, ...}.  A full run finds none, so the mode does not matter. */
static void
running_balance_begin(SluiceNode *node, SluiceMode mode)
{
	Ledger *ledger = node->state;
	HASHCTL shape = {.keysize = sizeof(int64), .entrysize = sizeof(Account), .hcxt = node->context};
	Jsonb *saved = sluice_get_state(node);
	JsonbIterator *members;
	JsonbIteratorToken token;
	JsonbValue item;
	int64 id = 0;

	ledger->accounts = hash_create("accounts", 1024, &shape, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	if (saved == NULL)
		return;

	members = JsonbIteratorInit(&saved->root);
	while ((token = JsonbIteratorNext(&members, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			id = pg_strtoint64(pnstrdup(item.val.string.val, item.val.string.len));
		else if (token == WJB_VALUE && item.type == jbvNumeric)
			open_account(node, id, NumericGetDatum(item.val.numeric));
		else if (token != WJB_BEGIN_OBJECT && token != WJB_END_OBJECT)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the saved state is not a set of balances"), errhint("Run the graph with mode => 'full'."));
	}
}

/* Returns the new balance, in the current context. */
static Datum
post(SluiceNode *node, int64 id, Datum amount)
{
	Ledger *ledger = node->state;
	Account *account = open_account(node, id, ledger->opening);
	Datum balance = DirectFunctionCall2(numeric_add, account->balance, amount);
	MemoryContext caller = MemoryContextSwitchTo(node->context);

	pfree(DatumGetPointer(account->balance));
	account->balance = datumCopy(balance, false, -1);
	MemoryContextSwitchTo(caller);
	return balance;
}

static int
running_balance_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	static const SluiceError incomplete = {
		.sqlerrcode = ERRCODE_DATA_EXCEPTION,
		.message = "a posting needs an account and a finite amount",
	};
	Ledger *ledger = node->state;
	Datum *values = ledger->row->tts_values;
	bool *nulls = ledger->row->tts_isnull;

	for (int row = 0; row < batch->nrows; row++)
	{
		ExecClearTuple(ledger->row);
		memcpy(values, sluice_row_values(batch, row), batch->ncolumns * sizeof(Datum));
		memcpy(nulls, sluice_row_nulls(batch, row), batch->ncolumns * sizeof(bool));
		node->current_origin = batch->origins[row];

		if (nulls[ledger->account_column] || nulls[ledger->amount_column] || !is_finite(values[ledger->amount_column]))
		{
			sluice_reject(node, input, batch, row, &incomplete);
			continue;
		}
		values[batch->ncolumns] =
			post(node, DatumGetInt64(values[ledger->account_column]), values[ledger->amount_column]);
		nulls[batch->ncolumns] = false;
		sluice_emit_slot(node, 0, ExecStoreVirtualTuple(ledger->row), &batch->origins[row]);
	}
	return batch->nrows;
}

/* What is saved here is undone if the run fails later. */
static void
running_balance_input_closed(SluiceNode *node, int input)
{
	Ledger *ledger = node->state;
	JsonbParseState *builder = NULL;
	HASH_SEQ_STATUS scan;
	Account *account;

	pushJsonbValue(&builder, WJB_BEGIN_OBJECT, NULL);
	hash_seq_init(&scan, ledger->accounts);
	while ((account = hash_seq_search(&scan)) != NULL)
	{
		char *id = psprintf("%lld", (long long) account->id);

		pushJsonbValue(&builder, WJB_KEY,
					   &(JsonbValue){.type = jbvString, .val.string = {.len = strlen(id), .val = id}});
		pushJsonbValue(&builder, WJB_VALUE,
					   &(JsonbValue){.type = jbvNumeric, .val.numeric = DatumGetNumeric(account->balance)});
	}
	sluice_set_state(node, JsonbValueToJsonb(pushJsonbValue(&builder, WJB_END_OBJECT, NULL)));
}

static const SluiceOption running_balance_options[] = {
	{
		.name = "account",
		.type = SLUICE_OPTION_TEXT,
		.description = "the bigint column that has the account",
		.default_json = "\"account\"",
	},
	{
		.name = "amount",
		.type = SLUICE_OPTION_TEXT,
		.description = "the numeric column to add up",
		.default_json = "\"amount\"",
	},
	{
		.name = "opening",
		.type = SLUICE_OPTION_INTEGER,
		.description = "the balance of an account before its first record",
		.default_json = "0",
	},
	{
		.name = "max_accounts",
		.type = SLUICE_OPTION_INTEGER,
		.description = "how many balances to hold in memory; one more fails the run",
		.default_json = "100000",
		.neutral = true,
	},
	{0},
};

/* It is not replayable: a record's balance depends on those before it. */
static const SluiceOperator running_balance = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "running_balance",
	.description = "adds the balance of each record's account, carried on from run to run",
	.kind = SLUICE_TRANSFORM,
	.options = running_balance_options,
	.keeps_state = true,
	.resolve = running_balance_resolve,
	.begin = running_balance_begin,
	.process = running_balance_process,
	.input_closed = running_balance_input_closed,
};

SLUICE_OPERATOR_HANDLER(running_balance_handler, running_balance);
