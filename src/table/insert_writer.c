/*
 * insert_writer.c
 *	  Write to anything that INSERT accepts, through INSERT.
 *
 * Rows go in by stretches, each one statement in one subtransaction.  Long
 * stretches keep the subtransactions few, but a refused one leaves its rows
 * dead in the table.  So they grow while all goes well, and from the first
 * refusal on they are paid for: rows written earn credit, a refused stretch
 * costs its length, and none is longer than half of what is left.
 *
 * That needs a target that can roll back.  A foreign-data wrapper does not say
 * whether it can, so an unknown one gets each row in a statement of its own.
 */
#include "postgres.h"

#include "core/guard.h"
#include "table/absent_values.h"
#include "table/deferred.h"
#include "table/servers.h"
#include "table/statement.h"
#include "table/suspects.h"
#include "table/writer.h"

/* The rows to write for each that may be wasted, and the credit to start from. */
#define ROWS_PER_CREDIT 16
#define LEAST_CREDIT 32

/* A sender's stretch costs several round trips, so more waste is worth fewer of them. */
#define SENT_ROWS_PER_CREDIT 6

typedef struct InsertWriter
{
	TableWriter writer;
	const Target *target;
	Statement *statement; /* NULL if there is a sender */
	RowSender send;
	void *send_arg;
	List *remote_tables;
	Deferrable *deferrable;
	MemoryContext memory;
	int64 written;
	bool row_by_row;	/* a rollback might not take back the rows of a refused stretch */
	bool wary;			/* a stretch has been refused */
	double credit;		/* in rows */
	Suspects *suspects; /* or NULL */

	/* The stretch at hand, and how many of its rows were dropped. */
	TableRows *rows;
	int dropped;
} InsertWriter;

static void
insert_all(void *arg)
{
	InsertWriter *insert = arg;
	const TableRows *rows = insert->rows;

	if (insert->send != NULL)
	{
		insert->dropped = insert->send(insert->send_arg, rows);
		return;
	}
	for (int first = 0; first < rows->batch.nrows;)
	{
		Bitmapset *columns;
		TableRows range;

		if (rows->errors[first] != NULL)
		{
			first++;
			continue;
		}
		range = absent_values_take_rows(insert->target, rows, first, &columns);
		insert->dropped += statement_execute(insert->statement, columns, &range);
		bms_free(columns);
		first += range.batch.nrows;
	}
}

static void
become_wary(InsertWriter *insert)
{
	MemoryContext caller = MemoryContextSwitchTo(insert->memory);

	insert->wary = true;
	insert->credit = Max(insert->credit, LEAST_CREDIT);

	/* The guesses are about new rows, and take some out of their order. */
	if (insert->target->mode == WRITE_APPEND)
		insert->suspects = suspects_open(insert->target);
	MemoryContextSwitchTo(caller);
}

static void
stop_guessing(InsertWriter *insert)
{
	if (insert->suspects != NULL)
		suspects_close(insert->suspects);
	insert->suspects = NULL;
}

/*
 * Returns whether the fate of these rows is settled, as that of a single one
 * always is.  If so, it adds to *dropped.
 */
static bool
try_stretch(InsertWriter *insert, TableRows *rows, int first, int count, int *dropped)
{
	TableRows stretch = rows_slice(rows, first, count);
	SluiceError *error;

	insert->rows = &stretch;
	insert->dropped = 0;
	if (count == 1)
		*rows->blame = rows->batch.origins[first];
	error = guard(insert_all, insert);
	*rows->blame = (SluiceOrigin){0};
	insert->rows = NULL;

	if (error == NULL)
	{
		*dropped += insert->dropped;
		insert->written += count;
		insert->credit += (double) count / (insert->send != NULL ? SENT_ROWS_PER_CREDIT : ROWS_PER_CREDIT);
	}
	else if (count == 1)
		rows->errors[first] = error;
	else
		insert->credit -= count;
	return error == NULL || count == 1;
}

static void
insert_warily(InsertWriter *insert, TableRows *rows, int first, int end, int *dropped)
{
	int most = end - first;

	while (first < end)
	{
		int count = (int) Max(1, Min(Min(most, end - first), insert->credit / 2));

		if (try_stretch(insert, rows, first, count, dropped))
		{
			first += count;
			most = end - first;
		}
		else
			most = count / 2;
	}
}

/* One false alarm shows that something the guesses know nothing of is at work. */
static void
insert_suspect(InsertWriter *insert, TableRows *rows, int row, int *dropped)
{
	try_stretch(insert, rows, row, 1, dropped);
	if (rows->errors[row] == NULL)
		stop_guessing(insert);
}

/* Write rows from the front, and return how many. */
static int
insert_around_suspects(InsertWriter *insert, TableRows *rows, int *dropped)
{
	Suspicion suspicions[SLUICE_BATCH_ROWS] = {0};
	int count = suspects_find(insert->suspects, rows, suspicions);
	int first = 0;

	/* These go first, so that they break no stretch. */
	for (int row = 0; row < count; row++)
	{
		if (suspicions[row] == SUSPICION_VALUES)
			insert_suspect(insert, rows, row, dropped);
	}

	for (int row = 0; row < count; row++)
	{
		if (suspicions[row] == SUSPICION_NONE || rows->errors[row] != NULL)
			continue;
		insert_warily(insert, rows, first, row, dropped);
		if (suspicions[row] == SUSPICION_KEY)
			insert_suspect(insert, rows, row, dropped);
		first = row + 1;
	}
	insert_warily(insert, rows, first, count, dropped);
	return count;
}

typedef struct WriteCall
{
	InsertWriter *insert;
	TableRows *rows;
	int dropped;
} WriteCall;

static void
write_in_stretches(void *arg)
{
	WriteCall *call = arg;
	InsertWriter *insert = call->insert;
	TableRows *rows = call->rows;
	int nrows = rows->batch.nrows;
	int done = 0;
	int dropped = 0;

	/* For each batch, because another writer may share the constraints. */
	deferrable_make_immediate(insert->deferrable);
	for (; insert->row_by_row && done < nrows; done++)
	{
		if (rows->errors[done] == NULL)
			try_stretch(insert, rows, done, 1, &dropped);
	}
	if (done < nrows && (!insert->wary || rows->is_cycle))
	{
		if (try_stretch(insert, rows, 0, nrows, &dropped))
			done = nrows;
		else if (!insert->wary)
			become_wary(insert);
	}
	while (done < nrows && insert->suspects != NULL)
	{
		TableRows rest = rows_slice(rows, done, nrows - done);

		done += insert_around_suspects(insert, &rest, &dropped);
	}
	insert_warily(insert, rows, done, nrows, &dropped);
	deferrable_restore(insert->deferrable);
	call->dropped = dropped;
}

static int
insert_write(TableWriter *writer, TableRows *rows)
{
	InsertWriter *insert = (InsertWriter *) writer;
	WriteCall call = {.insert = insert, .rows = rows};

	if (insert->remote_tables != NIL)
		servers_call(insert->remote_tables, write_in_stretches, &call);
	else
		write_in_stretches(&call);
	writer->rows_wanted = insert->wary ? (int64) (insert->credit / 2) : insert->written;
	return call.dropped;
}

static void
insert_close(TableWriter *writer)
{
	stop_guessing((InsertWriter *) writer);
}

static InsertWriter *
create(const Target *target, List *plans, List *remote_tables)
{
	InsertWriter *insert = palloc0(sizeof(InsertWriter));

	insert->writer = (TableWriter){.write = insert_write, .close = insert_close};
	insert->memory = CurrentMemoryContext;
	insert->target = target;
	insert->remote_tables = remote_tables;
	insert->deferrable = deferrable_find(plans);
	return insert;
}

TableWriter *
insert_writer_open(const Target *target, List *plans)
{
	InsertWriter *insert = create(target, plans, target->base->remote_tables);

	insert->statement = statement_create(target);
	insert->row_by_row = has_other_wrapper(target->base->oid);
	return &insert->writer;
}

TableWriter *
insert_writer_open_sending(const Target *target, List *remote_tables, RowSender send, void *arg)
{
	InsertWriter *insert = create(target, NIL, remote_tables);

	insert->send = send;
	insert->send_arg = arg;
	return &insert->writer;
}
