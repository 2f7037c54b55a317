/*
 * reject.c
 *	  Record a reject, and send it down its node's reject and error ports.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type_d.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/rejects.h"
#include "core/batch.h"
#include "core/text.h"
#include "executor/engine.h"
#include "graph/params.h"

/* MERGED reject.c */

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
source_of(const Flow *flow, const SluiceOrigin *origin)
{
	static const SluiceSource unknown = {0};

	return origin->source > 0 && origin->source <= list_length(flow->sources)
			   ? list_nth(flow->sources, origin->source - 1)
			   : &unknown;
}

/* Where a record came from, for a message; NULL if that is not known. */
char *
origin_describe(const Flow *flow, const SluiceOrigin *origin)
{
	const char *source = source_of(flow, origin)->name;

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
reject_describe(const Flow *flow, const Reject *reject)
{
	const SluiceError *error = reject->error;
	char *place = origin_describe(flow, reject->origin);

	return psprintf("node \"%s\"%s%s%s: %s%s%s", reject->node, place ? ", " : "", place ? place : "",
					error->column_name ? psprintf(", column \"%s\"", error->column_name) : "",
					text_clip(error->message), error->hint ? ". " : "", error->hint ? text_clip(error->hint) : "");
}

static void
refuse_unrecorded(Instance *instance, const Reject *reject)
{
	const SluiceError *error = reject->error;
	const char *message = text_abridge(error->message);

	instance->node.current_origin = *reject->origin;
	instance->node.current_option = NULL;
	ereport(ERROR, errcode(error->sqlerrcode),
			error->column_name ? errmsg("column \"%s\": %s", error->column_name, message) : errmsg("%s", message),
			errdetail("A read-only transaction cannot record a reject."), error->hint ? errhint("%s", error->hint) : 0);
}

/* The values are those for the reject port; a producer has none. */
static void
record_reject(Instance *instance, Reject *reject, const Datum *values, const bool *nulls)
{
	Flow *flow = instance->flow;
	Run *run = flow->run;
	Port *ports = &instance->ports[graph_reject_port(instance->plan, reject->input)];
	RejectRow row;

	reject->node = instance->node.name;
	reject->source = source_of(flow, reject->origin)->name;
	if (run->record.run_id == 0)
		refuse_unrecorded(instance, reject);

	rejects_add(run->rejects, reject, &row);
	instance->counts[reject->input].rejected++;
	if (reject->origin->source > 0)
		((Source *) list_nth(flow->sources, reject->origin->source - 1))->has_rejects = true;
	if (run->nrejects++ < REJECTS_SHOWN)
	{
		MemoryContext caller = MemoryContextSwitchTo(run->context);

		run->first_rejects = lappend(run->first_rejects, reject_describe(flow, reject));
		MemoryContextSwitchTo(caller);
	}
	limits_check_reject(instance, reject->origin);

	if (values)
		port_emit_copy(&ports[0], values, nulls, reject->origin);
	else
		port_emit_copy(&ports[0], (Datum[]){row.values[REJECT_SOURCE], row.values[REJECT_LINE], row.values[REJECT_RAW]},
					   (bool[]){row.nulls[REJECT_SOURCE], row.nulls[REJECT_LINE], row.nulls[REJECT_RAW]},
					   reject->origin);
	port_emit_copy(&ports[1], row.values, row.nulls, reject->origin);
}

static Jsonb *
encode(Edge *edge, bool uncast, const SluiceBatch *batch, int row)
{
	return record_to_jsonb(edge_codec(edge, uncast), sluice_row_values(batch, row), sluice_row_nulls(batch, row));
}

static MemoryContext
begin_reject(Instance *instance)
{
	if (instance->reject_context == NULL)
		instance->reject_context =
			AllocSetContextCreate(instance->flow->context, "sluice reject", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(instance->reject_context);
	return MemoryContextSwitchTo(instance->reject_context);
}

static void
leave_gap(Instance *instance, const Reject *reject)
{
	if (!instance->op->handles_gaps && !graph_is_side_input(instance->plan, reject->input))
		ports_emit_gap(&instance->node, reject->origin);
}

void
reject_record(SluiceNode *node, int input, const SluiceBatch *batch, int row, const SluiceError *error)
{
	Instance *instance = instance_of(node);
	Edge *edge = instance->inputs[input];
	MemoryContext caller = begin_reject(instance);
	Reject reject = {.input = input, .origin = &batch->origins[row], .error = error};

	reject.record = encode(edge, false, batch, row);
	record_reject(instance, &reject, sluice_row_values(batch, row), sluice_row_nulls(batch, row));
	MemoryContextSwitchTo(caller);
	leave_gap(instance, &reject);
}

void
reject_raw(SluiceNode *node, const SluiceOrigin *origin, const char *raw, Size length, const SluiceError *error)
{
	Instance *instance = instance_of(node);
	MemoryContext caller = begin_reject(instance);
	Reject reject = {.origin = origin, .error = error, .raw = raw, .raw_length = length};

	instance->counts[0].in++;
	record_reject(instance, &reject, NULL, NULL);
	MemoryContextSwitchTo(caller);
	limits_check_start(instance, 0);
	leave_gap(instance, &reject);
}

/*
 * Reject a record that its edge could not cast.  The table gets it as it was;
 * the reject port, which has the edge's columns, gets what could be cast.
 */
void
reject_uncast(Edge *edge, const SluiceBatch *before, const SluiceBatch *after, int row, const SluiceError *error)
{
	Instance *instance = edge->to;
	MemoryContext caller = begin_reject(instance);
	Reject reject = {.input = edge->plan->input, .origin = &before->origins[row], .error = error};

	instance->counts[reject.input].in++;
	reject.record = encode(edge, true, before, row);
	record_reject(instance, &reject, sluice_row_values(after, row), sluice_row_nulls(after, row));
	MemoryContextSwitchTo(caller);
}

/* Reject a mended record that does not fit its edge.  The reject port gets a row of NULLs. */
void
reject_unreadable(Edge *edge, Jsonb *record, const SluiceOrigin *origin, const SluiceError *error)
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

	if (!OidIsValid(run->record.reject_table) || run->nrejects == 0)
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

	if (OidIsValid(run->record.reject_table) && undone && run->nrejects > 0)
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
