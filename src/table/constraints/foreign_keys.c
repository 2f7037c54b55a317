/*
 * foreign_keys.c
 *	  Check a table's foreign keys before its rows are written.
 *
 * Each distinct key is checked once: that locks its parent, which no other
 * transaction can then take away.  This one can, so the keys are forgotten
 * whenever it has written anything but our own rows.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "core/guard.h"
#include "table/constraints/foreign_keys.h"
#include "table/constraints/self_references.h"

/* MERGED parent.c: Find and lock the row that a foreign key refers to.
 *
 * The server's trigger refuses a row by raising an error, so it needs a
 * subtransaction, and one that locks a row takes a transaction ID.  To spare
 * those, the trigger's query is first run from here.  Only if that finds no
 * parent is the trigger called, so every refusal is the server's own. */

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

/* MERGED foreign_keys.c */

typedef struct ForeignKey
{
	ParentCheck *check;
	char enabled; /* the trigger's tgenabled */
	bool is_word; /* one column, passed by value */
	TupleDesc columns;
	struct known_hash *known; /* the keys whose parents are locked */
} ForeignKey;

struct ForeignKeys
{
	List *keys; /* in the order in which their triggers fire */
	TupleTableSlot *slot;
	MemoryContext known_memory;
	Size budget;
	CommandId command; /* the first after our latest rows */
};

typedef struct KnownKey
{
	Datum key; /* the value if is_word, else an array of them; compared as bytes */
	uint32 hash;
	char status;
} KnownKey;

static inline Form_pg_attribute
key_attribute(const ForeignKey *key, int position)
{
	return TupleDescAttr(key->columns, key->check->columns[position] - 1);
}

/*
 * The analyzer cannot see that a table's private_data is the key that it belongs to.
 * NOLINTBEGIN(clang-analyzer-core.CallAndMessage,clang-analyzer-core.NullDereference)
 */
static inline uint32
hash_key(const ForeignKey *key, Datum value)
{
	uint32 hash = 0;

	if (key->is_word)
		return murmurhash32((uint32) value ^ murmurhash32((uint32) ((uint64) value >> 32)));
	for (int i = 0; i < key->check->ncolumns; i++)
		hash = hash_combine(hash, datum_image_hash(((Datum *) DatumGetPointer(value))[i],
												   key_attribute(key, i)->attbyval, key_attribute(key, i)->attlen));
	return hash;
}

static inline bool
keys_are_equal(const ForeignKey *key, Datum a, Datum b)
{
	if (key->is_word)
		return a == b;
	for (int i = 0; i < key->check->ncolumns; i++)
	{
		if (!datum_image_eq(((Datum *) DatumGetPointer(a))[i], ((Datum *) DatumGetPointer(b))[i],
							key_attribute(key, i)->attbyval, key_attribute(key, i)->attlen))
			return false;
	}
	return true;
}

/* NOLINTEND(clang-analyzer-core.CallAndMessage,clang-analyzer-core.NullDereference) */

#define SH_PREFIX known
#define SH_ELEMENT_TYPE KnownKey
#define SH_KEY_TYPE Datum
#define SH_KEY key
#define SH_HASH_KEY(table, value) hash_key((table)->private_data, value)
#define SH_EQUAL(table, a, b) keys_are_equal((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static bool
has_exclusion_constraint(Relation relation)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found |= index->rd_index->indisexclusion;
		index_close(index, AccessShareLock);
	}
	return found;
}

/*
 * Only writing them settles rows that are each other's parents, and whether
 * an orphan breaks an exclusion constraint, which INSERT reports first.
 */
bool
foreign_keys_can_validate(Relation relation)
{
	return self_references_of(relation) == NIL && !has_exclusion_constraint(relation);
}

bool
foreign_keys_replace_triggers(Relation relation)
{
	bool has_keys = false;

	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &relation->trigdesc->triggers[i];

		if (TRIGGER_FOR_INSERT(trigger->tgtype) && (trigger->tgfoid != F_RI_FKEY_CHECK_INS || !trigger->tgisinternal))
			return false;
		has_keys |= TRIGGER_FOR_INSERT(trigger->tgtype);
	}
	return !has_keys || foreign_keys_can_validate(relation);
}

static void
forget_keys(ForeignKeys *keys)
{
	ListCell *cell;

	MemoryContextReset(keys->known_memory);
	foreach(cell, keys->keys)
	{
		ForeignKey *key = lfirst(cell);

		key->known = known_create(keys->known_memory, 64, key);
	}
}

ForeignKeys *
foreign_keys_create(const Target *target)
{
	TriggerDesc *triggers = CopyTriggerDesc(target->relation->trigdesc);
	List *list = NIL;
	ForeignKeys *keys;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];
		ForeignKey *key;

		if (trigger->tgfoid != F_RI_FKEY_CHECK_INS || trigger->tgenabled == TRIGGER_DISABLED)
			continue;
		key = palloc0(sizeof(ForeignKey));
		key->check = parent_check_create(target, trigger);
		key->enabled = trigger->tgenabled;
		key->columns = target->columns;
		key->is_word = key->check->ncolumns == 1 && key_attribute(key, 0)->attbyval;
		list = lappend(list, key);
	}
	if (list == NIL)
		return NULL;

	keys = palloc0(sizeof(ForeignKeys));
	keys->keys = list;
	keys->slot = target_make_slot(target);
	keys->known_memory = AllocSetContextCreate(CurrentMemoryContext, "sluice foreign keys", ALLOCSET_DEFAULT_SIZES);
	keys->budget = target->memory_limit;
	keys->command = InvalidCommandId;
	return keys;
}

static void
remember(ForeignKeys *keys, ForeignKey *key, const Datum *values)
{
	Datum kept = values[0];
	bool found;

	/* A table that grows holds its old array and one of twice the size. */
	if (MemoryContextMemAllocated(keys->known_memory, false) > keys->budget / 3)
		forget_keys(keys);

	if (!key->is_word)
	{
		MemoryContext caller = MemoryContextSwitchTo(keys->known_memory);
		Datum *copy = palloc(key->check->ncolumns * sizeof(Datum));

		for (int i = 0; i < key->check->ncolumns; i++)
			copy[i] = datumCopy(values[i], key_attribute(key, i)->attbyval, key_attribute(key, i)->attlen);
		kept = PointerGetDatum(copy);
		MemoryContextSwitchTo(caller);
	}
	known_insert(key->known, kept, &found);
}

static SluiceError *
validate_row(ForeignKeys *keys, ForeignKey *key, TableRows *rows, int row)
{
	const ParentCheck *check = key->check;
	Datum values[INDEX_MAX_KEYS];
	int nnulls = 0;
	SluiceError *error;

	values[0] = (Datum) 0;
	for (int i = 0; i < check->ncolumns; i++)
	{
		values[i] = sluice_row_values(&rows->batch, row)[check->columns[i] - 1];
		nnulls += sluice_row_nulls(&rows->batch, row)[check->columns[i] - 1];
	}
	if (nnulls == check->ncolumns || (nnulls > 0 && !check->match_full))
		return NULL;
	if (nnulls == 0 && known_lookup(key->known, key->is_word ? values[0] : PointerGetDatum(values)) != NULL)
		return NULL;

	CHECK_FOR_INTERRUPTS();
	*rows->error_origin = rows->batch.origins[row];
	rows_point_slot(keys->slot, &rows->batch, row);
	error = parent_check_row(check, keys->slot);
	if (error == NULL && nnulls == 0)
		remember(keys, key, values);
	return error;
}

/* Reading the command ID after this tells whether anything was written since the last time. */
static CommandId
next_command(void)
{
	CommandCounterIncrement();
	return GetCurrentCommandId(false);
}

bool *
foreign_keys_validate(ForeignKeys *keys, TableRows *rows)
{
	char dormant =
		SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA ? TRIGGER_FIRES_ON_ORIGIN : TRIGGER_FIRES_ON_REPLICA;
	bool *refused = palloc0(rows->batch.nrows * sizeof(bool));
	ListCell *cell;

	if (next_command() != keys->command)
		forget_keys(keys);

	foreach(cell, keys->keys)
	{
		ForeignKey *key = lfirst(cell);

		if (key->enabled == dormant)
			continue;
		for (int row = 0; row < rows->batch.nrows; row++)
		{
			if (rows->errors[row] != NULL)
				continue;
			rows->errors[row] = validate_row(keys, key, rows, row);
			refused[row] = rows->errors[row] != NULL;
		}
	}
	*rows->error_origin = (SluiceOrigin){0};
	return refused;
}

void
foreign_keys_note_stored(ForeignKeys *keys)
{
	keys->command = next_command();
}
