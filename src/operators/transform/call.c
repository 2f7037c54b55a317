/*
 * call.c
 *	  The operator that turns each record into the rows of a user's function.
 *
 * A batch is called in one subtransaction, and its rows are held until that is
 * over.  An error ends the batch at its record.  The rollback also undoes the
 * effects of the records before it, so if they can have had any, they are
 * called once more, in a subtransaction without it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "core/guard.h"
#include "core/identity.h"
#include "operators/registry.h"
#include "operators/transform/call.h"

/* ------------------------------------------------------------------- state */

typedef struct Version
{
	SubTransactionId owner;
	Jsonb *value;
	struct Version *older;
} Version;

/*
 * The value that the node's functions keep between runs.  It may be set for every record, so it stays
 * in memory until the node ends.  Yet it follows subtransactions as a row would: each open one that
 * has set it holds a version of its own.
 */
typedef struct CallState
{
	SluiceNode *node;
	Oid owner; /* the node's functions may start another role's graph, which must not reach it */
	bool writable;
	bool fetched;
	Jsonb *saved;
	Version *newest;
	uint64 changes; /* how often it has been set, whether or not that was rolled back */
} CallState;

/* The state that sluice.get_state() and sluice.set_state() reach at the moment. */
static CallState *exposed = NULL;

static Jsonb *
copy_value(MemoryContext context, const Jsonb *value)
{
	return value ? memcpy(MemoryContextAlloc(context, VARSIZE(value)), value, VARSIZE(value)) : NULL;
}

/* Unlink and free a version, if that subtransaction owns it. */
static void
forget_version(Version **link, SubTransactionId owner)
{
	Version *version = *link;

	if (version == NULL || version->owner != owner)
		return;
	*link = version->older;
	if (version->value)
		pfree(version->value);
	pfree(version);
}

static void
follow_subtransaction(SubXactEvent event, SubTransactionId ending, SubTransactionId parent, void *arg)
{
	if (exposed == NULL || exposed->newest == NULL || exposed->newest->owner != ending)
		return;
	if (event == SUBXACT_EVENT_ABORT_SUB)
		forget_version(&exposed->newest, ending);
	else if (event == SUBXACT_EVENT_COMMIT_SUB)
	{
		exposed->newest->owner = parent;
		forget_version(&exposed->newest->older, parent);
	}
}

/* The state starts from what the node last saved.  Unless it is writable, setting it is an error. */
static CallState *
call_state_create(SluiceNode *node, bool writable)
{
	static bool following = false;
	CallState *state = MemoryContextAlloc(node->context, sizeof(CallState));

	if (!following)
		RegisterSubXactCallback(follow_subtransaction, NULL);
	following = true;
	*state = (CallState){.node = node, .owner = identity_acting(), .writable = writable};
	return state;
}

/* Do work in which SQL can reach this state.  Any guard belongs inside the work. */
static void
call_state_expose(CallState *state, GuardedWork work, void *arg)
{
	CallState *outer = exposed;

	exposed = state;
	PG_TRY();
	{
		work(arg);
	}
	PG_FINALLY();
	{
		exposed = outer;
	}
	PG_END_TRY();
}

static CallState *
exposed_state(const char *function)
{
	if (exposed == NULL || exposed->owner != identity_acting())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("sluice.%s() can only be used by the functions of a \"call\" node", function),
				errhint("The view sluice.state shows what is saved."));
	return exposed;
}

/* For sluice.get_state(): return a copy of the value, or NULL. */
Jsonb *
call_state_get(void)
{
	CallState *state = exposed_state("get_state");

	if (state->newest)
		return copy_value(CurrentMemoryContext, state->newest->value);
	if (!state->fetched)
		state->saved = copy_value(state->node->context, sluice_get_state(state->node));
	state->fetched = true;
	return copy_value(CurrentMemoryContext, state->saved);
}

/* For sluice.set_state(): keep a copy of the value, which may be NULL. */
void
call_state_set(const Jsonb *value)
{
	CallState *state = exposed_state("set_state");
	Version *version;

	if (!state->writable)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("sluice.set_state() cannot be used before the node has begun"),
				errhint("Set the state in the function of option \"begin\"."));

	version = MemoryContextAlloc(state->node->context, sizeof(Version));
	*version = (Version){GetCurrentSubTransactionId(), copy_value(state->node->context, value), state->newest};
	forget_version(&version->older, version->owner);
	state->newest = version;
	state->changes++;
}

/* ------------------------------------------------------------ the operator */

typedef struct Caller
{
	SluiceNode *node;
	Callee *callees[CALL_ROLES];
	CallState *state;
	CallRows *rows;
} Caller;

/* One subtransaction's work on the front of a batch. */
typedef struct Attempt
{
	Caller *caller;
	const SluiceBatch *batch;
	int limit;
	int done;			/* records that the function has got through */
	int empty;			/* those of them that gave no row */
	bool had_effects;	/* that a rollback would undo */
	SluiceError *error; /* of the record after them */
} Attempt;

/* A call of needs_full, begin or end. */
typedef struct Hook
{
	const Callee *callee;
	Expr *argument;
	Datum result;
	bool isnull;
} Hook;

static Caller *
find_callees(SluiceNode *node)
{
	Caller *caller = palloc0(sizeof(Caller));

	caller->node = node;
	for (CallRole role = CALL_FUNCTION; role < CALL_ROLES; role++)
	{
		caller->callees[role] = callee_find(node, role);
		if (role == CALL_INPUT_CLOSED && caller->callees[role])
			callee_check_same_rows(caller->callees[role], caller->callees[CALL_FUNCTION]);
	}
	node->current_option = "function";
	return caller;
}

static TupleDesc
call_suggest_columns(SluiceNode *node, List **withheld)
{
	return callee_wanted_columns(find_callees(node)->callees[CALL_FUNCTION]);
}

static void
call_resolve(SluiceNode *node)
{
	Caller *caller = find_callees(node);
	const Callee *function = caller->callees[CALL_FUNCTION];

	node->state = caller;
	node->outputs[0].columns = function->columns;

	/* This raises an error if the columns do not fit the argument. */
	callee_record_argument(function, node->inputs[0].columns);
	if (caller->callees[CALL_INPUT_CLOSED])
		node->replay_obstacle = "Its \"input_closed\" function would add its rows once more, from part of the input.";
}

/* ------------------------------------------------------------------ hooks */

static void
evaluate_hook(void *arg)
{
	Hook *hook = arg;
	ExprContext *context = CreateStandaloneExprContext();

	hook->result = ExecEvalExprSwitchContext(ExecInitExpr(callee_plan(hook->callee, hook->argument), NULL), context,
											 &hook->isnull);
	FreeExprContext(context, true);
}

/* Call a function, if there is one, with a word as its argument.  The result matters only for "needs_full". */
static bool
run_hook(SluiceNode *node, const Callee *callee, CallState *state, const char *word)
{
	Hook hook = {.callee = callee};

	if (callee == NULL)
		return false;
	node->current_option = callee->option;
	if (word)
		hook.argument =
			(Expr *) makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1, CStringGetTextDatum(word), false, false);

	/* "needs_full" and "end" may run outside any phase, and so without a snapshot. */
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	call_state_expose(state, evaluate_hook, &hook);
	PopActiveSnapshot();
	return !hook.isnull && DatumGetBool(hook.result);
}

static bool
call_needs_full(SluiceNode *node)
{
	return run_hook(node, callee_find(node, CALL_NEEDS_FULL), call_state_create(node, false), NULL);
}

static void
call_begin(SluiceNode *node, SluiceMode mode)
{
	Caller *caller = node->state;

	node->current_option = "function";
	caller->state = call_state_create(node, true);
	caller->rows = call_rows_create(node, caller->callees[CALL_FUNCTION], node->inputs[0].columns);

	/* A replay only adds to what its run left, even if that was full. */
	run_hook(node, caller->callees[CALL_BEGIN], caller->state,
			 mode == SLUICE_FULL && node->replay == NULL ? "full" : "incremental");
}

static void
call_end(SluiceNode *node, SluiceOutcome outcome)
{
	const Caller *caller = node->state;
	const Callee *end = caller->callees[CALL_END];

	if (outcome == SLUICE_OUTCOME_SUCCEEDED)
	{
		run_hook(node, end, caller->state, "succeeded");
		if (caller->state->newest)
			sluice_set_state(node, caller->state->newest->value);
	}
	else
		run_hook(node, end, call_state_create(node, true),
				 outcome == SLUICE_OUTCOME_CANCELLED ? "cancelled" : "failed");
}

/* ---------------------------------------------------------------- records */

static void
call_for_records(void *arg)
{
	Attempt *attempt = arg;
	const Caller *caller = attempt->caller;
	uint64 changes = caller->state->changes;

	while (attempt->done < attempt->limit && !call_rows_are_many(caller->rows))
	{
		guard_next_record();
		caller->node->current_origin = attempt->batch->origins[attempt->done];
		attempt->empty += !call_rows_add(caller->rows, attempt->batch, attempt->done);
		attempt->done++;

		/* Even a stable function can have effects, through one that it calls. */
		attempt->had_effects = caller->callees[CALL_FUNCTION]->is_volatile ||
							   TransactionIdIsValid(GetCurrentTransactionIdIfAny()) ||
							   caller->state->changes != changes;
	}
}

static void
guard_records(void *arg)
{
	Attempt *attempt = arg;

	attempt->error = guard(call_for_records, attempt);
}

/* Call the function for up to "limit" records in one subtransaction, and stop at the first error. */
static Attempt
attempt_records(Caller *caller, const SluiceBatch *batch, int limit)
{
	Attempt attempt = {.caller = caller, .batch = batch, .limit = limit};

	call_rows_reset(caller->rows);
	call_state_expose(caller->state, guard_records, &attempt);
	caller->node->current_origin = (SluiceOrigin){0};
	return attempt;
}

static int
call_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	Caller *caller = node->state;
	Attempt attempt = attempt_records(caller, batch, batch->nrows);
	SluiceError *error = attempt.error;

	while (attempt.error && attempt.had_effects)
	{
		attempt = attempt_records(caller, batch, attempt.done);
		if (attempt.error || attempt.done < attempt.limit)
			error = attempt.error;
	}

	/* The executor would count each row that has nowhere to go, rather than each record. */
	if (node->outputs[0].wired)
		call_rows_emit(caller->rows, batch->origins, attempt.done);
	sluice_drop(node, input, node->outputs[0].wired ? attempt.empty : attempt.done);
	call_rows_reset(caller->rows);

	if (error == NULL)
		return attempt.done;
	sluice_reject(node, input, batch, attempt.done, error);
	return attempt.done + 1;
}

static void
call_without_record(void *arg)
{
	call_rows_add(arg, NULL, 0);
}

static void
call_input_closed(SluiceNode *node, int input)
{
	const Caller *caller = node->state;
	const Callee *callee = caller->callees[CALL_INPUT_CLOSED];
	CallRows *rows;

	if (callee == NULL)
		return;
	node->current_option = callee->option;

	/* Even if it is stable, it should see what the calls before it wrote. */
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	rows = call_rows_create(node, callee, NULL);
	call_rows_reset(rows);
	call_state_expose(caller->state, call_without_record, rows);
	PopActiveSnapshot();

	if (node->outputs[0].wired)
		call_rows_emit(rows, &(SluiceOrigin){0}, 1);
	call_rows_reset(rows);
}

static const SluiceOption call_options[] = {
	{
		.name = "function",
		.type = SLUICE_OPTION_TEXT,
		.description = "the function that gets each record, as a row or as jsonb, and returns its rows",
		.required = true,
	},
	{
		.name = "needs_full",
		.type = SLUICE_OPTION_TEXT,
		.description = "a function that returns true to make the run full",
		.neutral = true,
	},
	{
		.name = "begin",
		.type = SLUICE_OPTION_TEXT,
		.description = "a function that is told the run's mode before the first record",
	},
	{
		.name = "input_closed",
		.type = SLUICE_OPTION_TEXT,
		.description = "a function that returns more rows after the last record",
	},
	{
		.name = "end",
		.type = SLUICE_OPTION_TEXT,
		.description = "a function that is told succeeded, failed or cancelled",
	},
	{0},
};

const SluiceOperator call_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "call",
	.description = "calls a function that gives none, one or many rows for each record",
	.kind = SLUICE_TRANSFORM,
	.options = call_options,
	.keeps_state = true,
	.replayable = true,
	.needs_full = call_needs_full,
	.suggest_columns = call_suggest_columns,
	.resolve = call_resolve,
	.begin = call_begin,
	.process = call_process,
	.input_closed = call_input_closed,
	.end = call_end,
};
