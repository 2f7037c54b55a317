/*
 * edge.c
 *	  Carry batches to a node, and keep those that it does not want yet.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/batch.h"
#include "engine/engine.h"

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
process(Edge *edge, SluiceBatch *batch)
{
	Instance *instance = edge->to;
	int input = edge->plan->input;
	int taken;

	batch->nrows = Min(batch->nrows, limits_next_batch(instance, input));
	instance->current_batch = batch;
	taken = instance->op->process(&instance->node, input, batch);
	instance->current_batch = NULL;
	if (taken < 1 || taken > batch->nrows)
		ereport(ERROR, errcode(ERRCODE_SLUICE_STOP),
				errmsg("operator \"%s\" took %d of %d records", instance->op->name, taken, batch->nrows),
				errdetail("process() must return how many records it has taken, at least one."));

	batch->nrows = taken;
	instance->counts[input].in += edge->plan->paired ? batch_count_records(batch) : taken;
	instance->node.current_origin = (SluiceOrigin){0};
	instance->node.current_option = NULL;
	limits_check_start(instance, input);
	return taken;
}

/* Offer rows to the edge's consumer, and return how many it has taken. */
static int
feed(Edge *edge, SluiceBatch batch)
{
	Instance *instance = edge->to;
	Call call = instance_enter(instance, instance->node.batch_context);
	int taken = 0;

	instance->current_input = edge->plan->input;
	if (edge->plan->paired && !instance->op->handles_gaps)
	{
		taken = leading_rows(&batch, true);
		for (int row = 0; row < taken; row++)
			ports_emit_gap(&instance->node, &batch.origins[row]);
		batch.nrows = leading_rows(&batch, false);
	}
	if (taken == 0)
		taken = process(edge, &batch);
	instance_leave(instance, &call);
	return taken;
}

static void
pass_on(Edge *edge, const SluiceBatch *batch)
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
cast(Edge *edge, const SluiceBatch *batch)
{
	Instance *instance = edge->to;
	SluiceError **errors = palloc(batch->nrows * sizeof(SluiceError *));
	Call call = instance_enter(instance, edge->scratch);
	SluiceBatch *result = cast_batch(edge->cast, batch, errors);

	for (int row = 0; row < batch->nrows; row++)
	{
		if (errors[row] == NULL)
			continue;
		reject_uncast(edge, batch, result, row, errors[row]);
		memset(sluice_row_nulls(result, row), true, result->ncolumns * sizeof(bool));
		result->origins[row].gap = true;
	}
	instance_leave(instance, &call);
	return result;
}

void
edge_deliver(Edge *edge, const SluiceBatch *batch)
{
	bool has_gaps = edge->from->ports[edge->plan->port].paired;
	MemoryContext caller = MemoryContextSwitchTo(edge->scratch);

	edge->counts->rows += has_gaps ? batch_count_records(batch) : batch->nrows;
	if (edge->cast)
		batch = cast(edge, batch);
	if ((has_gaps || edge->cast) && !edge->plan->paired)
		batch = batch_without_gaps(batch);
	if (edge->probe)
		debug_capture(edge->probe, batch);
	pass_on(edge, batch);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(edge->scratch);
}

/* Keep records for a later phase, or as an iterator's items. */
void
edge_hold(Edge *edge, const SluiceBatch *batch)
{
	int64 spilled = queue_spilled_bytes(edge->held);

	queue_put(edge->held, batch);
	if (edge->counts)
		edge->counts->spilled_bytes += queue_spilled_bytes(edge->held) - spilled;
}

/* Deliver the next of those, now that their phase has come. */
void
edge_release(Edge *edge)
{
	SluiceBatch batch = *queue_peek(edge->held);

	edge_deliver(edge, &batch);
	queue_advance(edge->held, batch.nrows);
}

/* Feed the consumer from the queue, which it wants and which is not empty. */
void
edge_drain(Edge *edge)
{
	queue_advance(edge->queue, feed(edge, *queue_peek(edge->queue)));
}

/* Carry records that already have the edge's columns. */
void
edge_inject(Edge *edge, const SluiceBatch *batch)
{
	edge->counts->rows += batch->nrows;
	if (edge->probe)
		debug_capture(edge->probe, batch);
	pass_on(edge, batch);
}

/* The columns after the edge's cast, or before it. */
TupleDesc
edge_columns(const Edge *edge, bool uncast)
{
	return uncast ? edge->from->ports[edge->plan->port].columns : edge->columns;
}

RecordCodec *
edge_codec(Edge *edge, bool uncast)
{
	RecordCodec **codec = uncast ? &edge->uncast_encoder : &edge->encoder;

	if (*codec == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(edge->to->flow->context);

		*codec = record_codec_create(edge_columns(edge, uncast));
		MemoryContextSwitchTo(caller);
	}
	return *codec;
}
