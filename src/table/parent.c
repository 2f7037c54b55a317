/*
 * parent.c
 *	  Find and lock the row that a foreign key refers to.
 *
 * The server's trigger refuses a row by raising an error, so it needs a
 * subtransaction, and one that locks a row takes a transaction ID.  To spare
 * those, the trigger's query is first run from here.  Only if that finds no
 * parent is the trigger called, so every refusal is the server's own.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_constraint.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "core/guard.h"
#include "table/parent.h"

typedef struct SavedUser
{
	Oid role;
	int context;
} SavedUser;

typedef struct TriggerCall
{
	const ParentCheck *check;
	TupleTableSlot *row;
} TriggerCall;

/* After an error, the abort switches back. */
static SavedUser
become_parent_owner(const ParentCheck *check)
{
	SavedUser saved;

	GetUserIdAndSecContext(&saved.role, &saved.context);
	SetUserIdAndSecContext(check->parent_owner, saved.context | SECURITY_LOCAL_USERID_CHANGE | SECURITY_NOFORCE_RLS);
	return saved;
}

/*
 * A cast or a user's operator may raise an error for one value, which takes a
 * guard.  Arrays and rows may hide one, and a range may be a key's PERIOD.
 */
static bool
compares_safely(Oid equals, Oid type)
{
	Oid left;
	Oid right;

	op_input_types(equals, &left, &right);
	return equals < FirstNormalObjectId && (right == ANYENUMOID || get_typtype(right) != TYPTYPE_PSEUDO) &&
		   IsBinaryCoercible(type, right);
}

static void
free_plan(void *arg)
{
	SPI_freeplan(arg);
}

static void
prepare_query(ParentCheck *check, Relation parent, const AttrNumber *parent_columns, const Oid *operators)
{
	Oid types[INDEX_MAX_KEYS];
	StringInfoData sql;
	SavedUser saved;

	initStringInfo(&sql);
	appendStringInfo(
		&sql, "SELECT FROM %s%s parent", check->parent_is_partitioned ? "" : "ONLY ",
		quote_qualified_identifier(get_namespace_name(RelationGetNamespace(parent)), RelationGetRelationName(parent)));
	for (int i = 0; i < check->ncolumns; i++)
	{
		Form_pg_attribute key = TupleDescAttr(RelationGetDescr(parent), parent_columns[i] - 1);

		types[i] = target_attribute(check->target, check->columns[i] - 1)->atttypid;
		if (!compares_safely(operators[i], types[i]))
			return;
		appendStringInfoString(&sql, i == 0 ? " WHERE " : " AND ");
		generate_operator_clause(&sql, quote_identifier(NameStr(key->attname)), key->atttypid, operators[i],
								 psprintf("$%d", i + 1), types[i]);
	}
	appendStringInfoString(&sql, " FOR KEY SHARE OF parent");

	SPI_connect();
	saved = become_parent_owner(check);
	check->plan = SPI_prepare(sql.data, check->ncolumns, types);
	SetUserIdAndSecContext(saved.role, saved.context);
	if (check->plan == NULL)
		elog(ERROR, "SPI_prepare failed: %s", SPI_result_code_string(SPI_result));
	SPI_keepplan(check->plan);
	SPI_finish();

	check->on_release = (MemoryContextCallback){.func = free_plan, .arg = check->plan};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &check->on_release);
}

ParentCheck *
parent_check_create(const Target *target, Trigger *trigger)
{
	ParentCheck *check = palloc0(sizeof(ParentCheck));
	Relation parent = table_open(trigger->tgconstrrelid, RowShareLock);
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(trigger->tgconstraint));
	AttrNumber parent_columns[INDEX_MAX_KEYS];
	Oid operators[INDEX_MAX_KEYS];

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", trigger->tgconstraint);
	DeconstructFkConstraintRow(tuple, &check->ncolumns, check->columns, parent_columns, operators, NULL, NULL, NULL,
							   NULL);
	check->match_full = ((Form_pg_constraint) GETSTRUCT(tuple))->confmatchtype == FKCONSTR_MATCH_FULL;
	ReleaseSysCache(tuple);

	check->target = target;
	check->trigger = trigger;
	check->parent_owner = parent->rd_rel->relowner;
	check->parent_is_partitioned = parent->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	prepare_query(check, parent, parent_columns, operators);
	table_close(parent, NoLock);
	return check;
}

static bool
lock_parent(const ParentCheck *check, const TupleTableSlot *row)
{
	Datum values[INDEX_MAX_KEYS];
	Snapshot snapshot = InvalidSnapshot;
	Snapshot crosscheck = InvalidSnapshot;
	SavedUser saved;
	int status;
	bool found;

	for (int i = 0; i < check->ncolumns; i++)
	{
		if (row->tts_isnull[check->columns[i] - 1])
			return false;
		values[i] = row->tts_values[check->columns[i] - 1];
	}

	/* As in the trigger: an old snapshot would show a partition that is being detached. */
	if (check->parent_is_partitioned && IsolationUsesXactSnapshot())
	{
		CommandCounterIncrement();
		snapshot = GetLatestSnapshot();
		crosscheck = GetTransactionSnapshot();
	}

	SPI_connect();
	saved = become_parent_owner(check);
	status = SPI_execute_snapshot(check->plan, values, NULL, snapshot, crosscheck, false, false, 1);
	SetUserIdAndSecContext(saved.role, saved.context);
	if (status != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute_snapshot failed: %s", SPI_result_code_string(status));
	found = SPI_processed > 0;
	SPI_finish();
	return found;
}

static bool
is_always_live(Relation relation, TupleTableSlot *slot, Snapshot snapshot)
{
	return true;
}

/*
 * The trigger first asks the table whether the row is still live.  Ours is not
 * stored yet, so it is shown a copy of the table's descriptor that says yes.
 */
static void
call_trigger(void *arg)
{
	const TriggerCall *call = arg;
	RelationData relation = *call->check->target->relation;
	TableAmRoutine methods = *GetHeapamTableAmRoutine();
	TriggerData data = {
		.type = T_TriggerData,
		.tg_event = TRIGGER_EVENT_INSERT | TRIGGER_EVENT_ROW,
		.tg_relation = &relation,
		.tg_trigger = call->check->trigger,
		.tg_trigslot = call->row,
	};
	LOCAL_FCINFO(fcinfo, 0);

	methods.tuple_satisfies_snapshot = is_always_live;
	relation.rd_tableam = &methods;
	InitFunctionCallInfoData(*fcinfo, NULL, 0, InvalidOid, (Node *) &data, NULL);
	RI_FKey_check_ins(fcinfo);
}

SluiceError *
parent_check_row(const ParentCheck *check, TupleTableSlot *row)
{
	TriggerCall call = {check, row};

	if (check->plan != NULL && lock_parent(check, row))
		return NULL;
	return guard(call_trigger, &call);
}
