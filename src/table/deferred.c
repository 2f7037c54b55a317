/*
 * deferred.c
 *	  Have deferrable constraints checked while their rows can still be rejected.
 *
 * Left deferred, a check would escape its subtransaction and fail the commit.
 * The constraints are set by name, because SET CONSTRAINTS ALL would reach all
 * that the caller has deferred.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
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
#include "table/deferred.h"

/* Lists of RangeVar, as SET CONSTRAINTS takes them. */
struct Deferrable
{
	List *deferred;
	List *restorable;
};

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

/* Run an empty INSERT whose only trigger is the probe's. */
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

/* A partitioned table's unique constraint has its triggers on the partitions' copies. */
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

/* A name stands for every constraint in its schema that bears it. */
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
add_constraints_of(Deferrable *deferrable, Relation catalog, Oid table, Oid root)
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
		deferrable->deferred = lappend(deferrable->deferred, name);
		if (name_can_be_deferred(catalog, constraint))
			deferrable->restorable = lappend(deferrable->restorable, name);
	}
	systable_endscan(scan);
}

Deferrable *
deferrable_find(List *plans)
{
	Deferrable *deferrable = palloc0(sizeof(Deferrable));
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	ListCell *cell;

	foreach(cell, plans)
	{
		const PlannedStmt *plan = lfirst(cell);
		const RangeTblEntry *table;
		List *tables;
		ListCell *member;

		if (plan->resultRelations == NIL)
			continue;
		table = rt_fetch(linitial_int(plan->resultRelations), plan->rtable);
		if (table->relkind == RELKIND_PARTITIONED_TABLE)
			tables = find_all_inheritors(table->relid, NoLock, NULL);
		else
			tables = list_make1_oid(table->relid);
		foreach(member, tables)
			add_constraints_of(deferrable, catalog, lfirst_oid(member), table->relid);
	}
	table_close(catalog, AccessShareLock);
	return deferrable;
}

static void
set_constraints(List *names, bool deferred)
{
	ConstraintsSetStmt statement = {.type = T_ConstraintsSetStmt, .constraints = names, .deferred = deferred};

	/* To PostgreSQL, no names means all. */
	if (names != NIL)
		AfterTriggerSetState(&statement);
}

void
deferrable_make_immediate(const Deferrable *deferrable)
{
	set_constraints(deferrable->deferred, false);
}

void
deferrable_restore(const Deferrable *deferrable)
{
	set_constraints(deferrable->restorable, true);
}
