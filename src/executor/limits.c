/*
 * limits.c
 *	  Fail a run that rejects too many records.
 *
 * With no limit given, the defaults catch a load that is wrong as a whole, such
 * as the wrong file for a table, and let any merely dirty one through.
 * They do not suit a replay, all of whose records are suspect, and nor does a
 * ratio.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "core/text.h"
#include "executor/engine.h"

#define HOPELESS_START 1000 /* records, all rejected */
#define FAIR_SAMPLE 100		/* records, of which more than half were */

#define ERRCODE_TOO_MANY_REJECTS ERRCODE_DATA_EXCEPTION

static bool
has_default_limits(const Run *run, const GraphNode *node)
{
	return run->original == NULL && node->max_rejects == NO_LIMIT && run->graph->max_rejects == NO_LIMIT &&
		   run->graph->max_reject_ratio < 0;
}

/* What a failed iteration rejected is not held against the others. */
static InputCounts
standing(const InputCounts *counts)
{
	return (InputCounts){.in = counts->in - counts->undone, .rejected = counts->rejected - counts->undone};
}

static int
errhint_default_limit(void)
{
	return errhint("Give \"max_rejects\" or \"max_reject_ratio\" to allow more.");
}

/* The node's own limit also covers the nodes that have none. */
void
limits_forbid_rejects(SluiceNode *node, const char *reason)
{
	const Instance *instance = instance_of(node);
	Run *run = instance->flow->run;
	int64 tolerated = Max(instance->plan->max_rejects, 0);

	if (run->rejects_forbidden == NULL || tolerated < run->rejects_tolerated)
		run->rejects_tolerated = tolerated;
	run->rejects_forbidden = reason;
}

static void
check_forbidden(Instance *instance, const SluiceOrigin *origin)
{
	Run *run = instance->flow->run;

	if (run->rejects_forbidden == NULL || !has_default_limits(run, instance->plan) || run->rejects_tolerated-- > 0)
		return;

	instance->node.current_option = NULL;
	instance->node.current_origin = *origin;
	ereport(ERROR, errcode(ERRCODE_TOO_MANY_REJECTS), errmsg("a record was rejected, and no \"max_rejects\" allows it"),
			errdetail_internal("%s", run->rejects_forbidden), errhint_default_limit());
}

static bool
node_exceeds_limit(const Run *run, const GraphNode *node)
{
	int64 rejected = 0;

	if (node->max_rejects == NO_LIMIT)
		return false;
	for (int input = 0; input < graph_counted_inputs(node); input++)
		rejected += standing(&run->input_counts[node->id][input]).rejected;
	return rejected > node->max_rejects;
}

static bool
graph_exceeds_limit(const Run *run)
{
	return run->graph->max_rejects != NO_LIMIT && run->nrejects - run->nundone > run->graph->max_rejects;
}

/* After each reject. */
void
limits_check_reject(Instance *instance, const SluiceOrigin *origin)
{
	const Run *run = instance->flow->run;
	int64 of_node = instance->plan->max_rejects;
	int64 of_graph = run->graph->max_rejects;
	bool node_exceeded = node_exceeds_limit(run, instance->plan);

	check_forbidden(instance, origin);
	if (!node_exceeded && !graph_exceeds_limit(run))
		return;

	instance->node.current_option = NULL;
	instance->node.current_origin = *origin;
	if (node_exceeded)
		ereport(
			ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
			errmsg("more records were rejected than the node's \"max_rejects\" of %lld allows", (long long) of_node));
	ereport(ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
			errmsg("more records were rejected than \"max_rejects\" of %lld allows", (long long) of_graph));
}

/* How many records an input may take before limits_check_start() must look again. */
int
limits_next_batch(const Instance *instance, int input)
{
	InputCounts counts = standing(&instance->counts[input]);

	return counts.in < HOPELESS_START && counts.rejected == counts.in ? HOPELESS_START - counts.in : SLUICE_BATCH_ROWS;
}

void
limits_check_start(Instance *instance, int input)
{
	InputCounts counts = standing(&instance->counts[input]);

	if (counts.in >= HOPELESS_START && counts.rejected == counts.in &&
		has_default_limits(instance->flow->run, instance->plan))
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
				errmsg("all of the first %d records were rejected, which passes the default for \"max_rejects\"",
					   HOPELESS_START),
				errhint_default_limit());
}

/* ------------------------------------------- a source that is rejected whole */

/* What has become of one source's records on their way down to some input. */
typedef struct SourceFate
{
	int32 source;
	Bitmapset *visited;		/* node ids */
	const Instance *reader; /* the node that they came from */
	int64 read;
	int64 rejected;
	bool starved;	/* that input has let nothing pass in the whole run, from any source */
	bool uncovered; /* some were rejected by a node where no limit of the user's allows it */
} SourceFate;

static int64
records_arrived(const Edge *edge, int32 source)
{
	return port_records_of(&edge->from->ports[edge->plan->port], source);
}

static int64
records_rejected(const Instance *instance, int input, int32 source)
{
	return port_records_of(&instance->ports[graph_reject_port(instance->plan, input)], source);
}

/* A ratio is taken over all that the run has read, so a large lookup could make it pass an input that got nothing good. */
static bool
limit_covers(const SourceFate *fate, const Instance *instance)
{
	const Run *run = instance->flow->run;

	if (run->original || instance->plan->max_rejects != NO_LIMIT || run->graph->max_rejects != NO_LIMIT)
		return true;
	return run->graph->max_reject_ratio >= (fate->starved ? 1 : 0);
}

static void trace_node(SourceFate *fate, const Instance *instance);

/* Add the rejects of an input and of all that is above it.  Reject ports and remarks carry no records of a source. */
static void
trace_input(SourceFate *fate, const Instance *instance, int input)
{
	int64 rejected = records_rejected(instance, input, fate->source);
	const Edge *edge;

	fate->rejected += rejected;
	fate->uncovered |= rejected > 0 && !limit_covers(fate, instance);
	if (graph_is_source(instance->plan))
	{
		fate->reader = instance;
		fate->read += port_records_of(&instance->ports[0], fate->source) + rejected;
		return;
	}
	edge = instance->inputs[input];
	if (edge->plan->port < (graph_is_source(edge->plan->from) ? 1 : edge->plan->from->noutputs))
		trace_node(fate, edge->from);
}

static void
trace_node(SourceFate *fate, const Instance *instance)
{
	bool originates = !graph_is_source(instance->plan);

	check_stack_depth();
	if (bms_is_member(instance->plan->id, fate->visited))
		return;
	fate->visited = bms_add_member(fate->visited, instance->plan->id);

	for (int input = graph_main_input(instance->plan); input < graph_counted_inputs(instance->plan); input++)
	{
		trace_input(fate, instance, input);
		originates = originates && records_arrived(instance->inputs[input], fate->source) == 0;
	}

	/* A node such as "sql" makes records of its own, and then stands for their reader. */
	for (int port = 0; originates && port < instance->plan->noutputs; port++)
	{
		int64 count = port_records_of(&instance->ports[port], fate->source);

		fate->read += count;
		if (count > 0)
			fate->reader = instance;
	}
}

/* The nodes that have been asked whether all of a source's records that leave them are rejected. */
typedef struct Descent
{
	int32 source;
	Bitmapset *asked;
	Bitmapset *rejected;
} Descent;

static bool outputs_are_rejected(Descent *descent, const Instance *instance);

static int
record_ports(const Instance *instance)
{
	return graph_is_source(instance->plan) ? 1 : instance->plan->noutputs;
}

/* Is each record on this edge rejected, by its consumer or further down? */
static bool
edge_is_rejected(Descent *descent, const Edge *edge)
{
	const Instance *to = edge->to;
	int64 left = 0;

	if (to == NULL)
		return false;
	for (int input = graph_main_input(to->plan); input < graph_counted_inputs(to->plan); input++)
	{
		if (to->inputs[input] == edge &&
			records_arrived(edge, descent->source) == records_rejected(to, input, descent->source))
			return true;
		left += records_arrived(to->inputs[input], descent->source) - records_rejected(to, input, descent->source);
	}
	for (int port = 0; port < record_ports(to); port++)
		left -= port_records_of(&to->ports[port], descent->source);
	return left <= 0 && edge->plan->input >= graph_main_input(to->plan) && outputs_are_rejected(descent, to);
}

static bool
outputs_are_rejected(Descent *descent, const Instance *instance)
{
	check_stack_depth();
	if (bms_is_member(instance->plan->id, descent->asked))
		return bms_is_member(instance->plan->id, descent->rejected);
	descent->asked = bms_add_member(descent->asked, instance->plan->id);

	for (int port = 0; port < record_ports(instance); port++)
	{
		bool is_rejected = port_records_of(&instance->ports[port], descent->source) == 0;
		ListCell *cell;

		foreach(cell, instance->ports[port].edges)
			is_rejected = is_rejected || edge_is_rejected(descent, lfirst(cell));
		if (!is_rejected)
			return false;
	}
	descent->rejected = bms_add_member(descent->rejected, instance->plan->id);
	return true;
}

/* Were the records that took other ways, as from a filter, all rejected there? */
static bool
is_rejected_on_every_way(const SourceFate *fate)
{
	Descent descent = {.source = fate->source};
	bool result = outputs_are_rejected(&descent, fate->reader);

	bms_free(descent.asked);
	bms_free(descent.rejected);
	return result;
}

static void
report_rejected_source(Instance *instance, const SourceFate *fate)
{
	Flow *flow = instance->flow;
	const SluiceSource *source = sluice_source(&instance->node, fate->source);
	const char *name = source ? text_from_bytes(source->name, strlen(source->name)) : NULL;
	long long count = fate->read;

	instance_enter(instance, instance->node.batch_context);
	ereport(
		ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
		name ? errmsg_plural("%lld record was read from \"%s\", and it was rejected",
							 "%lld records were read from \"%s\", and all were rejected", count, count, name)
			 : errmsg_plural("there was %lld record, and it was rejected",
							 "there were %lld records, and all were rejected", count, count),
		flow->run->incremental_sources[instance->plan->id]
			? errhint(
				  "Mend the source, or give the graph \"max_rejects\" to keep the rejects and go on. That change does not make the next run full.")
			: errhint_default_limit());
}

static void
check_source(Instance *instance, int input, int32 source)
{
	int64 rejected = records_rejected(instance, input, source);
	SourceFate fate = {.source = source};

	if (rejected == 0)
		return;
	if (graph_is_source(instance->plan) ? port_records_of(&instance->ports[0], source) > 0
										: records_arrived(instance->inputs[input], source) > rejected)
		return;

	fate.starved = instance->flow->iteration == 0 && instance->counts[input].rejected == instance->counts[input].in;
	trace_input(&fate, instance, input);
	bms_free(fate.visited);
	if (fate.uncovered && fate.read > 0 && (fate.rejected >= fate.read || is_rejected_on_every_way(&fate)))
		report_rejected_source(instance, &fate);
}

/*
 * After the records of a phase have moved, fail if all those of one file, table
 * or query were rejected, however few.  That is so when some input let none of
 * them pass, and the rejects there and above it make up all that was read.  If
 * they do not, the rest were dropped on purpose, or sent another way, where
 * they may have been rejected too.
 */
void
limits_check_sources(Flow *flow)
{
	ListCell *cell;

	foreach(cell, flow->active)
	{
		Instance *instance = lfirst(cell);

		for (int input = 0; input < graph_counted_inputs(instance->plan); input++)
		{
			CHECK_FOR_INTERRUPTS();
			for (int32 source = 0; instance->counts[input].rejected > 0 && source <= list_length(flow->sources);
				 source++)
				check_source(instance, input, source);
		}
	}
}

/* ------------------------------------------------------- the run as a whole */

/* A node that has rejected more than the default allows, with that input's counts; or NULL. */
static const GraphNode *
find_majority(const Run *run, InputCounts *counts)
{
	ListCell *cell;

	foreach(cell, run->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

		for (int input = 0; input < graph_counted_inputs(node); input++)
		{
			*counts = standing(&run->input_counts[node->id][input]);
			if (counts->in >= FAIR_SAMPLE && counts->rejected > counts->in / 2 && has_default_limits(run, node))
				return node;
		}
	}
	return NULL;
}

static bool
exceeds_ratio(Run *run, InputCounts *counts)
{
	double ratio = run->graph->max_reject_ratio;

	counts_total(run);
	*counts = standing(&(InputCounts){.in = run->record.rows_read, .rejected = run->nrejects, .undone = run->nundone});
	return ratio >= 0 && run->original == NULL && (double) counts->rejected / Max(counts->in, 1) > ratio;
}

/* Could the run end here? */
bool
limits_ratios_hold(Run *run)
{
	InputCounts counts;

	return find_majority(run, &counts) == NULL && !exceeds_ratio(run, &counts);
}

/* Does every "max_rejects" hold?  Iterations that ran at once may pass one between them. */
bool
limits_counts_hold(const Run *run)
{
	ListCell *cell;

	foreach(cell, run->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

		if (node_exceeds_limit(run, node))
			return false;
	}
	return !graph_exceeds_limit(run);
}

/* After the last record of the last iteration. */
void
limits_check_end(Run *run)
{
	InputCounts counts;
	const GraphNode *node = find_majority(run, &counts);

	if (node)
	{
		run->blame.node = node->name;
		ereport(
			ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
			errmsg(
				"%lld of %lld records were rejected, more than half, which passes the default for \"max_reject_ratio\"",
				(long long) counts.rejected, (long long) counts.in),
			errhint_default_limit());
	}
	if (exceeds_ratio(run, &counts))
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
				errmsg("%lld of %lld records were rejected, more than \"max_reject_ratio\" of %g allows",
					   (long long) counts.rejected, (long long) counts.in, run->graph->max_reject_ratio));
}

/*
 * "before" and "after" may remove the rows that the iterations were to replace,
 * so they must not stand if failures have left those without a good record.
 */
void
limits_check_iterations(Run *run)
{
	bool has_writers = false;
	ListCell *cell;

	if (run->nfailed == 0 || (run->graph->before == NIL && run->graph->after == NIL))
		return;
	foreach(cell, run->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);
		const InputCounts *counts = &run->input_counts[node->id][graph_main_input(node)];

		if (node->iterator == NULL || node->op->kind != SLUICE_CONSUMER)
			continue;
		if (counts->in > counts->rejected)
			return;
		has_writers = true;
	}
	if (has_writers)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
				errmsg("%lld of %lld iterations failed, and none wrote a record", (long long) run->nfailed,
					   (long long) run->niterations),
				errdetail("A graph with \"before\" or \"after\" then fails as a whole. The first failure was: %s",
						  run->first_failure));
}
