/*
 * pg_driver.h
 *	  What the files of the driver for PostgreSQL share.
 */
#ifndef SLUICE_PG_DRIVER_H
#define SLUICE_PG_DRIVER_H

#include <libpq-fe.h>

#include "remote/remote.h"

typedef struct PgServer
{
	RemoteServer base;
	const char **keywords; /* for libpq; these two end with NULL */
	const char **values;
	bool needs_password; /* a connection that did not ask for it must be refused */
} PgServer;

typedef struct PgConnection
{
	RemoteConnection base;
	PGconn *conn;
	PGresult *result;
	const struct PgSnapshot *snapshot;

	/* The connection that cancels this one's query, or NULL; and the process that runs that query. */
	struct PgConnection *canceller;
	int pid;

	MemoryContextCallback closer;
} PgConnection;

/* pg_server.c */
extern RemoteServer *pg_find_server(const ForeignServer *foreign, const UserMapping *mapping);
extern PgServer *pg_server_at_host(const PgServer *server, PGconn *conn);
extern PgServer *pg_server_without_host(const PgServer *server, PGconn *conn);
extern int pg_connect_timeout(PGconn *conn);

/* pg_connection.c */
extern PgConnection *pg_connect(const PgServer *server);
extern PgConnection *pg_move_connection(PgConnection *remote, MemoryContext context);
extern bool pg_is_alive(RemoteConnection *connection);
extern const PGresult *pg_query(PgConnection *remote, const char *sql, List *args);
extern const PGresult *pg_script(PgConnection *remote, const char *sql);
extern List *pg_first_column(const PGresult *result);
extern const PGresult *pg_describe_query(PgConnection *remote, const char *sql);
extern void pg_start_rows(PgConnection *remote, const char *sql, List *args);
extern bool pg_fetch(RemoteConnection *connection, RemoteBatch *batch);
extern void pg_end_rows(PgConnection *remote);

/* pg_scan.c */
extern void pg_begin_scan(RemoteConnection *connection, const RemoteSelect *select);

/* pg_describe.c */
extern List *pg_list_tables(RemoteConnection *connection, char **schema, char *pattern);
extern void pg_describe(RemoteConnection *connection, RemoteSelect *select, TupleDesc suggested);
extern void pg_trace_columns(RemoteConnection *connection, RemoteSelect *select, int position);
extern List *pg_primary_key(RemoteConnection *connection, const RemoteSelect *select);
extern List *pg_volatile_columns(RemoteConnection *connection, const RemoteSelect *select);

#endif /* SLUICE_PG_DRIVER_H */
