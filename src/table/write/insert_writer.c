/*
 * insert_writer.c
 *	  Write to any target through SQL, and find the rows that make a statement fail.
 *
 * Rows go in by chunks, each in one subtransaction.  Long chunks keep the subtransactions few, but one
 * that fails leaves its rows dead in the table.  So chunks grow while all goes well, and after the
 * first failure a budget limits the rows that may be wasted so.  Each written row adds a little to the
 * budget, a failed chunk takes its length from it, and no chunk is longer than half of what is left.
 *
 * From then on an append also predicts which rows will fail, and tries each of those alone.  Every
 * error is still the server's own.
 *
 * All this needs a target that can roll back.  A foreign-data wrapper does not say whether it can,
 * so any but postgres_fdw gets each row in a statement of its own.
 */
#include "postgres.h"

#include "table/constraints/deferred.h"
#include "table/constraints/row_constraints.h"
#include "table/constraints/unique_keys.h"
#include "table/write/statement.h"
#include "table/write/writer.h"

/* The rows to write for each that may be wasted, and the least budget after the first failure. */
#define ROWS_PER_WASTED_ROW 16
#define INITIAL_BUDGET 32

/* A RowSender's chunk costs several round trips, so it is worth wasting more rows to have fewer chunks. */
#define SENT_ROWS_PER_WASTED_ROW 6

typedef enum Prediction
{
	PREDICT_SUCCESS,
	PREDICT_DUPLICATE, /* the row's key seems to be taken */
	PREDICT_VIOLATION, /* its values break a constraint, whatever rows come before it */
} Prediction;

typedef struct InsertWriter
{
	TableWriter writer;
	const Target *target;
	MemoryContext memory;
	Statement *statement; /* NULL if "send" writes the chunks */
	RowSender send;
	void *send_arg;
	List *remote_tables;
	DeferredConstraints deferred;
	bool row_by_row; /* a rollback might not take back the rows of a failed chunk */
	bool has_failed; /* a chunk has failed, so the budget now limits their length */
	double budget;	 /* in rows */
	int64 written;

	/* These predict failures. */
	UniquePrecheck *precheck; /* NULL while no predictions are made */
	Constraints *constraints; /* NULL if a trigger may correct a row */

	/* The rows being written, the current chunk of them, and how many of each were dropped. */
	TableRows *rows;
	int dropped;
	TableRows chunk;
	int chunk_dropped;
} InsertWriter;

static void
write_chunk(void *arg)
{
	InsertWriter *insert = arg;

	insert->chunk_dropped = insert->send != NULL ? insert->send(insert->send_arg, &insert->chunk)
												 : statement_execute(insert->statement, &insert->chunk);
}

/*
 * Try to write "count" rows in one subtransaction.  Returns false if they must be tried again in
 * smaller chunks.  A single row that fails gets the error, and so needs no other try.
 */
static bool
try_chunk(InsertWriter *insert, int first, int count)
{
	TableRows *rows = insert->rows;
	SluiceError *error;

	insert->chunk = rows_slice(rows, first, count);
	if (count == 1)
		*rows->error_origin = rows->batch.origins[first];
	error = guard(write_chunk, insert);
	*rows->error_origin = (SluiceOrigin){0};

	if (error == NULL)
	{
		insert->dropped += insert->chunk_dropped;
		insert->written += count;
		insert->budget += (double) count / (insert->send != NULL ? SENT_ROWS_PER_WASTED_ROW : ROWS_PER_WASTED_ROW);
	}
	else if (count == 1)
		rows->errors[first] = error;
	else
		insert->budget -= count;
	return error == NULL || count == 1;
}

/* Write the rows from "first" up to "end" in chunks that the budget allows, halving any chunk that fails. */
static void
write_within_budget(InsertWriter *insert, int first, int end)
{
	int limit = end - first;

	while (first < end)
	{
		int count = (int) Max(1, Min(Min(limit, end - first), insert->budget / 2));

		if (try_chunk(insert, first, count))
		{
			first += count;
			limit = end - first;
		}
		else
			limit = count / 2;
	}
}

/* Predictions are about new rows, and take some out of their order, so only an append can use them. */
static void
start_predicting(InsertWriter *insert)
{
	Relation relation = insert->target->relation;
	MemoryContext caller;

	if (insert->target->mode != WRITE_APPEND || relation->rd_rules != NULL ||
		(relation->rd_rel->relkind != RELKIND_RELATION && relation->rd_rel->relkind != RELKIND_FOREIGN_TABLE))
		return;

	caller = MemoryContextSwitchTo(insert->memory);
	if (relation->trigdesc == NULL || !relation->trigdesc->trig_insert_before_row)
		insert->constraints = constraints_create(insert->target, true);
	insert->precheck = unique_precheck_open(insert->target);
	MemoryContextSwitchTo(caller);
}

static void
stop_predicting(InsertWriter *insert)
{
	if (insert->precheck != NULL)
		unique_precheck_close(insert->precheck);
	insert->precheck = NULL;
}

/*
 * Predict the outcome for the rows from "first" on, and return for how many: at least one, and at
 * most SLUICE_BATCH_ROWS.  Those must be written before the rest can be predicted.
 */
static int
predict(InsertWriter *insert, int first, Prediction *predictions)
{
	TableRows copy = rows_slice(insert->rows, first, Min(insert->rows->batch.nrows - first, SLUICE_BATCH_ROWS));
	SluiceError **earlier = copy.errors;
	SluiceError *errors[SLUICE_BATCH_ROWS];
	int count;

	copy.errors = memcpy(errors, earlier, copy.batch.nrows * sizeof(SluiceError *));

	/* An absent value's NULL is not the value that the constraints will see. */
	if (insert->constraints != NULL && bms_is_empty(copy.absent_columns))
		constraints_validate(insert->constraints, &copy);
	for (int row = 0; row < copy.batch.nrows; row++)
		predictions[row] = errors[row] != earlier[row] ? PREDICT_VIOLATION : PREDICT_SUCCESS;

	count = unique_precheck_rows(insert->precheck, &copy).count;
	for (int row = 0; row < count; row++)
	{
		if (errors[row] != earlier[row] && predictions[row] == PREDICT_SUCCESS)
			predictions[row] = PREDICT_DUPLICATE;
	}
	return count;
}

/* If the row succeeds after all, the predictions are missing something, so stop making them. */
static void
try_predicted_failure(InsertWriter *insert, int row)
{
	try_chunk(insert, row, 1);
	if (insert->rows->errors[row] == NULL)
		stop_predicting(insert);
}

/* Write some rows from "start" on, trying each predicted failure alone.  Returns the first row that is left. */
static int
write_with_predictions(InsertWriter *insert, int start)
{
	Prediction predictions[SLUICE_BATCH_ROWS] = {0};
	int end = start + predict(insert, start, predictions);
	int first = start;

	/* These fail whatever their order, and if they go first they split no chunk. */
	for (int row = start; row < end; row++)
	{
		if (predictions[row - start] == PREDICT_VIOLATION)
			try_predicted_failure(insert, row);
	}

	for (int row = start; row < end; row++)
	{
		if (predictions[row - start] == PREDICT_SUCCESS || insert->rows->errors[row] != NULL)
			continue;
		write_within_budget(insert, first, row);
		if (predictions[row - start] == PREDICT_DUPLICATE)
			try_predicted_failure(insert, row);
		first = row + 1;
	}
	write_within_budget(insert, first, end);
	return end;
}

/* Write all the current rows: at once while nothing has failed, and otherwise in the chunks described above. */
static void
write_in_chunks(void *arg)
{
	InsertWriter *insert = arg;
	int nrows = insert->rows->batch.nrows;
	int done = 0;

	/* This is done for each batch, because another writer may share the constraints. */
	deferred_constraints_set(&insert->deferred, false);
	for (; insert->row_by_row && done < nrows; done++)
	{
		if (insert->rows->errors[done] == NULL)
			try_chunk(insert, done, 1);
	}
	if (done < nrows && (!insert->has_failed || insert->rows->is_cycle))
	{
		if (try_chunk(insert, 0, nrows))
			done = nrows;
		else if (!insert->has_failed)
		{
			insert->has_failed = true;
			insert->budget = Max(insert->budget, INITIAL_BUDGET);
			start_predicting(insert);
		}
	}
	while (done < nrows && insert->precheck != NULL)
		done = write_with_predictions(insert, done);
	write_within_budget(insert, done, nrows);
	deferred_constraints_set(&insert->deferred, true);
}

/* Open a writer whose chunks go to these remote tables through "send", and not through SQL. */
TableWriter *
insert_writer_open_sending(const Target *target, List *remote_tables, RowSender send, void *arg)
{
	InsertWriter *insert = palloc0(sizeof(InsertWriter));

	insert->writer.routine = &insert_writer;
	insert->target = target;
	insert->memory = CurrentMemoryContext;
	insert->remote_tables = remote_tables;
	insert->send = send;
	insert->send_arg = arg;
	return &insert->writer;
}

static TableWriter *
insert_open(const Target *target, List *plans)
{
	InsertWriter *insert = (InsertWriter *) insert_writer_open_sending(target, target->base->remote_tables, NULL, NULL);

	insert->deferred = deferred_constraints_find(plans);
	insert->statement = statement_create(target, plans);
	insert->row_by_row = target->base->has_other_wrapper;
	return &insert->writer;
}

static int
insert_write(TableWriter *writer, TableRows *rows)
{
	InsertWriter *insert = (InsertWriter *) writer;

	insert->rows = rows;
	insert->dropped = 0;
	if (insert->remote_tables != NIL)
		foreign_servers_call(insert->remote_tables, write_in_chunks, insert);
	else
		write_in_chunks(insert);
	writer->rows_wanted = insert->has_failed ? (int64) (insert->budget / 2) : insert->written;
	return insert->dropped;
}

static void
insert_close(TableWriter *writer)
{
	stop_predicting((InsertWriter *) writer);
}

const TableWriterRoutine insert_writer = {.open = insert_open, .write = insert_write, .close = insert_close};
