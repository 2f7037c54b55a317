/*
 * call_state.c
 *	  The value that a call node's functions keep between runs.
 *
 * It may be set for every record, so it stays in memory until the node ends.
 * Yet it follows subtransactions as a row would: each open one that has set it
 * holds a version of its own.
 */
#include "postgres.h"

#include "access/xact.h"

#include "compat.h"
#include "core/identity.h"
#include "operators/call_state.h"

typedef struct Version
{
	SubTransactionId owner;
	Jsonb *value;
	struct Version *older;
} Version;

struct CallState
{
	SluiceNode *node;
	Oid owner; /* the node's functions may start another role's graph, which must not reach it */
	bool writable;
	bool fetched;
	Jsonb *saved;
	Version *newest;
	uint64 changes;
};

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

CallState *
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

void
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

uint64
call_state_changes(const CallState *state)
{
	return state->changes;
}

void
call_state_save(const CallState *state)
{
	if (state->newest)
		sluice_set_state(state->node, state->newest->value);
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
