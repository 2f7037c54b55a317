/*
 * whole_table.c
 *	  Create a table for a load, or empty one.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "core/columns.h"
#include "table/target.h"

/*
 * Run a statement, and return its number of rows.  With "latest", it acts on all the rows that are
 * committed by now, and fails to serialize if the transaction's snapshot does not show one of them.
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

/* Create a table.  "key" names the columns of its primary key, and may be empty. */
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

/*
 * Keep other writers out, and for TRUNCATE readers too.  Call this before the run takes its
 * snapshot: two loads that each deleted only what their snapshots showed would both keep their
 * rows.
 */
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

/* Raise an error if the role may not empty the table, or if a foreign key references it. */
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

/* Does another node of the run read the table?  TRUNCATE would take its rows away, or refuse the open table. */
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

/* Might it have rows?  Unlike a query, this needs no privilege, and leaves no lock that may_be_in_use() would see. */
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

/* Remove every row, and close the target.  Returns false if it surely had none. */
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
