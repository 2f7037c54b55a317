/*
 * deferred.c
 *	  Have deferrable constraints checked while their rows can still be rejected.
 *
 * Left deferred, a check would escape its subtransaction and fail the commit.  The constraints are
 * set by name, because SET CONSTRAINTS ALL would reach all that the caller has deferred.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "core/guard.h"
#include "table/constraints/deferred.h"
#include "table/target.h"

typedef struct ModeProbe
{
	Oid table;
	Trigger trigger;
	bool fired;
} ModeProbe;

static Datum
note_firing(PG_FUNCTION_ARGS)
{
	((ModeProbe *) fcinfo->flinfo->fn_extra)->fired = true;
	return PointerGetDatum(NULL);
}

/* Run the trigger steps of an empty INSERT whose only trigger is the probe's. */
static void
run_probe(void *arg)
{
	ModeProbe *probe = arg;
	EState *estate = CreateExecutorState();
	TriggerDesc triggers = {.triggers = &probe->trigger, .numtriggers = 1, .trig_insert_after_statement = true};
	FmgrInfo function = {
		.fn_addr = note_firing, .fn_oid = probe->trigger.tgfoid, .fn_stats = TRACK_FUNC_ALL, .fn_extra = probe};
	ResultRelInfo result = {
		.type = T_ResultRelInfo,
		.ri_RelationDesc = table_open(probe->table, NoLock),
		.ri_TrigDesc = &triggers,
		.ri_TrigFunctions = &function,
	};

	estate->es_opened_result_relations = list_make1(&result);
	AfterTriggerBeginQuery();
	ExecASInsertTriggers(estate, &result, NULL);
	AfterTriggerEndQuery(estate);
	table_close(result.ri_RelationDesc, NoLock);
	FreeExecutorState(estate);
}

/* Find a deferrable trigger of a constraint.  That of a partitioned table may be on a partition's copy of it. */
static Oid
find_trigger(Oid constraint)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	Oid trigger = InvalidOid;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_tgconstraint, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(constraint));
	scan = systable_beginscan(catalog, TriggerConstraintIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		if (((Form_pg_trigger) GETSTRUCT(tuple))->tgdeferrable)
			trigger = ((Form_pg_trigger) GETSTRUCT(tuple))->oid;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	catalog = table_open(ConstraintRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_constraint_conparentid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(constraint));
	scan = systable_beginscan(catalog, ConstraintParentIndexId, true, NULL, 1, &key);
	while (!OidIsValid(trigger) && HeapTupleIsValid(tuple = systable_getnext(scan)))
		trigger = find_trigger(((Form_pg_constraint) GETSTRUCT(tuple))->oid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return trigger;
}

/*
 * PostgreSQL does not tell a constraint's mode, but keeps it by the OIDs of its
 * triggers.  So queue a harmless trigger under such an OID, see whether the end
 * of the statement fires it, and roll back.  Any locked table will do.
 */
static bool
is_deferred_now(Form_pg_constraint constraint, Oid table)
{
	ModeProbe probe = {
		.table = table,
		.trigger =
			{
				.tgoid = find_trigger(constraint->oid),
				.tgfoid = F_RI_FKEY_CHECK_INS,
				.tgtype = TRIGGER_TYPE_AFTER | TRIGGER_TYPE_INSERT,
				.tgenabled = TRIGGER_FIRES_ALWAYS,
				.tgdeferrable = true,
				.tginitdeferred = constraint->condeferred,
			},
	};
	ErrorData *error;

	/* A security-restricted operation refuses to defer a trigger, which is an answer too. */
	error = guard_all_and_undo(run_probe, &probe);
	if (error != NULL && error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE)
		ReThrowError(error);
	return !probe.fired;
}

/* SET CONSTRAINTS applies to every constraint of that name in the schema, and fails to defer if any cannot be. */
static bool
name_can_be_deferred(Relation catalog, Form_pg_constraint constraint)
{
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	bool result = true;

	ScanKeyInit(&keys[0], Anum_pg_constraint_conname, BTEqualStrategyNumber, F_NAMEEQ,
				NameGetDatum(&constraint->conname));
	ScanKeyInit(&keys[1], Anum_pg_constraint_connamespace, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(constraint->connamespace));
	scan = systable_beginscan(catalog, ConstraintNameNspIndexId, true, NULL, lengthof(keys), keys);
	while (result && HeapTupleIsValid(tuple = systable_getnext(scan)))
		result = ((Form_pg_constraint) GETSTRUCT(tuple))->condeferrable;
	systable_endscan(scan);
	return result;
}

static void
add_constraints_of(DeferredConstraints *deferred, Relation catalog, Oid table, Oid root)
{
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_constraint_conrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));
	scan = systable_beginscan(catalog, ConstraintRelidTypidNameIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT(tuple);
		RangeVar *name;

		/* A partition's copy of a constraint follows the original. */
		if (!constraint->condeferrable || (table != root && OidIsValid(constraint->conparentid)))
			continue;

		/* Behind a view, there may be a schema in which the role can name nothing. */
		if (schema_aclcheck(constraint->connamespace, GetUserId(), ACL_USAGE) != ACLCHECK_OK)
			continue;

		name = makeRangeVar(get_namespace_name_or_temp(constraint->connamespace), pstrdup(NameStr(constraint->conname)),
							-1);
		if (!is_deferred_now(constraint, root))
			continue;
		deferred->names = lappend(deferred->names, name);
		if (name_can_be_deferred(catalog, constraint))
			deferred->restorable = lappend(deferred->restorable, name);
	}
	systable_endscan(scan);
}

/* Find the constraints that are deferred now, on the tables that a list of PlannedStmts writes to. */
DeferredConstraints
deferred_constraints_find(List *plans)
{
	DeferredConstraints deferred = {0};
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	ListCell *cell;

	foreach(cell, plans)
	{
		const PlannedStmt *plan = lfirst(cell);
		Oid table;
		ListCell *member;

		if (plan->resultRelations == NIL)
			continue;
		table = rt_fetch(linitial_int(plan->resultRelations), plan->rtable)->relid;
		foreach(member, table_and_partitions(table))
			add_constraints_of(&deferred, catalog, lfirst_oid(member), table);
	}
	table_close(catalog, AccessShareLock);
	return deferred;
}

/* Make them immediate, which also runs the checks that the transaction has pending, or defer them again. */
void
deferred_constraints_set(const DeferredConstraints *constraints, bool deferred)
{
	ConstraintsSetStmt statement = {.type = T_ConstraintsSetStmt,
									.constraints = deferred ? constraints->restorable : constraints->names,
									.deferred = deferred};

	/* To PostgreSQL, no names means all. */
	if (statement.constraints != NIL)
		AfterTriggerSetState(&statement);
}
