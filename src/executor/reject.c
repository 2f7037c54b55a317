/*
 * reject.c
 *	  Record a reject, and send it down its node's reject and error ports.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/rejects.h"
#include "core/batch.h"
#include "core/text.h"
#include "executor/counts.h"
#include "executor/reject.h"
#include "executor/state.h"
#include "graph/params.h"

#define HOPELESS_START 1000 /* records, all rejected */
#define FAIR_SAMPLE 100		/* records, of which more than half were */

#define ERRCODE_TOO_MANY_REJECTS ERRCODE_DATA_EXCEPTION

static bool
has_default_limits(const Run *run, const GraphNode *node)
{
	return !run->limits->counts_only && node->max_rejects == NO_LIMIT && run->graph->max_rejects == NO_LIMIT &&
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
	const NodeState *nstate = node_state(node);
	Run *run = nstate->estate->run;
	int64 tolerated = Max(nstate->plan->max_rejects, 0);

	if (run->limits->forbidden == NULL || tolerated < run->limits->tolerated)
		run->limits->tolerated = tolerated;
	run->limits->forbidden = reason;
}

static void
check_forbidden(NodeState *nstate, const SluiceOrigin *origin)
{
	Run *run = nstate->estate->run;

	if (run->limits->forbidden == NULL || !has_default_limits(run, nstate->plan) || run->limits->tolerated-- > 0)
		return;

	nstate->node.current_option = NULL;
	nstate->node.current_origin = *origin;
	ereport(ERROR, errcode(ERRCODE_TOO_MANY_REJECTS), errmsg("a record was rejected, and no \"max_rejects\" allows it"),
			errdetail_internal("%s", run->limits->forbidden), errhint_default_limit());
}

static bool
node_exceeds_limit(const Run *run, const GraphNode *node)
{
	int64 rejected = 0;

	if (node->max_rejects == NO_LIMIT)
		return false;
	for (int input = 0; input < graph_counted_inputs(node); input++)
		rejected += standing(&run->counts->inputs[node->id][input]).rejected;
	return rejected > node->max_rejects;
}

static bool
graph_exceeds_limit(const Run *run)
{
	return run->graph->max_rejects != NO_LIMIT &&
		   run->counts->nrejects - run->counts->nundone > run->graph->max_rejects;
}

/* After each reject. */
static void
limits_check_reject(NodeState *nstate, const SluiceOrigin *origin)
{
	const Run *run = nstate->estate->run;
	int64 of_node = nstate->plan->max_rejects;
	int64 of_graph = run->graph->max_rejects;
	bool node_exceeded = node_exceeds_limit(run, nstate->plan);

	check_forbidden(nstate, origin);
	if (!node_exceeded && !graph_exceeds_limit(run))
		return;

	nstate->node.current_option = NULL;
	nstate->node.current_origin = *origin;
	if (node_exceeded)
		ereport(
			ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
			errmsg("more records were rejected than the node's \"max_rejects\" of %lld allows", (long long) of_node));
	ereport(ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
			errmsg("more records were rejected than \"max_rejects\" of %lld allows", (long long) of_graph));
}

/* How many records an input may take before limits_check_start() must look again. */
int
limits_next_batch(const NodeState *nstate, int input)
{
	InputCounts counts = standing(&nstate->counts[input]);

	return counts.in < HOPELESS_START && counts.rejected == counts.in ? HOPELESS_START - counts.in : SLUICE_BATCH_ROWS;
}

void
limits_check_start(NodeState *nstate, int input)
{
	InputCounts counts = standing(&nstate->counts[input]);

	if (counts.in >= HOPELESS_START && counts.rejected == counts.in &&
		has_default_limits(nstate->estate->run, nstate->plan))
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
	Bitmapset *visited;		 /* node ids */
	const NodeState *reader; /* the node that they came from */
	int64 read;
	int64 rejected;
	bool starved;	/* that input has let nothing pass in the whole run, from any source */
	bool uncovered; /* some were rejected by a node where no limit of the user's allows it */
} SourceFate;

static int64
records_arrived(const EdgeState *edge, int32 source)
{
	return port_records_of(&edge->from->ports[edge->plan->port], source);
}

static int64
records_rejected(const NodeState *nstate, int input, int32 source)
{
	return port_records_of(&nstate->ports[graph_reject_port(nstate->plan, input)], source);
}

/* A ratio is taken over all that the run has read, so a large lookup could make it pass an input that got nothing good. */
static bool
limit_covers(const SourceFate *fate, const NodeState *nstate)
{
	const Run *run = nstate->estate->run;

	if (run->limits->counts_only || nstate->plan->max_rejects != NO_LIMIT || run->graph->max_rejects != NO_LIMIT)
		return true;
	return run->graph->max_reject_ratio >= (fate->starved ? 1 : 0);
}

static void trace_node(SourceFate *fate, const NodeState *nstate);

/* Add the rejects of an input and of all that is above it.  Reject ports and remarks carry no records of a source. */
static void
trace_input(SourceFate *fate, const NodeState *nstate, int input)
{
	int64 rejected = records_rejected(nstate, input, fate->source);
	const EdgeState *edge;

	fate->rejected += rejected;
	fate->uncovered |= rejected > 0 && !limit_covers(fate, nstate);
	if (graph_is_source(nstate->plan))
	{
		fate->reader = nstate;
		fate->read += port_records_of(&nstate->ports[0], fate->source) + rejected;
		return;
	}
	edge = nstate->inputs[input];
	if (edge->plan->port < (graph_is_source(edge->plan->from) ? 1 : edge->plan->from->noutputs))
		trace_node(fate, edge->from);
}

static void
trace_node(SourceFate *fate, const NodeState *nstate)
{
	bool originates = !graph_is_source(nstate->plan);

	check_stack_depth();
	if (bms_is_member(nstate->plan->id, fate->visited))
		return;
	fate->visited = bms_add_member(fate->visited, nstate->plan->id);

	for (int input = graph_main_input(nstate->plan); input < graph_counted_inputs(nstate->plan); input++)
	{
		trace_input(fate, nstate, input);
		originates = originates && records_arrived(nstate->inputs[input], fate->source) == 0;
	}

	/* A node such as "sql" makes records of its own, and then stands for their reader. */
	for (int port = 0; originates && port < nstate->plan->noutputs; port++)
	{
		int64 count = port_records_of(&nstate->ports[port], fate->source);

		fate->read += count;
		if (count > 0)
			fate->reader = nstate;
	}
}

/* The nodes that have been asked whether all of a source's records that leave them are rejected. */
typedef struct Descent
{
	int32 source;
	Bitmapset *asked;
	Bitmapset *rejected;
} Descent;

static bool outputs_are_rejected(Descent *descent, const NodeState *nstate);

static int
record_ports(const NodeState *nstate)
{
	return graph_is_source(nstate->plan) ? 1 : nstate->plan->noutputs;
}

/* Is each record on this edge rejected, by its consumer or further down? */
static bool
edge_is_rejected(Descent *descent, const EdgeState *edge)
{
	const NodeState *to = edge->to;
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
outputs_are_rejected(Descent *descent, const NodeState *nstate)
{
	check_stack_depth();
	if (bms_is_member(nstate->plan->id, descent->asked))
		return bms_is_member(nstate->plan->id, descent->rejected);
	descent->asked = bms_add_member(descent->asked, nstate->plan->id);

	for (int port = 0; port < record_ports(nstate); port++)
	{
		bool is_rejected = port_records_of(&nstate->ports[port], descent->source) == 0;
		ListCell *cell;

		foreach(cell, nstate->ports[port].edges)
			is_rejected = is_rejected || edge_is_rejected(descent, lfirst(cell));
		if (!is_rejected)
			return false;
	}
	descent->rejected = bms_add_member(descent->rejected, nstate->plan->id);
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
report_rejected_source(NodeState *nstate, const SourceFate *fate)
{
	GraphExecState *estate = nstate->estate;
	const SluiceSource *source = sluice_source(&nstate->node, fate->source);
	const char *name = source ? text_from_bytes(source->name, strlen(source->name)) : NULL;
	long long count = fate->read;

	estate->current = nstate;
	ereport(
		ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
		name ? errmsg_plural("%lld record was read from \"%s\", and it was rejected",
							 "%lld records were read from \"%s\", and all were rejected", count, count, name)
			 : errmsg_plural("there was %lld record, and it was rejected",
							 "there were %lld records, and all were rejected", count, count),
		estate->run->state->incremental_sources[nstate->plan->id]
			? errhint(
				  "Mend the source, or give the graph \"max_rejects\" to keep the rejects and go on. That change does not make the next run full.")
			: errhint_default_limit());
}

static void
check_source(NodeState *nstate, int input, int32 source)
{
	int64 rejected = records_rejected(nstate, input, source);
	SourceFate fate = {.source = source};

	if (rejected == 0)
		return;
	if (graph_is_source(nstate->plan) ? port_records_of(&nstate->ports[0], source) > 0
									  : records_arrived(nstate->inputs[input], source) > rejected)
		return;

	fate.starved = nstate->estate->iteration == 0 && nstate->counts[input].rejected == nstate->counts[input].in;
	trace_input(&fate, nstate, input);
	bms_free(fate.visited);
	if (fate.uncovered && fate.read > 0 && (fate.rejected >= fate.read || is_rejected_on_every_way(&fate)))
		report_rejected_source(nstate, &fate);
}

/*
 * After the records of a phase have moved, fail if all those of one file, table
 * or query were rejected, however few.  That is so when some input let none of
 * them pass, and the rejects there and above it make up all that was read.  If
 * they do not, the rest were dropped on purpose, or sent another way, where
 * they may have been rejected too.
 */
void
limits_check_sources(GraphExecState *estate)
{
	ListCell *cell;

	foreach(cell, estate->active)
	{
		NodeState *nstate = lfirst(cell);

		for (int input = 0; input < graph_counted_inputs(nstate->plan); input++)
		{
			CHECK_FOR_INTERRUPTS();
			for (int32 source = 0; nstate->counts[input].rejected > 0 && source <= list_length(estate->sources);
				 source++)
				check_source(nstate, input, source);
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
			*counts = standing(&run->counts->inputs[node->id][input]);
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
	*counts = standing(
		&(InputCounts){.in = run->record.rows_read, .rejected = run->counts->nrejects, .undone = run->counts->nundone});
	return ratio >= 0 && !run->limits->counts_only && (double) counts->rejected / Max(counts->in, 1) > ratio;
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
		run->error_location.node = node->name;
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

	if (run->counts->nfailed == 0 || (run->graph->before == NIL && run->graph->after == NIL))
		return;
	foreach(cell, run->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);
		const InputCounts *counts = &run->counts->inputs[node->id][graph_main_input(node)];

		if (node->iterator == NULL || node->op->kind != SLUICE_CONSUMER)
			continue;
		if (counts->in > counts->rejected)
			return;
		has_writers = true;
	}
	if (has_writers)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_REJECTS),
				errmsg("%lld of %lld iterations failed, and none wrote a record", (long long) run->counts->nfailed,
					   (long long) run->counts->niterations),
				errdetail("A graph with \"before\" or \"after\" then fails as a whole. The first failure was: %s",
						  run->counts->first_failure));
}

/* ---------------------------------------------------------------- recording */

void
reject_create(Run *run, bool counts_only)
{
	run->rejects = rejects_open(run->record.run_id);
	run_add_spool(run, run->rejects->spool);
	run->limits = palloc0(sizeof(RejectLimits));
	run->limits->counts_only = counts_only;
}

/* The id of the latest reject, or in a member its position. */
int64
reject_last_id(const Run *run)
{
	return run->in_parallel_worker ? run->counts->nrejects - run->counts->others.rows_rejected : run->rejects->last_id;
}


/* How many rejects the error of a failed run shows. */
#define REJECTS_SHOWN 5

/* What a producer's reject port carries, for want of a record. */
TupleDesc
reject_raw_columns(void)
{
	TupleDesc columns = CreateTemplateTupleDesc(3);

	TupleDescInitBuiltinEntry(columns, 1, "source", TEXTOID, -1, 0);
	TupleDescInitBuiltinEntry(columns, 2, "line", INT8OID, -1, 0);
	TupleDescInitBuiltinEntry(columns, 3, "raw", TEXTOID, -1, 0);
	return columns;
}

static const SluiceSource *
source_of(const GraphExecState *estate, const SluiceOrigin *origin)
{
	static const SluiceSource unknown = {0};

	return origin->source > 0 && origin->source <= list_length(estate->sources)
			   ? list_nth(estate->sources, origin->source - 1)
			   : &unknown;
}

/* Where a record came from, for a message; NULL if that is not known. */
char *
origin_describe(const GraphExecState *estate, const SluiceOrigin *origin)
{
	const char *source = source_of(estate, origin)->name;

	if (source == NULL)
		return NULL;
	source = text_from_bytes(source, strlen(source));
	if (origin->line > 0)
		return psprintf("file \"%s\", line %lld", source, (long long) origin->line);
	if (origin->record_no > 0)
		return psprintf("source \"%s\", record %lld", source, (long long) origin->record_no);
	return psprintf("source \"%s\"", source);
}

static char *
reject_describe(const GraphExecState *estate, const Reject *reject)
{
	const SluiceError *error = reject->error;
	char *place = origin_describe(estate, reject->origin);

	return psprintf("node \"%s\"%s%s%s: %s%s%s", reject->node, place ? ", " : "", place ? place : "",
					error->column_name ? psprintf(", column \"%s\"", error->column_name) : "",
					text_clip(error->message), error->hint ? ". " : "", error->hint ? text_clip(error->hint) : "");
}

static void
refuse_unrecorded(NodeState *nstate, const Reject *reject)
{
	const SluiceError *error = reject->error;
	const char *message = text_abridge(error->message);

	nstate->node.current_origin = *reject->origin;
	nstate->node.current_option = NULL;
	ereport(ERROR, errcode(error->sqlerrcode),
			error->column_name ? errmsg("column \"%s\": %s", error->column_name, message) : errmsg("%s", message),
			errdetail("A read-only transaction cannot record a reject."), error->hint ? errhint("%s", error->hint) : 0);
}

/* The values are those for the reject port; a producer has none. */
static void
record_reject(NodeState *nstate, Reject *reject, const Datum *values, const bool *nulls)
{
	GraphExecState *estate = nstate->estate;
	Run *run = estate->run;
	PortState *ports = &nstate->ports[graph_reject_port(nstate->plan, reject->input)];
	RejectRow row;

	reject->node = nstate->node.name;
	reject->source = source_of(estate, reject->origin)->name;
	if (run->record.run_id == 0)
		refuse_unrecorded(nstate, reject);

	rejects_add(run->rejects, reject, &row);
	nstate->counts[reject->input].rejected++;
	if (reject->origin->source > 0)
		((SourceState *) list_nth(estate->sources, reject->origin->source - 1))->has_rejects = true;
	if (run->counts->nrejects++ < REJECTS_SHOWN)
	{
		MemoryContext caller = MemoryContextSwitchTo(run->context);

		run->counts->first_rejects = lappend(run->counts->first_rejects, reject_describe(estate, reject));
		MemoryContextSwitchTo(caller);
	}
	limits_check_reject(nstate, reject->origin);

	if (values)
		port_emit_copy(&ports[0], values, nulls, reject->origin);
	else
		port_emit_copy(&ports[0], (Datum[]){row.values[REJECT_SOURCE], row.values[REJECT_LINE], row.values[REJECT_RAW]},
					   (bool[]){row.nulls[REJECT_SOURCE], row.nulls[REJECT_LINE], row.nulls[REJECT_RAW]},
					   reject->origin);
	port_emit_copy(&ports[1], row.values, row.nulls, reject->origin);
}

static Jsonb *
encode(EdgeState *edge, bool uncast, const SluiceBatch *batch, int row)
{
	return record_to_jsonb(edge_codec(edge, uncast), sluice_row_values(batch, row), sluice_row_nulls(batch, row));
}

static MemoryContext
begin_reject(NodeState *nstate)
{
	if (nstate->reject_context == NULL)
		nstate->reject_context =
			AllocSetContextCreate(nstate->estate->context, "sluice reject", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(nstate->reject_context);
	return MemoryContextSwitchTo(nstate->reject_context);
}

static void
leave_gap(NodeState *nstate, const Reject *reject)
{
	if (!nstate->op->handles_gaps && !graph_is_side_input(nstate->plan, reject->input))
		ports_emit_gap(&nstate->node, reject->origin);
}

void
reject_record(SluiceNode *node, int input, const SluiceBatch *batch, int row, const SluiceError *error)
{
	NodeState *nstate = node_state(node);
	EdgeState *edge = nstate->inputs[input];
	MemoryContext caller = begin_reject(nstate);
	Reject reject = {.input = input, .origin = &batch->origins[row], .error = error};

	reject.record = encode(edge, false, batch, row);
	record_reject(nstate, &reject, sluice_row_values(batch, row), sluice_row_nulls(batch, row));
	MemoryContextSwitchTo(caller);
	leave_gap(nstate, &reject);
}

void
reject_raw(SluiceNode *node, const SluiceOrigin *origin, const char *raw, Size length, const SluiceError *error)
{
	NodeState *nstate = node_state(node);
	MemoryContext caller = begin_reject(nstate);
	Reject reject = {.origin = origin, .error = error, .raw = raw, .raw_length = length};

	nstate->counts[0].in++;
	record_reject(nstate, &reject, NULL, NULL);
	MemoryContextSwitchTo(caller);
	limits_check_start(nstate, 0);
	leave_gap(nstate, &reject);
}

/*
 * Reject a record that its edge could not cast.  The table gets it as it was;
 * the reject port, which has the edge's columns, gets what could be cast.
 */
void
reject_uncast(EdgeState *edge, const SluiceBatch *before, const SluiceBatch *after, int row, const SluiceError *error)
{
	NodeState *nstate = edge->to;
	MemoryContext caller = begin_reject(nstate);
	Reject reject = {.input = edge->plan->input, .origin = &before->origins[row], .error = error};

	nstate->counts[reject.input].in++;
	reject.record = encode(edge, true, before, row);
	record_reject(nstate, &reject, sluice_row_values(after, row), sluice_row_nulls(after, row));
	MemoryContextSwitchTo(caller);
}

/* Reject a mended record that does not fit its edge.  The reject port gets a row of NULLs. */
void
reject_unreadable(EdgeState *edge, Jsonb *record, const SluiceOrigin *origin, const SluiceError *error)
{
	MemoryContext caller = begin_reject(edge->to);
	Reject reject = {.input = edge->plan->input, .origin = origin, .error = error, .record = record};
	SluiceBatch *nothing = batch_create(edge->columns->natts, 1);

	batch_append_gap(nothing, origin);
	edge->to->counts[reject.input].in++;
	record_reject(edge->to, &reject, nothing->values, nothing->nulls);
	MemoryContextSwitchTo(caller);
}

/* MERGED reject_store.c: When and where a run's rejects are stored.
 *
 * sluice's own table cannot refuse them, so it can take them after the run.  A
 * user's table can refuse, which must fail the run, so it takes them inside the
 * run, and afterwards if the run is undone.  It is created before the run, so
 * that it is not undone too. */

static void
open_table(void *arg)
{
	Run *run = arg;
	const char *option;
	Options *options =
		options_fill_in(run->graph->options, params_with_run_id(run->record.params, run->record.lineage.first_run),
						run->checking, &option);

	if (options)
		run->record.reject_table = reject_table_open(&run->record.graph->identity,
													 options_get(options, "reject_table")->table, !run->checking);
}

static void
insert_rejects(void *arg)
{
	Run *run = arg;

	reject_table_insert(&run->record.graph->identity, run->record.reject_table, run->rejects->spool);
}

static ErrorData *
attempt_on_table(GuardedWork work, Run *run)
{
	ErrorData *error = guard_all(work, run);

	if (error && error->sqlerrcode != ERRCODE_QUERY_CANCELED)
	{
		error->message = psprintf("option \"reject_table\": %s", error->message);

		/* The statement is sluice's, and would mean nothing to the user. */
		error->context = error->internalquery = NULL;
		error->internalpos = 0;
	}
	return error;
}

ErrorData *
reject_store_open(Run *run)
{
	bool is_recorded = run->record.run_id != 0;

	if (!options_get(run->graph->options, "reject_table")->given || !(is_recorded || run->checking))
		return NULL;
	return attempt_on_table(open_table, run);
}

/*
 * If nothing of a failure is to be kept, rejects can share the fate of the run's
 * subtransaction, and need not wait for its end in a temporary file.
 */
void
reject_store_begin(Run *run)
{
	if (run->raises && !run->record.dry_run && !OidIsValid(run->record.reject_table))
		run->rejects->store_within = GetCurrentSubTransactionId();
}

/* When the writes so far are about to stand. */
void
reject_store_within_run(Run *run)
{
	ErrorData *error;

	if (!OidIsValid(run->record.reject_table) || run->counts->nrejects == 0)
		return;
	error = attempt_on_table(insert_rejects, run);
	if (error)
	{
		/* Better in sluice's own table than nowhere. */
		run->record.reject_table = InvalidOid;
		ReThrowError(error);
	}
}

/* After the run's subtransaction. */
void
reject_store_after_run(Run *run, bool undone)
{
	ErrorData *error = NULL;

	if (OidIsValid(run->record.reject_table) && undone && run->counts->nrejects > 0)
		error = attempt_on_table(insert_rejects, run);
	if (error)
	{
		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			ReThrowError(error);
		ereport(WARNING, errmsg_internal("%s", error->message),
				errdetail("The rejects are in sluice.rejects instead."));
		run->record.reject_table = InvalidOid;
	}
	if (!OidIsValid(run->record.reject_table))
		spool_copy(run->rejects->spool);
}
