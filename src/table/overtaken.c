/*
 * overtaken.c
 *	  Tell whether old records would overwrite what newer ones have done.
 *
 * A row's xmin shows whether it was written since a run began, at no cost to
 * that run.  It does not show by which record, and a deleted row shows nothing,
 * so every doubt is a refusal.  A restore gives every row a new xmin, which
 * puts them all in doubt.  Where no row has the key, former_keys.c tells whether
 * one had.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"

#include "core/columns.h"
#include "table/match_key.h"
#include "table/overtaken.h"

const char *
overtaken_obstacle(const Target *target)
{
	char relkind = target->relation->rd_rel->relkind;

	if ((relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE) || target->base->remote_tables != NIL)
		return "A view or foreign table does not show whether a newer record has changed a row.";
	return NULL;
}

static SPIPlanPtr
prepare_lookup(const Target *target)
{
	const MatchKey *key = target->key;
	Oid *types = palloc(key->nparts * sizeof(Oid));
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT xmin FROM %s WHERE true", target_sql_name(target));
	for (int i = 0; i < key->nparts; i++)
	{
		int column = key->parts[i].column;

		types[i] = target_attribute(target, column)->atttypid;
		appendStringInfoString(&sql, " AND ");
		match_key_append_equality(&sql, target, &key->parts[i], quote_identifier(column_name(target->columns, column)),
								  psprintf("$%d", i + 1));
	}
	return SPI_prepare(sql.data, key->nparts, types);
}

static bool
is_written_since(TransactionId xmin, FullTransactionId since)
{
	FullTransactionId next = ReadNextFullTransactionId();
	uint32 age = XidFromFullTransactionId(next) - xmin;

	return age <= U64FromFullTransactionId(next) - U64FromFullTransactionId(since);
}

static bool
is_overtaken(TransactionId xmin, const SluiceOrigin *origin, const SluiceReplay *replay)
{
	/* A row that was missing, and that the run did not write, has been put there as the cure. */
	if (origin->key_was_missing && !FullTransactionIdIsValid(replay->end_xid))
		return false;
	if (!FullTransactionIdIsValid(replay->first_xid))
		return true;
	if (origin->key_was_missing && is_written_since(xmin, replay->end_xid))
		return false;
	return is_written_since(xmin, replay->first_xid);
}

/* Why a row must not be written, or NULL. */
static const char *
judge_row(const Target *target, SPIPlanPtr lookup, const TableRows *rows, int row, const SluiceReplay *replay,
		  bool *missing)
{
	const MatchKey *key = target->key;
	Datum *values = palloc(key->nparts * sizeof(Datum));
	char *nulls = palloc(key->nparts);

	for (int i = 0; i < key->nparts; i++)
	{
		int column = key->parts[i].column;

		if (!bms_is_member(column, target->supplied) || rows_value_is_absent(rows, row, column))
			return "It does not bring its whole key, so there is no telling whether a newer record had the same.";
		values[i] = sluice_row_values(&rows->batch, row)[column];
		nulls[i] = sluice_row_nulls(&rows->batch, row)[column] ? 'n' : ' ';
	}
	if (SPI_execute_plan(lookup, values, nulls, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not look up a key in \"%s\"", RelationGetRelationName(target->relation));

	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;

		if (is_overtaken(DatumGetTransactionId(SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull)),
						 &rows->batch.origins[row], replay))
			return FullTransactionIdIsValid(replay->first_xid)
					   ? "The row with its key was written by the same run or after it."
					   : "The run was restored from a dump, which does not show when the row with its key was written.";
	}
	*missing = SPI_processed == 0;
	return NULL;
}

void
overtaken_check(const Target *target, TableRows *rows, const SluiceReplay *replay, const FormerKeys *former)
{
	bool *missing = palloc0(rows->batch.nrows * sizeof(bool));
	SPIPlanPtr lookup;

	SPI_connect();
	lookup = prepare_lookup(target);
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		const char *reason =
			rows->errors[row] == NULL ? judge_row(target, lookup, rows, row, replay, &missing[row]) : NULL;
		const SluiceOrigin *origin = &rows->batch.origins[row];

		if (reason == NULL)
			continue;
		*rows->blame = *origin;
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			origin->line > 0 ? errmsg("cannot replay the record of line %lld, which a newer one may have overtaken",
									  (long long) origin->line)
							 : errmsg("cannot replay record %lld, which a newer one may have overtaken",
									  (long long) origin->record_no),
			errdetail("%s", reason),
			errhint(
				"Apply it by hand if it still holds, and give its reject up with sluice.discard() to replay the others."));
	}
	SPI_finish();
	if (former != NULL)
		former_keys_check(former, target, rows, missing);
}
