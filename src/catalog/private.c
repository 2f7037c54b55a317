/*
 * private.c
 *	  Keep members of pg_write_all_data from writing sluice's tables.
 *
 * No privilege stops them, and a row says who a graph runs as and which files a
 * role may open: to write one is to be a superuser.  Row security would stop
 * them too, but would also stop pg_dump for members of pg_read_all_data.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/rel.h"

PG_FUNCTION_INFO_V1(sluice_require_owner);

Datum
sluice_require_owner(PG_FUNCTION_ARGS)
{
	Relation table;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "function \"require_owner\" was not called as a trigger");

	table = ((TriggerData *) fcinfo->context)->tg_relation;
	if (!has_privs_of_role(GetUserId(), table->rd_rel->relowner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", RelationGetRelationName(table)),
				errhint("Use the functions of sluice to change what it has stored."));
	return PointerGetDatum(NULL);
}
