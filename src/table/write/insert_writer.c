/*
 * insert_writer.c
 *	  Write to anything that INSERT accepts, through INSERT.
 *
 * Rows go in by stretches, each one statement in one subtransaction.  Long
 * stretches keep the subtransactions few, but a refused one leaves its rows
 * dead in the table.  So they grow while all goes well, and from the first
 * refusal on they are paid for: rows written earn credit, a refused stretch
 * costs its length, and none is longer than half of what is left.
 *
 * That needs a target that can roll back.  A foreign-data wrapper does not say
 * whether it can, so an unknown one gets each row in a statement of its own.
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
#include "table/assign.h"
#include "table/constraints/row_constraints.h"
#include "table/constraints/unique_keys.h"
#include "table/write/foreign_writer.h"
#include "table/write/insert_writer.h"
#include "table/write/statement.h"
#include "table/write/writer.h"

/* MERGED suspects.c: Guess which rows an INSERT will refuse, so that each can be tried alone. */

struct Suspects
{
	Constraints *constraints; /* NULL if a trigger may mend a row */
	KeyScreen *keys;
};

Suspects *
suspects_open(const Target *target)
{
	Relation relation = target->relation;
	Suspects *suspects;

	if ((relation->rd_rel->relkind != RELKIND_RELATION && relation->rd_rel->relkind != RELKIND_FOREIGN_TABLE) ||
		relation->rd_rules != NULL)
		return NULL;

	suspects = palloc0(sizeof(Suspects));
	if (relation->trigdesc == NULL || !relation->trigdesc->trig_insert_before_row)
		suspects->constraints = constraints_create_for_supplied(target);
	suspects->keys = key_screen_open(target);
	return suspects;
}

void
suspects_close(Suspects *suspects)
{
	key_screen_close(suspects->keys);
}

int
suspects_find(Suspects *suspects, const TableRows *rows, Suspicion *suspicions)
{
	TableRows trial = rows_slice(rows, 0, Min(rows->batch.nrows, SLUICE_BATCH_ROWS));
	SluiceError *errors[SLUICE_BATCH_ROWS];
	int count;

	trial.errors = memcpy(errors, rows->errors, trial.batch.nrows * sizeof(SluiceError *));

	/* An absent value's NULL is not the value that the constraints will see. */
	if (suspects->constraints != NULL && bms_is_empty(rows->lacking))
		constraints_validate(suspects->constraints, &trial);
	for (int row = 0; row < trial.batch.nrows; row++)
		suspicions[row] = errors[row] != rows->errors[row] ? SUSPICION_VALUES : SUSPICION_NONE;

	count = key_screen_rows(suspects->keys, &trial).count;
	for (int row = 0; row < count; row++)
	{
		if (errors[row] != rows->errors[row] && suspicions[row] == SUSPICION_NONE)
			suspicions[row] = SUSPICION_KEY;
	}
	return count;
}

/* MERGED deferred.c: Have deferrable constraints checked while their rows can still be rejected.
 *
 * Left deferred, a check would escape its subtransaction and fail the commit.
 * The constraints are set by name, because SET CONSTRAINTS ALL would reach all
 * that the caller has deferred. */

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

/* MERGED insert_writer.c */

/* The rows to write for each that may be wasted, and the credit to start from. */
#define ROWS_PER_CREDIT 16
#define LEAST_CREDIT 32

/* A sender's stretch costs several round trips, so more waste is worth fewer of them. */
#define SENT_ROWS_PER_CREDIT 6

typedef struct InsertWriter
{
	TableWriter writer;
	const Target *target;
	Statement *statement; /* NULL if there is a sender */
	RowSender send;
	void *send_arg;
	List *remote_tables;
	Deferrable *deferrable;
	MemoryContext memory;
	int64 written;
	bool row_by_row;	/* a rollback might not take back the rows of a refused stretch */
	bool wary;			/* a stretch has been refused */
	double credit;		/* in rows */
	Suspects *suspects; /* or NULL */

	/* The stretch at hand, and how many of its rows were dropped. */
	TableRows *rows;
	int dropped;
} InsertWriter;

static void
insert_all(void *arg)
{
	InsertWriter *insert = arg;
	const TableRows *rows = insert->rows;

	if (insert->send != NULL)
	{
		insert->dropped = insert->send(insert->send_arg, rows);
		return;
	}
	for (int first = 0; first < rows->batch.nrows;)
	{
		Bitmapset *columns;
		TableRows range;

		if (rows->errors[first] != NULL)
		{
			first++;
			continue;
		}
		range = absent_values_take_rows(insert->target, rows, first, &columns);
		insert->dropped += statement_execute(insert->statement, columns, &range);
		bms_free(columns);
		first += range.batch.nrows;
	}
}

static void
become_wary(InsertWriter *insert)
{
	MemoryContext caller = MemoryContextSwitchTo(insert->memory);

	insert->wary = true;
	insert->credit = Max(insert->credit, LEAST_CREDIT);

	/* The guesses are about new rows, and take some out of their order. */
	if (insert->target->mode == WRITE_APPEND)
		insert->suspects = suspects_open(insert->target);
	MemoryContextSwitchTo(caller);
}

static void
stop_guessing(InsertWriter *insert)
{
	if (insert->suspects != NULL)
		suspects_close(insert->suspects);
	insert->suspects = NULL;
}

/*
 * Returns whether the fate of these rows is settled, as that of a single one
 * always is.  If so, it adds to *dropped.
 */
static bool
try_stretch(InsertWriter *insert, TableRows *rows, int first, int count, int *dropped)
{
	TableRows stretch = rows_slice(rows, first, count);
	SluiceError *error;

	insert->rows = &stretch;
	insert->dropped = 0;
	if (count == 1)
		*rows->blame = rows->batch.origins[first];
	error = guard(insert_all, insert);
	*rows->blame = (SluiceOrigin){0};
	insert->rows = NULL;

	if (error == NULL)
	{
		*dropped += insert->dropped;
		insert->written += count;
		insert->credit += (double) count / (insert->send != NULL ? SENT_ROWS_PER_CREDIT : ROWS_PER_CREDIT);
	}
	else if (count == 1)
		rows->errors[first] = error;
	else
		insert->credit -= count;
	return error == NULL || count == 1;
}

static void
insert_warily(InsertWriter *insert, TableRows *rows, int first, int end, int *dropped)
{
	int most = end - first;

	while (first < end)
	{
		int count = (int) Max(1, Min(Min(most, end - first), insert->credit / 2));

		if (try_stretch(insert, rows, first, count, dropped))
		{
			first += count;
			most = end - first;
		}
		else
			most = count / 2;
	}
}

/* One false alarm shows that something the guesses know nothing of is at work. */
static void
insert_suspect(InsertWriter *insert, TableRows *rows, int row, int *dropped)
{
	try_stretch(insert, rows, row, 1, dropped);
	if (rows->errors[row] == NULL)
		stop_guessing(insert);
}

/* Write rows from the front, and return how many. */
static int
insert_around_suspects(InsertWriter *insert, TableRows *rows, int *dropped)
{
	Suspicion suspicions[SLUICE_BATCH_ROWS] = {0};
	int count = suspects_find(insert->suspects, rows, suspicions);
	int first = 0;

	/* These go first, so that they break no stretch. */
	for (int row = 0; row < count; row++)
	{
		if (suspicions[row] == SUSPICION_VALUES)
			insert_suspect(insert, rows, row, dropped);
	}

	for (int row = 0; row < count; row++)
	{
		if (suspicions[row] == SUSPICION_NONE || rows->errors[row] != NULL)
			continue;
		insert_warily(insert, rows, first, row, dropped);
		if (suspicions[row] == SUSPICION_KEY)
			insert_suspect(insert, rows, row, dropped);
		first = row + 1;
	}
	insert_warily(insert, rows, first, count, dropped);
	return count;
}

typedef struct WriteCall
{
	InsertWriter *insert;
	TableRows *rows;
	int dropped;
} WriteCall;

static void
write_in_stretches(void *arg)
{
	WriteCall *call = arg;
	InsertWriter *insert = call->insert;
	TableRows *rows = call->rows;
	int nrows = rows->batch.nrows;
	int done = 0;
	int dropped = 0;

	/* For each batch, because another writer may share the constraints. */
	deferrable_make_immediate(insert->deferrable);
	for (; insert->row_by_row && done < nrows; done++)
	{
		if (rows->errors[done] == NULL)
			try_stretch(insert, rows, done, 1, &dropped);
	}
	if (done < nrows && (!insert->wary || rows->is_cycle))
	{
		if (try_stretch(insert, rows, 0, nrows, &dropped))
			done = nrows;
		else if (!insert->wary)
			become_wary(insert);
	}
	while (done < nrows && insert->suspects != NULL)
	{
		TableRows rest = rows_slice(rows, done, nrows - done);

		done += insert_around_suspects(insert, &rest, &dropped);
	}
	insert_warily(insert, rows, done, nrows, &dropped);
	deferrable_restore(insert->deferrable);
	call->dropped = dropped;
}

static int
insert_write(TableWriter *writer, TableRows *rows)
{
	InsertWriter *insert = (InsertWriter *) writer;
	WriteCall call = {.insert = insert, .rows = rows};

	if (insert->remote_tables != NIL)
		servers_call(insert->remote_tables, write_in_stretches, &call);
	else
		write_in_stretches(&call);
	writer->rows_wanted = insert->wary ? (int64) (insert->credit / 2) : insert->written;
	return call.dropped;
}

static void
insert_close(TableWriter *writer)
{
	stop_guessing((InsertWriter *) writer);
}

static InsertWriter *
create(const Target *target, List *plans, List *remote_tables)
{
	InsertWriter *insert = palloc0(sizeof(InsertWriter));

	insert->writer = (TableWriter){.write = insert_write, .close = insert_close};
	insert->memory = CurrentMemoryContext;
	insert->target = target;
	insert->remote_tables = remote_tables;
	insert->deferrable = deferrable_find(plans);
	return insert;
}

TableWriter *
insert_writer_open(const Target *target, List *plans)
{
	InsertWriter *insert = create(target, plans, target->base->remote_tables);

	insert->statement = statement_create(target);
	insert->row_by_row = has_other_wrapper(target->base->oid);
	return &insert->writer;
}

TableWriter *
insert_writer_open_sending(const Target *target, List *remote_tables, RowSender send, void *arg)
{
	InsertWriter *insert = create(target, NIL, remote_tables);

	insert->send = send;
	insert->send_arg = arg;
	return &insert->writer;
}
