/*
 * remote.h
 *	  The interface to other databases, and a run's connections to them.
 *
 * A driver is a RemoteDriver in a folder of its own, with one line in remote.c.  Values cross this interface as text that
 * the local input functions read back exactly.  A driver raises every failure with the server's name, waits no longer
 * than the connection's timeout, and checks for interrupts while it waits.
 */
#ifndef SLUICE_REMOTE_H
#define SLUICE_REMOTE_H

#include "foreign/foreign.h"

#include "catalog/activity.h"
#include "sluice/operator.h"
#include "values/field.h"

typedef struct RemoteDriver RemoteDriver;

/* A foreign server that the current user may use.  It is the first member of a driver's own struct. */
typedef struct RemoteServer
{
	const RemoteDriver *driver;
	const char *name;
	double timeout; /* the longest silence, in seconds */
} RemoteServer;

/* This too is the first member of a driver's own struct. */
typedef struct RemoteConnection
{
	RemoteServer server;
	bool in_utf8; /* the rows of the current scan are in UTF-8, and this database is not */
} RemoteConnection;

/* A column of a result, by the remote server's own identifiers. */
typedef struct RemoteColumn
{
	Oid type;
	Oid table;	/* InvalidOid for a computed column */
	int number; /* within that table */
} RemoteColumn;

/* A table or query on the remote server, and what is to be read of it. */
typedef struct RemoteSelect
{
	const char *name;  /* for messages and rejects */
	char *table;	   /* quoted; NULL for a query */
	const char *from;  /* what from_clause() made of the table or query */
	List *args;		   /* the text of each parameter, or NULL */
	List *stable_args; /* the same with the run's id left out, which changes in every run */

	/* Set by describe(). */
	TupleDesc offered;	   /* all its columns, with the types that suit them here; names may repeat */
	RemoteColumn *columns; /* the same as the remote server knows them */

	/* The positions of the columns to fetch.  The first ones are the node's columns. */
	List *fields;

	/* With a bound, fetch only the rows in which that column is at least the bound, NULL or -infinity. */
	char *bound;
	Oid bound_type;
	int bound_column;
} RemoteSelect;

/* Up to SLUICE_BATCH_ROWS rows of text.  The caller allocates the array and the buffer. */
typedef struct RemoteBatch
{
	int nrows;
	int nfields;
	FieldText *fields; /* row after row; they point into the buffer */
	StringInfoData buffer;
} RemoteBatch;

struct RemoteDriver
{
	/* Check the user's mapping, without connecting.  Returns NULL if the server is of another kind. */
	RemoteServer *(*find_server)(const ForeignServer *server, const UserMapping *mapping);

	/* Check that a query is one SELECT, without connecting, and make it fit to follow FROM. */
	char *(*from_clause)(const char *query);

	/* Take the snapshot that all of a run's connections share.  It lasts as long as the given context. */
	void *(*take_snapshot)(const RemoteServer *server, MemoryContext context);

	/* Deleting the current memory context cancels the connection's query and closes it, and raises no error. */
	RemoteConnection *(*connect)(const RemoteServer *server, void *snapshot);

	/* Does an idle connection still answer? */
	bool (*is_alive)(RemoteConnection *connection);

	/* Begin and end a read-only transaction in the snapshot.  All the calls below are made within one. */
	void (*begin)(RemoteConnection *connection);
	void (*end)(RemoteConnection *connection);

	/* The names of the tables that match a LIKE pattern.  If *schema is NULL, it is set to the current one. */
	List *(*list_tables)(RemoteConnection *connection, char **schema, char *pattern);

	/*
	 * A column whose type has no counterpart here takes that of the column of the same name in
	 * "suggested", which may be NULL.
	 */
	void (*describe)(RemoteConnection *connection, RemoteSelect *select, TupleDesc suggested);

	/* Read the rows in bounded memory.  fetch() returns false with the last batch, and end_scan() must then follow. */
	void (*begin_scan)(RemoteConnection *connection, const RemoteSelect *select);
	bool (*fetch)(RemoteConnection *connection, RemoteBatch *batch);
	void (*end_scan)(RemoteConnection *connection);

	/* The rest serves watermarks.  This follows the columns that share a view with the given one down to tables. */
	void (*trace_columns)(RemoteConnection *connection, RemoteSelect *select, int position);

	/* The names of the columns of select->table's primary key, and of those that differ each time a row is read. */
	List *(*primary_key)(RemoteConnection *connection, const RemoteSelect *select);
	List *(*volatile_columns)(RemoteConnection *connection, const RemoteSelect *select);

	/* With "whole_sessions", a session counts as one transaction.  This releases the connection's locks. */
	OpenTransactions *(*open_transactions)(RemoteConnection *connection, bool whole_sessions);

	/* The first value of a query on PostgreSQL's catalogs, or NULL if it has no row. */
	char *(*query_catalog)(RemoteConnection *connection, const char *sql, List *args);
};

extern const RemoteDriver postgres_driver;

extern RemoteServer *remote_find_server(const char *name, double timeout);
extern RemoteConnection *remote_borrow(SluiceNode *node, const RemoteServer *server);
extern void remote_return(SluiceNode *node, RemoteConnection *connection);
extern void remote_discard(RemoteConnection *connection);

#endif /* SLUICE_REMOTE_H */
