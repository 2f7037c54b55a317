/*
 * access.c
 *	  Run SQL on sluice's private tables, with their owner's privileges.
 *
 * This file also has the trigger that protects those tables, and the types by which their rows
 * refer to tables and roles.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "catalog/access.h"
#include "core/batch.h"
#include "core/identity.h"

typedef struct CatalogStatement
{
	const char *sql;
	const CatalogArg *args;
	DestReceiver *dest;
	bool keep; /* its text is one of a fixed few, so a session need parse it only once */
	SluiceBatch *rows;
} CatalogStatement;

typedef struct KeptStatement
{
	const char *sql;
	SPIPlanPtr plan;
} KeptStatement;

static List *kept_statements = NIL;

PG_FUNCTION_INFO_V1(sluice_require_owner);
PG_FUNCTION_INFO_V1(sluice_table_ref_in);
PG_FUNCTION_INFO_V1(sluice_table_ref_out);
PG_FUNCTION_INFO_V1(sluice_owner_out);

/*
 * Raise an error unless the extension has the library's version, since the library would misread
 * other tables.  An extension is never downgraded, so one check is enough while its schema's OID
 * stays the same.
 */
static void
check_version(Oid schema)
{
	static Oid checked_schema = InvalidOid;
	Relation extensions;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	if (schema == checked_schema || creating_extension)
		return;
	extensions = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum("sluice"));
	scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
	{
		char *version = TextDatumGetCString(
			heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(extensions), &isnull));

		if (strcmp(version, SLUICE_VERSION) != 0)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension \"sluice\" has version %s in this database, but its library has version %s", version,
					   SLUICE_VERSION),
				errhint(
					"Run \"ALTER EXTENSION sluice UPDATE\" in this database. If that is done, restart the server to load the new library."));

		/* An update by this transaction may yet be rolled back. */
		if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
			checked_schema = schema;
	}
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
}

/* Return the OID of a table or sequence in the schema "sluice". */
Oid
catalog_relid(const char *name)
{
	Oid schema = get_namespace_oid("sluice", false);
	Oid relid = get_relname_relid(name, schema);

	check_version(schema);
	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation \"sluice.%s\" does not exist", name));
	return relid;
}

/* Lock any table and return its name, qualified and quoted for SQL, or NULL if it has been dropped. */
char *
catalog_table_name(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	if (get_rel_name(relid) == NULL)
		return NULL;
	return quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(relid)), get_rel_name(relid));
}

static Oid
catalog_owner(void)
{
	Oid relid = catalog_relid("run_data");
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

static SluiceBatch *
copy_result(SPITupleTable *result)
{
	SluiceBatch *rows = batch_create(result->tupdesc->natts, result->numvals);

	for (; (uint64) rows->nrows < result->numvals; rows->nrows++)
		heap_deform_tuple(heap_copytuple(result->vals[rows->nrows]), result->tupdesc,
						  sluice_row_values(rows, rows->nrows), sluice_row_nulls(rows, rows->nrows));
	return rows;
}

static ParamListInfo
make_params(const CatalogArg *args)
{
	ParamListInfo params;
	int count = 0;

	while (OidIsValid(args[count].type))
		count++;
	params = makeParamList(count);
	for (int i = 0; i < count; i++)
		params->params[i] = (ParamExternData){
			.value = args[i].value, .isnull = args[i].isnull, .pflags = PARAM_FLAG_CONST, .ptype = args[i].type};
	return params;
}

/*
 * Prepare a statement.  Only an INSERT of values gets a generic plan: for any other, a plan that
 * was made while a table was empty would go on scanning it when it has grown.
 */
static SPIPlanPtr
prepare(const char *sql, ParamListInfo params)
{
	bool inserts_values = strncmp(sql, "INSERT ", strlen("INSERT ")) == 0 && strstr(sql, "SELECT") == NULL;
	Oid *types = palloc(params->numParams * sizeof(Oid));
	SPIPlanPtr plan;

	for (int i = 0; i < params->numParams; i++)
		types[i] = params->params[i].ptype;
	plan = SPI_prepare_cursor(sql, params->numParams, types,
							  inserts_values ? CURSOR_OPT_GENERIC_PLAN : CURSOR_OPT_CUSTOM_PLAN);
	if (plan == NULL)
		elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));
	return plan;
}

static SPIPlanPtr
kept_plan(const char *sql, ParamListInfo params)
{
	ListCell *cell;
	MemoryContext caller;
	KeptStatement *kept;
	SPIPlanPtr plan;

	foreach(cell, kept_statements)
	{
		kept = lfirst(cell);
		if (strcmp(kept->sql, sql) == 0)
			return kept->plan;
	}

	plan = prepare(sql, params);
	SPI_keepplan(plan);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	kept = palloc(sizeof(KeptStatement));
	*kept = (KeptStatement){pstrdup(sql), plan};
	kept_statements = lappend(kept_statements, kept);
	MemoryContextSwitchTo(caller);
	return plan;
}

static void
execute(void *arg)
{
	CatalogStatement *statement = arg;
	MemoryContext caller = CurrentMemoryContext;
	SPIExecuteOptions options = {.dest = statement->dest};
	int status;

	SPI_connect();
	options.params = make_params(statement->args);
	if (statement->keep)
		status = SPI_execute_plan_extended(kept_plan(statement->sql, options.params), &options);
	else
		status = SPI_execute_extended(statement->sql, &options);
	if (status < 0)
		elog(ERROR, "could not execute \"%s\": %s", statement->sql, SPI_result_code_string(status));

	MemoryContextSwitchTo(caller);
	if (SPI_tuptable)
		statement->rows = copy_result(SPI_tuptable);
	SPI_finish();
}

/* Act as the tables' owner, with a safe search_path, until catalog_restore_user() or an abort. */
SavedSession
catalog_become_owner(Oid owner)
{
	SavedSession saved;

	GetUserIdAndSecContext(&saved.user, &saved.security);
	SetUserIdAndSecContext(owner, saved.security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	saved.settings = NewGUCNestLevel();
	identity_set("search_path", "pg_catalog, pg_temp");
	return saved;
}

void
catalog_restore_user(SavedSession saved)
{
	Assert(InSecurityRestrictedOperation());
	AtEOXact_GUC(false, saved.settings);
	SetUserIdAndSecContext(saved.user, saved.security);
}

static void
execute_as_catalog_owner(CatalogStatement *statement)
{
	SavedSession saved = catalog_become_owner(catalog_owner());

	execute(statement);
	catalog_restore_user(saved);
}

/*
 * Run one statement as the tables' owner, who is a superuser, so the caller must have checked the
 * user's rights.  Returns a copy of its rows, or NULL if it is of a kind that gives none.  The
 * session keeps the parsed statement, so its text and its arguments' types must be constant.
 */
SluiceBatch *
catalog_execute(const char *sql, const CatalogArg *args)
{
	CatalogStatement statement = {.sql = sql, .args = args, .keep = true};

	execute_as_catalog_owner(&statement);
	return statement.rows;
}

/*
 * Do the same for a statement that is not kept.  It runs as "identity" and sends its rows to
 * "dest", unless those are NULL.
 */
SluiceBatch *
catalog_execute_as(const Identity *identity, const char *sql, const CatalogArg *args, DestReceiver *dest)
{
	CatalogStatement statement = {.sql = sql, .args = args, .dest = dest};

	if (identity)
		as_identity(identity, execute, &statement);
	else
		execute_as_catalog_owner(&statement);
	return statement.rows;
}

/* Return the values of a result's one text column as a list of C strings, leaving out NULLs. */
List *
catalog_strings(const SluiceBatch *rows)
{
	List *strings = NIL;

	Assert(rows->ncolumns == 1);
	for (int row = 0; row < rows->nrows; row++)
		if (!rows->nulls[row])
			strings = lappend(strings, TextDatumGetCString(rows->values[row]));
	return strings;
}

/* Return the names of those rows of a private table whose owner's privileges the current user has. */
List *
catalog_visible_names(const char *table)
{
	return catalog_strings(
		catalog_query(psprintf("SELECT name FROM sluice.%s WHERE pg_has_role($1, owner, 'USAGE') ORDER BY name", table),
					  arg_role(GetUserId())));
}

/* --------------------------------------------------- objects of the schema */

/*
 * This trigger keeps members of pg_write_all_data from writing sluice's tables.  No privilege stops
 * them, and a row says who a graph runs as and which files a role may open, so to write one is to
 * be a superuser.  Row security would stop them too, but would also stop pg_dump for members of
 * pg_read_all_data.
 */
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

/*
 * The type table_ref is an OID that is dumped as a name, like regclass.  But no dependency keeps
 * such a table alive, or in the dump.  regclass would fail the restore for one that is temporary or
 * left out, and would dump a dropped one as a number, which may be another table's in the new
 * database.
 */

/* No table has this OID, and unlike InvalidOid it shows that there was one. */
#define GONE_OID ((Oid) 1)
#define GONE_NAME "-"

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

/* The type "owner" is like regrole, but prints a dropped role as none, so that its OID stays out of a dump. */
Datum
sluice_owner_out(PG_FUNCTION_ARGS)
{
	Datum role = PG_GETARG_DATUM(0);

	return DirectFunctionCall1(regroleout, SearchSysCacheExists1(AUTHOID, role) ? role : ObjectIdGetDatum(InvalidOid));
}
