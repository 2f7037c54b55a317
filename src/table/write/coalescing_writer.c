/*
 * coalescing_writer.c
 *	  Omit the updates that later records of the same key overwrite.
 *
 * Until a transaction ends, nothing can prune the row versions that it has made, and each update of
 * a key walks through all of them.  So writing every record takes time that grows with the square
 * of a key's records.
 *
 * This writer passes rows on to an insert writer.  It divides each key's records into chains.  The
 * first of a chain, its head, is always written.  The others are records that must succeed if the
 * head did (see update_checks.c), and one of them is omitted if later ones bring all its columns.
 * A record that is predicted to fail is written too, so that the server raises the error.
 *
 * What is written keeps its order, and the outcome is that of writing it all.  If any record's
 * outcome is not the predicted one, the batch is rolled back and tried again with more of that
 * chain written.
 */
#include "postgres.h"

#include "utils/datum.h"

#include "table/constraints/update_checks.h"
#include "table/match_key.h"
#include "table/write/writer.h"

/* A key with fewer records costs little, and is not worth the risk of writing a batch twice. */
#define MANY_RECORDS 32

/* Each retry writes this many times more of a chain that went wrong.  After the last, everything is written. */
#define RETRY_FACTOR 64
#define MAX_TRIES 3

typedef struct CoalescingWriter
{
	TableWriter writer;
	TableWriter *insert;
	const Target *target;
	MemoryContext memory;
	int64 seen;			  /* rows, so far */
	bool has_looked;	  /* "checks" is set; a load without repeated keys never needs it */
	UpdateChecks *checks; /* NULL if no record can be omitted */
} CoalescingWriter;

typedef struct UpdateChain
{
	int first_delete; /* or 0, since row 0 can only be a head */

	/* These are computed from the chain's end backwards. */
	bool is_deleted;
	Bitmapset *overwritten;
	int nomitted;

	/* These tell what became of the records that were written. */
	bool has_row;
	bool lacks_row;
	bool went_wrong;
	int forced;
} UpdateChain;

typedef struct KeyRecord
{
	int previous;	  /* the last row before it with its key */
	bool is_single;	  /* its key has too few rows for a chain, or it had an error already */
	bool should_fail; /* it is predicted to fail */
	bool is_forced;	  /* it must be written, as the head of a chain */

	/* These are computed again for each attempt. */
	int latest; /* the last row of its key, up to itself, that is not predicted to fail */
	int head;
	bool follows_delete;
	bool is_omitted;
	UpdateChain *chain; /* of a head that others have joined */
} KeyRecord;

typedef struct CoalesceAttempt
{
	CoalescingWriter *writer;
	TableRows *rows;
	KeyRecord *records;
	Bitmapset *untested; /* the columns whose values only the table can check */
	Bitmapset *unique;	 /* those of them that may still change, between values that do not conflict */
	bool *conflicting;	 /* for each row: another key has one of its unique values */
	bool may_skip_deletes;
	int dropped;
	bool went_wrong;
} CoalesceAttempt;

/* Setting this as a row's error hides the row from the steps that follow.  It never leaves this file. */
static SluiceError skip_marker;

/* -------------------------------------------------------------- predicting */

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
columns_always_brought(const CoalesceAttempt *attempt, Bitmapset **sometimes)
{
	const TableRows *rows = attempt->rows;
	Bitmapset *always = bms_copy(attempt->writer->target->supplied);

	*sometimes = bms_difference(always, rows->absent_columns);
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		int column = -1;

		if (attempt->records[row].is_single || rows_deletes(rows, row))
			continue;
		while ((column = bms_next_member(rows->absent_columns, column)) >= 0)
		{
			if (rows_value_is_absent(rows, row, column))
				always = bms_del_member(always, column);
			else
				*sometimes = bms_add_member(*sometimes, column);
		}
	}
	return always;
}

/* Predict which records will fail, and find the columns for which that cannot be predicted. */
static void
predict_failures(CoalesceAttempt *attempt, const int *previous)
{
	const CoalescingWriter *writer = attempt->writer;
	Bitmapset *sometimes;
	Bitmapset *always = columns_always_brought(attempt, &sometimes);
	TableRows copy = *attempt->rows;

	copy.errors = palloc(copy.batch.nrows * sizeof(SluiceError *));
	for (int row = 0; row < copy.batch.nrows; row++)
		copy.errors[row] = attempt->records[row].is_single || rows_deletes(&copy, row) ? &skip_marker : NULL;
	attempt->untested = bms_int_members(update_checks_predict(writer->checks, &copy, always), sometimes);
	attempt->conflicting = palloc0(copy.batch.nrows);
	attempt->unique = update_checks_find_conflicts(writer->checks, attempt->rows, previous, attempt->conflicting);
	attempt->may_skip_deletes = update_checks_rows_are_independent(writer->checks) && bms_equal(always, sometimes);
	for (int row = 0; row < copy.batch.nrows; row++)
		attempt->records[row].should_fail = copy.errors[row] != NULL && copy.errors[row] != &skip_marker;
}

/* Make a KeyRecord for each row.  Returns NULL if no key has enough records to omit any. */
static KeyRecord *
link_records(const int *previous, int nrows, int nrepeats)
{
	int enough = nrepeats > nrows / 2 ? 3 : MANY_RECORDS;
	KeyRecord *records = palloc0(nrows * sizeof(KeyRecord));
	int *count = palloc(nrows * sizeof(int));
	bool any = false;

	/* Number each key's rows, and then copy the last one's number, which is their count, to them all. */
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

/* A row passes the checks that cannot be tested here if it leaves their columns as the head has set them. */
static bool
passes_untested_checks(const CoalesceAttempt *attempt, int row, int head)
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
		if (bms_is_member(column, attempt->unique) && !attempt->conflicting[row] && !attempt->conflicting[head])
			continue;
		if (is_null != sluice_row_nulls(batch, head)[column])
			return false;
		if (!is_null && !datum_image_eq(sluice_row_values(batch, row)[column], sluice_row_values(batch, head)[column],
										attribute->attbyval, attribute->attlen))
			return false;
	}
	return true;
}

/* Is the row sure to succeed if this head does? */
static bool
may_join(const CoalesceAttempt *attempt, int row, int head)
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

/* Add each record to the chain of its key's previous one if it may join that, or else make it a head. */
static void
form_chains(CoalesceAttempt *attempt)
{
	KeyRecord *records = attempt->records;

	for (int row = 0; row < attempt->rows->batch.nrows; row++)
	{
		KeyRecord *record = &records[row];
		int prior = record->is_single || record->previous == NO_ROW ? NO_ROW : records[record->previous].latest;
		KeyRecord *head;

		record->chain = NULL;
		record->is_omitted = false;
		record->follows_delete = prior != NO_ROW && rows_deletes(attempt->rows, prior);
		record->latest = record->should_fail ? prior : row;
		record->head = row;
		if (prior == NO_ROW || !(record->should_fail || may_join(attempt, row, records[prior].head)))
			continue;

		record->head = records[prior].head;
		head = &records[record->head];
		if (head->chain == NULL)
			head->chain = palloc0(sizeof(UpdateChain));
		if (rows_deletes(attempt->rows, row) && head->chain->first_delete == 0)
			head->chain->first_delete = row;
	}
}

/* Note the columns that a row sets.  Returns whether later records of its chain set them all. */
static bool
overwrite_columns(const CoalesceAttempt *attempt, UpdateChain *chain, int row)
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
 * Decide which records to omit, and return whether there are any.
 *
 * Once a chain's first delete is written, the row stays away until the insert that follows its last
 * delete.  A delete that follows another is written, so that it gets its error.
 */
static bool
mark_omitted(CoalesceAttempt *attempt)
{
	bool any = false;

	for (int row = attempt->rows->batch.nrows - 1; row >= 0; row--)
	{
		KeyRecord *record = &attempt->records[row];
		UpdateChain *chain = attempt->records[record->head].chain;

		if (record->head == row || record->should_fail)
			continue;
		if (rows_deletes(attempt->rows, row))
		{
			record->is_omitted = !record->follows_delete && row != chain->first_delete;
			chain->is_deleted = true;
		}
		else
			record->is_omitted =
				chain->is_deleted || (overwrite_columns(attempt, chain, row) && !record->follows_delete);
		chain->nomitted += record->is_omitted;
		any |= record->is_omitted;
	}
	return any;
}

/* ---------------------------------------------------------------- writing */

/* Return the chain of a row if any of its records were omitted, or else NULL. */
static UpdateChain *
shortened_chain(const CoalesceAttempt *attempt, int row)
{
	UpdateChain *chain = attempt->records[attempt->records[row].head].chain;

	return chain != NULL && chain->nomitted > 0 ? chain : NULL;
}

/*
 * Compare outcomes with predictions.  A chain is right if its good records all succeeded or, in
 * mode "update", if none of them found its key.
 */
static void
verify_chains(CoalesceAttempt *attempt)
{
	const TableRows *rows = attempt->rows;

	attempt->went_wrong = attempt->dropped > 0;
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		const KeyRecord *record = &attempt->records[row];
		const SluiceError *error = rows->errors[row];
		UpdateChain *chain = shortened_chain(attempt, row);

		if (chain == NULL || record->is_omitted)
			continue;
		if (record->should_fail || (rows_deletes(rows, row) && record->follows_delete))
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

/* Write the records that are not omitted.  If a prediction was wrong, raise an error to roll them back. */
static void
write_remaining(void *arg)
{
	CoalesceAttempt *attempt = arg;

	for (int row = 0; row < attempt->rows->batch.nrows; row++)
	{
		if (attempt->records[row].is_omitted)
			attempt->rows->errors[row] = &skip_marker;
	}
	attempt->dropped = insert_writer.write(attempt->writer->insert, attempt->rows);
	verify_chains(attempt);
	if (attempt->went_wrong)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg_internal("records that were left out must be written after all"));
}

/*
 * For the next attempt, force the writing of the first "count" records of each chain that went
 * wrong, and of those that succeeded against their prediction.
 */
static void
force_records(CoalesceAttempt *attempt, int count)
{
	for (int row = 0; row < attempt->rows->batch.nrows; row++)
	{
		KeyRecord *record = &attempt->records[row];
		UpdateChain *chain = shortened_chain(attempt, row);

		if (record->should_fail && attempt->rows->errors[row] == NULL)
		{
			record->should_fail = false;
			record->is_forced = true;
		}
		if (chain != NULL && chain->went_wrong && chain->forced++ < count)
			record->is_forced = true;
	}
}

/* Returns false if nothing has been written, because all the records must be. */
static bool
write_coalesced(CoalesceAttempt *attempt)
{
	SluiceError **errors = attempt->rows->errors;
	Size size = attempt->rows->batch.nrows * sizeof(SluiceError *);
	SluiceError **earlier = memcpy(palloc(size), errors, size);

	for (int tries = 0, forced = RETRY_FACTOR; tries < MAX_TRIES; tries++, forced *= RETRY_FACTOR)
	{
		form_chains(attempt);
		if (!mark_omitted(attempt))
			break;
		if (guard(write_remaining, attempt) == NULL)
		{
			/* A head has an error only if its key is missing, and then so is that of the others. */
			for (int row = 0; row < attempt->rows->batch.nrows; row++)
			{
				if (attempt->records[row].is_omitted)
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
checks_of(CoalescingWriter *writer)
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

/* Write the rows with some omitted, if that is possible and worthwhile.  Otherwise write nothing and return false. */
static bool
try_coalescing(CoalesceAttempt *attempt)
{
	CoalescingWriter *writer = attempt->writer;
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
	predict_failures(attempt, previous);
	return write_coalesced(attempt);
}

static int
coalescing_write(TableWriter *base, TableRows *rows)
{
	CoalescingWriter *writer = (CoalescingWriter *) base;
	CoalesceAttempt attempt = {.writer = writer, .rows = rows};
	bool is_possible = !writer->has_looked || writer->checks != NULL;

	if (!is_possible || rows->is_cycle || !keys_are_given(writer->target, rows) || !try_coalescing(&attempt))
		attempt.dropped = insert_writer.write(writer->insert, rows);

	/* The more records come at once, the more of them can be omitted. */
	writer->seen += rows->batch.nrows;
	base->rows_wanted = is_possible ? writer->seen : writer->insert->rows_wanted;
	return attempt.dropped;
}

static void
coalescing_close(TableWriter *base)
{
	insert_writer.close(((CoalescingWriter *) base)->insert);
}

static TableWriter *
coalescing_open(const Target *target, List *plans)
{
	CoalescingWriter *writer = palloc0(sizeof(CoalescingWriter));

	writer->writer.routine = &coalescing_writer;
	writer->insert = insert_writer.open(target, plans);
	writer->target = target;
	writer->memory = CurrentMemoryContext;
	return &writer->writer;
}

const TableWriterRoutine coalescing_writer = {
	.open = coalescing_open, .write = coalescing_write, .close = coalescing_close};
