/*
 * target.c
 *	  Open a table for writing, and match incoming columns to its own.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "core/columns.h"
#include "core/guard.h"
#include "core/text.h"
#include "table/match_key.h"
#include "table/target.h"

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
