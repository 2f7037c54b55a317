/*
 * dataflow.c
 *	  Move the records of one phase from its producers to its consumers.
 *
 * Control goes up the graph and records come down.  Each step starts at an
 * unfinished node and follows the inputs that it and the nodes above it want,
 * until it finds something to do: records in a queue, an input to close, or a
 * producer to call.  What a node emits is gathered into batches at its ports,
 * and each batch is pushed along the edges, by recursion, as far as it will go.
 * An edge's queue takes whatever its consumer does not want yet, so every step
 * makes progress and no graph can deadlock.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compat.h"
#include "core/batch.h"
#include "executor/capture/capture.h"
#include "executor/counts.h"
#include "executor/reject.h"

/* A range of fewer rows than this is worth the copy that gathers it into a batch with others. */
#define MIN_DIRECT_ROWS (SLUICE_BATCH_ROWS / 4)

static void
enqueue(EdgeState *edge, Queue *queue, SluiceBatch batch)
{
	int64 spilled = queue_spilled_bytes(queue);

	queue_put(queue, &batch);
	if (edge->counts)
		edge->counts->spilled_bytes += queue_spilled_bytes(queue) - spilled;
}

/* ------------------------------------------------------------------- ports */

static void
deliver(const PortState *port, const SluiceBatch *batch)
{
	foreach_ptr(EdgeState, edge, port->edges)
	{
		if (edge->held)
			enqueue(edge, edge->held, *batch);
		else
			edge_deliver(edge, batch);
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
	if (port->pending->tuples != NULL)
		memset(port->pending->tuples, 0, port->pending->nrows * sizeof(HeapTupleData));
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

/* Add rows to the pending batch, with the tuples that a helper has formed for them.  Its other rows have none. */
static void
gather_rows(PortState *port, const SluiceBatch *rows, int first, int count)
{
	SluiceBatch *batch = port->pending;

	if (rows->tuples != NULL)
	{
		if (batch->tuples == NULL)
			batch->tuples = MemoryContextAllocZero(port->context, port->capacity * sizeof(HeapTupleData));
		memcpy(batch->tuples + batch->nrows, rows->tuples + first, count * sizeof(HeapTupleData));
	}
	batch_append_rows(batch, rows, first, count);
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

/* Count records by their source, from which limits_check_sources() tells whether all of a source's were rejected. */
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
 * Count the records that a node emits, and return whether an edge takes them.  A producer's ports after
 * the first carry other things, such as a file's skipped lines, which do not count as records read.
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

/* This is sluice_emit().  The values are not copied, so node_leave() flushes the port before they are freed. */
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

/* This is sluice_emit_rows().  It delivers a whole batch or a long range as it is, and gathers short ones. */
void
port_emit_rows(SluiceNode *node, int number, const SluiceBatch *batch, int first, int count)
{
	NodeState *nstate = node_state(node);
	PortState *port = &nstate->ports[number];
	SluiceBatch rows = batch_slice(batch, first, count);

	count_by_source(port, rows.origins, count);
	if (count == 0 || !count_emitted(nstate, number, node->outputs[number].paired ? batch_count_records(&rows) : count))
		return;

	/* Only a built-in producer's tuples are sure to match its values; any other node may have changed those. */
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

		gather_rows(port, &rows, done, fitting);
		flush_if_full(port);
		done += fitting;
	}
}

/* Emit a copy of values that will be gone before the operator's callback returns. */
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

/* Mark the position of a missing record on each port that leads to a fuse, so that its inputs stay in step. */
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

/* ------------------------------------------------------------------- edges */

/* Returns how many rows at the front are gaps, or if "gaps" is false, how many are records. */
static int
leading_rows(const SluiceBatch *batch, bool gaps)
{
	int count = 0;

	while (count < batch->nrows && batch->origins[count].gap == gaps)
		count++;
	return count;
}

/* Call the consumer's process(), and count the rows that it takes.  This cuts the batch down to those. */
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

/* Offer rows to the edge's consumer, and return how many it has taken.  Gaps bypass an operator that ignores them. */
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

/* Returns the input that a node wants to read next.  The node must have one that is still open. */
static EdgeState *
wanted_edge(NodeState *nstate)
{
	SluiceNode *node = &nstate->node;
	EdgeState *first_open = NULL;

	if (nstate->op->intake == SLUICE_INTAKE_LOCKSTEP)
	{
		NodeState *outer = nstate->estate->current;
		int input;

		/* This is asked too often to enter the node each time, but an error must still name the node. */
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

/* Give the consumer as much of a batch as it wants, unless older records are waiting, and queue the rest. */
static void
feed_or_enqueue(EdgeState *edge, const SluiceBatch *batch)
{
	int done = 0;

	if (queue_is_empty(edge->queue))
		while (done < batch->nrows && (edge->to->op->intake == SLUICE_INTAKE_ANY || wanted_edge(edge->to) == edge))
			done += feed(edge, batch_slice(batch, done, batch->nrows - done));
	if (done < batch->nrows)
		enqueue(edge, edge->queue, batch_slice(batch, done, batch->nrows - done));
}

/* Cast a batch to the edge's declared columns.  A record that does not fit is rejected, and becomes a gap. */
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

/* Cast a batch from the port's columns to the edge's, and give it to the edge's consumer or to its queue. */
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
	feed_or_enqueue(edge, batch);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(edge->scratch);
}

/* Do the same for replayed records, which already have the edge's columns and have no gaps. */
void
edge_inject(EdgeState *edge, const SluiceBatch *batch)
{
	edge->counts->rows += batch->nrows;
	if (edge->capture)
		capture_batch(edge, batch);
	feed_or_enqueue(edge, batch);
}

/* Returns the columns after the edge's cast, or before it. */
TupleDesc
edge_columns(const EdgeState *edge, bool uncast)
{
	return uncast ? edge->from->ports[edge->plan->port].columns : edge->columns;
}

/* Returns what converts records of those columns to and from jsonb. */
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

/* ------------------------------------------------- choosing the next step */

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

/* Do one piece of work that brings this node closer to its end. */
static void
step(NodeState *nstate)
{
	while (!graph_is_source(nstate->plan))
	{
		EdgeState *edge = wanted_edge(nstate);

		if (!queue_is_empty(edge->queue))
		{
			queue_advance(edge->queue, feed(edge, *queue_peek(edge->queue)));
			return;
		}
		if (edge->held && !queue_is_empty(edge->held))
		{
			SluiceBatch batch = *queue_peek(edge->held);

			edge_deliver(edge, &batch);
			queue_advance(edge->held, batch.nrows);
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

/* Returns the node furthest down that records are waiting for, or NULL.  Serving it first keeps the queues short. */
static NodeState *
next_to_serve(const GraphExecState *estate)
{
	NodeState *waited_for = NULL;

	foreach_ptr(EdgeState, edge, estate->edges)
		if (!queue_is_empty(edge->queue) && (waited_for == NULL || edge->to->plan->id > waited_for->plan->id))
			waited_for = edge->to;
	return waited_for;
}

/* Does no other node of the same phase take this one's records? */
static bool
feeds_nothing(const NodeState *nstate)
{
	for (int port = 0; port < graph_port_count(nstate->plan); port++)
		foreach_ptr(const EdgeState, edge, nstate->ports[port].edges)
			if (edge->held == NULL)
				return false;
	return true;
}

/* Move records until every node of the current phase has finished. */
void
dataflow_run(GraphExecState *estate)
{
	foreach_ptr(NodeState, last, estate->active)
	{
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

/* Read every lookup to its end, so that records put into the edges afterwards need not wait and stay in order. */
void
dataflow_read_lookups(GraphExecState *estate)
{
	foreach_ptr(NodeState, nstate, estate->active)
		while (nstate->op->side_input && !nstate->node.inputs[0].closed)
			step(nstate);
}
