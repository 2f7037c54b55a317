/*
 * target.c
 *	  Open a table for writing, and match incoming columns to its own.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "core/columns.h"
#include "core/guard.h"
#include "core/text.h"
#include "table/match_key.h"
#include "table/target.h"
#include "table/write/foreign_writer.h"

/* MERGED base_table.c: The relation that a write really reaches, behind updatable views. */

static bool
has_instead_rules(Relation relation)
{
	for (int i = 0; relation->rd_rules != NULL && i < relation->rd_rules->numLocks; i++)
	{
		if (relation->rd_rules->rules[i]->event != CMD_SELECT && relation->rd_rules->rules[i]->isInstead)
			return true;
	}
	return false;
}

static bool
passes_writes_on(Relation relation)
{
	const TriggerDesc *triggers = relation->trigdesc;

	if (relation->rd_rel->relkind != RELKIND_VIEW || has_instead_rules(relation))
		return false;
	if (triggers != NULL &&
		(triggers->trig_insert_instead_row || triggers->trig_update_instead_row || triggers->trig_delete_instead_row))
		return false;
	return view_query_is_auto_updatable(get_view_query(relation), false) == NULL;
}

static Oid
relation_below(const Query *view)
{
	return rt_fetch(linitial_node(RangeTblRef, view->jointree->fromlist)->rtindex, view->rtable)->relid;
}

static void
descend(BaseTable *base, Relation relation, int ncolumns, Oid role, LOCKMODE lock)
{
	const Query *query;
	Relation below;

	check_stack_depth();
	if (!passes_writes_on(relation))
	{
		base->oid = RelationGetRelid(relation);
		base->relkind = relation->rd_rel->relkind;
		base->remote_tables = remote_tables_of(base->oid);
		base->has_rules = has_instead_rules(relation);
		base->row_security = check_enable_rls(base->oid, role, true) == RLS_ENABLED;
		base->may_swallow = base->relkind != RELKIND_RELATION || relation->rd_rel->relhassubclass ||
							(relation->trigdesc != NULL && (relation->trigdesc->trig_update_before_row ||
															relation->trigdesc->trig_delete_before_row));
		return;
	}

	query = get_view_query(relation);
	for (int column = 0; column < ncolumns; column++)
	{
		const TargetEntry *entry =
			base->column_of[column] < 0
				? NULL
				: get_tle_by_resno(query->targetList, (AttrNumber) (base->column_of[column] + 1));

		base->column_of[column] = entry != NULL && entry->resorigcol > 0 ? entry->resorigcol - 1 : -1;
	}
	below = table_open(relation_below(query), lock);
	descend(base, below, ncolumns, RelationHasSecurityInvoker(relation) ? InvalidOid : relation->rd_rel->relowner,
			lock);
	table_close(below, NoLock);
}

BaseTable *
base_table_find(Relation relation, LOCKMODE lock)
{
	BaseTable *base = palloc0(sizeof(BaseTable));
	int ncolumns = RelationGetNumberOfAttributes(relation);

	base->column_of = palloc(ncolumns * sizeof(int));
	for (int column = 0; column < ncolumns; column++)
		base->column_of[column] = column;
	descend(base, relation, ncolumns, InvalidOid, lock);
	return base;
}

Node *
base_table_default(Relation relation, int column)
{
	Node *value = build_column_default(relation, column + 1);
	const Query *query;
	const TargetEntry *entry;
	Relation below;

	check_stack_depth();
	if (value != NULL || !passes_writes_on(relation))
		return value;
	query = get_view_query(relation);
	entry = get_tle_by_resno(query->targetList, (AttrNumber) (column + 1));
	if (entry == NULL || entry->resorigcol <= 0)
		return NULL;
	below = table_open(relation_below(query), NoLock);
	value = base_table_default(below, entry->resorigcol - 1);
	table_close(below, NoLock);
	return value;
}

/* MERGED target.c */

static AclMode
privilege_of_mode(WriteMode mode)
{
	return mode == WRITE_DELETE ? ACL_DELETE : mode == WRITE_UPDATE ? ACL_UPDATE : ACL_INSERT;
}

static bool
may_write_everywhere(const Target *target)
{
	return pg_class_aclcheck(RelationGetRelid(target->relation), GetUserId(), privilege_of_mode(target->mode)) ==
		   ACLCHECK_OK;
}

/* A column that only finds a row is not written. */
static bool
is_only_compared(const Target *target, int column)
{
	return !target_inserts(target) && bms_is_member(column, target->key->columns);
}

static bool
may_write_column(const Target *target, int column)
{
	return may_write_everywhere(target) ||
		   pg_attribute_aclcheck(RelationGetRelid(target->relation), column + 1, GetUserId(),
								 privilege_of_mode(target->mode)) == ACLCHECK_OK;
}

/* Is it a generated column, or a view's name for one that an INSERT would reach? */
static bool
is_generated(Relation relation, int column)
{
	const TargetEntry *entry;
	Relation base;
	bool result;

	if (relation->rd_rel->relkind != RELKIND_VIEW)
		return TupleDescAttr(RelationGetDescr(relation), column)->attgenerated != '\0';
	if (relation->rd_rules->numLocks > 1 || (relation->trigdesc != NULL && relation->trigdesc->trig_insert_instead_row))
		return false;

	entry = get_tle_by_resno(get_view_query(relation)->targetList, column + 1);
	if (entry->resorigcol <= 0)
		return false;

	check_stack_depth();
	base = table_open(entry->resorigtbl, AccessShareLock);
	result = is_generated(base, entry->resorigcol - 1);
	table_close(base, NoLock);
	return result;
}

/* A view's computed column takes no value, unless a trigger or rule accepts it. */
static bool
takes_values(const Target *target, int column)
{
	Form_pg_attribute attribute = target_attribute(target, column);
	Bitmapset *wanted;

	if (attribute->attisdropped || is_generated(target->relation, column))
		return false;
	if (target->relation->rd_rel->relkind != RELKIND_VIEW || target->mode == WRITE_DELETE)
		return true;

	wanted = bms_make_singleton(attribute->attnum - FirstLowInvalidHeapAttributeNumber);
	return (relation_is_updatable(RelationGetRelid(target->relation), NIL, true, wanted) &
			(1 << (target_inserts(target) ? CMD_INSERT : CMD_UPDATE))) != 0;
}

int
target_find_column(const Target *target, const char *name)
{
	int column = columns_find(target->columns, name);

	return column >= 0 && !target_attribute(target, column)->attisdropped ? column : -1;
}

Target *
target_open(const RangeVar *name, WriteMode mode)
{
	Target *target = palloc0(sizeof(Target));
	Relation relation = table_openrv(name, RowExclusiveLock);

	target->relation = relation;
	target->mode = mode;
	if (!may_write_everywhere(target) && pg_attribute_aclcheck_all(RelationGetRelid(relation), GetUserId(),
																   privilege_of_mode(mode), ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(relation->rd_rel->relkind),
					   RelationGetRelationName(relation));

	target->base = base_table_find(relation, RowExclusiveLock);
	target->columns = CreateTupleDescCopy(RelationGetDescr(relation));
	return target;
}

void
target_close(Target *target)
{
	table_close(target->relation, NoLock);
	target->relation = NULL;
}

TupleDesc
target_writable_columns(const Target *target)
{
	TupleDesc writable = CreateTupleDescCopy(target->columns);
	int hidden = 0;

	for (int column = 0; column < writable->natts; column++)
	{
		if (!is_only_compared(target, column) && (!takes_values(target, column) || !may_write_column(target, column)))
		{
			TupleDescAttr(writable, column)->attisdropped = true;
			hidden++;
		}
	}

	/* With nothing to offer, let the attempt to write them all say why. */
	return columns_copy(hidden < writable->natts ? writable : target->columns);
}

List *
target_withheld_columns(const Target *target)
{
	const char *table = RelationGetRelationName(target->relation);
	List *withheld = NIL;

	for (int column = 0; column < target->columns->natts; column++)
	{
		const char *name = column_name(target->columns, column);
		SluiceError *why;

		if (target_attribute(target, column)->attisdropped || is_only_compared(target, column))
			continue;
		if (is_generated(target->relation, column))
			why = error_make(ERRCODE_GENERATED_ALWAYS, "column \"%s\" of relation \"%s\" is a generated column", name,
							 table);
		else if (!takes_values(target, column))
			why = error_make(ERRCODE_FEATURE_NOT_SUPPORTED, "cannot insert into column \"%s\" of view \"%s\"", name,
							 table);
		else if (!may_write_column(target, column))
			why = error_make(ERRCODE_INSUFFICIENT_PRIVILEGE, "permission denied for column \"%s\" of relation \"%s\"",
							 name, table);
		else
			continue;
		why->column_name = name;
		withheld = lappend(withheld, why);
	}
	return withheld;
}

/* Complain of a field that no column takes; "column" is its namesake, or -1. */
static void
report_extra_field(const Target *target, const char *name, int column)
{
	const char *table = RelationGetRelationName(target->relation);

	if (column >= 0)
		ereport(ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
				errmsg("column \"%s\" of relation \"%s\" is a generated column", name, table),
				errhint("Leave it out, or set \"extra_columns\" to \"ignore\"."));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" of relation \"%s\" does not exist", name, table),
			errdetail("Incoming columns that the table lacks are skipped only when \"extra_columns\" is \"ignore\"."),
			errhint_nearest(name, columns_names(target_writable_columns(target))));
}

void
target_bind(Target *target, TupleDesc fields, const Bitmapset *optional)
{
	const char *table = RelationGetRelationName(target->relation);

	target->fields = fields;
	target->field_of = palloc(target->columns->natts * sizeof(int));
	for (int column = 0; column < target->columns->natts; column++)
		target->field_of[column] = NO_FIELD;

	for (int field = 0; field < fields->natts; field++)
	{
		const char *name = column_name(fields, field);
		int column = target_find_column(target, name);

		if (target->mode == WRITE_DELETE && (column < 0 || !is_only_compared(target, column)))
			continue;
		if (column < 0 || (is_generated(target->relation, column) && !is_only_compared(target, column)))
		{
			if (!bms_is_member(field, optional))
				report_extra_field(target, name, column);
			continue;
		}
		if (target->field_of[column] != NO_FIELD)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN), errmsg("column \"%s\" specified more than once", name));
		if (!is_only_compared(target, column) && !may_write_column(target, column))
			aclcheck_error_col(ACLCHECK_NO_PRIV, OBJECT_COLUMN, table, name);

		target->field_of[column] = field;
		target->supplied = bms_add_member(target->supplied, column);
	}

	if (target->key != NULL)
		match_key_require(target, target->supplied);

	/* Rows of nothing but defaults are never what was meant. */
	if (fields->natts > 0 && bms_is_empty(target->supplied))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("no incoming column matches a column of relation \"%s\"", table),
				errdetail("The incoming columns are: %s.", columns_format(fields)));
}

bool
target_is_whole_row(const Target *target, const Bitmapset *columns)
{
	Relation base = table_open(target->base->oid, NoLock);
	int storable = 0;

	for (int column = 0; column < RelationGetNumberOfAttributes(base); column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(base), column);

		storable += !attribute->attisdropped && !attribute->attgenerated;
	}
	table_close(base, NoLock);
	return bms_num_members(columns) >= storable;
}

bool
target_is_fixed_identity(const Target *target, int column)
{
	Relation base = table_open(target->base->oid, NoLock);
	int own = target->base->column_of[column];
	bool result = own >= 0 && TupleDescAttr(RelationGetDescr(base), own)->attidentity == ATTRIBUTE_IDENTITY_ALWAYS;

	table_close(base, NoLock);
	return result;
}

const char *
target_sql_name(const Target *target)
{
	return quote_qualified_identifier(get_namespace_name_or_temp(RelationGetNamespace(target->relation)),
									  RelationGetRelationName(target->relation));
}

TupleTableSlot *
target_make_slot(const Target *target)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(target->columns, &TTSOpsVirtual);

	slot->tts_tableOid = RelationGetRelid(target->relation);
	return ExecStoreVirtualTuple(slot);
}

/* MERGED whole_table.c: What a load does to a table as a whole: create it, or empty it. */

/*
 * With "latest", it acts on all the rows that are committed by now, and fails
 * to serialize if the transaction's snapshot does not show one of them.
 * Returns the number of rows.
 */
static uint64
execute(const char *sql, bool latest)
{
	SPIPlanPtr plan;
	int status;
	uint64 rows;

	SPI_connect();
	plan = SPI_prepare(sql, 0, NULL);
	if (plan == NULL)
		elog(ERROR, "SPI_prepare failed: %s", SPI_result_code_string(SPI_result));
	if (latest)
		status = SPI_execute_snapshot(plan, NULL, NULL, GetLatestSnapshot(), GetTransactionSnapshot(), false, true, 0);
	else
		status = SPI_execute_plan(plan, NULL, NULL, false, 0);
	if (status < 0)
		elog(ERROR, "SPI_execute_plan failed: %s", SPI_result_code_string(status));
	rows = SPI_processed;
	SPI_finish();
	return rows;
}

void
table_create(const RangeVar *name, TupleDesc columns, List *key)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE TABLE %s (%s", quote_qualified_identifier(name->schemaname, name->relname),
					 columns_format(columns));
	foreach(cell, key)
		appendStringInfo(&sql, "%s%s", foreach_current_index(cell) == 0 ? ", PRIMARY KEY (" : ", ",
						 quote_identifier(lfirst(cell)));
	appendStringInfoString(&sql, key != NIL ? "))" : ")");
	execute(sql.data, false);
}

static void
check_privilege(Oid table, bool truncate)
{
	if (pg_class_aclcheck(table, GetUserId(), truncate ? ACL_TRUNCATE : ACL_DELETE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(table)), get_rel_name(table));
}

static void
check_before_lock(const RangeVar *name, Oid table, Oid previous, void *truncate)
{
	if (OidIsValid(table))
		check_privilege(table, *(bool *) truncate);
}

void
table_lock_to_empty(const RangeVar *name, bool truncate)
{
	LOCKMODE mode = truncate ? AccessExclusiveLock : ShareRowExclusiveLock;
	Oid table = RangeVarGetRelidExtended(name, mode, RVR_MISSING_OK, check_before_lock, &truncate);
	Relation relation;

	if (!OidIsValid(table))
		return;
	relation = table_open(table, NoLock);
	find_all_inheritors(base_table_find(relation, mode)->oid, mode, NULL);
	table_close(relation, NoLock);
}

void
table_check_emptying(const Target *target, bool truncate)
{
	const char *name = RelationGetRelationName(target->relation);
	List *referencing = heap_truncate_find_FKs(find_all_inheritors(target->base->oid, RowExclusiveLock, NULL));

	check_privilege(RelationGetRelid(target->relation), truncate);
	if (truncate && target->relation->rd_rel->relkind == RELKIND_VIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("cannot truncate view \"%s\"", name),
				errhint("Leave out the option \"truncate\"."));
	if (referencing != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot replace the rows of \"%s\", because a foreign key points at it", name),
				errdetail("Table \"%s\" references \"%s\".", get_rel_name(linitial_oid(referencing)),
						  get_rel_name(target->base->oid)),
				errhint("Set \"mode\" to \"upsert\"."));
}

/* TRUNCATE would take the rows from under a node that is yet to read them, and refuses an open table. */
static bool
may_be_in_use(Oid table)
{
	bool in_use = false;
	ListCell *cell;

	foreach(cell, find_all_inheritors(table, NoLock, NULL))
	{
		Relation relation = table_open(lfirst_oid(cell), NoLock);

		in_use |= relation->rd_refcnt > 1 || CheckRelationLockedByMe(relation, AccessShareLock, false);
		table_close(relation, NoLock);
	}
	return in_use;
}

/* Unlike a query, this needs no privilege, and leaves no lock that may_be_in_use() would see. */
static bool
has_pages(Oid table)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, find_all_inheritors(table, NoLock, NULL))
	{
		Relation relation = table_open(lfirst_oid(cell), NoLock);

		if (RELKIND_HAS_STORAGE(relation->rd_rel->relkind))
			found |= RelationGetNumberOfBlocks(relation) > 0;
		else
			found |= relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE;
		table_close(relation, NoLock);
	}
	return found;
}

bool
table_empty(Target *target, bool truncate)
{
	const char *name = target_sql_name(target);
	bool had_rows;

	target_close(target);
	if (!truncate || may_be_in_use(target->base->oid))
		return execute(psprintf("DELETE FROM %s", name), IsolationUsesXactSnapshot()) > 0;

	had_rows = has_pages(target->base->oid);
	execute(psprintf("TRUNCATE %s", name), false);
	return had_rows;
}
