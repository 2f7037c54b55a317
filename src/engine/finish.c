/*
 * finish.c
 *	  Let nodes judge what a run has done as a whole, after its last iteration.
 */
#include "postgres.h"

#include "engine/engine.h"

typedef struct Finisher
{
	const char *node;
	SluiceFinish callback;
	void *arg;
} Finisher;

void
finish_later(SluiceNode *node, SluiceFinish callback, void *arg)
{
	Run *run = instance_of(node)->flow->run;
	MemoryContext caller = MemoryContextSwitchTo(run->context);
	Finisher *finisher = palloc(sizeof(Finisher));

	*finisher = (Finisher){node->name, callback, arg};
	run->finishers = lappend(run->finishers, finisher);
	MemoryContextSwitchTo(caller);
}

static void
tell_idle(Run *run, const GraphNode *plan)
{
	Call call;
	SluiceNode *node = flow_enter_alone(run, plan, &call);

	plan->op->no_items(node);
	flow_leave_alone(node, &call);
}

void
finish_nodes(Run *run)
{
	ListCell *cell;

	/* A failure may be why a node has not run. */
	foreach(cell, run->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

		if (node->op->no_items && !node->skipped && !run->took_part[node->id] && run->original == NULL &&
			run->nfailed == 0 && !node_needs_item(run, node))
			tell_idle(run, node);
	}
	foreach(cell, run->finishers)
	{
		const Finisher *finisher = lfirst(cell);

		run->blame.node = finisher->node;
		finisher->callback(finisher->arg);
	}
	run->blame.node = NULL;
}
