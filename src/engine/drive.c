/*
 * drive.c
 *	  Decide which node works next.
 *
 * Each step starts at an unfinished node and follows the inputs that it and
 * the nodes above it want, until it finds something to do: records in a queue,
 * an input to close, or a producer.  Since a queue takes whatever its consumer
 * does not want, a step always makes progress, and no graph deadlocks.
 */
#include "postgres.h"

#include "engine/engine.h"

static Edge *
wanted_edge(Instance *instance)
{
	SluiceNode *node = &instance->node;
	Edge *first_open = NULL;

	if (instance->op->intake == SLUICE_INTAKE_LOCKSTEP)
	{
		Instance *outer = instance->flow->current;
		int input;

		/* Only for blame: this is asked too often to enter the node each time. */
		instance->flow->current = instance;
		input = instance->op->wanted_input(node);
		if (input < 0 || input >= node->ninputs || node->inputs[input].closed)
			ereport(ERROR, errcode(ERRCODE_SLUICE_STOP),
					errmsg("operator \"%s\" wants input %d, which is not open", instance->op->name, input));
		instance->flow->current = outer;
		return instance->inputs[input];
	}

	for (int input = 0; input < node->ninputs; input++)
	{
		Edge *edge = instance->inputs[input];

		if (node->inputs[input].closed)
			continue;
		if (instance->op->intake == SLUICE_INTAKE_IN_TURN || !queue_is_empty(edge->queue))
			return edge;
		if (first_open == NULL)
			first_open = edge;
	}
	return first_open;
}

bool
edge_is_wanted(const Edge *edge)
{
	return edge->to->op->intake == SLUICE_INTAKE_ANY || wanted_edge(edge->to) == edge;
}

static void
produce(Instance *instance)
{
	Call call = instance_enter(instance, instance->node.batch_context);
	SluiceProgress progress = instance->op->produce(&instance->node);

	if (progress == SLUICE_FAILED)
		ereport(ERROR, errcode(ERRCODE_SLUICE_STOP),
				instance->node.failure ? errmsg("%s", instance->node.failure)
									   : errmsg("operator \"%s\" failed", instance->op->name));
	if (progress != SLUICE_MORE && progress != SLUICE_END_OF_DATA)
		ereport(ERROR, errcode(ERRCODE_SLUICE_STOP),
				errmsg("operator \"%s\" returned %d from produce()", instance->op->name, (int) progress));
	instance_leave(instance, &call);
	instance->finished = progress == SLUICE_END_OF_DATA;
}

static void
close_input(Instance *instance, int input)
{
	Call call = instance_enter(instance, instance->node.batch_context);

	instance->current_input = input;
	instance->node.inputs[input].closed = true;
	if (instance->op->input_closed)
		instance->op->input_closed(&instance->node, input);
	instance_leave(instance, &call);
	instance->finished = --instance->open_inputs == 0;
}

static void
step(Instance *instance)
{
	while (!graph_is_source(instance->plan))
	{
		Edge *edge = wanted_edge(instance);

		if (!queue_is_empty(edge->queue))
		{
			edge_drain(edge);
			return;
		}
		if (edge->held && !queue_is_empty(edge->held))
		{
			edge_release(edge);
			return;
		}
		if (edge->from->finished || edge->plan->cut)
		{
			close_input(instance, edge->plan->input);
			return;
		}
		instance = edge->from;
	}
	produce(instance);
}

/*
 * A node that records are waiting for goes first, the one furthest down of
 * them, so that queues grow only when they must.
 */
static Instance *
next_to_serve(const Flow *flow)
{
	Instance *waited_for = NULL;
	ListCell *cell;

	foreach(cell, flow->edges)
	{
		Edge *edge = lfirst(cell);

		if (!queue_is_empty(edge->queue) && (waited_for == NULL || edge->to->plan->id > waited_for->plan->id))
			waited_for = edge->to;
	}
	return waited_for;
}

/* In its own phase, that is. */
static bool
feeds_nothing(const Instance *instance)
{
	ListCell *cell;

	for (int port = 0; port < graph_port_count(instance->plan); port++)
		foreach(cell, instance->ports[port].edges)
			if (((Edge *) lfirst(cell))->held == NULL)
				return false;
	return true;
}

void
flow_drive(Flow *flow)
{
	ListCell *cell;

	foreach(cell, flow->active)
	{
		Instance *last = lfirst(cell);

		if (!feeds_nothing(last))
			continue;
		while (!last->finished)
		{
			Instance *waited_for = next_to_serve(flow);

			step(waited_for ? waited_for : last);
			progress_report_rows(flow->run);
		}
	}
}

/* Read every lookup to its end, so that no record fed in afterwards waits and is overtaken. */
void
flow_drive_lookups(Flow *flow)
{
	ListCell *cell;

	foreach(cell, flow->active)
	{
		Instance *instance = lfirst(cell);

		while (instance->op->side_input && !instance->node.inputs[0].closed)
			step(instance);
	}
}
