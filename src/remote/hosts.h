/*
 * hosts.h
 *	  Narrow the list of hosts that a server's options give.
 */
#ifndef SLUICE_REMOTE_HOSTS_H
#define SLUICE_REMOTE_HOSTS_H

#include <libpq-fe.h>

#include "remote/server.h"

/* The server with only the host that the connection has reached. */
extern RemoteServer *hosts_only(const RemoteServer *server, PGconn *conn);

/* The server without the host that the connection is trying; NULL if it has no other. */
extern RemoteServer *hosts_without(const RemoteServer *server, PGconn *conn);

/* How many seconds one host may stay silent while connecting; 0 if the options do not say. */
extern int hosts_connect_timeout(PGconn *conn);

#endif /* SLUICE_REMOTE_HOSTS_H */
