/*
 * pg_driver.c
 *	  The driver for PostgreSQL: its routine table, and the snapshot that a run's connections share.
 *
 * One connection exports the snapshot and stays idle to keep it.  It also sends the cancels for the others.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "expr/query.h"
#include "remote/postgres/pg_driver.h"

#define BEGIN_READING "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; "

/*
 * Rows come in a repeatable order, and the session does not time out while it waits for us.  Neither
 * changes what a query means.
 */
#define SETTINGS                                                                                                       \
	"SET LOCAL synchronize_seqscans = off; "                                                                           \
	"SET LOCAL idle_in_transaction_session_timeout = 0; "

#define MARK_AS_READER "SELECT pg_catalog.pg_try_advisory_xact_lock_shared(" READER_LOCK_CLASS ", " READER_LOCK_ID "); "

#define CURRENT_SNAPSHOT "SELECT pg_catalog.txid_current_snapshot()"

/* Of its primary's transactions, a standby knows only the ids of those that have written. */
#define PRIMARY_TRANSACTIONS                                                                                           \
	"SELECT id::pg_catalog.text FROM pg_catalog.txid_current_snapshot() s, "                                           \
	"pg_catalog.generate_series(pg_catalog.txid_snapshot_xmin(s), pg_catalog.txid_snapshot_xmax(s) - 1) id "           \
	"WHERE pg_catalog.pg_is_in_recovery() AND pg_catalog.txid_status(id) = 'in progress'"

/*
 * The tables that this transaction has locked and whose storage is newer than its
 * snapshot.  pg_class is read with the snapshot, but the functions see the present.
 */
#define REWRITTEN_TABLES                                                                                                       \
	"WITH locked AS (SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid() AND relation >= 16384) " \
	"SELECT oid::pg_catalog.regclass, pg_catalog.has_table_privilege(oid, 'SELECT') "                                          \
	"FROM locked JOIN pg_catalog.pg_class ON oid = relation "                                                                  \
	"WHERE relkind IN ('r', 'm') AND relfilenode <> pg_catalog.pg_relation_filenode(oid) "                                     \
	"UNION ALL SELECT relation::pg_catalog.regclass, false "                                                                   \
	"FROM locked, pg_catalog.pg_identify_object('pg_catalog.pg_class'::pg_catalog.regclass, relation, 0) present "             \
	"WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = relation) AND EXISTS ("                                     \
	"  SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace"                               \
	"  WHERE relkind IN ('r', 'p', 'm') AND pg_catalog.format('%I.%I', nspname, relname) = present.identity)"

typedef struct PgSnapshot
{
	PgConnection *exporter;
	char *begin; /* the statements that import it */
} PgSnapshot;

static void *
take_snapshot(const RemoteServer *server, MemoryContext context)
{
	PgConnection *exporter = pg_connect((const PgServer *) server);
	const char *id = PQgetvalue(
		pg_script(exporter, BEGIN_READING SETTINGS MARK_AS_READER "SELECT pg_catalog.pg_export_snapshot()"), 0, 0);
	PgSnapshot *snapshot = MemoryContextAlloc(context, sizeof(PgSnapshot));

	snapshot->begin =
		MemoryContextStrdup(context, psprintf(BEGIN_READING "SET TRANSACTION SNAPSHOT %s; " SETTINGS MARK_AS_READER
															"SELECT pg_catalog.pg_backend_pid()",
											  quote_literal_cstr(id ? id : "")));

	/* The other connections need it as they close.  A context's children are deleted before its callbacks run. */
	snapshot->exporter = pg_move_connection(exporter, context);
	return snapshot;
}

/* Of several hosts, only the exporter's has the snapshot. */
static RemoteConnection *
connect_to_snapshot(const RemoteServer *server, void *arg)
{
	const PgSnapshot *snapshot = arg;
	PgConnection *remote = pg_connect(pg_server_at_host((const PgServer *) server, snapshot->exporter->conn));

	remote->snapshot = snapshot;
	return &remote->base;
}

static void
begin_transaction(RemoteConnection *connection)
{
	PgConnection *remote = (PgConnection *) connection;

	/* Behind a pooler, PQbackendPID() would name the wrong process. */
	const char *pid = PQgetvalue(pg_script(remote, remote->snapshot->begin), 0, 0);

	remote->canceller = remote->snapshot->exporter;
	remote->pid = pg_strtoint32(pid ? pid : "");
}

static void
end_transaction(RemoteConnection *connection)
{
	PgConnection *remote = (PgConnection *) connection;

	remote->canceller = NULL;
	pg_script(remote, "ROLLBACK");
}

/*
 * Raise an error if the snapshot has lost the rows of a table that was read.
 * TRUNCATE and a rewriting ALTER TABLE leave nothing for an older snapshot to see.
 * VACUUM FULL and CLUSTER also give a table new storage, but keep its rows visible.
 */
static void
check_tables(PgConnection *remote)
{
	const PGresult *result = pg_script(remote, REWRITTEN_TABLES);
	List *tables = NIL;
	List *readable = NIL;

	for (int row = 0; row < PQntuples(result); row++)
	{
		tables = lappend(tables, pstrdup(PQgetvalue(result, row, 0)));
		readable = lappend_int(readable, PQgetvalue(result, row, 1)[0] == 't');
	}
	for (int i = 0; i < list_length(tables); i++)
	{
		const char *table = list_nth(tables, i);

		if (!list_nth_int(readable, i) ||
			PQntuples(pg_script(remote, psprintf("SELECT FROM ONLY %s LIMIT 1", table))) == 0)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("table %s on server \"%s\" was truncated, rewritten or replaced during the run", table,
						   remote->base.server.name),
					errdetail("The run's snapshot can no longer see the rows that it had."),
					errhint("Run the graph again."));
	}
}

static void
end_scan(RemoteConnection *connection)
{
	pg_end_rows((PgConnection *) connection);
	check_tables((PgConnection *) connection);
}

/* The connection has to leave the run's snapshot for a moment, to see whether that is still the latest. */
static OpenTransactions *
open_transactions(RemoteConnection *connection, bool whole_sessions)
{
	PgConnection *remote = (PgConnection *) connection;
	OpenTransactions *open = palloc(sizeof(OpenTransactions));

	open->snapshot = pstrdup(PQgetvalue(pg_script(remote, CURRENT_SNAPSHOT), 0, 0));
	end_transaction(connection);
	open->running = pg_first_column(pg_script(remote, whole_sessions ? OTHER_SESSIONS_SQL : RUNNING_TRANSACTIONS_SQL));
	open->prepared = pg_first_column(pg_script(remote, PREPARED_TRANSACTIONS_SQL " UNION " PRIMARY_TRANSACTIONS));
	open->none_ended = strcmp(open->snapshot, PQgetvalue(pg_script(remote, CURRENT_SNAPSHOT), 0, 0)) == 0;
	begin_transaction(connection);
	return open;
}

static char *
query_catalog(RemoteConnection *connection, const char *sql, List *args)
{
	const PGresult *result = pg_query((PgConnection *) connection, sql, args);

	return PQntuples(result) > 0 ? pstrdup(PQgetvalue(result, 0, 0)) : NULL;
}

const RemoteDriver postgres_driver = {
	.find_server = pg_find_server,
	.from_clause = query_as_subquery,
	.take_snapshot = take_snapshot,
	.connect = connect_to_snapshot,
	.is_alive = pg_is_alive,
	.begin = begin_transaction,
	.end = end_transaction,
	.list_tables = pg_list_tables,
	.describe = pg_describe,
	.begin_scan = pg_begin_scan,
	.fetch = pg_fetch,
	.end_scan = end_scan,
	.trace_columns = pg_trace_columns,
	.primary_key = pg_primary_key,
	.volatile_columns = pg_volatile_columns,
	.open_transactions = open_transactions,
	.query_catalog = query_catalog,
};
