/*
 * pg_connection.c
 *	  A libpq connection that never blocks a cancel, and never waits without limit.
 */
#include "postgres.h"

#include <math.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "core/text.h"
#include "remote/postgres/pg_connection.h"
#include "remote/postgres/pg_server.h"
#include "streams/encoding.h"

/* ---------------------------------------------------------------- failures */

/* Until a session has started, its messages may be in any encoding. */
static char *
libpq_message(const Remote *remote)
{
	const char *message = pchomp(PQerrorMessage(remote->conn));

	return text_from_bytes(message, strlen(message));
}

static char *
server_message(const Remote *remote, const char *message)
{
	FieldText text = {message, (int) strlen(message)};

	if (remote->in_utf8)
		text = utf8_to_database(text, UNCONVERTED_JSON, NULL);
	return text_from_bytes(text.data, text.length);
}

static void
report_lost(const Remote *remote)
{
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg("lost the connection to server \"%s\"", remote->server),
			errdetail_internal("%s", libpq_message(remote)));
}

static void
report_refusal(const Remote *remote)
{
	const char *state = PQresultErrorField(remote->result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(remote->result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(remote->result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(remote->result, PG_DIAG_MESSAGE_HINT);
	int code;

	if (state == NULL || strlen(state) != 5 || message == NULL)
	{
		report_lost(remote);
		return;
	}

	/* A cancel over there is a failure here. */
	code = MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);
	ereport(ERROR, errcode(code == ERRCODE_QUERY_CANCELED ? ERRCODE_FDW_ERROR : code),
			errmsg("server \"%s\" reported: %s", remote->server, server_message(remote, message)),
			detail ? errdetail_internal("%s", server_message(remote, detail)) : 0,
			hint ? errhint("%s", server_message(remote, hint)) : 0);
}

static void
report_silence(const Remote *remote, double seconds, const char *option)
{
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg("timed out waiting for server \"%s\"", remote->server),
			errdetail("It was silent for %g s.", seconds),
			errhint("If it needs more time, raise the option \"%s\".", option));
}

/* Returns false if none of the events has happened after that many seconds. */
static bool
wait_for_socket(const Remote *remote, int events, double seconds)
{
	TimestampTz started_at = GetCurrentTimestamp();

	if (PQsocket(remote->conn) < 0)
		report_lost(remote);
	for (;;)
	{
		double left = seconds - (double) (GetCurrentTimestamp() - started_at) / USECS_PER_SEC;
		int happened;

		CHECK_FOR_INTERRUPTS();
		if (left <= 0)
			return false;
		happened =
			WaitLatchOrSocket(MyLatch, events | WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PQsocket(remote->conn),
							  (long) ceil(Min(left, SECS_PER_HOUR) * 1000), PG_WAIT_EXTENSION);
		if (happened & events)
			return true;
		ResetLatch(MyLatch);
	}
}

static void
await_socket(const Remote *remote, int events)
{
	if (!wait_for_socket(remote, events, remote->timeout))
		report_silence(remote, remote->timeout, "timeout");
}

/* ----------------------------------------------------- opening and closing */

/*
 * PQcancel() would wait for ever on a server that hangs.  This sends a statement
 * and does not wait at all; the next call discards the answer.
 */
static void
send_cancel(PGconn *conn, int pid)
{
	char statement[64];
	PGresult *answer;

	while (PQconsumeInput(conn) && !PQisBusy(conn) && (answer = PQgetResult(conn)) != NULL)
		PQclear(answer);
	snprintf(statement, sizeof(statement), "SELECT pg_catalog.pg_cancel_backend(%d)", pid);
	(void) PQsendQuery(conn, statement);
}

static void
close_connection(void *arg)
{
	Remote *remote = arg;

	if (remote->canceller != NULL && PQtransactionStatus(remote->conn) == PQTRANS_ACTIVE)
		send_cancel(remote->canceller->conn, remote->pid);
	PQclear(remote->result);
	PQfinish(remote->conn);
	ReleaseExternalFD();
}

/* By default libpq would write it to the server's log. */
static void
ignore_notice(void *arg, const PGresult *notice)
{
}

/* Returns NULL once connected, or the hosts that are left to try if one stays silent. */
static const RemoteServer *
complete_connection(Remote *remote, const RemoteServer *server)
{
	int connect_timeout = remote->conn ? hosts_connect_timeout(remote->conn) : 0;
	double patience = connect_timeout > 0 ? connect_timeout : remote->timeout;
	PostgresPollingStatusType status =
		PQstatus(remote->conn) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;

	PQsetNoticeReceiver(remote->conn, ignore_notice, NULL);
	while (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING)
	{
		if (!wait_for_socket(remote, status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE,
							 patience))
		{
			const RemoteServer *others = hosts_without(server, remote->conn);

			if (others == NULL)
				report_silence(remote, patience, connect_timeout > 0 ? "connect_timeout" : "timeout");
			return others;
		}
		status = PQconnectPoll(remote->conn);
	}
	if (status != PGRES_POLLING_OK || PQsetnonblocking(remote->conn, true) != 0)
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to server \"%s\"", server->name),
				errdetail_internal("%s", libpq_message(remote)));
	if (server->needs_password && !PQconnectionUsedPassword(remote->conn))
		ereport(
			ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
			errmsg("password is required for server \"%s\"", server->name),
			errdetail("Non-superusers cannot connect if the server does not request a password."),
			errhint(
				"Change that server's authentication method, or have a superuser set password_required to false in the user mapping."));
	return NULL;
}

Remote *
remote_connect(const RemoteServer *server, double timeout)
{
	Remote *remote = palloc(sizeof(Remote));

	*remote = (Remote){
		.server = pstrdup(server->name),
		.timeout = timeout,
		.closer = {.func = close_connection, .arg = remote},
	};
	if (!AcquireExternalFD())
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to server \"%s\"", server->name),
				errdetail("There are too many open files on the local server."));
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &remote->closer);
	while (server != NULL)
	{
		PQfinish(remote->conn);
		remote->conn = PQconnectStartParams(server->keywords, server->values, false);
		server = complete_connection(remote, server);
	}
	return remote;
}

Remote *
remote_move(Remote *remote, MemoryContext context)
{
	char *server = MemoryContextStrdup(context, remote->server);
	Remote *moved = MemoryContextAlloc(context, sizeof(Remote));

	ReserveExternalFD();
	*moved = *remote;
	moved->server = server;
	moved->closer.arg = moved;
	MemoryContextRegisterResetCallback(context, &moved->closer);
	remote->conn = NULL;
	remote->result = NULL;
	return moved;
}

/* ----------------------------------------------------------------- queries */

/* "queued" is what a PQsend function returned. */
static void
finish_sending(Remote *remote, int queued)
{
	int unsent;

	if (!queued)
		report_lost(remote);
	while ((unsent = PQflush(remote->conn)) != 0)
	{
		if (unsent < 0)
			report_lost(remote);
		await_socket(remote, WL_SOCKET_READABLE | WL_SOCKET_WRITEABLE);
		if (!PQconsumeInput(remote->conn))
			report_lost(remote);
	}
}

/* False, and the last result stays, when there are no more. */
static bool
receive(Remote *remote)
{
	PGresult *next;
	ExecStatusType status;

	/* Setting up a wait costs more than a read that finds nothing. */
	for (bool tried = false; PQisBusy(remote->conn); tried = true)
	{
		if (tried)
			await_socket(remote, WL_SOCKET_READABLE);
		CHECK_FOR_INTERRUPTS();
		if (!PQconsumeInput(remote->conn))
			report_lost(remote);
	}
	if ((next = PQgetResult(remote->conn)) == NULL)
		return false;
	PQclear(remote->result);
	remote->result = next;
	status = PQresultStatus(next);
	if (status != PGRES_SINGLE_TUPLE && status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK)
		report_refusal(remote);
	return true;
}

static const PGresult *
last_result(Remote *remote, int queued)
{
	finish_sending(remote, queued);
	while (receive(remote))
		continue;
	return remote->result;
}

static const char *
outgoing(const Remote *remote, const char *text)
{
	return remote->in_utf8 && text != NULL ? pg_server_to_any(text, (int) strlen(text), PG_UTF8) : text;
}

static int
send_query(Remote *remote, const char *sql, List *args)
{
	const char **values = palloc(list_length(args) * sizeof(char *));
	ListCell *cell;

	foreach(cell, args)
		values[foreach_current_index(cell)] = outgoing(remote, lfirst(cell));
	return PQsendQueryParams(remote->conn, outgoing(remote, sql), list_length(args), NULL, values, NULL, NULL, 0);
}

const PGresult *
remote_query(Remote *remote, const char *sql, List *args)
{
	return last_result(remote, send_query(remote, sql, args));
}

const PGresult *
remote_script(Remote *remote, const char *sql)
{
	return last_result(remote, PQsendQuery(remote->conn, sql));
}

/*
 * An empty query makes a round trip, which also finds a connection that was cut
 * without a word.  The server's last error may arrive before the socket closes.
 */
bool
remote_is_alive(Remote *remote)
{
	bool alive = PQsendQuery(remote->conn, "") && PQflush(remote->conn) == 0;

	while (alive)
	{
		PGresult *answer;

		if (PQisBusy(remote->conn))
		{
			alive = PQsocket(remote->conn) >= 0 && wait_for_socket(remote, WL_SOCKET_READABLE, remote->timeout) &&
					PQconsumeInput(remote->conn);
			continue;
		}
		if ((answer = PQgetResult(remote->conn)) == NULL)
			break;
		alive = PQresultStatus(answer) == PGRES_EMPTY_QUERY;
		PQclear(answer);
	}
	return alive;
}

const PGresult *
remote_describe(Remote *remote, const char *sql)
{
	last_result(remote, PQsendPrepare(remote->conn, "", sql, 0, NULL));
	return last_result(remote, PQsendDescribePrepared(remote->conn, ""));
}

/* If the far side converted, one character that this database lacks would end the query. */
static bool
may_lack_characters(const Remote *remote)
{
	const char *name = PQparameterStatus(remote->conn, "server_encoding");
	int there = name ? pg_char_to_encoding(name) : PG_SQL_ASCII;
	int here = GetDatabaseEncoding();

	return here != there && here != PG_UTF8 && here != PG_SQL_ASCII && there != PG_SQL_ASCII;
}

/*
 * Unlike a cursor, this holds one row however wide the rows are, and lets the
 * far side plan in parallel and work ahead until the socket is full.
 */
void
remote_stream(Remote *remote, const char *sql, List *args)
{
	if (may_lack_characters(remote))
	{
		remote_script(remote, "SET LOCAL client_encoding = 'UTF8'");
		remote->in_utf8 = true;
	}
	finish_sending(remote, send_query(remote, sql, args) && PQsetSingleRowMode(remote->conn));
}

const PGresult *
remote_next_row(Remote *remote)
{
	while (receive(remote))
		if (PQresultStatus(remote->result) == PGRES_SINGLE_TUPLE)
			return remote->result;
	return NULL;
}

void
remote_end_stream(Remote *remote)
{
	if (remote->in_utf8)
		remote_script(remote, psprintf("SET LOCAL client_encoding = '%s'", GetDatabaseEncodingName()));
	remote->in_utf8 = false;
}
