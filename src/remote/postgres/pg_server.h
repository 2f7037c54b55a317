/*
 * pg_server.h
 *	  Narrow the list of hosts that a server's options give.
 */
#ifndef SLUICE_PG_SERVER_H
#define SLUICE_PG_SERVER_H

#include <libpq-fe.h>

/* MERGED server.h: How the current user may connect to a foreign server. */

typedef struct RemoteServer
{
	Oid id;
	const char *name;
	const char **keywords; /* for libpq; these two end with NULL */
	const char **values;
	bool needs_password; /* a connection that did not ask for it must be refused */
} RemoteServer;

/* Raises an error unless the user has the privilege, a mapping and, if need be, a password. */
extern RemoteServer *remote_server_find(const char *name);

/* The server with only the host that the connection has reached. */
extern RemoteServer *hosts_only(const RemoteServer *server, PGconn *conn);

/* The server without the host that the connection is trying; NULL if it has no other. */
extern RemoteServer *hosts_without(const RemoteServer *server, PGconn *conn);

/* How many seconds one host may stay silent while connecting; 0 if the options do not say. */
extern int hosts_connect_timeout(PGconn *conn);

#endif /* SLUICE_PG_SERVER_H */
