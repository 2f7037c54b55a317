/*
 * graph_exec.c
 *	  Find the columns of a phase's ports and edges, from producers to consumers.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/columns.h"
#include "core/document.h"
#include "core/transaction.h"
#include "executor/engine.h"
#include "graph/params.h"
#include "settings.h"

/* MERGED flow.c: Bring a graph to life, and take its nodes through their life cycle. */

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

/* MERGED resolve.c */

/* SQL in options sees all inputs as one row, whose columns are numbered in 16 bits. */
#define MAX_INPUT_COLUMNS 32000

static bool
may_appear_in_time(const Flow *flow, const ErrorData *error)
{
	switch (error->sqlerrcode)
	{
		case ERRCODE_UNDEFINED_TABLE:
			return true;
		case ERRCODE_UNDEFINED_SCHEMA:
		case ERRCODE_UNDEFINED_FUNCTION:
		case ERRCODE_UNDEFINED_OBJECT:
		case ERRCODE_UNDEFINED_COLUMN:
		case ERRCODE_INVALID_COLUMN_REFERENCE:
			return flow->run->may_define;
		default:
			return false;
	}
}

/*
 * Work that looks at the catalogs.  A check passes over what the run may have
 * made by the time that it gets there, and leaves the node's columns unknown.
 */
static void
look_up(Instance *instance, GuardedWork work, bool may_be_missing)
{
	Flow *flow = instance->flow;
	ErrorData *error = NULL;

	if (may_be_missing)
		error = guard_all(work, instance);
	else
		work(instance);
	if (error == NULL)
		return;
	if (!may_appear_in_time(flow, error))
		ReThrowError(error);
	flow->current = NULL;
	flow->current_edge = NULL;
}

/* The columns that an edge insists on, or NULL. */
static TupleDesc
declared_columns(Flow *flow, const GraphEdge *plan)
{
	TupleDesc columns = plan->fixed_columns;

	flow->current_edge = plan;
	if (plan->columns)
		columns = columns_parse(plan->columns);
	flow->current_edge = NULL;
	return columns;
}

static TupleDesc
suggestion_of(Instance *consumer, List **withheld)
{
	TupleDesc columns;
	Call call;

	if (consumer->op->suggest_columns == NULL || consumer->options == NULL)
		return NULL;
	call = instance_enter(consumer, consumer->node.context);
	columns = consumer->op->suggest_columns(&consumer->node, withheld);
	if (consumer->plan->registered)
		checked_columns(&consumer->node, columns);
	instance_leave(consumer, &call);
	return columns;
}

/* What an edge declares goes before what a consumer would like. */
static void
gather_suggestions(Instance *producer)
{
	Flow *flow = producer->flow;
	SluiceOutput *output = &producer->node.outputs[0];
	const GraphEdge *declaring = graph_declaring_edge(producer->plan);
	ListCell *cell;

	if (declaring)
		output->suggested = declared_columns(flow, declaring);
	foreach(cell, producer->plan->outputs)
	{
		GraphEdge *edge = lfirst(cell);

		if (edge->port == 0 && output->suggested == NULL)
			output->suggested = suggestion_of(flow->instances[edge->to->id], &output->withheld);
	}
}

/* Find the nearest consumer that suggests columns, and that the producer's records reach with theirs unchanged. */
static void
find_destination(Instance *producer)
{
	List *nodes = list_make1(unconstify(GraphNode *, producer->plan));
	Bitmapset *seen = NULL;
	int nways = 0;
	int nforks = 0;

	/* Breadth first: the list grows as it is read. */
	for (int i = 0; i < list_length(nodes); i++)
	{
		const GraphNode *node = list_nth(nodes, i);
		ListCell *cell;

		nforks += list_length(node->inputs) > 1;
		foreach(cell, node->outputs)
		{
			const GraphEdge *edge = lfirst(cell);
			Instance *to = producer->flow->instances[edge->to->id];

			if (edge->port >= (i == 0 ? 1 : node->noutputs) || to == NULL || edge->to->skipped)
				continue;
			if (!to->op->passes_columns)
			{
				nways++;
				if (producer->node.destination == NULL && to->op->suggest_columns != NULL && to->options != NULL)
					producer->node.destination = &to->node;
			}
			else if (!bms_is_member(edge->to->id, seen))
			{
				seen = bms_add_member(seen, edge->to->id);
				nodes = lappend(nodes, edge->to);
			}
		}
	}
	producer->node.sole_destination = nways == 1 && nforks == 0;
}

static void
resolve_edge(Flow *flow, Edge *edge)
{
	TupleDesc incoming = edge->from->ports[edge->plan->port].columns;
	TupleDesc declared = declared_columns(flow, edge->plan);

	flow->current_edge = edge->plan;
	if (incoming && declared)
		edge->cast = cast_create(incoming, declared);
	flow->current_edge = NULL;

	edge->columns = declared ? declared : incoming;
	edge->to->node.inputs[edge->plan->input].columns = edge->columns;
	if (edge->columns && edge->counts->columns == NULL)
		edge->counts->columns = MemoryContextStrdup(flow->run->context, columns_format(edge->columns));
	debug_attach(edge);
}

static void
resolve_node(void *arg)
{
	Instance *instance = arg;
	Flow *flow = instance->flow;
	SluiceNode *node = &instance->node;
	bool known = instance->options != NULL;
	bool needs_resolve = true;
	int ncolumns = 0;

	if (instance->op->kind == SLUICE_PRODUCER)
	{
		gather_suggestions(instance);
		find_destination(instance);
		needs_resolve = !replay_recall_columns(instance);
	}
	for (int input = 0; input < node->ninputs; input++)
	{
		resolve_edge(flow, instance->inputs[input]);
		known &= node->inputs[input].columns != NULL;
		ncolumns += known ? node->inputs[input].columns->natts : 0;
		if (ncolumns > MAX_INPUT_COLUMNS)
			ereport(
				ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("the inputs of node \"%s\" have more than %d columns in all", node->name, MAX_INPUT_COLUMNS));
	}

	/* A check has to stop where only the data can tell the columns. */
	if (known && needs_resolve && instance->op->resolve)
	{
		Call call = instance_enter(instance, node->context);

		instance->op->resolve(node);
		for (int port = 0; instance->plan->registered && port < node->noutputs; port++)
			checked_columns(node, node->outputs[port].columns);
		instance_leave(instance, &call);
	}

	for (int port = 0; port < node->noutputs; port++)
	{
		/* A later phase needs them when the node's memory is gone. */
		instance->ports[port].columns =
			node->outputs[port].columns ? CreateTupleDescCopy(node->outputs[port].columns) : NULL;
		if (node->outputs[port].columns == NULL && !node->checking)
			ereport(ERROR, errcode(ERRCODE_SLUICE_STOP),
					errmsg("operator \"%s\" set no columns for port %d", instance->op->name, port));
	}
	for (int input = 0; input < graph_counted_inputs(instance->plan); input++)
	{
		instance->ports[graph_reject_port(instance->plan, input)].columns =
			node->ninputs > 0 ? node->inputs[input].columns : reject_raw_columns();
		instance->ports[graph_error_port(instance->plan, input)].columns = spool_columns(flow->run->rejects->spool);
	}
}

void
flow_resolve(Flow *flow)
{
	MemoryContext caller = MemoryContextSwitchTo(flow->context);
	Run *run = flow->run;
	bool may_be_missing = run->checking && (run->may_create || run->may_define);
	ListCell *cell;

	foreach(cell, flow->members)
	{
		Instance *instance = lfirst(cell);

		if (instance->plan->phase != flow->phase || (instance->plan->skipped && !instance->plan->lends_columns))
			continue;
		look_up(instance, resolve_node, may_be_missing);
		run->may_create |= instance->node.creates_table;
	}
	MemoryContextSwitchTo(caller);
}
