/*
 * replay_feed.c
 *	  Feed open rejects to the inputs that refused them.
 *
 * The rejects of all inputs are merged by source and record number, so that
 * records meet downstream in the order in which they were first read.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/text.h"
#include "engine/engine.h"

/* The rejects of one input. */
typedef struct Feed
{
	Instance *instance;
	Edge *edge; /* NULL for a producer */
	RejectScan *scan;
	bool finished;
	OpenReject next;
	MemoryContext next_context;

	SavedSource *saved;			/* a producer's latest source */
	const SluiceSource *source; /* any other node's, or NULL */
} Feed;

static void
advance(Feed *feed)
{
	MemoryContext caller = MemoryContextSwitchTo(feed->next_context);

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(feed->next_context);
	feed->finished = !rejects_next(feed->scan, &feed->next);
	if (feed->next.source == NULL)
		feed->next.source = "";
	MemoryContextSwitchTo(caller);
}

static Feed *
open_feed(Flow *flow, const RejectingInput *rejecting)
{
	Run *run = flow->run;
	Feed *feed = palloc0(sizeof(Feed));

	feed->instance = flow->instances[graph_find_node(run->graph, rejecting->node)->id];
	if (feed->instance->op->kind != SLUICE_PRODUCER)
		feed->edge = feed->instance->inputs[rejecting->input];
	feed->scan = rejects_take(run->original, flow->replayed, rejecting->node, rejecting->input, run->record.run_id);
	feed->next_context = AllocSetContextCreate(CurrentMemoryContext, "sluice open reject", ALLOCSET_DEFAULT_SIZES);
	advance(feed);
	return feed;
}

static bool
precedes(const OpenReject *a, const OpenReject *b)
{
	int order = strcmp(a->source, b->source);

	return order != 0 ? order < 0 : a->record_no < b->record_no;
}

static Feed *
earliest(List *feeds)
{
	Feed *first = NULL;
	ListCell *cell;

	foreach(cell, feeds)
	{
		Feed *feed = lfirst(cell);

		if (!feed->finished && (first == NULL || precedes(&feed->next, &first->next)))
			first = feed;
	}
	return first;
}

static void *
copy_bytes(const void *bytes, Size length)
{
	return memcpy(palloc0(length + 1), bytes, length);
}

/* Copy up to a batch of a feed's rejects: those of one source that are next in turn. */
static int
take_stretch(List *feeds, Feed *feed, OpenReject *rejects)
{
	const char *source = pstrdup(feed->next.source);
	Size bytes = 0;
	int count = 0;

	do
	{
		OpenReject *reject = &rejects[count++];
		Size record_size = feed->next.record ? VARSIZE(feed->next.record) : 0;

		*reject = feed->next;
		reject->source = source;
		reject->raw = copy_bytes(reject->raw ? reject->raw : "", reject->raw_length);
		if (reject->record)
			reject->record = copy_bytes(reject->record, record_size);
		bytes += reject->raw_length + record_size;
		advance(feed);
	} while (count < SLUICE_BATCH_ROWS && bytes < SLUICE_BATCH_BYTES && earliest(feeds) == feed &&
			 strcmp(feed->next.source, source) == 0);
	return count;
}

/* -------------------------------------------------------------- from "raw" */

static const SavedSource *
saved_source(Feed *feed, const char *name)
{
	const SluiceNode *node = &feed->instance->node;
	const Flow *flow = feed->instance->flow;
	MemoryContext caller = MemoryContextSwitchTo(node->context);

	if (feed->saved == NULL || strcmp(feed->saved->name, name) != 0)
		feed->saved = replays_fetch_source(flow->run->original->run_id, flow->replayed->number, node->name, name);
	MemoryContextSwitchTo(caller);
	if (feed->saved == NULL)
		graph_refuse_replay(feed->instance->plan, psprintf("The run did not save how to read source \"%s\".", name));
	return feed->saved;
}

static void
feed_raw(Feed *feed, const OpenReject *rejects, int count)
{
	Instance *instance = feed->instance;
	const SavedSource *source = saved_source(feed, rejects[0].source);
	SluiceRawRecord *records = palloc(count * sizeof(SluiceRawRecord));
	Call call = instance_enter(instance, instance->node.batch_context);

	for (int i = 0; i < count; i++)
		records[i] = (SluiceRawRecord){rejects[i].raw, rejects[i].raw_length, rejects[i].line, rejects[i].record_no};
	instance->op->reparse(&instance->node, source->name, source->description, records, count);
	instance_leave(instance, &call);
}

/* ----------------------------------------------------------- from "record" */

static bool
all_among(List *names, List *others)
{
	ListCell *cell;

	foreach(cell, names)
		if (text_position_in(lfirst(cell), others) < 0)
			return false;
	return true;
}

static int32
source_named(Feed *feed, const char *name)
{
	if (name[0] == '\0')
		return 0;
	if (feed->source == NULL || strcmp(feed->source->name, name) != 0)
		feed->source = sluice_add_source(&feed->instance->node, name, NIL);
	return feed->source->id;
}

/* An edge's cast rejects a record as it was before, which shows in keys that are not the edge's. */
static bool
is_uncast(const Edge *edge, Jsonb *record)
{
	return edge->cast && record && doc_type(record) == jbvObject &&
		   !all_among(doc_keys(record), columns_names(edge->columns));
}

/* Feed the first records, all cast or all not, and return how many. */
static int
feed_records(Feed *feed, const OpenReject *rejects, int count)
{
	Edge *edge = feed->edge;
	bool uncast = is_uncast(edge, rejects[0].record);
	SluiceBatch *batch = batch_create(edge_columns(edge, uncast)->natts, count);
	SluiceError *error = NULL;
	int done;

	for (done = 0; done < count && error == NULL && is_uncast(edge, rejects[done].record) == uncast; done++)
	{
		const OpenReject *reject = &rejects[done];

		if (reject->record == NULL)
			error = error_make(ERRCODE_NULL_VALUE_NOT_ALLOWED, "\"record\" is null");
		else
			error = record_from_jsonb(edge_codec(edge, uncast), reject->record, sluice_row_values(batch, done),
									  sluice_row_nulls(batch, done));
		batch->origins[done] = (SluiceOrigin){
			.line = reject->line,
			.record_no = reject->record_no,
			.source = source_named(feed, reject->source),
			.key_was_missing = reject->found_no_row && feed->instance->node.overwrites,
		};
		batch->nrows += error == NULL;
	}

	feed->instance->flow->run->ninjected += done;
	if (batch->nrows > 0)
		(uncast ? edge_deliver : edge_inject)(edge, batch);
	if (error)
	{
		Call call = instance_enter(feed->instance, feed->instance->node.batch_context);

		reject_unreadable(edge, rejects[done - 1].record, &batch->origins[done - 1], error);
		instance_leave(feed->instance, &call);
	}
	return done;
}

void
replay_feed(Flow *flow)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext stretch_context = AllocSetContextCreate(caller, "sluice replay", ALLOCSET_DEFAULT_SIZES);
	MemoryContext batch_context = AllocSetContextCreate(caller, "sluice replay batch", ALLOCSET_DEFAULT_SIZES);
	OpenReject *rejects = palloc(SLUICE_BATCH_ROWS * sizeof(OpenReject));
	List *feeds = NIL;
	Feed *feed;
	ListCell *cell;

	foreach(cell, flow->rejecting_inputs)
	{
		const RejectingInput *rejecting = lfirst(cell);

		if (graph_find_node(flow->run->graph, rejecting->node)->phase == flow->phase)
			feeds = lappend(feeds, open_feed(flow, rejecting));
	}

	while ((feed = earliest(feeds)) != NULL)
	{
		int count;

		MemoryContextSwitchTo(stretch_context);
		count = take_stretch(feeds, feed, rejects);
		if (feed->edge == NULL)
			feed_raw(feed, rejects, count);

		MemoryContextSwitchTo(batch_context);
		for (int done = 0; feed->edge && done < count; MemoryContextReset(batch_context))
			done += feed_records(feed, rejects + done, count - done);
		MemoryContextReset(stretch_context);
	}

	MemoryContextSwitchTo(caller);
	foreach(cell, feeds)
		rejects_end(((Feed *) lfirst(cell))->scan);
}
