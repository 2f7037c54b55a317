/*
 * restricted_session.c
 *	  Keep another role's code from what a session has open.
 *
 * A security-restricted operation leaves several ways in.  Its code may read the
 * session's cursors or put its own in their place, fire the session's deferred triggers
 * under its own search path, change when the session's constraints are checked, and
 * create temporary objects other than relations.
 *
 * Advisory locks, descriptors of large objects, dblink connections and prepared
 * statements belong to the session too.  The server checks no privilege on them and has
 * no way to hide them, so hooks refuse the functions that reach them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_language_d.h"
#include "catalog/pg_namespace_d.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/portal.h"
#include "utils/syscache.h"

#include "core/restricted_session.h"

#define SUBMIT_HINT "Use sluice.submit(), which gives the graph a session of its own."

typedef struct RestrictedWork
{
	GuardedWork work;
	void *arg;
} RestrictedWork;

static bool restricted = false;
static bool protects_locks = false;
static object_access_hook_type next_access_hook;
static ProcessUtility_hook_type next_utility_hook;

/* ------------------------------------------------------- deferred triggers */

static void
refuse_pending_triggers(void)
{
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;

	catalog = table_open(TriggerRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_trigger_tgdeferrable, BTEqualStrategyNumber, F_BOOLEQ, BoolGetDatum(true));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Oid table = ((Form_pg_trigger) GETSTRUCT(tuple))->tgrelid;

		if (AfterTriggerPendingOnRel(table))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot act as the graph's owner while table \"%s\" has pending trigger events",
						   get_rel_name(table)),
					errhint("Execute SET CONSTRAINTS ALL IMMEDIATE first, or use sluice.submit()."));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/*
 * The server keeps a copy of the modes for a subtransaction's rollback, from
 * the first SET CONSTRAINTS in it.  One for a constraint that cannot be
 * deferred has no other effect.
 */
static void
save_constraint_modes(void)
{
	AfterTriggerSetState(&(ConstraintsSetStmt){
		.type = T_ConstraintsSetStmt,
		.constraints = list_make1(makeRangeVar(pstrdup("pg_catalog"), pstrdup("pg_class_oid_index"), -1)),
		.deferred = false,
	});
}

/*
 * Do the triggers' part of a rollback, though the subtransaction will commit.
 * That loses no event, since a security-restricted operation can defer none.
 */
static void
restore_constraint_modes(void)
{
	AfterTriggerEndSubXact(false);
}

/* ------------------------------------------------------- temporary objects */

/* Return the OIDs of all that is in the session's temporary schema. */
static List *
temporary_objects(void)
{
	List *objects = NIL;
	Oid schema;
	Oid toast_schema;
	Relation catalog;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	GetTempNamespaceState(&schema, &toast_schema);
	if (!OidIsValid(schema))
		return NIL;

	CommandCounterIncrement();
	catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(NamespaceRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(schema));
	scan = systable_beginscan(catalog, DependReferenceIndexId, true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		objects = lappend_oid(objects, ((Form_pg_depend) GETSTRUCT(tuple))->objid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return objects;
}

/* ----------------------------------------------------------------- cursors */

/* The table of portals is private to the server, but pg_cursors has their names. */
static List *
open_cursors(void)
{
	ReturnSetInfo result = {
		.type = T_ReturnSetInfo, .econtext = CreateStandaloneExprContext(), .allowedModes = SFRM_Materialize};
	LOCAL_FCINFO(call, 0);
	FmgrInfo function;
	TupleTableSlot *row;
	List *portals = NIL;

	fmgr_info(F_PG_CURSOR, &function);
	InitFunctionCallInfoData(*call, &function, 0, InvalidOid, NULL, (Node *) &result);
	(void) FunctionCallInvoke(call);

	row = MakeSingleTupleTableSlot(result.setDesc, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(result.setResult, true, false, row))
		portals = lappend(portals, GetPortalByName(TextDatumGetCString(slot_getattr(row, 1, &(bool){false}))));
	ExecDropSingleTupleTableSlot(row);
	tuplestore_end(result.setResult);
	FreeExprContext(result.econtext, true);
	return portals;
}

/* -------------------------------------------------- functions and EXECUTE */

static bool
is_of_dblink(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool result = false;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	if (((Form_pg_proc) GETSTRUCT(tuple))->prolang == ClanguageId)
	{
		char *library = TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_probin, &(bool){false}));
		const char *slash = last_dir_separator(library);

		result = strcmp(slash ? slash + 1 : library, "dblink") == 0;
		pfree(library);
	}
	ReleaseSysCache(tuple);
	return result;
}

/* Return a hint on what to do in place of calling the function, or NULL if it may be called. */
static const char *
alternative_to(Oid function)
{
	switch (function)
	{
		case F_PG_ADVISORY_LOCK_INT8:
		case F_PG_ADVISORY_LOCK_INT4_INT4:
		case F_PG_ADVISORY_LOCK_SHARED_INT8:
		case F_PG_ADVISORY_LOCK_SHARED_INT4_INT4:
		case F_PG_TRY_ADVISORY_LOCK_INT8:
		case F_PG_TRY_ADVISORY_LOCK_INT4_INT4:
		case F_PG_TRY_ADVISORY_LOCK_SHARED_INT8:
		case F_PG_TRY_ADVISORY_LOCK_SHARED_INT4_INT4:
		case F_PG_ADVISORY_UNLOCK_INT8:
		case F_PG_ADVISORY_UNLOCK_INT4_INT4:
		case F_PG_ADVISORY_UNLOCK_SHARED_INT8:
		case F_PG_ADVISORY_UNLOCK_SHARED_INT4_INT4:
		case F_PG_ADVISORY_UNLOCK_ALL:
			return "Use pg_advisory_xact_lock(), or sluice.submit().";
		case F_LO_OPEN:
		case F_LO_CLOSE:
		case F_LOREAD:
		case F_LOWRITE:
		case F_LO_LSEEK:
		case F_LO_LSEEK64:
		case F_LO_TELL:
		case F_LO_TELL64:
		case F_LO_TRUNCATE:
		case F_LO_TRUNCATE64:
			return "Use lo_get(), lo_put() and lo_from_bytea(), or sluice.submit().";
		case F_PG_CURSOR:
		case F_PG_PREPARED_STATEMENT:
			return SUBMIT_HINT;
		default:
			return function >= FirstNormalObjectId && is_of_dblink(function) ? SUBMIT_HINT : NULL;
	}
}

static void
check_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	const char *alternative = restricted && access == OAT_FUNCTION_EXECUTE ? alternative_to(object) : NULL;

	if (alternative != NULL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("a graph cannot call %s() in another role's session", get_func_name(object)),
				errhint("%s", alternative));
	if (protects_locks && access == OAT_FUNCTION_EXECUTE && object == F_PG_ADVISORY_UNLOCK_ALL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("a graph cannot call pg_advisory_unlock_all() in a background run"),
				errdetail("That would release the locks that keep other runs of the graph from starting."),
				errhint("Use pg_advisory_unlock()."));
	if (next_access_hook)
		next_access_hook(access, catalog, object, column, arg);
}

static bool
executes_prepared_statement(const Node *statement)
{
	if (statement == NULL)
		return false;
	switch (nodeTag(statement))
	{
		case T_ExplainStmt:
			return executes_prepared_statement(((const ExplainStmt *) statement)->query);
		case T_CreateTableAsStmt:
			return executes_prepared_statement(((const CreateTableAsStmt *) statement)->query);
		case T_Query:
			return executes_prepared_statement(((const Query *) statement)->utilityStmt);
		default:
			return IsA(statement, ExecuteStmt);
	}
}

/* The code cannot PREPARE, so any prepared statement is the session's. */
static void
check_utility(PlannedStmt *statement, const char *query, bool read_only_tree, ProcessUtilityContext context,
			  ParamListInfo params, QueryEnvironment *environment, DestReceiver *destination,
			  QueryCompletion *completion)
{
	if (restricted && executes_prepared_statement(statement->utilityStmt))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("a graph cannot execute a prepared statement in another role's session"));
	next_utility_hook(statement, query, read_only_tree, context, params, environment, destination, completion);
}

/* A session that never runs another role's graph does not pay for the hooks. */
static void
install_hooks(void)
{
	if (next_utility_hook != NULL)
		return;
	next_access_hook = object_access_hook;
	object_access_hook = check_access;
	next_utility_hook = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = check_utility;
}

/* From now on, keep a graph's code from releasing the advisory locks that this worker holds for its run. */
void
protect_advisory_locks(void)
{
	install_hooks();
	protects_locks = true;
}

/* ----------------------------------------------------------- all together */

/* Do the work with the restrictions on.  Then close the cursors that it left, and fail if it made temporary objects. */
static void
restrict_and_work(void *arg)
{
	const RestrictedWork *task = arg;
	List *cursors = open_cursors();
	List *objects = temporary_objects();
	PortalStatus *statuses = palloc(list_length(cursors) * sizeof(PortalStatus));
	bool was_restricted = restricted;
	ListCell *cell;

	save_constraint_modes();
	install_hooks();
	restricted = true;

	/* The server neither runs nor drops a portal that it takes to be running already. */
	foreach(cell, cursors)
	{
		Portal portal = lfirst(cell);

		statuses[foreach_current_index(cell)] = portal->status;
		portal->status = PORTAL_ACTIVE;
	}
	PG_TRY();
	{
		task->work(task->arg);
	}
	PG_FINALLY();
	{
		restricted = was_restricted;
		for (int i = 0; i < list_length(cursors); i++)
			((Portal) list_nth(cursors, i))->status = statuses[i];
	}
	PG_END_TRY();
	restore_constraint_modes();

	foreach(cell, list_difference_ptr(open_cursors(), cursors))
		PortalDrop(lfirst(cell), false);
	if (list_difference_oid(temporary_objects(), objects) != NIL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("a graph cannot create a temporary object in another role's session"));
}

/* Do work within a security-restricted operation that the caller has begun.  After an error, it must roll back. */
void
in_restricted_session(GuardedWork work, void *arg)
{
	ErrorData *error;

	Assert(InSecurityRestrictedOperation());
	refuse_pending_triggers();
	error = guard_all(restrict_and_work, &(RestrictedWork){work, arg});
	if (error)
		ReThrowError(error);
}
