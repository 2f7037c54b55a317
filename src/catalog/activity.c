/*
 * activity.c
 *	  Find out what other sessions may yet commit, whatever role they run as.
 *
 * A watermark needs this.  The queries run as the catalog's owner, from whom pg_stat_activity hides
 * nothing.
 */
#include "postgres.h"

#include "utils/backend_status.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "catalog/activity.h"

#define SESSIONS "FROM pg_stat_activity WHERE datname = current_database() AND backend_type <> 'autovacuum worker'"

/*
 * Return the time that a query of pg_stat_activity gives, or the present if it gives NULL.  Returns
 * DT_NOBEGIN if there is a prepared transaction, whose start is not known.
 */
static TimestampTz
oldest(const char *sql)
{
	TimestampTz now = GetCurrentTimestamp();
	const SluiceBatch *found;

	pgstat_clear_backend_activity_snapshot();
	found = catalog_execute(sql, NO_ARGS);

	/* Look here second, so that a transaction that is being prepared shows in one view or the other. */
	if (catalog_execute("SELECT 1 FROM pg_prepared_xacts WHERE database = current_database()", NO_ARGS)->nrows > 0)
		return DT_NOBEGIN;
	return found->nulls[0] ? now : Min(now, DatumGetTimestampTz(found->values[0]));
}

/*
 * When did the oldest of this database's other transactions begin?  Transactions that a client
 * sends in one message all take that message's time for now(), so query_start counts too.
 */
TimestampTz
activity_oldest_transaction(void)
{
	return oldest("SELECT min(CASE state WHEN 'disabled' THEN backend_start "
				  "WHEN 'active' THEN least(xact_start, query_start) ELSE xact_start END) " SESSIONS
				  " AND pid <> pg_backend_pid()");
}

/* When did the oldest of this database's sessions begin, this one included? */
TimestampTz
activity_oldest_session(void)
{
	return oldest("SELECT min(backend_start) " SESSIONS);
}

/* The result changes when a writing transaction ends, which either raises xmax or leaves the running ones. */
static char *
describe_snapshot(Snapshot snapshot)
{
	return psprintf("%u %u", snapshot->xmax, snapshot->xcnt);
}

/*
 * Find the transactions that are open, just after the active snapshot was taken.  Running ones are
 * listed before prepared ones, so that none can pass from one state to the next unseen.
 */
OpenTransactions *
activity_open_transactions(void)
{
	OpenTransactions *open = palloc(sizeof(OpenTransactions));

	open->snapshot = describe_snapshot(GetActiveSnapshot());
	pgstat_clear_backend_activity_snapshot();
	open->running = catalog_strings(catalog_execute(RUNNING_TRANSACTIONS_SQL, NO_ARGS));
	open->prepared = catalog_strings(catalog_execute(PREPARED_TRANSACTIONS_SQL, NO_ARGS));
	open->none_ended = strcmp(open->snapshot, describe_snapshot(GetLatestSnapshot())) == 0;
	return open;
}

/* Return the highest value that a sequence will not give out.  This is right even just after a restart. */
int64
activity_sequence_position(Oid sequence)
{
	const char *name = catalog_table_name(sequence);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the sequence of a watermark's column was dropped during the run"));
	return DatumGetInt64(catalog_execute_as(NULL, psprintf(SEQUENCE_POSITION_SQL, name), NO_ARGS, NULL)->values[0]);
}

/* Get the last value that a sequence gave out or let a session cache.  Returns false if there is none. */
bool
activity_sequence_value(Oid sequence, int64 *value)
{
	const SluiceBatch *found = catalog_query("SELECT pg_sequence_last_value($1)", arg_table(sequence));

	*value = found->nulls[0] ? 0 : DatumGetInt64(found->values[0]);
	return !found->nulls[0];
}
