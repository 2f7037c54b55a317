/*
 * fuse.c
 *	  Join any number of inputs by position.
 *
 * A step is the row of every input at one position.  A batch is valid only for one
 * call, so all inputs but one must be copied.  The one that is not, the driver,
 * is the open input with the most columns.  The others are asked first, until
 * each holds enough rows for a whole batch of the driver's, which is then fused
 * without a copy.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "core/batch.h"
#include "core/guard.h"
#include "expr/analyze.h"
#include "expr/evaluate.h"
#include "operators/registry.h"

/* In the order of the options' choices. */
typedef enum GapRule
{
	GAP_REJECT,
	GAP_SHIFT,
} GapRule;

typedef enum UnevenRule
{
	UNEVEN_NOTICE,
	UNEVEN_FAIL,
} UnevenRule;

/* The rows of one input that wait for those of the others. */
typedef struct InputBuffer
{
	List *held; /* of PackedBatch, oldest first */
	int used;	/* rows of the oldest that are done with */
	int nheld;	/* rows not yet done with */
	Size bytes;
	int64 length; /* positions fused so far */
	bool closed;
} InputBuffer;

typedef struct Fuse
{
	Expr *condition;
	List *targets;
	Evaluator *evaluator;
	GapRule on_gap;
	UnevenRule on_uneven;

	InputBuffer *buffers;
	int driver;			   /* -1 once all inputs are closed */
	int driver_batch;	   /* the most rows that it has offered at once */
	EvalRow *rows;		   /* the current steps, as evaluate_some() takes them */
	MemoryContext scratch; /* their computed values and errors */
} Fuse;

/* ------------------------------------------------------------------ steps */

static EvalRow *
step_rows(const SluiceNode *node, int step)
{
	return ((Fuse *) node->state)->rows + (Size) step * node->ninputs;
}

/* The first input that has a gap in this step, or -1. */
static int
find_gap(const SluiceNode *node, const EvalRow *step)
{
	for (int input = 0; input < node->ninputs; input++)
	{
		if (step[input].origin != NULL && step[input].origin->gap)
			return input;
	}
	return -1;
}

/* Reject each record of a step, and leave one gap for them all. */
static void
reject_step(SluiceNode *node, const EvalRow *step, const SluiceError *error, const SluiceOrigin *origin)
{
	for (int input = 0; input < node->ninputs; input++)
	{
		SluiceBatch record = {
			.nrows = 1,
			.ncolumns = node->inputs[input].columns->natts,
			.values = unconstify(Datum *, step[input].values),
			.nulls = unconstify(bool *, step[input].nulls),
			.origins = unconstify(SluiceOrigin *, step[input].origin),
		};

		if (record.origins != NULL && !record.origins->gap)
			sluice_reject(node, input, &record, 0, error);
	}
	sluice_emit_gap(node, origin);
}

/* A step has a gap in one input, so reject its records in the others. */
static void
reject_partners(SluiceNode *node, const EvalRow *step, int gap_input)
{
	const SluiceOrigin *gap = step[gap_input].origin;
	const SluiceSource *source = sluice_source(node, gap->source);
	SluiceError *error =
		error_make(ERRCODE_DATA_EXCEPTION, "its partner in input \"%s\" was rejected", node->inputs[gap_input].name);

	if (source != NULL && gap->line != 0)
		error->detail =
			psprintf("The rejected record began on line " INT64_FORMAT " of \"%s\".", gap->line, source->name);
	else if (source != NULL && gap->record_no != 0)
		error->detail =
			psprintf("The rejected record was number " INT64_FORMAT " of \"%s\".", gap->record_no, source->name);
	reject_step(node, step, error, gap);
}

/* Count steps as dropped.  An input that has ended in the first of them has ended in all. */
static void
drop_steps(SluiceNode *node, const EvalRow *first, int count)
{
	for (int input = 0; input < node->ninputs; input++)
	{
		if (first[input].origin != NULL)
			sluice_drop(node, input, count);
	}
}

/* Evaluate steps that have no gap, and return how many were done. */
static int
fuse_records(SluiceNode *node, int first, int nsteps)
{
	const Fuse *fuse = node->state;
	const SluiceResult *result = evaluate_some(fuse->evaluator, step_rows(node, first), nsteps);
	int step = 0;

	while (step < result->batch.nrows)
	{
		const EvalRow *rows = step_rows(node, first + step);
		int count = eval_run_length(result, step);

		if (count == 0)
			reject_step(node, rows, result->errors[step], &result->batch.origins[step]);
		else if (result->passed[step] && node->outputs[0].wired)
			sluice_emit_rows(node, 0, &result->batch, step, count);
		else
			drop_steps(node, rows, count);
		step += Max(count, 1);
	}
	return step;
}

/* Fuse the current steps, using no more memory than for a batch at a time. */
static void
fuse_steps(SluiceNode *node, int nsteps)
{
	const Fuse *fuse = node->state;
	MemoryContext caller = MemoryContextSwitchTo(fuse->scratch);
	int step = 0;

	while (step < nsteps)
	{
		int end = step;

		while (end < nsteps && find_gap(node, step_rows(node, end)) < 0)
			end++;
		while (step < end)
		{
			step += fuse_records(node, step, end - step);
			if (step < end || MemoryContextMemAllocated(fuse->scratch, false) > SLUICE_BATCH_BYTES)
			{
				sluice_flush(node);
				MemoryContextReset(fuse->scratch);
			}
		}
		if (step < nsteps)
		{
			reject_partners(node, step_rows(node, step), find_gap(node, step_rows(node, step)));
			step++;
		}
	}

	/* What was emitted points into rows that are about to be released. */
	sluice_flush(node);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(fuse->scratch);
}

/* ------------------------------------------------------------------ buffers */

static bool
buffer_has_ended(const InputBuffer *buffer)
{
	return buffer->closed && buffer->nheld == 0;
}

static void
buffer_add(SluiceNode *node, int input, const SluiceBatch *batch)
{
	InputBuffer *buffer = &((Fuse *) node->state)->buffers[input];
	MemoryContext caller = MemoryContextSwitchTo(node->context);
	PackedBatch *packed = batch_pack(batch, node->inputs[input].columns);

	buffer->held = lappend(buffer->held, packed);
	buffer->nheld += batch->nrows;
	buffer->bytes += packed->size;
	MemoryContextSwitchTo(caller);
}

/* Put an input's oldest rows, or rows of NULLs, into the current steps. */
static void
buffer_fill_steps(SluiceNode *node, int input, int nsteps)
{
	const InputBuffer *buffer = &((Fuse *) node->state)->buffers[input];
	int row = buffer->used;
	int step = 0;
	ListCell *cell;

	foreach(cell, buffer->held)
	{
		const SluiceBatch *batch = &((PackedBatch *) lfirst(cell))->batch;

		while (step < nsteps && row < batch->nrows)
			step_rows(node, step++)[input] = eval_row(batch, row++);
		if (step == nsteps)
			break;
		row = 0;
	}
	while (step < nsteps)
		step_rows(node, step++)[input] = (EvalRow){0};
}

static void
buffer_release(InputBuffer *buffer, int count)
{
	buffer->length += count;
	buffer->nheld -= count;
	buffer->used += count;
	while (buffer->held != NIL)
	{
		PackedBatch *oldest = linitial(buffer->held);

		if (buffer->used < oldest->batch.nrows)
			break;
		buffer->used -= oldest->batch.nrows;
		buffer->bytes -= oldest->size;
		buffer->held = list_delete_first(buffer->held);
		pfree(oldest);
	}
}

/* ---------------------------------------------------------------- pairing */

static void
refuse_uneven(SluiceNode *node, int short_input)
{
	const Fuse *fuse = node->state;
	const EvalRow *step = step_rows(node, 0);
	int long_input = 0;

	while (step[long_input].origin == NULL)
		long_input++;
	node->current_origin = *step[long_input].origin;
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg("inputs are of unequal length"),
			errdetail("Input \"%s\" goes on after input \"%s\" has ended, at length " INT64_FORMAT ".",
					  node->inputs[long_input].name, node->inputs[short_input].name, fuse->buffers[short_input].length),
			errhint("With \"on_uneven\": \"notice\", an input that has ended gives NULLs."));
}

/*
 * Take as many steps as every input has rows for, and return how many.  If
 * "offered" is given, those are the driver's rows, and it holds none.
 */
static int
advance(SluiceNode *node, const SluiceBatch *offered)
{
	Fuse *fuse = node->state;
	int nsteps = SLUICE_BATCH_ROWS;
	int ended = -1;
	int nended = 0;

	for (int input = 0; input < node->ninputs; input++)
	{
		if (buffer_has_ended(&fuse->buffers[input]))
		{
			ended = input;
			nended++;
		}
		else
			nsteps =
				Min(nsteps, offered != NULL && input == fuse->driver ? offered->nrows : fuse->buffers[input].nheld);
	}
	if (nsteps == 0 || nended == node->ninputs)
		return 0;

	for (int input = 0; input < node->ninputs; input++)
	{
		if (offered == NULL || input != fuse->driver)
			buffer_fill_steps(node, input, nsteps);
	}
	for (int step = 0; offered != NULL && step < nsteps; step++)
		step_rows(node, step)[fuse->driver] = eval_row(offered, step);
	if (nended > 0 && fuse->on_uneven == UNEVEN_FAIL)
		refuse_uneven(node, ended);

	fuse_steps(node, nsteps);

	for (int input = 0; input < node->ninputs; input++)
	{
		if (offered != NULL && input == fuse->driver)
			fuse->buffers[input].length += nsteps;
		else if (fuse->buffers[input].nheld > 0)
			buffer_release(&fuse->buffers[input], nsteps);
	}
	return nsteps;
}

static void
advance_through_held(SluiceNode *node)
{
	while (advance(node, NULL) > 0)
		continue;
}

static void
choose_driver(SluiceNode *node)
{
	Fuse *fuse = node->state;

	fuse->driver = -1;
	for (int input = 0; input < node->ninputs; input++)
	{
		if (!fuse->buffers[input].closed &&
			(fuse->driver < 0 || node->inputs[input].columns->natts > node->inputs[fuse->driver].columns->natts))
			fuse->driver = input;
	}
}

static void
report_uneven(const SluiceNode *node)
{
	const Fuse *fuse = node->state;
	bool even = true;
	StringInfoData lengths;

	initStringInfo(&lengths);
	for (int input = 0; input < node->ninputs; input++)
	{
		even &= fuse->buffers[input].length == fuse->buffers[0].length;
		appendStringInfo(&lengths, "%s" INT64_FORMAT " for \"%s\"", input > 0 ? ", " : "", fuse->buffers[input].length,
						 node->inputs[input].name);
	}
	if (!even)
		ereport(NOTICE, errmsg("inputs of node \"%s\" are of unequal length", node->name),
				errdetail("The lengths are %s.", lengths.data),
				errhint("An input that has ended gives NULLs; \"on_uneven\": \"fail\" fails the run instead."));
}

/* -------------------------------------------------------------- callbacks */

static void
fuse_resolve(SluiceNode *node)
{
	Fuse *fuse = palloc0(sizeof(Fuse));
	const Namespace *names = namespace_create(node->inputs, node->ninputs, 0);
	const char *where = sluice_option(node, "where")->text;

	node->state = fuse;
	fuse->on_gap = (GapRule) sluice_option(node, "on_gap")->integer;
	fuse->on_uneven = (UnevenRule) sluice_option(node, "on_uneven")->integer;

	node->current_option = "where";
	if (where != NULL)
		fuse->condition = analyze_flag(names, where);
	node->current_option = "select";
	fuse->targets = analyze_select(names, sluice_option(node, "select")->text);
	node->outputs[0].columns = select_columns(fuse->targets);
}

static void
fuse_begin(SluiceNode *node, SluiceMode mode)
{
	Fuse *fuse = node->state;

	fuse->evaluator = evaluator_create(node, node->ninputs, 0, fuse->condition, fuse->targets);
	fuse->buffers = palloc0(node->ninputs * sizeof(InputBuffer));
	fuse->rows = palloc((Size) node->ninputs * SLUICE_BATCH_ROWS * sizeof(EvalRow));
	fuse->scratch = AllocSetContextCreate(node->context, "sluice fuse", ALLOCSET_DEFAULT_SIZES);
	fuse->driver_batch = 1;
	choose_driver(node);
}

static int
fuse_wanted_input(SluiceNode *node)
{
	const Fuse *fuse = node->state;

	for (int input = 0; input < node->ninputs; input++)
	{
		const InputBuffer *buffer = &fuse->buffers[input];

		if (input != fuse->driver && !buffer->closed && buffer->nheld < fuse->driver_batch &&
			buffer->bytes < SLUICE_BATCH_BYTES)
			return input;
	}
	return fuse->driver;
}

static int
fuse_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	Fuse *fuse = node->state;
	const SluiceBatch *rows = fuse->on_gap == GAP_SHIFT ? batch_without_gaps(batch) : batch;
	int done = 0;

	if (input == fuse->driver && fuse->buffers[input].nheld == 0)
	{
		fuse->driver_batch = Max(fuse->driver_batch, rows->nrows);
		while (done < rows->nrows)
		{
			SluiceBatch rest = batch_slice(rows, done, rows->nrows - done);
			int nsteps = advance(node, &rest);

			if (nsteps == 0)
				break;
			done += nsteps;
		}
	}
	if (done < rows->nrows)
	{
		SluiceBatch rest = batch_slice(rows, done, rows->nrows - done);

		buffer_add(node, input, &rest);
		advance_through_held(node);
	}
	return batch->nrows;
}

static void
fuse_input_closed(SluiceNode *node, int input)
{
	Fuse *fuse = node->state;

	fuse->buffers[input].closed = true;
	choose_driver(node);
	advance_through_held(node);
	if (fuse->driver < 0)
		report_uneven(node);
}

static void
fuse_end(SluiceNode *node, SluiceOutcome outcome)
{
	if (outcome == SLUICE_OUTCOME_SUCCEEDED)
		evaluator_close(((Fuse *) node->state)->evaluator);
}

static const SluiceOption fuse_options[] = {
	{
		.name = "select",
		.type = SLUICE_OPTION_SQL_LIST,
		.description = "the output columns, as a select list; by default all columns of all inputs",
	},
	{
		.name = "where",
		.type = SLUICE_OPTION_SQL,
		.description = "a boolean or an integer; a step for which it is false, 0 or NULL is dropped",
	},
	{
		.name = "on_gap",
		.type = SLUICE_OPTION_CHOICE,
		.description = "where a record was rejected upstream: reject its partners, or shift the later records up",
		.default_json = "\"reject\"",
		.choices = (const char *const[]){"reject", "shift", NULL},
	},
	{
		.name = "on_uneven",
		.type = SLUICE_OPTION_CHOICE,
		.description = "when the inputs differ in length: fill with NULLs and give a notice, or fail the run",
		.default_json = "\"notice\"",
		.choices = (const char *const[]){"notice", "fail", NULL},
	},
	{0},
};

const SluiceOperator fuse_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "fuse",
	.description = "joins any number of inputs by position",
	.kind = SLUICE_TRANSFORM,
	.options = fuse_options,
	.many_inputs = true,
	.intake = SLUICE_INTAKE_LOCKSTEP,
	.handles_gaps = true,
	.resolve = fuse_resolve,
	.begin = fuse_begin,
	.wanted_input = fuse_wanted_input,
	.process = fuse_process,
	.input_closed = fuse_input_closed,
	.end = fuse_end,
};
