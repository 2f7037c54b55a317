/*
 * activity.c
 *	  What other sessions may yet commit, whoever they run as.
 */
#include "postgres.h"

#include "utils/backend_status.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "catalog/activity.h"

#define SESSIONS "FROM pg_stat_activity WHERE datname = current_database() AND backend_type <> 'autovacuum worker'"

static TimestampTz
oldest(const char *sql)
{
	TimestampTz now = GetCurrentTimestamp();
	const SluiceBatch *found;

	pgstat_clear_backend_activity_snapshot();
	found = catalog_execute(sql, NO_ARGS);

	/* Second, so that a transaction that is being prepared shows in one or the other. */
	if (catalog_execute("SELECT 1 FROM pg_prepared_xacts WHERE database = current_database()", NO_ARGS)->nrows > 0)
		return DT_NOBEGIN;
	return found->nulls[0] ? now : Min(now, DatumGetTimestampTz(found->values[0]));
}

/* Transactions that a client sends in one message all take its time for now(). */
TimestampTz
activity_oldest_transaction(void)
{
	return oldest("SELECT min(CASE state WHEN 'disabled' THEN backend_start "
				  "WHEN 'active' THEN least(xact_start, query_start) ELSE xact_start END) " SESSIONS
				  " AND pid <> pg_backend_pid()");
}

TimestampTz
activity_oldest_session(void)
{
	return oldest("SELECT min(backend_start) " SESSIONS);
}

static List *
names_from(const char *sql)
{
	const SluiceBatch *found = catalog_execute(sql, NO_ARGS);
	List *names = NIL;

	for (int row = 0; row < found->nrows; row++)
		names = lappend(names, TextDatumGetCString(found->values[row]));
	return names;
}

/* A transaction that ends either raises a snapshot's xmax or leaves its list of running ones. */
static char *
describe_snapshot(Snapshot snapshot)
{
	return psprintf("%u %u", snapshot->xmax, snapshot->xcnt);
}

/* In this order, a transaction cannot slip from one state into the next unseen. */
OpenTransactions *
activity_open_transactions(void)
{
	OpenTransactions *open = palloc(sizeof(OpenTransactions));

	open->snapshot = describe_snapshot(GetActiveSnapshot());
	pgstat_clear_backend_activity_snapshot();
	open->running = names_from(RUNNING_TRANSACTIONS_SQL);
	open->prepared = names_from(PREPARED_TRANSACTIONS_SQL);
	open->none_ended = strcmp(open->snapshot, describe_snapshot(GetLatestSnapshot())) == 0;
	return open;
}

int64
activity_sequence_position(Oid sequence)
{
	const char *name = catalog_table_name(sequence);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the sequence of a watermark's column was dropped during the run"));
	return DatumGetInt64(catalog_execute_as(NULL, psprintf(SEQUENCE_POSITION_SQL, name), NO_ARGS, NULL)->values[0]);
}

bool
activity_sequence_value(Oid sequence, int64 *value)
{
	const SluiceBatch *found = catalog_query("SELECT pg_sequence_last_value($1)", arg_table(sequence));

	*value = found->nulls[0] ? 0 : DatumGetInt64(found->values[0]);
	return !found->nulls[0];
}
