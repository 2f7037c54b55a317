/*
 * remote_pool.h
 *	  A run's connections to other servers, with one snapshot for each server.
 */
#ifndef SLUICE_REMOTE_POOL_H
#define SLUICE_REMOTE_POOL_H

#include "catalog/activity.h"
#include "remote/postgres/pg_connection.h"
#include "sluice/operator.h"

/* For the option table of an operator that also has "server". */
/* clang-format off */
#define REMOTE_TIMEOUT_OPTION \
	{.name = "timeout", .type = SLUICE_OPTION_TEXT, .description = "how long the server may stay silent; 0 for no limit", .default_json = "\"10 minutes\"", .neutral = true}
/* clang-format on */

/* Check both options, without connecting. */
extern RemoteServer *remote_pool_server(SluiceNode *node);

/* A connection in a read-only transaction with the run's snapshot.  Unless it is returned, it closes with the node. */
extern Remote *remote_pool_borrow(SluiceNode *node);
extern void remote_pool_return(SluiceNode *node, Remote *remote);

/* What is open on the far side; with "whole_sessions", a session counts as one transaction.  This releases the connection's locks. */
extern OpenTransactions *remote_pool_open_transactions(SluiceNode *node, Remote *remote, bool whole_sessions);

/* After a query: raise an error if the snapshot has lost the rows of a table that it read. */
extern void remote_pool_check_tables(Remote *remote);

/* Close it now, and cancel its query.  This raises no error. */
extern void remote_pool_discard(Remote *remote);

#endif /* SLUICE_REMOTE_POOL_H */
