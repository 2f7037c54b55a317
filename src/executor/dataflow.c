/*
 * dataflow.c
 *	  Decide which node works next.
 *
 * Each step starts at an unfinished node and follows the inputs that it and
 * the nodes above it want, until it finds something to do: records in a queue,
 * an input to close, or a producer.  Since a queue takes whatever its consumer
 * does not want, a step always makes progress, and no graph deadlocks.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/batch.h"
#include "executor/capture/capture.h"
#include "executor/counts.h"
#include "executor/reject.h"

/* MERGED ports.c: Gather what a node emits into batches, and hand those to its edges. */

/* A shorter range of rows is worth gathering with others. */
#define MIN_DIRECT_ROWS (SLUICE_BATCH_ROWS / 4)

static void edge_hold(EdgeState *edge, const SluiceBatch *batch);
static bool edge_is_wanted(const EdgeState *edge);

static void
deliver(const PortState *port, const SluiceBatch *batch)
{
	ListCell *cell;

	foreach(cell, port->edges)
	{
		EdgeState *edge = lfirst(cell);

		(edge->held ? edge_hold : edge_deliver)(edge, batch);
	}
}

static bool
has_pending(const PortState *port)
{
	return port->pending != NULL && port->pending->nrows > 0;
}

static void
flush(PortState *port)
{
	if (!has_pending(port))
		return;
	deliver(port, port->pending);
	port->pending->nrows = 0;
	if (port->copies)
		MemoryContextReset(port->copies);
	port->copied_bytes = 0;
}

static void
flush_if_full(PortState *port)
{
	if (port->pending->nrows == port->capacity || port->copied_bytes >= SLUICE_BATCH_BYTES)
		flush(port);
}

static SluiceBatch *
pending(PortState *port)
{
	if (unlikely(port->pending == NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(port->context);

		port->pending = batch_create(port->columns->natts, port->capacity);
		MemoryContextSwitchTo(caller);
	}
	return port->pending;
}

static void
make_room_for_source(PortState *port, int32 source)
{
	int nsources = Max(source + 1, 2 * port->nsources);
	int64 *by_source = MemoryContextAllocZero(port->context, nsources * sizeof(int64));

	if (port->by_source)
	{
		memcpy(by_source, port->by_source, port->nsources * sizeof(int64));
		pfree(port->by_source);
	}
	port->by_source = by_source;
	port->nsources = nsources;
}

/* Count records by their source, from which limits.c tells whether a source has lost them all. */
static inline void
count_by_source(PortState *port, const SluiceOrigin *origins, int count)
{
	for (int row = 0; row < count;)
	{
		int32 source = origins[row].source;
		int records = 0;

		for (; row < count && origins[row].source == source; row++)
			records += !origins[row].gap;
		if (unlikely(source >= port->nsources))
			make_room_for_source(port, source);
		port->by_source[source] += records;
	}
}

/*
 * Account for records that a node emits, and tell whether they have anywhere
 * to go.  A producer's further ports are for remarks, not for its records.
 */
static inline bool
count_emitted(NodeState *nstate, int port, int count)
{
	InputCounts *counts = &nstate->counts[graph_main_input(nstate->plan)];
	bool connected = nstate->ports[port].edges != NIL;

	if (graph_is_source(nstate->plan))
	{
		if (port > 0)
			return connected;
		counts->in += count;
	}
	if (!connected)
		counts->dropped += count;
	return connected;
}

void
port_emit(SluiceNode *node, int number, const Datum *values, const bool *nulls, const SluiceOrigin *origin)
{
	NodeState *nstate = node_state(node);
	PortState *port = &nstate->ports[number];

	count_by_source(port, origin, 1);
	if (!count_emitted(nstate, number, 1))
		return;
	batch_append(pending(port), values, nulls, origin);
	flush_if_full(port);
}

void
port_emit_rows(SluiceNode *node, int number, const SluiceBatch *batch, int first, int count)
{
	NodeState *nstate = node_state(node);
	PortState *port = &nstate->ports[number];
	SluiceBatch rows = batch_slice(batch, first, count);

	count_by_source(port, rows.origins, count);
	if (count == 0 || !count_emitted(nstate, number, node->outputs[number].paired ? batch_count_records(&rows) : count))
		return;

	/* Any other node may have changed the values of the batch that it got. */
	if (nstate->op->kind != SLUICE_PRODUCER || nstate->plan->registered)
		rows.tuples = NULL;
	if (!has_pending(port) && count <= port->capacity && (count == batch->nrows || count >= MIN_DIRECT_ROWS))
	{
		deliver(port, &rows);
		return;
	}
	for (int done = 0; done < count;)
	{
		int fitting = Min(count - done, port->capacity - pending(port)->nrows);

		batch_append_rows(port->pending, &rows, done, fitting);
		flush_if_full(port);
		done += fitting;
	}
}

/* Emit values that will be gone before the node's call returns. */
void
port_emit_copy(PortState *port, const Datum *values, const bool *nulls, const SluiceOrigin *origin)
{
	MemoryContext caller;

	count_by_source(port, origin, 1);
	if (port->edges == NIL)
		return;
	if (port->copies == NULL)
		port->copies = AllocSetContextCreate(port->context, "sluice port", ALLOCSET_DEFAULT_SIZES);

	caller = MemoryContextSwitchTo(port->copies);
	port->copied_bytes += batch_append_copy(pending(port), port->columns, values, nulls, origin);
	MemoryContextSwitchTo(caller);
	flush_if_full(port);
}

void
ports_emit_gap(SluiceNode *node, const SluiceOrigin *origin)
{
	NodeState *nstate = node_state(node);
	int nports = nstate->op->kind == SLUICE_PRODUCER ? 1 : node->noutputs;

	for (PortState *port = nstate->ports; port < nstate->ports + nports; port++)
	{
		if (!port->paired)
			continue;
		batch_append_gap(pending(port), origin);
		flush_if_full(port);
	}
}

void
ports_flush(SluiceNode *node)
{
	NodeState *nstate = node_state(node);

	for (int port = 0; port < graph_port_count(nstate->plan); port++)
		flush(&nstate->ports[port]);
}

/* MERGED edge.c: Carry batches to a node, and keep those that it does not want yet. */

/* How many rows from the front are gaps, or are records. */
static int
leading_rows(const SluiceBatch *batch, bool gaps)
{
	int count = 0;

	while (count < batch->nrows && batch->origins[count].gap == gaps)
		count++;
	return count;
}

static int
process(EdgeState *edge, SluiceBatch *batch)
{
	NodeState *nstate = edge->to;
	int input = edge->plan->input;
	int taken;

	batch->nrows = Min(batch->nrows, limits_next_batch(nstate, input));
	nstate->current_batch = batch;
	taken = nstate->op->process(&nstate->node, input, batch);
	nstate->current_batch = NULL;
	if (taken < 1 || taken > batch->nrows)
		ereport(ERROR, errcode(ERRCODE_SLUICE_STOP),
				errmsg("operator \"%s\" took %d of %d records", nstate->op->name, taken, batch->nrows),
				errdetail("process() must return how many records it has taken, at least one."));

	batch->nrows = taken;
	nstate->counts[input].in += edge->plan->paired ? batch_count_records(batch) : taken;
	nstate->node.current_origin = (SluiceOrigin){0};
	nstate->node.current_option = NULL;
	limits_check_start(nstate, input);
	return taken;
}

/* Offer rows to the edge's consumer, and return how many it has taken. */
static int
feed(EdgeState *edge, SluiceBatch batch)
{
	NodeState *nstate = edge->to;
	NodeCall call = node_enter(nstate, nstate->node.batch_context);
	int taken = 0;

	nstate->current_input = edge->plan->input;
	if (edge->plan->paired && !nstate->op->handles_gaps)
	{
		taken = leading_rows(&batch, true);
		for (int row = 0; row < taken; row++)
			ports_emit_gap(&nstate->node, &batch.origins[row]);
		batch.nrows = leading_rows(&batch, false);
	}
	if (taken == 0)
		taken = process(edge, &batch);
	node_leave(nstate, &call);
	return taken;
}

static void
pass_on(EdgeState *edge, const SluiceBatch *batch)
{
	int done = 0;

	if (queue_is_empty(edge->queue))
		while (done < batch->nrows && edge_is_wanted(edge))
			done += feed(edge, batch_slice(batch, done, batch->nrows - done));

	if (done < batch->nrows)
	{
		SluiceBatch rest = batch_slice(batch, done, batch->nrows - done);
		int64 spilled = queue_spilled_bytes(edge->queue);

		queue_put(edge->queue, &rest);
		edge->counts->spilled_bytes += queue_spilled_bytes(edge->queue) - spilled;
	}
}

/* A record that does not fit the edge's columns is a reject of the consumer. */
static const SluiceBatch *
cast(EdgeState *edge, const SluiceBatch *batch)
{
	NodeState *nstate = edge->to;
	SluiceError **errors = palloc(batch->nrows * sizeof(SluiceError *));
	NodeCall call = node_enter(nstate, edge->scratch);
	SluiceBatch *result = cast_batch(edge->cast, batch, errors);

	for (int row = 0; row < batch->nrows; row++)
	{
		if (errors[row] == NULL)
			continue;
		reject_uncast(edge, batch, result, row, errors[row]);
		memset(sluice_row_nulls(result, row), true, result->ncolumns * sizeof(bool));
		result->origins[row].gap = true;
	}
	node_leave(nstate, &call);
	return result;
}

void
edge_deliver(EdgeState *edge, const SluiceBatch *batch)
{
	bool has_gaps = edge->from->ports[edge->plan->port].paired;
	MemoryContext caller = MemoryContextSwitchTo(edge->scratch);

	edge->counts->rows += has_gaps ? batch_count_records(batch) : batch->nrows;
	if (edge->cast)
		batch = cast(edge, batch);
	if ((has_gaps || edge->cast) && !edge->plan->paired)
		batch = batch_without_gaps(batch);
	if (edge->capture)
		capture_batch(edge, batch);
	pass_on(edge, batch);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(edge->scratch);
}

/* Keep records for a later phase, or as an iterator's items. */
static void
edge_hold(EdgeState *edge, const SluiceBatch *batch)
{
	int64 spilled = queue_spilled_bytes(edge->held);

	queue_put(edge->held, batch);
	if (edge->counts)
		edge->counts->spilled_bytes += queue_spilled_bytes(edge->held) - spilled;
}

/* Deliver the next of those, now that their phase has come. */
static void
edge_release(EdgeState *edge)
{
	SluiceBatch batch = *queue_peek(edge->held);

	edge_deliver(edge, &batch);
	queue_advance(edge->held, batch.nrows);
}

/* Feed the consumer from the queue, which it wants and which is not empty. */
static void
edge_drain(EdgeState *edge)
{
	queue_advance(edge->queue, feed(edge, *queue_peek(edge->queue)));
}

/* Carry records that already have the edge's columns. */
void
edge_inject(EdgeState *edge, const SluiceBatch *batch)
{
	edge->counts->rows += batch->nrows;
	if (edge->capture)
		capture_batch(edge, batch);
	pass_on(edge, batch);
}

/* The columns after the edge's cast, or before it. */
TupleDesc
edge_columns(const EdgeState *edge, bool uncast)
{
	return uncast ? edge->from->ports[edge->plan->port].columns : edge->columns;
}

RecordCodec *
edge_codec(EdgeState *edge, bool uncast)
{
	RecordCodec **codec = uncast ? &edge->uncast_encoder : &edge->encoder;

	if (*codec == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(edge->to->estate->context);

		*codec = record_codec_create(edge_columns(edge, uncast));
		MemoryContextSwitchTo(caller);
	}
	return *codec;
}

/* MERGED drive.c */

static EdgeState *
wanted_edge(NodeState *nstate)
{
	SluiceNode *node = &nstate->node;
	EdgeState *first_open = NULL;

	if (nstate->op->intake == SLUICE_INTAKE_LOCKSTEP)
	{
		NodeState *outer = nstate->estate->current;
		int input;

		/* Only for blame: this is asked too often to enter the node each time. */
		nstate->estate->current = nstate;
		input = nstate->op->wanted_input(node);
		if (input < 0 || input >= node->ninputs || node->inputs[input].closed)
			ereport(ERROR, errcode(ERRCODE_SLUICE_STOP),
					errmsg("operator \"%s\" wants input %d, which is not open", nstate->op->name, input));
		nstate->estate->current = outer;
		return nstate->inputs[input];
	}

	for (int input = 0; input < node->ninputs; input++)
	{
		EdgeState *edge = nstate->inputs[input];

		if (node->inputs[input].closed)
			continue;
		if (nstate->op->intake == SLUICE_INTAKE_IN_TURN || !queue_is_empty(edge->queue))
			return edge;
		if (first_open == NULL)
			first_open = edge;
	}
	return first_open;
}

static bool
edge_is_wanted(const EdgeState *edge)
{
	return edge->to->op->intake == SLUICE_INTAKE_ANY || wanted_edge(edge->to) == edge;
}

static void
produce(NodeState *nstate)
{
	NodeCall call = node_enter(nstate, nstate->node.batch_context);
	SluiceProgress progress = nstate->op->produce(&nstate->node);

	if (progress == SLUICE_FAILED)
		ereport(ERROR, errcode(ERRCODE_SLUICE_STOP),
				nstate->node.failure ? errmsg("%s", nstate->node.failure)
									 : errmsg("operator \"%s\" failed", nstate->op->name));
	if (progress != SLUICE_MORE && progress != SLUICE_END_OF_DATA)
		ereport(ERROR, errcode(ERRCODE_SLUICE_STOP),
				errmsg("operator \"%s\" returned %d from produce()", nstate->op->name, (int) progress));
	node_leave(nstate, &call);
	nstate->finished = progress == SLUICE_END_OF_DATA;
}

static void
close_input(NodeState *nstate, int input)
{
	NodeCall call = node_enter(nstate, nstate->node.batch_context);

	nstate->current_input = input;
	nstate->node.inputs[input].closed = true;
	if (nstate->op->input_closed)
		nstate->op->input_closed(&nstate->node, input);
	node_leave(nstate, &call);
	nstate->finished = --nstate->open_inputs == 0;
}

static void
step(NodeState *nstate)
{
	while (!graph_is_source(nstate->plan))
	{
		EdgeState *edge = wanted_edge(nstate);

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
			close_input(nstate, edge->plan->input);
			return;
		}
		nstate = edge->from;
	}
	produce(nstate);
}

/*
 * A node that records are waiting for goes first, the one furthest down of
 * them, so that queues grow only when they must.
 */
static NodeState *
next_to_serve(const GraphExecState *estate)
{
	NodeState *waited_for = NULL;
	ListCell *cell;

	foreach(cell, estate->edges)
	{
		EdgeState *edge = lfirst(cell);

		if (!queue_is_empty(edge->queue) && (waited_for == NULL || edge->to->plan->id > waited_for->plan->id))
			waited_for = edge->to;
	}
	return waited_for;
}

/* In its own phase, that is. */
static bool
feeds_nothing(const NodeState *nstate)
{
	ListCell *cell;

	for (int port = 0; port < graph_port_count(nstate->plan); port++)
		foreach(cell, nstate->ports[port].edges)
			if (((EdgeState *) lfirst(cell))->held == NULL)
				return false;
	return true;
}

void
dataflow_run(GraphExecState *estate)
{
	ListCell *cell;

	foreach(cell, estate->active)
	{
		NodeState *last = lfirst(cell);

		if (!feeds_nothing(last))
			continue;
		while (!last->finished)
		{
			NodeState *waited_for = next_to_serve(estate);

			step(waited_for ? waited_for : last);
			progress_report_rows(estate->run);
		}
	}
}

/* Read every lookup to its end, so that no record fed in afterwards waits and is overtaken. */
void
dataflow_read_lookups(GraphExecState *estate)
{
	ListCell *cell;

	foreach(cell, estate->active)
	{
		NodeState *nstate = lfirst(cell);

		while (nstate->op->side_input && !nstate->node.inputs[0].closed)
			step(nstate);
	}
}
