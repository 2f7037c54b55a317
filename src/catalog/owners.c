/*
 * owners.c
 *	  What becomes of the rows of a role that has been dropped.
 *
 * DROP ROLE knows nothing of them, so they keep its OID, which must not come to
 * mean another role.  It could on the server that a dump is restored to, and on
 * this one once the OID counter has wrapped around.  So a dump leaves the OID
 * out, and the launcher has it erased in each database when a role is dropped.
 */
#include "postgres.h"

#include "utils/syscache.h"

#include "catalog/access.h"
#include "catalog/owners.h"

PG_FUNCTION_INFO_V1(sluice_owner_out);

/* Where regrole would print a dropped role's number, this prints no role at all. */
Datum
sluice_owner_out(PG_FUNCTION_ARGS)
{
	Datum role = PG_GETARG_DATUM(0);

	return DirectFunctionCall1(regroleout, SearchSysCacheExists1(AUTHOID, role) ? role : ObjectIdGetDatum(InvalidOid));
}

/* A row that is locked is left for the next time, since a worker that waited here would hold up its database's queue. */
void
owners_forget_dropped(void)
{
	static const char *const tables[] = {"graph_data", "schedule_data", "run_data"};

	for (int i = 0; i < (int) lengthof(tables); i++)
		catalog_query(
			psprintf("UPDATE sluice.%s SET owner = $1 WHERE ctid = ANY (ARRAY(SELECT ctid FROM sluice.%s"
					 " WHERE owner <> $1 AND owner NOT IN (SELECT oid FROM pg_roles) FOR NO KEY UPDATE SKIP LOCKED))",
					 tables[i], tables[i]),
			arg_role(InvalidOid));
	catalog_execute(
		"DELETE FROM sluice.directory_grant_data WHERE ctid = ANY (ARRAY(SELECT ctid FROM sluice.directory_grant_data"
		" WHERE grantee NOT IN (SELECT oid FROM pg_roles) FOR UPDATE SKIP LOCKED))",
		NO_ARGS);
}
