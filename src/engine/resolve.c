/*
 * resolve.c
 *	  Find the columns of a phase's ports and edges, from producers to consumers.
 */
#include "postgres.h"

#include "core/columns.h"
#include "engine/engine.h"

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
