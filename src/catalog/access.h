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
	Oid type; /* InvalidOid ends a list */
	Datum value;
	bool isnull;
} CatalogArg;

/*
 * Run one statement as the tables' owner, who is a superuser: the caller has
 * checked the user's rights.  Returns a copy of its rows, if it gives any.
 * The session keeps the statement, so its text and its types must be constant.
 */
extern SluiceBatch *catalog_execute(const char *sql, const CatalogArg *args);

#define catalog_query(sql, ...) catalog_execute(sql, (const CatalogArg[]){__VA_ARGS__, {0}})
#define NO_ARGS ((const CatalogArg[]){{0}})

/* The same for any text: as a graph's owner, if one is given, and with the rows sent to "dest", if that is. */
extern SluiceBatch *catalog_execute_as(const Identity *identity, const char *sql, const CatalogArg *args,
									   DestReceiver *dest);

/* Add a row to a spool, with a value for each of its columns. */
extern void catalog_spool_row(Spool *spool, const CatalogArg *args);

#define catalog_spool(spool, ...) catalog_spool_row(spool, (const CatalogArg[]){__VA_ARGS__, {0}})

/* Lock any table and return its name, qualified and quoted for SQL; NULL if it is gone. */
extern char *catalog_table_name(Oid relid);

/* A table or sequence in the schema "sluice". */
extern Oid catalog_relid(const char *name);

/* The names, as C strings, of the rows of such a table whose owner's privileges the current user has. */
extern List *catalog_visible_names(const char *table);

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
