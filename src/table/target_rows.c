/*
 * target_rows.c
 *	  Run a step that may raise errors over the rows that have none yet.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "core/guard.h"
#include "table/target_rows.h"

typedef struct StepCall
{
	TableRows *rows;
	RowStep step;
	void *arg;
	int *pending;				 /* the rows that were not refused before this step */
	int begun;					 /* how many of them the step has seen */
	const SluiceBatch *original; /* the values before the step, if it changes any */
} StepCall;

static void
call_step(void *arg, int position)
{
	StepCall *call = arg;
	TableRows *rows = call->rows;
	int row = call->pending[position];

	CHECK_FOR_INTERRUPTS();

	/* What the step made the first time has been rolled back, and a cast must not be applied twice. */
	if (unlikely(position < call->begun) && call->original != NULL)
	{
		memcpy(sluice_row_values(&rows->batch, row), sluice_row_values(call->original, row),
			   rows->batch.ncolumns * sizeof(Datum));
		memcpy(sluice_row_nulls(&rows->batch, row), sluice_row_nulls(call->original, row),
			   rows->batch.ncolumns * sizeof(bool));
	}
	call->begun = Max(call->begun, position + 1);

	*rows->error_origin = rows->batch.origins[row];
	rows->errors[row] = call->step(call->arg, rows, row);
}

static void
run_step(TableRows *rows, RowStep step, void *arg, bool writes, const SluiceBatch *original)
{
	StepCall call = {.rows = rows,
					 .step = step,
					 .arg = arg,
					 .pending = palloc(rows->batch.nrows * sizeof(int)),
					 .original = original};
	SluiceError **raised = palloc(rows->batch.nrows * sizeof(SluiceError *));
	int npending = 0;

	for (int row = 0; row < rows->batch.nrows; row++)
	{
		if (rows->errors[row] == NULL)
			call.pending[npending++] = row;
	}

	if (npending > 0 && guard_rows(call_step, &call, npending, writes, raised) > 0)
	{
		for (int position = 0; position < npending; position++)
		{
			if (raised[position] != NULL)
				rows->errors[call.pending[position]] = raised[position];
		}
	}
	*rows->error_origin = (SluiceOrigin){0};
	pfree(raised);
	pfree(call.pending);
}

/*
 * Take each row without an error through a step, in one subtransaction if none fails.  The step may
 * see a row more than once; guard_rows() says when, and what "writes" means.
 */
void
rows_guard(TableRows *rows, RowStep step, void *arg, bool writes)
{
	run_step(rows, step, arg, writes, NULL);
}

/* Do the same for a step that changes values.  The rows get new arrays, since theirs may be the incoming batch's. */
void
rows_change(TableRows *rows, RowStep step, void *arg, bool writes)
{
	SluiceBatch original = rows->batch;

	rows->batch = *batch_create(original.ncolumns, original.nrows);
	batch_append_rows(&rows->batch, &original, 0, original.nrows);
	run_step(rows, step, arg, writes, &original);
}
