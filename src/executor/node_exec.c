/*
 * node_exec.c
 *	  What built-in operators get from the lower layers, for those in other libraries.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/transaction.h"
#include "executor/counts.h"
#include "executor/reject.h"
#include "executor/state.h"
#include "settings.h"
#include "storage/local/local_path.h"
#include "streams/stream.h"

/* MERGED instance.c: A node at work: what its operator may call, and the calls into it. */

typedef struct Storage
{
	const char *name;
	void *data;
} Storage;

static const SluiceValue *
get_option(SluiceNode *node, const char *name)
{
	return options_get(node_state(node)->options, name);
}

static SluiceSource *
add_source(SluiceNode *node, const char *name, List *lacks)
{
	GraphExecState *estate = node_state(node)->estate;
	MemoryContext caller = MemoryContextSwitchTo(estate->context);
	SourceState *whole = palloc0(sizeof(SourceState));
	SluiceSource *source = &whole->public;
	ListCell *cell;

	whole->node = node->name;
	estate->sources = lappend(estate->sources, source);
	source->id = list_length(estate->sources);
	source->name = pstrdup(name);
	foreach(cell, lacks)
		source->lacks = lappend(source->lacks, pstrdup(lfirst(cell)));
	MemoryContextSwitchTo(caller);
	progress_report_source(node, name, -1, -1);
	return source;
}

static void
describe_source(SluiceNode *node, int32 id, Jsonb *description)
{
	GraphExecState *estate = node_state(node)->estate;
	SourceState *source = list_nth(estate->sources, id - 1);

	source->description =
		memcpy(MemoryContextAlloc(estate->context, VARSIZE(description)), description, VARSIZE(description));
}

static const SluiceSource *
get_source(SluiceNode *node, int32 id)
{
	return id > 0 ? list_nth(node_state(node)->estate->sources, id - 1) : NULL;
}

static void
drop(SluiceNode *node, int input, int64 count)
{
	NodeState *nstate = node_state(node);

	nstate->counts[input].dropped += count;
	if (graph_is_source(nstate->plan))
		nstate->counts[input].in += count;
}

static void *
run_storage(SluiceNode *node, const char *name, Size size)
{
	Run *run = node_state(node)->estate->run;
	MemoryContext caller;
	Storage *storage;
	ListCell *cell;

	foreach(cell, run->storage)
	{
		storage = lfirst(cell);
		if (strcmp(storage->name, name) == 0)
			return storage->data;
	}

	caller = MemoryContextSwitchTo(run->context);
	storage = palloc(sizeof(Storage));
	*storage = (Storage){pstrdup(name), palloc0(size)};
	run->storage = lappend(run->storage, storage);
	MemoryContextSwitchTo(caller);
	return storage->data;
}

const SluiceEngine node_engine = {
	.option = get_option,
	.add_source = add_source,
	.describe_source = describe_source,
	.source = get_source,
	.report_progress = progress_report_source,
	.emit = port_emit,
	.emit_rows = port_emit_rows,
	.emit_slot = checked_emit_slot,
	.check_room = checked_room,
	.emit_gap = ports_emit_gap,
	.flush = ports_flush,
	.drop = drop,
	.reject = reject_record,
	.reject_raw = reject_raw,
	.run_storage = run_storage,
	.forbid_rejects = limits_forbid_rejects,
	.finish_later = finish_later,
	.get_state = state_get,
	.set_state = state_set,
	.claim_table = state_claim_table,
	.after_commit = service_after_commit,
	.get_attribute = service_get_attribute,
	.put_attribute = service_put_attribute,
	.parse_columns = service_parse_columns,
	.list_files = service_list_files,
	.open_file = service_open_file,
	.read_file = service_read_file,
	.close_file = service_close_file,
	.try_rows = service_try_rows,
};

typedef struct Finisher
{
	const char *node;
	SluiceFinish callback;
	void *arg;
} Finisher;

void
finish_later(SluiceNode *node, SluiceFinish callback, void *arg)
{
	Run *run = node_state(node)->estate->run;
	MemoryContext caller = MemoryContextSwitchTo(run->context);
	Finisher *finisher = palloc(sizeof(Finisher));

	*finisher = (Finisher){node->name, callback, arg};
	run->finishers = lappend(run->finishers, finisher);
	MemoryContextSwitchTo(caller);
}

/* Make the calls that nodes have asked for with sluice_finish_later(). */
void
node_call_finishers(Run *run)
{
	ListCell *cell;

	foreach(cell, run->finishers)
	{
		const Finisher *finisher = lfirst(cell);

		run->error_location.node = finisher->node;
		finisher->callback(finisher->arg);
	}
	run->error_location.node = NULL;
}

NodeState *
node_create(GraphExecState *estate, const GraphNode *plan)
{
	NodeState *nstate = palloc0(sizeof(NodeState));
	SluiceNode *node = &nstate->node;
	ListCell *cell;

	node->engine = plan->registered ? checked_engine() : &node_engine;
	node->name = plan->name;
	node->state = plan->argument;
	node->replay = plan->replays ? &estate->run->record.lineage : NULL;
	node->dry_run = estate->run->record.dry_run;
	node->run_id = estate->run->record.run_id;
	node->graph = estate->run->record.graph->name;
	node->saves_state = state_is_saved(estate->run);
	node->rebuilding = estate->run->state->rebuilding;
	node->checking = estate->run->checking;
	node->ninputs = list_length(plan->inputs);
	node->inputs = palloc0(node->ninputs * sizeof(SluiceInput));
	node->noutputs = plan->noutputs;
	node->outputs = palloc0(node->noutputs * sizeof(SluiceOutput));
	node->context = AllocSetContextCreate(estate->context, "sluice node", ALLOCSET_DEFAULT_SIZES);
	node->batch_context = AllocSetContextCreate(estate->context, "sluice batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSetIdentifier(node->context, plan->name);

	nstate->plan = plan;
	nstate->op = plan->op;
	nstate->estate = estate;
	state_describe(nstate);
	nstate->inputs = palloc0(node->ninputs * sizeof(EdgeState *));
	nstate->counts = estate->run->counts->inputs[plan->id];
	nstate->open_inputs = node->ninputs;
	nstate->current_input = graph_main_input(plan);
	nstate->ports = palloc0(graph_port_count(plan) * sizeof(PortState));
	for (int port = 0; port < graph_port_count(plan); port++)
		nstate->ports[port] = (PortState){.context = estate->context, .capacity = max_batch_rows};

	foreach(cell, plan->outputs)
	{
		GraphEdge *edge = lfirst(cell);

		if (edge->port >= node->noutputs)
			continue;
		node->outputs[edge->port].wired = true;
		node->outputs[edge->port].paired |= edge->paired;
	}
	return nstate;
}

/* Charge the time since the last switch to whoever was at work. */
static void
switch_to(GraphExecState *estate, NodeState *next)
{
	instr_time now;
	instr_time spent;

	INSTR_TIME_SET_CURRENT(now);
	spent = now;
	INSTR_TIME_SUBTRACT(spent, estate->since);
	if (estate->current)
		estate->current->counts[estate->current->current_input].nanoseconds += INSTR_TIME_GET_NANOSEC(spent);
	estate->current = next;
	estate->since = now;
}

/*
 * Prepare to call an operator, perhaps from within the call of another, whose
 * error context has nothing to say about this one's errors.
 */
NodeCall
node_enter(NodeState *nstate, MemoryContext context)
{
	GraphExecState *estate = nstate->estate;
	NodeCall call = {.outer = estate->current, .error_context = error_context_stack};

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	switch_to(estate, nstate);
	error_context_stack = estate->error_context;
	call.context = MemoryContextSwitchTo(context);
	return call;
}

void
node_leave(NodeState *nstate, const NodeCall *call)
{
	SluiceNode *node = &nstate->node;

	node->current_option = NULL;
	node->current_origin = (SluiceOrigin){0};
	ports_flush(node);

	MemoryContextSwitchTo(call->context);
	MemoryContextReset(node->batch_context);
	error_context_stack = call->error_context;
	switch_to(nstate->estate, call->outer);
}

/* MERGED services.c */

struct SluiceFile
{
	MemoryContext context;
	Stream *stored;
	Stream *content;
};

typedef struct Attribute
{
	const char *name;
	char *value;
} Attribute;

static Attribute *
find_attribute(const Run *run, const char *name)
{
	ListCell *cell;

	foreach(cell, run->attributes)
		if (strcmp(((Attribute *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

char *
service_get_attribute(SluiceNode *node, const char *name)
{
	const GraphExecState *estate = node_state(node)->estate;
	const Attribute *attribute = find_attribute(estate->run, name);
	Jsonb *param;

	if (attribute && attribute->value)
		return pstrdup(attribute->value);
	state_note_param(estate->run, name);
	param = doc_field(estate->params, name);
	return param && doc_type(param) != jbvNull ? doc_text(param) : NULL;
}

void
service_put_attribute(SluiceNode *node, const char *name, const char *value)
{
	Run *run = node_state(node)->estate->run;
	Attribute *attribute = find_attribute(run, name);
	MemoryContext caller = MemoryContextSwitchTo(run->context);

	if (attribute == NULL)
	{
		attribute = palloc(sizeof(Attribute));
		*attribute = (Attribute){.name = pstrdup(name)};
		run->attributes = lappend(run->attributes, attribute);
	}
	if (attribute->value)
		pfree(attribute->value);
	attribute->value = value ? pstrdup(value) : NULL;
	MemoryContextSwitchTo(caller);
}

TupleDesc
service_parse_columns(SluiceNode *node, const char *definition)
{
	MemoryContext caller = MemoryContextSwitchTo(node->context);
	TupleDesc columns = columns_parse(definition);

	MemoryContextSwitchTo(caller);
	return columns;
}

List *
service_list_files(SluiceNode *node, const SluiceValue *path)
{
	MemoryContext caller = MemoryContextSwitchTo(node->context);
	List *paths = path_expand(path->text, path->pattern);

	MemoryContextSwitchTo(caller);
	return paths;
}

SluiceFile *
service_open_file(SluiceNode *node, const char *path, bool decompress)
{
	MemoryContext context = AllocSetContextCreate(node->context, "sluice file", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	SluiceFile *file = palloc(sizeof(SluiceFile));

	file->context = context;
	file->stored = stream_open_file(path);
	file->content = decompress ? stream_decompress(file->stored, true) : file->stored;
	MemoryContextSwitchTo(caller);
	return file;
}

Size
service_read_file(SluiceNode *node, SluiceFile *file, void *buffer, Size size)
{
	MemoryContext caller = MemoryContextSwitchTo(file->context);
	int64 before = stream_file_position(file->stored);
	Size length = stream_read(file->content, buffer, size);

	MemoryContextSwitchTo(caller);
	if (stream_file_position(file->stored) != before)
		progress_report_source(node, file->stored->name, stream_file_position(file->stored),
							   stream_file_size(file->stored));
	return length;
}

void
service_close_file(SluiceNode *node, SluiceFile *file)
{
	if (file)
		MemoryContextDelete(file->context);
}

int
service_try_rows(SluiceNode *node, SluiceRowWork work, void *arg, int nrows, bool writes, SluiceError **errors)
{
	NodeState *nstate = node_state(node);
	int nfailed;

	nstate->guards++;
	nfailed = guard_rows(work, arg, nrows, writes, errors);
	nstate->guards--;
	return nfailed;
}

void
service_after_commit(SluiceNode *node, SluiceFinish callback, void *arg)
{
	after_commit(callback, arg);
}
