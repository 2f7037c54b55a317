/*
 * sequences.c
 *	  Notice a sequence that has outgrown the column that it fills.
 *
 * A sequence that reaches its own limit raises an error that says so.  But an
 * integer column is often filled from a bigint sequence, as every serial was
 * before PostgreSQL 10.  Then the cast fails, with the error of any number that
 * is out of range, and the records would be blamed.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "table/sequences.h"

/* The sequence whose next value is a column's default, or InvalidOid. */
static Oid
sequence_of(Relation table, int column)
{
	const FuncExpr *call = (const FuncExpr *) strip_implicit_coercions(build_column_default(table, column + 1));
	const Const *sequence;

	if (call == NULL || !IsA(call, FuncExpr) || call->funcid != F_NEXTVAL)
		return InvalidOid;
	sequence = linitial(call->args);
	return IsA(sequence, Const) && !sequence->constisnull ? DatumGetObjectId(sequence->constvalue) : InvalidOid;
}

static bool
has_outgrown(Oid sequence, Oid type)
{
	LOCAL_FCINFO(call, 1);
	int64 last;

	if (pg_class_aclcheck(sequence, GetUserId(), ACL_SELECT | ACL_USAGE) != ACLCHECK_OK)
		return false;
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){.value = ObjectIdGetDatum(sequence)};
	last = DatumGetInt64(pg_sequence_last_value(call));
	return !call->isnull && (type == INT2OID ? last != (int16) last : last != (int32) last);
}

static bool
is_out_of_range(const TableRows *rows, int row)
{
	return rows->errors[row] != NULL && rows->errors[row]->sqlerrcode == ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE;
}

/* Did a row that is out of range leave this column of the base table to its default? */
static bool
default_was_needed(const Target *target, const TableRows *rows, int base_column)
{
	int column = bms_next_member(target->supplied, -1);

	while (column >= 0 && target->base->column_of[column] != base_column)
		column = bms_next_member(target->supplied, column);
	for (int row = 0; row < rows->batch.nrows; row++)
	{
		if (is_out_of_range(rows, row) && (column < 0 || rows_value_is_absent(rows, row, column)))
			return true;
	}
	return false;
}

void
sequences_check_refusals(const Target *target, const TableRows *rows)
{
	Relation table;
	int row = 0;

	while (row < rows->batch.nrows && !is_out_of_range(rows, row))
		row++;
	if (row == rows->batch.nrows || !target_inserts(target))
		return;

	table = table_open(target->base->oid, NoLock);
	for (int column = 0; column < RelationGetNumberOfAttributes(table); column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), column);
		Oid type = attribute->attisdropped ? InvalidOid : getBaseType(attribute->atttypid);
		Oid sequence = type == INT2OID || type == INT4OID ? sequence_of(table, column) : InvalidOid;

		if (OidIsValid(sequence) && default_was_needed(target, rows, column) && has_outgrown(sequence, type))
			ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
					errmsg("sequence \"%s\" has run out of values that fit column \"%s\" of relation \"%s\"",
						   get_rel_name(sequence), NameStr(attribute->attname), RelationGetRelationName(table)),
					errhint("Change the column's type to bigint."));
	}
	table_close(table, NoLock);
}
