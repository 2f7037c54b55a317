/*
 * ports.c
 *	  Gather what a node emits into batches, and hand those to its edges.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/batch.h"
#include "engine/engine.h"

/* A shorter range of rows is worth gathering with others. */
#define MIN_DIRECT_ROWS (SLUICE_BATCH_ROWS / 4)

static void
deliver(const Port *port, const SluiceBatch *batch)
{
	ListCell *cell;

	foreach(cell, port->edges)
	{
		Edge *edge = lfirst(cell);

		(edge->held ? edge_hold : edge_deliver)(edge, batch);
	}
}

static bool
has_pending(const Port *port)
{
	return port->pending != NULL && port->pending->nrows > 0;
}

static void
flush(Port *port)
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
flush_if_full(Port *port)
{
	if (port->pending->nrows == port->capacity || port->copied_bytes >= SLUICE_BATCH_BYTES)
		flush(port);
}

static SluiceBatch *
pending(Port *port)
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
make_room_for_source(Port *port, int32 source)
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
count_by_source(Port *port, const SluiceOrigin *origins, int count)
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

int64
port_records_of(const Port *port, int32 source)
{
	return source < port->nsources ? port->by_source[source] : 0;
}

/*
 * Account for records that a node emits, and tell whether they have anywhere
 * to go.  A producer's further ports are for remarks, not for its records.
 */
static inline bool
count_emitted(Instance *instance, int port, int count)
{
	InputCounts *counts = &instance->counts[graph_main_input(instance->plan)];
	bool connected = instance->ports[port].edges != NIL;

	if (graph_is_source(instance->plan))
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
	Instance *instance = instance_of(node);
	Port *port = &instance->ports[number];

	count_by_source(port, origin, 1);
	if (!count_emitted(instance, number, 1))
		return;
	batch_append(pending(port), values, nulls, origin);
	flush_if_full(port);
}

void
port_emit_rows(SluiceNode *node, int number, const SluiceBatch *batch, int first, int count)
{
	Instance *instance = instance_of(node);
	Port *port = &instance->ports[number];
	SluiceBatch rows = batch_slice(batch, first, count);

	count_by_source(port, rows.origins, count);
	if (count == 0 ||
		!count_emitted(instance, number, node->outputs[number].paired ? batch_count_records(&rows) : count))
		return;

	/* Any other node may have changed the values of the batch that it got. */
	if (instance->op->kind != SLUICE_PRODUCER || instance->plan->registered)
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
port_emit_copy(Port *port, const Datum *values, const bool *nulls, const SluiceOrigin *origin)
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
	Instance *instance = instance_of(node);
	int nports = instance->op->kind == SLUICE_PRODUCER ? 1 : node->noutputs;

	for (Port *port = instance->ports; port < instance->ports + nports; port++)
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
	Instance *instance = instance_of(node);

	for (int port = 0; port < graph_port_count(instance->plan); port++)
		flush(&instance->ports[port]);
}
