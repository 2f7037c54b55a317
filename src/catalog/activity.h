/*
 * activity.h
 *	  Find out what other sessions may yet commit, whatever role they run as.
 */
#ifndef SLUICE_ACTIVITY_H
#define SLUICE_ACTIVITY_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* The other transactions of a database, as found just after a snapshot was taken. */
typedef struct OpenTransactions
{
	List *running; /* both lists hold C strings, each of which names one transaction */
	List *prepared;
	bool none_ended;	  /* no transaction that wrote has ended since the snapshot */
	const char *snapshot; /* tells this snapshot from a later one */
} OpenTransactions;

/* read_remote's transactions never write.  They take this advisory lock to say so. */
#define READER_LOCK_CLASS "1936487785"
#define READER_LOCK_ID "1919246692"

/*
 * These suit any role on any server.  pg_stat_activity hides from other roles when a
 * transaction began, but pg_locks shows its virtual id.  Autovacuum has no user.
 */
#define OTHER_SESSIONS_SQL                                                                                             \
	"SELECT pid FROM pg_catalog.pg_stat_activity WHERE datname = pg_catalog.current_database() "                       \
	"AND usesysid IS NOT NULL AND pid <> pg_catalog.pg_backend_pid() EXCEPT SELECT pid FROM pg_catalog.pg_locks "      \
	"WHERE locktype = 'advisory' AND classid = " READER_LOCK_CLASS " AND objid = " READER_LOCK_ID
#define RUNNING_TRANSACTIONS_SQL                                                                                       \
	"SELECT virtualxid FROM pg_catalog.pg_locks WHERE locktype = 'virtualxid' AND mode = 'ExclusiveLock' "             \
	"AND pid IN (" OTHER_SESSIONS_SQL ")"
#define PREPARED_TRANSACTIONS_SQL                                                                                      \
	"SELECT transaction::pg_catalog.text FROM pg_catalog.pg_prepared_xacts WHERE database = pg_catalog.current_database()"

/* This gives the highest value that the sequence %s will not give out from now on. */
#define SEQUENCE_POSITION_SQL                                                                                          \
	"SELECT CASE WHEN is_called THEN last_value ELSE greatest(last_value, -9223372036854775807) - 1 END AS position FROM %s"

extern OpenTransactions *activity_open_transactions(void);
extern TimestampTz activity_oldest_transaction(void);
extern TimestampTz activity_oldest_session(void);
extern bool activity_sequence_value(Oid sequence, int64 *value);
extern int64 activity_sequence_position(Oid sequence);

#endif /* SLUICE_ACTIVITY_H */
