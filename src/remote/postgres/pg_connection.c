/*
 * pg_connection.c
 *	  A libpq connection that never blocks a cancel, and never waits without limit.
 *
 * A result belongs to the connection, and lasts until the next call on it.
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
#include "remote/postgres/pg_driver.h"
#include "streams/encoding.h"

/* ---------------------------------------------------------------- failures */

/* Return libpq's last message as valid text. Until a session has started, it may be in any encoding. */
static char *
libpq_message(const PgConnection *remote)
{
	const char *message = pchomp(PQerrorMessage(remote->conn));

	return text_from_bytes(message, strlen(message));
}

static char *
server_message(const PgConnection *remote, const char *message)
{
	FieldText text = {message, (int) strlen(message)};

	if (remote->base.in_utf8)
		text = utf8_to_database(text, UNCONVERTED_JSON, NULL);
	return text_from_bytes(text.data, text.length);
}

static void
report_lost(const PgConnection *remote)
{
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("lost the connection to server \"%s\"", remote->base.server.name),
			errdetail_internal("%s", libpq_message(remote)));
}

/* Raise the error in the connection's result. */
static void
report_error(const PgConnection *remote)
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

	/* A cancel on the remote server must not pass for a cancel of this session. */
	code = MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);
	ereport(ERROR, errcode(code == ERRCODE_QUERY_CANCELED ? ERRCODE_FDW_ERROR : code),
			errmsg("server \"%s\" reported: %s", remote->base.server.name, server_message(remote, message)),
			detail ? errdetail_internal("%s", server_message(remote, detail)) : 0,
			hint ? errhint("%s", server_message(remote, hint)) : 0);
}

static void
report_silence(const PgConnection *remote, double seconds, const char *option)
{
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("timed out waiting for server \"%s\"", remote->base.server.name),
			errdetail("It was silent for %g s.", seconds),
			errhint("If it needs more time, raise the option \"%s\".", option));
}

/* Returns false if none of the events has happened after that many seconds. */
static bool
wait_for_socket(const PgConnection *remote, int events, double seconds)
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
await_socket(const PgConnection *remote, int events)
{
	if (!wait_for_socket(remote, events, remote->base.server.timeout))
		report_silence(remote, remote->base.server.timeout, "timeout");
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
	PgConnection *remote = arg;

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
static const PgServer *
complete_connection(PgConnection *remote, const PgServer *server)
{
	int connect_timeout = remote->conn ? pg_connect_timeout(remote->conn) : 0;
	double seconds = connect_timeout > 0 ? connect_timeout : remote->base.server.timeout;
	PostgresPollingStatusType status =
		PQstatus(remote->conn) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;

	PQsetNoticeReceiver(remote->conn, ignore_notice, NULL);
	while (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING)
	{
		if (!wait_for_socket(remote, status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE,
							 seconds))
		{
			const PgServer *others = pg_server_without_host(server, remote->conn);

			if (others == NULL)
				report_silence(remote, seconds, connect_timeout > 0 ? "connect_timeout" : "timeout");
			return others;
		}
		status = PQconnectPoll(remote->conn);
	}
	if (status != PGRES_POLLING_OK || PQsetnonblocking(remote->conn, true) != 0)
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to server \"%s\"", server->base.name),
				errdetail_internal("%s", libpq_message(remote)));
	if (server->needs_password && !PQconnectionUsedPassword(remote->conn))
		ereport(
			ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
			errmsg("password is required for server \"%s\"", server->base.name),
			errdetail("Non-superusers cannot connect if the server does not request a password."),
			errhint(
				"Change that server's authentication method, or have a superuser set password_required to false in the user mapping."));
	return NULL;
}

/* Connect to the first host that answers. The connection is closed with the current memory context. */
PgConnection *
pg_connect(const PgServer *server)
{
	PgConnection *remote = palloc(sizeof(PgConnection));

	*remote = (PgConnection){.base.server = server->base, .closer = {.func = close_connection, .arg = remote}};
	remote->base.server.name = pstrdup(server->base.name);
	if (!AcquireExternalFD())
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to server \"%s\"", server->base.name),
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

/* Hand a connection to another memory context. The struct that is left behind closes nothing. */
PgConnection *
pg_move_connection(PgConnection *remote, MemoryContext context)
{
	char *server = MemoryContextStrdup(context, remote->base.server.name);
	PgConnection *moved = MemoryContextAlloc(context, sizeof(PgConnection));

	ReserveExternalFD();
	*moved = *remote;
	moved->base.server.name = server;
	moved->closer.arg = moved;
	MemoryContextRegisterResetCallback(context, &moved->closer);
	remote->conn = NULL;
	remote->result = NULL;
	return moved;
}

/* ----------------------------------------------------------------- queries */

/* Wait until a query has been sent. "queued" is what the PQsend function returned. */
static void
finish_sending(PgConnection *remote, int queued)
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

/*
 * Wait for the next result, and raise it if it is an error. Returns false, and keeps the last, when there are no
 * more.
 */
static bool
receive(PgConnection *remote)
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
		report_error(remote);
	return true;
}

static const PGresult *
last_result(PgConnection *remote, int queued)
{
	finish_sending(remote, queued);
	while (receive(remote))
		continue;
	return remote->result;
}

static const char *
to_client_encoding(const PgConnection *remote, const char *text)
{
	return remote->base.in_utf8 && text != NULL ? pg_server_to_any(text, (int) strlen(text), PG_UTF8) : text;
}

static int
send_query(PgConnection *remote, const char *sql, List *args)
{
	const char **values = palloc(list_length(args) * sizeof(char *));
	ListCell *cell;

	foreach(cell, args)
		values[foreach_current_index(cell)] = to_client_encoding(remote, lfirst(cell));
	return PQsendQueryParams(remote->conn, to_client_encoding(remote, sql), list_length(args), NULL, values, NULL, NULL,
							 0);
}

/* Run one statement. "args" lists the texts of its parameters, with NULL for SQL's NULL. */
const PGresult *
pg_query(PgConnection *remote, const char *sql, List *args)
{
	return last_result(remote, send_query(remote, sql, args));
}

/* Run several statements, and return the result of the last. */
const PGresult *
pg_script(PgConnection *remote, const char *sql)
{
	return last_result(remote, PQsendQuery(remote->conn, sql));
}

/* Copy the first column of a result into a list of C strings. */
List *
pg_first_column(const PGresult *result)
{
	List *values = NIL;

	for (int row = 0; row < PQntuples(result); row++)
		values = lappend(values, pstrdup(PQgetvalue(result, row, 0)));
	return values;
}

/*
 * An empty query makes a round trip, which also finds a connection that was cut
 * without a word.  The server's last error may arrive before the socket closes.
 */
bool
pg_is_alive(RemoteConnection *connection)
{
	PgConnection *remote = (PgConnection *) connection;
	bool alive = PQsendQuery(remote->conn, "") && PQflush(remote->conn) == 0;

	while (alive)
	{
		PGresult *answer;

		if (PQisBusy(remote->conn))
		{
			alive = PQsocket(remote->conn) >= 0 &&
					wait_for_socket(remote, WL_SOCKET_READABLE, remote->base.server.timeout) &&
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

/* Get the columns and parameters of a query without running it. */
const PGresult *
pg_describe_query(PgConnection *remote, const char *sql)
{
	last_result(remote, PQsendPrepare(remote->conn, "", sql, 0, NULL));
	return last_result(remote, PQsendDescribePrepared(remote->conn, ""));
}

/* If the remote server converted, one character that this database lacks would end the query. */
static bool
may_lack_characters(const PgConnection *remote)
{
	const char *name = PQparameterStatus(remote->conn, "server_encoding");
	int there = name ? pg_char_to_encoding(name) : PG_SQL_ASCII;
	int here = GetDatabaseEncoding();

	return here != there && here != PG_UTF8 && here != PG_SQL_ASCII && there != PG_SQL_ASCII;
}

/*
 * Start a query whose rows pg_fetch() will take. Call this in a transaction. Unlike a cursor, single-row mode
 * holds one row however wide the rows are, and lets the remote server plan in parallel and work ahead until the
 * socket is full.
 */
void
pg_start_rows(PgConnection *remote, const char *sql, List *args)
{
	if (may_lack_characters(remote))
	{
		pg_script(remote, "SET LOCAL client_encoding = 'UTF8'");
		remote->base.in_utf8 = true;
	}
	finish_sending(remote, send_query(remote, sql, args) && PQsetSingleRowMode(remote->conn));
}

/* Return the next row that pg_start_rows() asked for, or NULL after the last. */
static const PGresult *
next_row(PgConnection *remote)
{
	while (receive(remote))
		if (PQresultStatus(remote->result) == PGRES_SINGLE_TUPLE)
			return remote->result;
	return NULL;
}

bool
pg_fetch(RemoteConnection *connection, RemoteBatch *batch)
{
	StringInfo buffer = &batch->buffer;
	FieldText *end = batch->fields;
	const PGresult *row = NULL;
	const char *next;

	resetStringInfo(buffer);
	for (batch->nrows = 0; batch->nrows < SLUICE_BATCH_ROWS && buffer->len < SLUICE_BATCH_BYTES; batch->nrows++)
	{
		if ((row = next_row((PgConnection *) connection)) == NULL)
			break;
		if (PQnfields(row) != batch->nfields)
			elog(ERROR, "server \"%s\" sent %d columns instead of %d", connection->server.name, PQnfields(row),
				 batch->nfields);
		for (int i = 0; i < batch->nfields; i++, end++)
		{
			end->length = PQgetlength(row, 0, i);
			if (end->length > 0)
				appendBinaryStringInfoNT(buffer, PQgetvalue(row, 0, i), end->length);
			else if (PQgetisnull(row, 0, i))
				end->length = -1;
		}
	}
	pg_verify_mbstr(connection->in_utf8 ? PG_UTF8 : GetDatabaseEncoding(), buffer->data, buffer->len, false);

	/* The buffer moves as it grows, so only now can the fields point into it. */
	next = buffer->data;
	for (FieldText *field = batch->fields; field < end; field++)
	{
		*field = field->length < 0 ? (FieldText){0} : (FieldText){next, field->length};
		next += field->length;
	}
	return row != NULL;
}

void
pg_end_rows(PgConnection *remote)
{
	if (remote->base.in_utf8)
		pg_script(remote, psprintf("SET LOCAL client_encoding = '%s'", GetDatabaseEncodingName()));
	remote->base.in_utf8 = false;
}
