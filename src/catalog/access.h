/*
 * access.h
 *	  Reach sluice's private tables, for the other files of this folder.
 */
#ifndef SLUICE_ACCESS_H
#define SLUICE_ACCESS_H

#include "catalog/pg_type_d.h"
#include "tcop/dest.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/spool.h"
#include "core/identity.h"

typedef struct CatalogArg
{
	Oid type; /* InvalidOid ends an array of them */
	Datum value;
	bool isnull;
} CatalogArg;

/* What catalog_become_owner() has changed. */
typedef struct SavedSession
{
	Oid user;
	int security;
	int settings;
} SavedSession;

extern Oid catalog_relid(const char *name);
extern char *catalog_table_name(Oid relid);
extern SavedSession catalog_become_owner(Oid owner);
extern void catalog_restore_user(SavedSession saved);
extern SluiceBatch *catalog_execute(const char *sql, const CatalogArg *args);
extern SluiceBatch *catalog_execute_as(const Identity *identity, const char *sql, const CatalogArg *args,
									   DestReceiver *dest);
extern List *catalog_strings(const SluiceBatch *rows);
extern List *catalog_visible_names(const char *table);
extern void catalog_spool_row(Spool *spool, const CatalogArg *args);

/* These take their arguments as a list of CatalogArgs, which the functions below make. */
#define CATALOG_ARGS(...) ((const CatalogArg[]){__VA_ARGS__, {0}})
#define NO_ARGS ((const CatalogArg[]){{0}})
#define catalog_query(sql, ...) catalog_execute(sql, CATALOG_ARGS(__VA_ARGS__))
#define catalog_spool(spool, ...) catalog_spool_row(spool, CATALOG_ARGS(__VA_ARGS__))

static inline CatalogArg
arg_text(const char *text)
{
	return (CatalogArg){TEXTOID, text ? CStringGetTextDatum(text) : 0, text == NULL};
}

static inline CatalogArg
arg_jsonb(Jsonb *json)
{
	return (CatalogArg){JSONBOID, JsonbPGetDatum(json), json == NULL};
}

static inline CatalogArg
arg_int(int64 number)
{
	return (CatalogArg){INT8OID, Int64GetDatum(number), false};
}

static inline CatalogArg
arg_bool(bool value)
{
	return (CatalogArg){BOOLOID, BoolGetDatum(value), false};
}

static inline CatalogArg
arg_role(Oid role)
{
	return (CatalogArg){REGROLEOID, ObjectIdGetDatum(role), false};
}

static inline CatalogArg
arg_table(Oid relid)
{
	return (CatalogArg){REGCLASSOID, ObjectIdGetDatum(relid), !OidIsValid(relid)};
}

static inline CatalogArg
arg_time(TimestampTz time)
{
	return (CatalogArg){TIMESTAMPTZOID, TimestampTzGetDatum(time), false};
}

static inline CatalogArg
arg_microseconds(int64 microseconds)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = microseconds;
	return (CatalogArg){INTERVALOID, IntervalPGetDatum(interval), false};
}

#endif /* SLUICE_ACCESS_H */
