/*
 * remote_pool.c
 *	  A run's connections to other servers, with one snapshot for each server.
 *
 * One connection, the keeper, exports the snapshot and then only sends cancels.
 * Each node reads through another, so nodes can stream side by side, and one that
 * fails takes nothing from later iterations.  Such a connection has a memory
 * context of its own, which belongs to the node while it is borrowed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/memutils.h"

#include "operators/operator_support.h"
#include "operators/remote/remote_pool.h"
#include "remote/postgres/pg_server.h"

#define BEGIN_READING "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; "

/* Rows come in a repeatable order, and waiting for this side is no fault.  Neither changes what a query means. */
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

typedef struct Pool
{
	MemoryContext context; /* the run's */
	Remote *keeper;
	char *begin; /* the statements that join its snapshot */
	List *idle;
} Pool;

static double
timeout_of(SluiceNode *node)
{
	double seconds = option_seconds(node, "timeout");

	return seconds > 0 ? seconds : get_float8_infinity();
}

RemoteServer *
remote_pool_server(SluiceNode *node)
{
	RemoteServer *server;

	timeout_of(node);
	server = remote_server_find(option_name(node, "server"));
	node->current_option = NULL;
	return server;
}

static Pool *
find_pool(SluiceNode *node, const char *server)
{
	Pool *pool = sluice_run_storage(node, psprintf("sluice.remote %s", server), sizeof(Pool));

	pool->context = GetMemoryChunkContext(pool);
	return pool;
}

static Remote *
open_for(SluiceNode *node, const RemoteServer *server)
{
	MemoryContext caller =
		MemoryContextSwitchTo(AllocSetContextCreate(node->context, "sluice remote", ALLOCSET_SMALL_SIZES));
	Remote *remote = remote_connect(server, timeout_of(node));

	MemoryContextSwitchTo(caller);
	return remote;
}

static void
take_snapshot(Pool *pool, SluiceNode *node, const RemoteServer *server)
{
	Remote *keeper = open_for(node, server);
	const PGresult *result =
		remote_script(keeper, BEGIN_READING SETTINGS MARK_AS_READER "SELECT pg_catalog.pg_export_snapshot()");
	const char *snapshot = PQgetvalue(result, 0, 0);

	pool->begin = MemoryContextStrdup(pool->context,
									  psprintf(BEGIN_READING "SET TRANSACTION SNAPSHOT %s; " SETTINGS MARK_AS_READER
															 "SELECT pg_catalog.pg_backend_pid()",
											   quote_literal_cstr(snapshot ? snapshot : "")));

	/* The readers may need it as they close.  A context's children go before its own callbacks. */
	pool->keeper = remote_move(keeper, pool->context);
}

/* The far side may have closed a connection for being idle.  Returns NULL if none is left. */
static Remote *
take_idle(Pool *pool, SluiceNode *node)
{
	while (pool->idle != NIL)
	{
		Remote *remote = llast(pool->idle);

		pool->idle = list_delete_last(pool->idle);
		MemoryContextSetParent(GetMemoryChunkContext(remote), node->context);
		remote->timeout = timeout_of(node);
		if (remote_is_alive(remote))
			return remote;
		remote_pool_discard(remote);
	}
	return NULL;
}

static void
join_snapshot(const Pool *pool, Remote *remote)
{
	/* Behind a pooler, PQbackendPID() would name the wrong process. */
	const char *pid = PQgetvalue(remote_script(remote, pool->begin), 0, 0);

	remote->canceller = pool->keeper;
	remote->pid = pg_strtoint32(pid ? pid : "");
}

Remote *
remote_pool_borrow(SluiceNode *node)
{
	RemoteServer *server = remote_pool_server(node);
	Pool *pool = find_pool(node, server->name);
	Remote *remote;

	if (pool->keeper == NULL)
		take_snapshot(pool, node, server);

	/* Of several hosts, only the keeper's has the snapshot. */
	if ((remote = take_idle(pool, node)) == NULL)
		remote = open_for(node, hosts_only(server, pool->keeper->conn));
	join_snapshot(pool, remote);
	return remote;
}

static List *
first_column(Remote *remote, const char *sql)
{
	const PGresult *result = remote_script(remote, sql);
	List *values = NIL;

	for (int row = 0; row < PQntuples(result); row++)
		values = lappend(values, pstrdup(PQgetvalue(result, row, 0)));
	return values;
}

/* The connection has to leave the run's snapshot for a moment, to see whether that is still the latest. */
OpenTransactions *
remote_pool_open_transactions(SluiceNode *node, Remote *remote, bool whole_sessions)
{
	OpenTransactions *open = palloc(sizeof(OpenTransactions));

	open->snapshot = pstrdup(PQgetvalue(remote_script(remote, CURRENT_SNAPSHOT), 0, 0));
	remote->canceller = NULL;
	remote_script(remote, "ROLLBACK");
	open->running = first_column(remote, whole_sessions ? OTHER_SESSIONS_SQL : RUNNING_TRANSACTIONS_SQL);
	open->prepared = first_column(remote, PREPARED_TRANSACTIONS_SQL " UNION " PRIMARY_TRANSACTIONS);
	open->none_ended = strcmp(open->snapshot, PQgetvalue(remote_script(remote, CURRENT_SNAPSHOT), 0, 0)) == 0;
	join_snapshot(find_pool(node, remote->server), remote);
	return open;
}

/*
 * TRUNCATE and a rewriting ALTER TABLE leave nothing for an older snapshot to see.
 * VACUUM FULL and CLUSTER also give a table new storage, but keep its rows visible.
 */
void
remote_pool_check_tables(Remote *remote)
{
	const PGresult *result = remote_script(remote, REWRITTEN_TABLES);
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
			PQntuples(remote_script(remote, psprintf("SELECT FROM ONLY %s LIMIT 1", table))) == 0)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("table %s on server \"%s\" was truncated, rewritten or replaced during the run", table,
						   remote->server),
					errdetail("The run's snapshot can no longer see the rows that it had."),
					errhint("Run the graph again."));
	}
}

void
remote_pool_return(SluiceNode *node, Remote *remote)
{
	Pool *pool = find_pool(node, remote->server);
	MemoryContext caller;

	remote->canceller = NULL;
	remote_script(remote, "ROLLBACK");
	caller = MemoryContextSwitchTo(pool->context);
	pool->idle = lappend(pool->idle, remote);
	MemoryContextSetParent(GetMemoryChunkContext(remote), pool->context);
	MemoryContextSwitchTo(caller);
}

void
remote_pool_discard(Remote *remote)
{
	MemoryContextDelete(GetMemoryChunkContext(remote));
}
