/*
 * discard.c
 *	  Give up open rejects, and record who did so.
 *
 * Users have no DELETE privilege on sluice.rejects, because it would also let
 * them lock the view, and with it the tables that every run writes to.
 *
 * The filter is the caller's SQL, and a reject table can run its owner's code,
 * in a policy or a trigger.  Neither may get the other's privileges, nor those
 * of the catalog's owner.  So one statement chooses ids as the caller, and
 * another deletes them.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "catalog/access.h"
#include "catalog/discard.h"
#include "catalog/rejects.h"
#include "expr/fragment.h"

#define OPEN_IN_RUN "run_id = $1 AND replayed_by IS NULL"

/* Execute a statement that returns rejects, as the owner of the table that holds them. */
static Tuplestorestate *
collect(const RunRecord *run, const char *sql, const CatalogArg *args)
{
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	DestReceiver *dest = CreateTuplestoreDestReceiver();

	SetTuplestoreDestReceiverParams(dest, rows, CurrentMemoryContext, false, rejects_columns(),
									"the reject table has the wrong columns");
	catalog_execute_as(OidIsValid(run->reject_table) ? &run->graph->identity : NULL, sql, args, dest);
	dest->rDestroy(dest);
	return rows;
}

/* The open rejects of a run that has a reject table, as a relation that the caller can read without running the owner's code. */
static EphemeralNamedRelation
copy_reject_table(const RunRecord *run)
{
	EphemeralNamedRelation copy = palloc0(sizeof(EphemeralNamedRelationData));

	copy->reldata =
		collect(run, psprintf("SELECT %s FROM %s WHERE " OPEN_IN_RUN, rejects_column_list(), rejects_table_name(run)),
				(const CatalogArg[]){arg_int(run->run_id), {0}});
	copy->md.name = pstrdup("sluice_open_rejects");
	copy->md.tupdesc = rejects_columns();
	copy->md.enrtype = ENR_NAMED_TUPLESTORE;
	copy->md.enrtuples = (double) tuplestore_tuple_count(copy->reldata);
	return copy;
}

/* The ids of the rejects that pass the filter, as an array. */
static Datum
choose_rejects(const RunRecord *run, const char *filter)
{
	EphemeralNamedRelation copy = OidIsValid(run->reject_table) ? copy_reject_table(run) : NULL;
	Datum run_id = Int64GetDatum(run->run_id);
	Datum ids;
	bool isnull;
	char *sql;

	/* OFFSET keeps the filter from the rejects of other runs, on which it might raise an error. */
	(void) fragment_parse_expression(filter);
	sql = psprintf(
		"SELECT ARRAY(SELECT reject_id FROM"
		" (SELECT * FROM %s WHERE run_id OPERATOR(pg_catalog.=) $1 AND replayed_by IS NULL OFFSET 0) AS rejects WHERE (%s\n))",
		copy ? copy->md.name : "sluice.rejects", filter);

	SPI_connect();
	if (copy)
		SPI_register_relation(copy);
	if (SPI_execute_with_args(sql, 1, &(Oid){INT8OID}, &run_id, NULL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not execute \"%s\"", sql);
	ids = SPI_datumTransfer(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull), false, -1);
	SPI_finish();

	if (copy)
		tuplestore_end(copy->reldata);
	return ids;
}

static CatalogArg
column_of(TupleTableSlot *reject, RejectColumn column)
{
	CatalogArg arg = {.type = TupleDescAttr(reject->tts_tupleDescriptor, column)->atttypid};

	arg.value = slot_getattr(reject, (int) column + 1, &arg.isnull);
	return arg;
}

/* The history says where each record came from, and holds none of its values. */
static void
add_to_history(const RunRecord *run, Tuplestorestate *rejects, const char *reason)
{
	TupleTableSlot *reject = MakeSingleTupleTableSlot(rejects_columns(), &TTSOpsMinimalTuple);
	Spool *history = spool_create_for("reject_history_data");
	CatalogArg action = arg_text("discard");
	CatalogArg who = arg_text(GetUserNameFromId(GetUserId(), false));
	CatalogArg when = arg_time(GetCurrentTimestamp());
	CatalogArg why = arg_text(reason);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice discard", ALLOCSET_SMALL_SIZES);

	while (tuplestore_gettupleslot(rejects, true, false, reject))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		catalog_spool(history, arg_int(run->run_id), column_of(reject, REJECT_ID), column_of(reject, REJECT_NODE),
					  column_of(reject, REJECT_SOURCE), column_of(reject, REJECT_LINE),
					  column_of(reject, REJECT_RECORD_NO), action, who, when, why);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	spool_store(history);
	spool_destroy(history);
	ExecDropSingleTupleTableSlot(reject);
}

int64
discard_rejects(const RunRecord *run, const char *filter, const char *reason)
{
	CatalogArg ids = {INT8ARRAYOID, filter ? choose_rejects(run, filter) : 0, filter == NULL};
	Tuplestorestate *deleted;
	int64 count;
	char *sql;

	/* This keeps a purge from taking the run before the history refers to it, and does not hold up its worker. */
	if (catalog_query("SELECT 1 FROM sluice.run_data WHERE run_id = $1 FOR KEY SHARE", arg_int(run->run_id))->nrows ==
		0)
		runs_report_missing(run->run_id);

	/* A reject that a concurrent replay takes is no longer open when this has waited for it. */
	sql =
		psprintf("DELETE FROM %s WHERE " OPEN_IN_RUN " AND ($2 IS NULL OR reject_id = ANY ($2)) RETURNING %s",
				 OidIsValid(run->reject_table) ? rejects_table_name(run) : "sluice.reject_data", rejects_column_list());
	deleted = collect(run, sql, (const CatalogArg[]){arg_int(run->run_id), ids, {0}});
	count = tuplestore_tuple_count(deleted);
	add_to_history(run, deleted, reason);
	tuplestore_end(deleted);
	return count;
}
