/*
 * pg_connection.h
 *	  A libpq connection that never blocks a cancel, and never waits without limit.
 *
 * Every failure is raised, with the server's name.
 */
#ifndef SLUICE_PG_CONNECTION_H
#define SLUICE_PG_CONNECTION_H

#include <libpq-fe.h>

#include "nodes/pg_list.h"

#include "remote/postgres/pg_server.h"

typedef struct Remote
{
	const char *server;
	double timeout; /* the longest silence, in seconds */
	PGconn *conn;
	PGresult *result;
	bool in_utf8; /* the current stream is in UTF-8, and this database is not */

	/* The connection that cancels this one's query, or NULL; and the process that runs it. */
	struct Remote *canceller;
	int pid;

	MemoryContextCallback closer;
} Remote;

/* It is closed with the current memory context at the latest. */
extern Remote *remote_connect(const RemoteServer *server, double timeout);

/* Hand it to another memory context.  What is left behind closes nothing. */
extern Remote *remote_move(Remote *remote, MemoryContext context);

/*
 * "args" lists the parameters' texts, NULL for SQL's NULL.  A result belongs to
 * the connection, and lasts until the next call on it.
 */
extern const PGresult *remote_query(Remote *remote, const char *sql, List *args);

/* Several statements, with the result of the last. */
extern const PGresult *remote_script(Remote *remote, const char *sql);

/* Does an idle connection still answer?  If not, it can only be closed. */
extern bool remote_is_alive(Remote *remote);

/* The columns and parameters of a query, without running it. */
extern const PGresult *remote_describe(Remote *remote, const char *sql);

/*
 * Start a query in a transaction, then take its rows one by one, until NULL.
 * They may come in_utf8, which lasts until remote_end_stream().
 */
extern void remote_stream(Remote *remote, const char *sql, List *args);
extern const PGresult *remote_next_row(Remote *remote);
extern void remote_end_stream(Remote *remote);

#endif /* SLUICE_PG_CONNECTION_H */
