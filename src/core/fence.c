/*
 * fence.c
 *	  Keep another role's code from what a session has open.
 *
 * A security-restricted operation leaves several ways in.  Its code may read
 * the session's cursors or put its own in their place, fire the session's
 * deferred triggers under its own search path, change when the session's
 * constraints are checked, and create temporary objects other than relations.
 * fence_calls.c deals with what it could reach through a function or EXECUTE.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace_d.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/portal.h"

#include "core/fence.h"

typedef struct FencedWork
{
	GuardedWork work;
	void *arg;
} FencedWork;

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

/* The server neither runs nor drops a portal that it takes to be running already. */
static void
with_cursors_busy(List *portals, GuardedWork work, void *arg)
{
	PortalStatus *statuses = palloc(list_length(portals) * sizeof(PortalStatus));
	ListCell *cell;

	foreach(cell, portals)
	{
		Portal portal = lfirst(cell);

		statuses[foreach_current_index(cell)] = portal->status;
		portal->status = PORTAL_ACTIVE;
	}
	PG_TRY();
	{
		fence_calls(work, arg);
	}
	PG_FINALLY();
	{
		for (int i = 0; i < list_length(portals); i++)
			((Portal) list_nth(portals, i))->status = statuses[i];
	}
	PG_END_TRY();
}

static void
work_within_fence(void *arg)
{
	const FencedWork *fenced = arg;
	List *cursors = open_cursors();
	List *objects = temporary_objects();
	ListCell *cell;

	save_constraint_modes();
	with_cursors_busy(cursors, fenced->work, fenced->arg);
	restore_constraint_modes();

	foreach(cell, list_difference_ptr(open_cursors(), cursors))
		PortalDrop(lfirst(cell), false);
	if (list_difference_oid(temporary_objects(), objects) != NIL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("a graph cannot create a temporary object in another role's session"));
}

void
fence_session(GuardedWork work, void *arg)
{
	ErrorData *error;

	refuse_pending_triggers();
	error = guard_all(work_within_fence, &(FencedWork){work, arg});
	if (error)
		ReThrowError(error);
}
