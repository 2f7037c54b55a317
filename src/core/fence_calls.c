/*
 * fence_calls.c
 *	  Refuse the calls by which another role's code could use what a session holds.
 *
 * Advisory locks, descriptors of large objects, dblink connections and prepared
 * statements belong to the session.  The server checks no privilege on them, and
 * has no way to put them aside, so the functions that reach them are refused.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_language_d.h"
#include "catalog/pg_proc.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "core/fence.h"

#define SUBMIT_HINT "Use sluice.submit(), which gives the graph a session of its own."

static bool fenced = false;
static bool keeps_locks = false;
static object_access_hook_type next_access_hook;
static ProcessUtility_hook_type next_utility_hook;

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

/* What to do in place of calling the function, or NULL if it may be called. */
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
	const char *alternative = fenced && access == OAT_FUNCTION_EXECUTE ? alternative_to(object) : NULL;

	if (alternative != NULL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("a graph cannot call %s() in another role's session", get_func_name(object)),
				errhint("%s", alternative));
	if (keeps_locks && access == OAT_FUNCTION_EXECUTE && object == F_PG_ADVISORY_UNLOCK_ALL)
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
	if (fenced && executes_prepared_statement(statement->utilityStmt))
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

void
fence_worker_locks(void)
{
	install_hooks();
	keeps_locks = true;
}

void
fence_calls(GuardedWork work, void *arg)
{
	bool outer = fenced;

	install_hooks();
	fenced = true;
	PG_TRY();
	{
		work(arg);
	}
	PG_FINALLY();
	{
		fenced = outer;
	}
	PG_END_TRY();
}
