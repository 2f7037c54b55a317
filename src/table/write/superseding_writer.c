/*
 * superseding_writer.c
 *	  Leave out the updates that later records of the same key overwrite.
 *
 * Until a transaction ends, nothing can prune the row versions that it has
 * made, and each update of a key walks through all of them.  So writing every
 * record takes time that grows with the square of a key's records.
 *
 * This writer stands before the INSERT writer.  It divides each key's records
 * into chains.  The first of a chain, its head, is always written.  The others
 * are records that must succeed if the head did (see update_checks.c), and one
 * of them is superseded if later ones bring all its columns.  A record that
 * looks bad is written too, so that the server gives its verdict.
 *
 * What is written keeps its order, and the outcome is that of writing it all.
 * If a verdict is not the expected one, the batch is rolled back and tried again
 * with more of that chain written.
 */
#include "postgres.h"

#include "utils/datum.h"

#include "core/guard.h"
#include "table/constraints/update_checks.h"
#include "table/match_key.h"
#include "table/write/writer.h"

#define NO_ROW (-1)

/* A key with fewer records costs little, and is not worth the risk of writing a batch twice. */
#define MANY_RECORDS 32

/* Each retry writes this many times more of a chain that went wrong.  After the last, everything is written. */
#define RETRY_FACTOR 64
#define MOST_TRIES 3

typedef struct SupersedingWriter
{
	TableWriter writer;
	TableWriter *insert;
	const Target *target;
	MemoryContext memory;
	int64 seen;
	bool has_looked; /* for the checks, which a load without repeats does not need */
	UpdateChecks *checks;
} SupersedingWriter;

typedef struct Chain
{
	int first_delete; /* or 0, since row 0 can only be a head */

	/* Gathered from the end backwards. */
	bool is_deleted;
	Bitmapset *overwritten;
	int superseded;

	/* What became of those that were written. */
	bool has_row;
	bool lacks_row;
	bool went_wrong;
	int forced;
} Chain;

typedef struct Record
{
	int previous;	/* the last row before it with its key */
	bool is_single; /* its key has too few rows for a chain, or it was refused before */
	bool is_suspect;
	bool is_forced; /* it must be written, as the head of a chain */

	/* For the present attempt. */
	int latest; /* itself or, for a suspect, the last row of its key that is none */
	int head;
	bool follows_delete;
	bool is_superseded;
	Chain *chain; /* of a head that others have joined */
} Record;

typedef struct Attempt
{
	SupersedingWriter *writer;
	TableRows *rows;
	Record *records;
	Bitmapset *untested;
	Bitmapset *unique; /* those of the untested columns that may change among values that are not contested */
	bool *contested;   /* for each row */
	bool may_skip_deletes;
	int dropped;
	bool went_wrong;
} Attempt;

/* It keeps a row from the steps that follow, and never leaves this file. */
static SluiceError passed_over;

/* -------------------------------------------------------------- screening */

/* A key that comes from a default is not known until it is written. */
static bool
keys_are_given(const Target *target, const TableRows *rows)
{
	for (int i = 0; i < target->key->nparts; i++)
	{
		int column = target->key->parts[i].column;

		if (!bms_is_member(column, target->supplied))
			return false;
		for (int row = 0; row < rows->batch.nrows; row++)
		{
			if (rows->errors[row] == NULL && rows_value_is_absent(rows, row, column))
				return false;
		}
	}
	return true;
}

/* Returns the columns that all records of the chains bring.  *sometimes gets those that any of them brings. */
static Bitmapset *
columns_always_brought(const Attempt *attempt, Bitmapset **sometimes)
{
	const TableRows *rows = attempt->rows;
	Bitmapset *always = bms_copy(attempt->writer->target->supplied);

	*sometimes = bms_difference(always, rows->lacking);
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		int column = -1;

		if (attempt->records[row].is_single || rows_deletes(rows, row))
			continue;
		while ((column = bms_next_member(rows->lacking, column)) >= 0)
		{
			if (rows_value_is_absent(rows, row, column))
				always = bms_del_member(always, column);
			else
				*sometimes = bms_add_member(*sometimes, column);
		}
	}
	return always;
}

static void
screen_records(Attempt *attempt, const int *previous)
{
	const SupersedingWriter *writer = attempt->writer;
	Bitmapset *sometimes;
	Bitmapset *always = columns_always_brought(attempt, &sometimes);
	TableRows trial = *attempt->rows;

	trial.errors = palloc(trial.batch.nrows * sizeof(SluiceError *));
	for (int row = 0; row < trial.batch.nrows; row++)
		trial.errors[row] = attempt->records[row].is_single || rows_deletes(&trial, row) ? &passed_over : NULL;
	attempt->untested = bms_int_members(update_checks_screen(writer->checks, &trial, always), sometimes);
	attempt->contested = palloc0(trial.batch.nrows);
	attempt->unique = update_checks_find_contested(writer->checks, attempt->rows, previous, attempt->contested);
	attempt->may_skip_deletes = update_checks_rows_are_independent(writer->checks) && bms_equal(always, sometimes);
	for (int row = 0; row < trial.batch.nrows; row++)
		attempt->records[row].is_suspect = trial.errors[row] != NULL && trial.errors[row] != &passed_over;
}

/* Returns NULL if no key has enough records to leave any out. */
static Record *
link_records(const int *previous, int nrows, int nrepeats)
{
	int enough = nrepeats > nrows / 2 ? 3 : MANY_RECORDS;
	Record *records = palloc0(nrows * sizeof(Record));
	int *count = palloc(nrows * sizeof(int));
	bool any = false;

	/* Each row learns its number among its key's rows, and then the last one's. */
	for (int row = 0; row < nrows; row++)
		count[row] = previous[row] == NO_ROW ? 1 : count[previous[row]] + 1;
	for (int row = nrows - 1; row >= 0; row--)
	{
		if (previous[row] != NO_ROW)
			count[previous[row]] = count[row];
		records[row].previous = previous[row];
		records[row].is_single = count[row] < enough;
		any |= !records[row].is_single;
	}
	pfree(count);
	return any ? records : NULL;
}

/* --------------------------------------------------------------- planning */

static bool
passes_untested_checks(const Attempt *attempt, int row, int head)
{
	const SluiceBatch *batch = &attempt->rows->batch;
	int column = -1;

	while ((column = bms_next_member(attempt->untested, column)) >= 0)
	{
		Form_pg_attribute attribute = TupleDescAttr(attempt->writer->target->columns, column);
		bool is_null = sluice_row_nulls(batch, row)[column];

		if (rows_value_is_absent(attempt->rows, row, column))
			continue;
		if (rows_value_is_absent(attempt->rows, head, column))
			return false;
		if (bms_is_member(column, attempt->unique) && !attempt->contested[row] && !attempt->contested[head])
			continue;
		if (is_null != sluice_row_nulls(batch, head)[column])
			return false;
		if (!is_null && !datum_image_eq(sluice_row_values(batch, row)[column], sluice_row_values(batch, head)[column],
										attribute->attbyval, attribute->attlen))
			return false;
	}
	return true;
}

static bool
may_join(const Attempt *attempt, int row, int head)
{
	const TableRows *rows = attempt->rows;
	int before_head = attempt->records[head].previous;

	if (attempt->records[row].is_forced || rows_deletes(rows, head))
		return false;
	if (!rows_deletes(rows, row))
		return passes_untested_checks(attempt, row, head);

	/* A head that follows a delete is an insert, which shows that the records after this one can be inserted too. */
	return attempt->may_skip_deletes && before_head != NO_ROW && rows_deletes(rows, before_head);
}

static void
form_chains(Attempt *attempt)
{
	Record *records = attempt->records;

	for (int row = 0; row < attempt->rows->batch.nrows; row++)
	{
		Record *record = &records[row];
		int prior = record->is_single || record->previous == NO_ROW ? NO_ROW : records[record->previous].latest;
		Record *head;

		record->chain = NULL;
		record->is_superseded = false;
		record->follows_delete = prior != NO_ROW && rows_deletes(attempt->rows, prior);
		record->latest = record->is_suspect ? prior : row;
		record->head = row;
		if (prior == NO_ROW || !(record->is_suspect || may_join(attempt, row, records[prior].head)))
			continue;

		record->head = records[prior].head;
		head = &records[record->head];
		if (head->chain == NULL)
			head->chain = palloc0(sizeof(Chain));
		if (rows_deletes(attempt->rows, row) && head->chain->first_delete == 0)
			head->chain->first_delete = row;
	}
}

/* Returns whether they had all been overwritten already. */
static bool
overwrite_columns(const Attempt *attempt, Chain *chain, int row)
{
	bool were_overwritten = true;
	int column = -1;

	while ((column = bms_next_member(attempt->writer->target->supplied, column)) >= 0)
	{
		if (bms_is_member(column, chain->overwritten) || rows_value_is_absent(attempt->rows, row, column))
			continue;
		chain->overwritten = bms_add_member(chain->overwritten, column);
		were_overwritten = false;
	}
	return were_overwritten;
}

/*
 * Once a chain's first delete is written, the row stays away until the insert
 * that follows its last.  A delete that follows another is written, to be refused.
 */
static bool
mark_superseded(Attempt *attempt)
{
	bool any = false;

	for (int row = attempt->rows->batch.nrows - 1; row >= 0; row--)
	{
		Record *record = &attempt->records[row];
		Chain *chain = attempt->records[record->head].chain;

		if (record->head == row || record->is_suspect)
			continue;
		if (rows_deletes(attempt->rows, row))
		{
			record->is_superseded = !record->follows_delete && row != chain->first_delete;
			chain->is_deleted = true;
		}
		else
			record->is_superseded =
				chain->is_deleted || (overwrite_columns(attempt, chain, row) && !record->follows_delete);
		chain->superseded += record->is_superseded;
		any |= record->is_superseded;
	}
	return any;
}

/* ---------------------------------------------------------------- writing */

/* The chain of a row, if any of its records were left out. */
static Chain *
shortened_chain(const Attempt *attempt, int row)
{
	Chain *chain = attempt->records[attempt->records[row].head].chain;

	return chain != NULL && chain->superseded > 0 ? chain : NULL;
}

/* A chain is right if its records all succeeded, or if in mode "update" none found its key. */
static void
judge_chains(Attempt *attempt)
{
	const TableRows *rows = attempt->rows;

	attempt->went_wrong = attempt->dropped > 0;
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		const Record *record = &attempt->records[row];
		const SluiceError *error = rows->errors[row];
		Chain *chain = shortened_chain(attempt, row);

		if (chain == NULL || record->is_superseded)
			continue;
		if (record->is_suspect || (rows_deletes(rows, row) && record->follows_delete))
			chain->went_wrong |= error == NULL;
		else if (error == NULL)
			chain->has_row = true;
		else if (error->sqlerrcode == ERRCODE_NO_DATA_FOUND && attempt->writer->target->mode == WRITE_UPDATE)
			chain->lacks_row = true;
		else
			chain->went_wrong = true;
		chain->went_wrong |= chain->has_row && chain->lacks_row;
		attempt->went_wrong |= chain->went_wrong;
	}
}

static void
write_remaining(void *arg)
{
	Attempt *attempt = arg;
	TableWriter *insert = attempt->writer->insert;

	for (int row = 0; row < attempt->rows->batch.nrows; row++)
	{
		if (attempt->records[row].is_superseded)
			attempt->rows->errors[row] = &passed_over;
	}
	attempt->dropped = insert->write(insert, attempt->rows);
	judge_chains(attempt);
	if (attempt->went_wrong)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg_internal("records that were left out must be written after all"));
}

/* Have the first records of each chain that went wrong written, and the suspects that proved good. */
static void
force_records(Attempt *attempt, int count)
{
	for (int row = 0; row < attempt->rows->batch.nrows; row++)
	{
		Record *record = &attempt->records[row];
		Chain *chain = shortened_chain(attempt, row);

		if (record->is_suspect && attempt->rows->errors[row] == NULL)
		{
			record->is_suspect = false;
			record->is_forced = true;
		}
		if (chain != NULL && chain->went_wrong && chain->forced++ < count)
			record->is_forced = true;
	}
}

/* Returns false if nothing has been written, because all the records must be. */
static bool
write_without_superseded(Attempt *attempt)
{
	SluiceError **errors = attempt->rows->errors;
	Size size = attempt->rows->batch.nrows * sizeof(SluiceError *);
	SluiceError **earlier = memcpy(palloc(size), errors, size);

	for (int tries = 0, forced = RETRY_FACTOR; tries < MOST_TRIES; tries++, forced *= RETRY_FACTOR)
	{
		form_chains(attempt);
		if (!mark_superseded(attempt))
			break;
		if (guard(write_remaining, attempt) == NULL)
		{
			/* A head has an error only if its key is missing, and then so is that of the others. */
			for (int row = 0; row < attempt->rows->batch.nrows; row++)
			{
				if (attempt->records[row].is_superseded)
					errors[row] = errors[attempt->records[row].head];
			}
			return true;
		}
		force_records(attempt, forced);
		memcpy(errors, earlier, size);
	}
	return false;
}

static UpdateChecks *
checks_of(SupersedingWriter *writer)
{
	if (!writer->has_looked)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->memory);

		writer->checks = update_checks_create(writer->target);
		writer->has_looked = true;
		MemoryContextSwitchTo(caller);
	}
	return writer->checks;
}

static bool
try_superseding(Attempt *attempt)
{
	SupersedingWriter *writer = attempt->writer;
	TableRows *rows = attempt->rows;
	const int *previous = match_key_find_repeats(writer->target->key, rows);
	int nrepeats = 0;

	for (int row = 0; row < rows->batch.nrows; row++)
		nrepeats += previous[row] != NO_ROW;
	rows->keys_differ = nrepeats == 0;
	if (nrepeats < MANY_RECORDS)
		return false;

	attempt->records = link_records(previous, rows->batch.nrows, nrepeats);
	if (attempt->records == NULL || checks_of(writer) == NULL)
		return false;
	screen_records(attempt, previous);
	return write_without_superseded(attempt);
}

static int
superseding_write(TableWriter *base, TableRows *rows)
{
	SupersedingWriter *writer = (SupersedingWriter *) base;
	Attempt attempt = {.writer = writer, .rows = rows};
	bool is_possible = !writer->has_looked || writer->checks != NULL;

	if (!is_possible || rows->is_cycle || !keys_are_given(writer->target, rows) || !try_superseding(&attempt))
		attempt.dropped = writer->insert->write(writer->insert, rows);

	/* The more records there are at hand, the more of them are superseded. */
	writer->seen += rows->batch.nrows;
	base->rows_wanted = is_possible ? writer->seen : writer->insert->rows_wanted;
	return attempt.dropped;
}

static void
superseding_close(TableWriter *base)
{
	TableWriter *insert = ((SupersedingWriter *) base)->insert;

	insert->close(insert);
}

TableWriter *
superseding_writer_open(const Target *target, TableWriter *insert)
{
	SupersedingWriter *writer = palloc0(sizeof(SupersedingWriter));

	writer->writer = (TableWriter){.write = superseding_write, .close = superseding_close};
	writer->insert = insert;
	writer->target = target;
	writer->memory = CurrentMemoryContext;
	return &writer->writer;
}
