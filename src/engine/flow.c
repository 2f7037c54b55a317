/*
 * flow.c
 *	  Bring a graph to life, and take its nodes through their life cycle.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/document.h"
#include "core/lasting.h"
#include "engine/engine.h"
#include "graph/params.h"
#include "settings.h"

static void
connect_edge(Flow *flow, const GraphEdge *plan)
{
	Edge *edge = palloc0(sizeof(Edge));
	Port *port;

	edge->plan = plan;
	edge->from = flow->instances[plan->from->id];
	edge->to = flow->instances[plan->to->id];
	edge->counts = &flow->run->edge_counts[plan->id];
	edge->to->inputs[plan->input] = edge;
	edge->to->node.inputs[plan->input].name = plan->alias;
	if (plan->to->skipped || plan->cut)
		return;

	port = &edge->from->ports[plan->port];
	port->edges = lappend(port->edges, edge);
	port->paired |= plan->paired;
	if (plan->type == EDGE_FAST)
		port->capacity = 1;
}

static void
fill_in_options(Instance *instance)
{
	Flow *flow = instance->flow;
	Call call = instance_enter(instance, instance->node.context);

	instance->options =
		options_fill_in(instance->plan->options, flow->params, flow->run->checking, &instance->node.current_option);
	instance_leave(instance, &call);
}

/* Make it the run's innermost flow.  Leaves its memory context current. */
static Flow *
flow_create(Run *run, Jsonb *params)
{
	MemoryContext context = AllocSetContextCreate(run->context, "sluice flow", ALLOCSET_DEFAULT_SIZES);
	Flow *flow;

	MemoryContextSwitchTo(context);
	flow = palloc0(sizeof(Flow));
	flow->run = run;
	flow->params = params_with_run_id(params, run->record.lineage.first_run);
	flow->context = context;
	flow->error_context = error_context_stack;
	flow->instances = palloc0(list_length(run->graph->nodes) * sizeof(Instance *));
	flow->phase = -1;
	flow->outer = run->flow;
	run->flow = flow;
	return flow;
}

static Instance *
add_instance(Flow *flow, const GraphNode *node)
{
	Instance *instance = instance_create(flow, node);

	instance->node.declares_run_id = doc_field(flow->run->graph->params, RUN_ID_PARAM) != NULL;
	flow->instances[node->id] = instance;
	flow->members = lappend(flow->members, instance);
	return instance;
}

static void
mark_increments(const Flow *flow)
{
	const GraphNode **skipping = flow->run->incremental_sources;
	const GraphNode **removing = graph_sources_with(flow->run->graph, TRAIT_REMOVES);
	ListCell *cell;

	foreach(cell, flow->members)
	{
		Instance *instance = lfirst(cell);
		const GraphNode *plan = instance->plan;

		instance->node.gets_increments = skipping[plan->id] || removing[plan->id];
		instance->node.item_is_new = plan->iterator && (skipping[plan->iterator->id] || removing[plan->iterator->id]);
	}
}

/* The flow of an iteration, or with none that of the run itself. */
Flow *
flow_open(Run *run, const Iteration *iteration)
{
	MemoryContext caller = CurrentMemoryContext;
	const GraphNode *iterator = iteration ? iteration->iterator->plan : NULL;
	Flow *flow = flow_create(run, iteration ? iteration->record.params : run->record.params);
	List *nodes = graph_members(run->graph, iterator);
	ListCell *cell;

	flow->iteration = iteration ? iteration->record.number : 0;
	if (run->original)
	{
		flow->replayed = iteration ? iteration->replayed : replay_whole_run(run);
		replay_slice(flow, iterator, nodes);
	}
	foreach(cell, nodes)
	{
		const GraphNode *node = lfirst(cell);

		run->took_part[node->id] |= !node->skipped;
		fill_in_options(add_instance(flow, node));
	}
	mark_increments(flow);
	foreach(cell, run->graph->edges)
		if (((GraphEdge *) lfirst(cell))->to->iterator == iterator)
			connect_edge(flow, lfirst(cell));

	MemoryContextSwitchTo(caller);
	return flow;
}

/* Prepare to call a node that has no edges, and has its options filled in if they can be. */
SluiceNode *
flow_enter_alone(Run *run, const GraphNode *node, Call *call)
{
	MemoryContext caller = CurrentMemoryContext;
	Flow *flow = flow_create(run, run->record.params);
	Instance *instance = add_instance(flow, node);

	if (run->checking || node_needs_item(run, node))
		instance->options = node->options;
	else
		fill_in_options(instance);
	MemoryContextSwitchTo(caller);
	*call = instance_enter(instance, instance->node.context);
	return &instance->node;
}

void
flow_leave_alone(SluiceNode *node, const Call *call)
{
	instance_leave(instance_of(node), call);
	flow_close(instance_of(node)->flow);
}

void
flow_close(Flow *flow)
{
	flow->run->flow = flow->outer;
	MemoryContextDelete(flow->context);
}

/* Free what the nodes of the last phase hold, and turn to the next; false if there is none. */
bool
flow_next_phase(Flow *flow)
{
	MemoryContext caller;
	int next = -1;
	ListCell *cell;

	foreach(cell, flow->members)
	{
		int phase = ((Instance *) lfirst(cell))->plan->phase;

		if (phase > flow->phase && (next < 0 || phase < next))
			next = phase;
	}
	if (next < 0)
		return false;

	foreach(cell, flow->active)
		MemoryContextReset(((Instance *) lfirst(cell))->node.context);

	caller = MemoryContextSwitchTo(flow->context);
	flow->phase = next;
	flow->active = flow->edges = NIL;
	foreach(cell, flow->members)
	{
		Instance *instance = lfirst(cell);

		if (instance->plan->phase != next || instance->plan->skipped)
			continue;
		flow->active = lappend(flow->active, instance);
		for (int input = 0; input < instance->node.ninputs; input++)
			flow->edges = lappend(flow->edges, instance->inputs[input]);
	}
	MemoryContextSwitchTo(caller);
	return true;
}

/* ---------------------------------------------------------- begin and end */

void
flow_lock(Flow *flow)
{
	ListCell *cell;

	foreach(cell, flow->active)
	{
		Instance *instance = lfirst(cell);
		Call call;

		if (instance->op->lock == NULL || flow->run->checking)
			continue;
		call = instance_enter(instance, instance->node.context);
		instance->op->lock(&instance->node);
		instance_leave(instance, &call);
	}
}

/* All that may hold any number of records get equal parts of the limit. */
static Size
memory_share(const Flow *flow)
{
	int holders = 0;
	ListCell *cell;

	foreach(cell, flow->active)
		holders += ((Instance *) lfirst(cell))->op->holds_records;
	foreach(cell, flow->edges)
		holders += ((Edge *) lfirst(cell))->plan->type == EDGE_BUFFERED;
	return (Size) memory_limit_kb * 1024 / Max(holders, 1);
}

static void
begin_edge(Flow *flow, Edge *edge, Size share)
{
	edge->queue = queue_create(edge->columns, edge->plan->type == EDGE_BUFFERED ? share : (Size) edge_buffer_kb * 1024);
	edge->scratch = AllocSetContextCreate(flow->context, "sluice edge", ALLOCSET_DEFAULT_SIZES);

	flow->current_edge = edge->plan;
	if (edge->cast)
		cast_begin(edge->cast, &edge->to->node);
	flow->current_edge = NULL;
}

static Queue *
create_held_queue(const Instance *instance, int port)
{
	ResourceOwner owner = CurrentResourceOwner;
	Queue *queue;

	/* An outer iterator's items must outlast the commits of its iterations. */
	if (instance->items && instance->flow->outer == NULL && instance->flow->run->commits)
		CurrentResourceOwner = lasting_owner();
	queue = queue_create(instance->ports[port].columns, (Size) edge_buffer_kb * 1024);
	CurrentResourceOwner = owner;
	return queue;
}

/* Make room for what a node sends beyond its phase. */
static void
begin_holding(Instance *instance)
{
	if (instance->op->kind == SLUICE_ITERATOR)
	{
		instance->items = palloc0(sizeof(Edge));
		instance->items->from = instance;
		instance->ports[0].edges = lappend(instance->ports[0].edges, instance->items);
	}
	for (int port = 0; port < graph_port_count(instance->plan); port++)
	{
		ListCell *cell;

		foreach(cell, instance->ports[port].edges)
		{
			Edge *edge = lfirst(cell);

			if (edge == instance->items || edge->plan->type == EDGE_PHASE)
				edge->held = create_held_queue(instance, port);
		}
	}
}

void
flow_begin(Flow *flow)
{
	MemoryContext caller = MemoryContextSwitchTo(flow->context);
	Size share = memory_share(flow);
	const SluiceValue *parallel = options_get(flow->run->graph->options, "parallel");
	ListCell *cell;

	foreach(cell, flow->edges)
		begin_edge(flow, lfirst(cell), share);
	foreach(cell, flow->active)
		begin_holding(lfirst(cell));

	for (int i = list_length(flow->active) - 1; i >= 0; i--)
	{
		Instance *instance = list_nth(flow->active, i);
		Call call = instance_enter(instance, instance->node.context);

		instance->node.memory_limit = share;
		instance->node.max_helpers = parallel->given ? (int) Min(parallel->integer, max_helpers) : max_helpers;

		/* A producer whose rejects are replayed reads nothing. */
		instance->finished = instance->op->kind == SLUICE_PRODUCER && instance->plan->replays;
		instance->begun = !instance->finished;
		if (instance->begun && instance->op->begin)
			instance->op->begin(&instance->node, flow->run->record.mode);
		instance_leave(instance, &call);
	}
	MemoryContextSwitchTo(caller);
}

static void
end_node(Instance *instance)
{
	bool begun = instance->begun;
	Call call = instance_enter(instance, instance->node.context);

	instance->begun = false;
	if (begun && instance->op->end)
		instance->op->end(&instance->node, SLUICE_OUTCOME_SUCCEEDED);
	instance_leave(instance, &call);
}

/* All of the phase but its iterators. */
void
flow_end(Flow *flow)
{
	ListCell *cell;

	foreach(cell, flow->active)
		if (((Instance *) lfirst(cell))->items == NULL)
			end_node(lfirst(cell));
	foreach(cell, flow->edges)
	{
		Edge *edge = lfirst(cell);

		queue_destroy(edge->queue);
		if (edge->held)
			queue_destroy(edge->held);
	}
}

void
flow_end_iterator(Instance *iterator)
{
	end_node(iterator);
	queue_destroy(iterator->items->held);
}

/* ---------------------------------------------------------------- failure */

typedef struct Farewell
{
	Instance *instance;
	SluiceOutcome outcome;
} Farewell;

static void
call_end(void *arg)
{
	Farewell *farewell = arg;
	Instance *instance = farewell->instance;
	MemoryContext caller = MemoryContextSwitchTo(instance->node.context);

	instance->op->end(&instance->node, farewell->outcome);
	MemoryContextSwitchTo(caller);
}

static void
call_end_as_owner(void *arg)
{
	as_identity(&((Farewell *) arg)->instance->flow->run->record.graph->identity, call_end, arg);
}

/*
 * End the nodes of a flow that has been rolled back.  A cancel stops only the
 * node that it meets, and is returned, so that the others still get their turn.
 */
ErrorData *
flow_abandon(Flow *flow, SluiceOutcome outcome)
{
	ErrorData *cancel = NULL;
	ListCell *cell;

	foreach(cell, flow->active)
	{
		Farewell farewell = {.instance = lfirst(cell), .outcome = outcome};
		ErrorData *error;

		if (!farewell.instance->begun || farewell.instance->op->end == NULL)
			continue;
		farewell.instance->begun = false;

		/* The rollback is over, so it would not undo what is written now. */
		farewell.instance->node.saves_state = false;
		error = flow->run->record.dry_run ? guard_all_and_undo(call_end_as_owner, &farewell)
										  : guard_all(call_end_as_owner, &farewell);

		/* The first error is the one that the user needs. */
		if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			cancel = error;
		else if (error)
			ereport(WARNING, errcode(error->sqlerrcode),
					errmsg("could not end node \"%s\": %s", farewell.instance->node.name, error->message));
	}
	return cancel;
}

/* Add to an error what was at work when it was raised. */
void
flow_blame(const Flow *flow, ErrorData *error)
{
	Blame blame = {.edge = flow->current_edge ? flow->current_edge->name : NULL};

	if (flow->current)
	{
		const SluiceNode *node = &flow->current->node;
		char *place = origin_describe(flow, &node->current_origin);

		blame.node = node->name;
		blame.option = node->current_option;
		if (place)
			error->context = error->context ? psprintf("%s\n%s", place, error->context) : place;
	}
	blame_error(&blame, error);
}
