/*
 * table_ref.c
 *	  The type by which sluice's tables refer to a user's.
 *
 * It is an OID that is dumped as a name, like regclass.  But no dependency keeps
 * such a table alive, or in the dump.  regclass would fail the restore for one
 * that is temporary or left out, and dump a dropped one as a number, which may
 * be another table's in the new database.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

/* No table has this OID, and unlike InvalidOid it shows that there was one. */
#define GONE_OID ((Oid) 1)
#define GONE_NAME "-"

PG_FUNCTION_INFO_V1(sluice_table_ref_in);
PG_FUNCTION_INFO_V1(sluice_table_ref_out);

Datum
sluice_table_ref_in(PG_FUNCTION_ARGS)
{
	const char *name = PG_GETARG_CSTRING(0);
	Oid relid = InvalidOid;

	if (strcmp(name, GONE_NAME) != 0)
		relid =
			RangeVarGetRelid(makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(name))), NoLock, true);
	PG_RETURN_OID(OidIsValid(relid) ? relid : GONE_OID);
}

Datum
sluice_table_ref_out(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Oid schema = get_rel_namespace(relid);
	char *schema_name = get_namespace_name(schema);
	char *name = get_rel_name(relid);

	if (schema_name == NULL || name == NULL || isAnyTempNamespace(schema))
		PG_RETURN_CSTRING(pstrdup(GONE_NAME));
	PG_RETURN_CSTRING(quote_qualified_identifier(schema_name, name));
}
