/*
 * replay.c
 *	  Prepare a run that replays the rejects of another.
 *
 * A replay is an ordinary run of the saved definition, but for the slice of
 * the graph that it uses and for replay_feed.c, which stands in for producers.
 */
#include "postgres.h"

#include "core/columns.h"
#include "core/document.h"
#include "engine/engine.h"

static void
refuse_run(const RunRecord *run, const char *reason, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot replay run %lld", (long long) run->run_id), errdetail("%s", reason), errhint("%s", hint));
}

RunRequest
replay_request(int64 run_id)
{
	RunRecord *original = runs_fetch(run_id);

	if (original->dry_run)
		refuse_run(original, "It was a dry run, which loaded none of its records.",
				   "Run it again without \"dry_run\".");
	if (strcmp(original->status, "queued") == 0 || strcmp(original->status, "running") == 0)
		refuse_run(original, "It has not ended.", "Wait for it with sluice.wait().");
	if (strcmp(original->status, "succeeded") == 0 || strcmp(original->status, "partial") == 0)
		original->committed_iteration = original->committed_reject = PG_INT64_MAX;
	else if (original->committed_iteration == 0 && original->committed_reject == 0)
		refuse_run(original, "It did not succeed, and so loaded none of its records.",
				   "Remove the cause and run it again.");

	return (RunRequest){
		.stored = original->graph,
		.graph = graph_parse(original->graph->definition),
		.params = original->params,
		.mode = original->mode,
		.original = original,
	};
}

void
replay_set_options(int64 run_id, Jsonb *options)
{
	RunRequest request = replay_request(run_id);
	Jsonb *definition = request.stored->definition;
	ListCell *cell;

	options_check_keys(options, list_make2(pstrdup("replay_runs"), pstrdup("replay_inserts")));
	foreach(cell, doc_keys(options))
		definition = doc_with(definition, lfirst(cell), doc_field(options, lfirst(cell)));
	graph_parse(definition);
	replays_store_definition(run_id, definition);
}

/* What stands of the original run, as if it were one iteration. */
const SavedIteration *
replay_whole_run(const Run *run)
{
	SavedIteration *whole = MemoryContextAllocZero(run->context, sizeof(SavedIteration));

	whole->last_reject = run->original->committed_reject;
	return whole;
}

/* Of "before" and "after", those that this replay runs.  With no reject left to replay, it runs none. */
void
replay_choose_statements(Run *run, List **before, List **after)
{
	bool chosen = graph_choose_statements(run->graph, "replay_runs", before, after);

	if (chosen && *before == NIL && *after == NIL)
		return;
	if (rejects_find_open(run->original, replay_whole_run(run)) == NIL)
		*before = *after = NIL;
	else if (!chosen)
		refuse_run(
			run->original, "Its graph does not say whether a replay runs \"before\" and \"after\".",
			psprintf(
				"Choose \"neither\", \"before\", \"after\" or \"both\" with sluice.set_replay_options(%lld, '{\"replay_runs\": ...}'), "
				"and give the graph the same key for its later runs.",
				(long long) run->original->run_id));
}

/* Before the flow has instances: cut its nodes down to what its own rejects need. */
void
replay_slice(Flow *flow, const GraphNode *iterator, List *members)
{
	Run *run = flow->run;
	ListCell *cell;

	graph_clear_rejects(members);
	foreach(cell, rejects_find_open(run->original, flow->replayed))
	{
		RejectingInput *rejecting = lfirst(cell);
		GraphNode *node = graph_find_node(run->graph, rejecting->node);

		/* A reject table of the user's can hold anything. */
		if (node == NULL || rejecting->input < 0 || rejecting->input >= graph_counted_inputs(node))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("a reject names port %d of node \"%s\", which the run did not have", rejecting->input,
						   rejecting->node));
		if (node->iterator != iterator)
			continue;
		graph_add_rejects(node, rejecting->input);
		flow->rejecting_inputs = lappend(flow->rejecting_inputs, rejecting);
	}
	graph_slice(members);
}

/*
 * The source of a producer that does not run may be gone, so its old columns
 * stand in.  One that parses records takes them only for want of any others:
 * the cure for a reject may have been to change a column's type.
 */
bool
replay_recall_columns(Instance *producer)
{
	const RunRecord *original = producer->flow->run->original;
	SluiceOutput *output = &producer->node.outputs[0];
	char *columns;

	if (original == NULL || !(producer->plan->skipped || producer->plan->replays))
		return false;
	columns = replays_fetch_columns(original->run_id, producer->flow->replayed->number, producer->node.name);
	if (columns == NULL)
		return false;

	if (producer->op->reparse == NULL && producer->node.noutputs == 1)
		output->columns = columns_parse(columns);
	else if (output->suggested == NULL)
		output->suggested = columns_parse(columns);
	return output->columns != NULL;
}

/* After begin(), when each node holds whatever locks it takes. */
void
replay_check(Flow *flow)
{
	ListCell *cell;

	foreach(cell, flow->active)
	{
		Instance *instance = lfirst(cell);
		SluiceNode *node = &instance->node;
		SluiceReplay *replay;
		MemoryContext caller;
		int64 later;

		if (node->replay == NULL)
			continue;
		if (node->replay_obstacle)
			graph_refuse_replay(instance->plan->replays,
								psprintf("They cannot pass node \"%s\". %s", node->name, node->replay_obstacle));
		if (!node->overwrites)
			continue;
		later = replays_later_writer(node->replay->first_run, node->target);
		if (later != 0)
			graph_refuse_replay(
				instance->plan->replays,
				psprintf(
					"Run %lld has since written to the table of node \"%s\", and older records must not undo that.",
					(long long) later, node->name));
		caller = MemoryContextSwitchTo(node->context);
		replay = replays_own_writes(node->replay, node->target);
		replay->first_descriptions = replays_fetch_descriptions(replay->first_run, node->target, true);
		replay->later_descriptions = replays_fetch_descriptions(replay->first_run, node->target, false);
		MemoryContextSwitchTo(caller);
		replay->may_insert = options_get(flow->run->graph->options, "replay_inserts")->boolean;
		node->replay = replay;
	}
}
