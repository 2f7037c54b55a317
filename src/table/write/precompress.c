/*
 * precompress.c
 *	  Compress long values before they reach their table, just as TOAST would.
 *
 * TOAST compresses a row's EXTENDED values, longest first, until the row fits.
 * So it is sure to compress a value that is too long by itself, and only such
 * values are compressed here.  If they are then short enough, TOAST goes on
 * from where it would have been anyway.
 *
 * One that is still too long, TOAST would have moved out of line at once.  Given
 * it compressed, it first compresses the row's other values, which it might
 * have spared.  Such a row is left alone unless none of those can be compressed.
 *
 * No constraint or policy may be shown a compressed value, since pg_column_size()
 * would make less of it, and a limit on a value's size would let it pass.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/relation.h"
#include "access/toast_compression.h"
#include "access/toast_internals.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "compat.h"
#include "core/batch.h"
#include "core/columns.h"
#include "table/write/precompress.h"

struct Precompression
{
	Size too_long;	   /* a longer value is too long for any row */
	Size short_enough; /* one of at most this size is too long for none */
	bool sees_all;	   /* the records have every value that TOAST could compress */

	/* For each column of the records, its method of compression, or InvalidCompressionMethod. */
	char methods[FLEXIBLE_ARRAY_MEMBER];
};

Size
precompression_size(int ncolumns)
{
	return offsetof(Precompression, methods) + ncolumns;
}

/* A trigger may change a value, or copy it to a table with another method.  Those of foreign keys do neither. */
static bool
has_insert_triggers(Relation table)
{
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (TRIGGER_FOR_INSERT(trigger->tgtype) && !trigger->tgisinternal)
			return true;
	}
	return false;
}

/* Does the table store the values as they come, and does TOAST leave alone all rows that are within its target? */
static bool
is_predictable(Relation table)
{
	const TupleConstr *constraints = RelationGetDescr(table)->constr;

	return table->rd_rel->relkind == RELKIND_RELATION && table->rd_rel->relam == HEAP_TABLE_AM_OID &&
		   OidIsValid(table->rd_rel->reltoastrelid) && table->rd_rules == NULL && !has_insert_triggers(table) &&
		   !table->rd_rel->relrowsecurity && (constraints == NULL || !constraints->has_generated_stored) &&
		   (Size) RelationGetToastTupleTarget(table, TOAST_TUPLE_TARGET) >= TOAST_TUPLE_THRESHOLD;
}

/* Return the attributes that the table's CHECK constraints read, as pull_varattnos() numbers them. */
static Bitmapset *
checked_attributes(TupleDesc stored)
{
	Bitmapset *checked = NULL;

	for (int i = 0; stored->constr != NULL && i < stored->constr->num_check; i++)
		pull_varattnos(stringToNode(stored->constr->check[i].ccbin), 1, &checked);
	return checked;
}

/* Does a constraint read the attribute: by its name, as part of the whole row, or through its domain? */
static bool
is_checked(Form_pg_attribute attribute, const Bitmapset *checked)
{
	return bms_is_member(attribute->attnum - FirstLowInvalidHeapAttributeNumber, checked) ||
		   bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, checked) ||
		   DomainHasConstraints(attribute->atttypid);
}

/* Plan for records that are appended to a table.  Returns NULL if nothing can be done. */
Precompression *
precompression_plan(Oid table, TupleDesc columns)
{
	Relation relation = relation_open(table, AccessShareLock);
	TupleDesc stored = RelationGetDescr(relation);
	Precompression *plan = palloc0(precompression_size(columns->natts));
	Bitmapset *checked = checked_attributes(stored);
	bool any = false;

	if (is_predictable(relation))
	{
		plan->too_long = RelationGetToastTupleTarget(relation, TOAST_TUPLE_TARGET);
		plan->short_enough = plan->too_long - MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(stored->natts));
		plan->sees_all = true;
	}
	for (int i = 0; plan->too_long > 0 && i < stored->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(stored, i);
		int column;

		if (attribute->attisdropped || attribute->attstorage != TYPSTORAGE_EXTENDED)
			continue;
		column = columns_find(columns, NameStr(attribute->attname));
		if (column < 0 || TupleDescAttr(columns, column)->atttypid != attribute->atttypid ||
			TupleDescAttr(columns, column)->atttypmod != attribute->atttypmod || is_checked(attribute, checked))
		{
			plan->sees_all = false;
			continue;
		}
		plan->methods[column] =
			(char) (CompressionMethodIsValid(attribute->attcompression) ? attribute->attcompression
																		: default_toast_compression);
		any = true;
	}
	relation_close(relation, NoLock);
	return any ? plan : NULL;
}

static bool
is_too_long(const Precompression *plan, const Datum *values, const bool *nulls, int column)
{
	return CompressionMethodIsValid(plan->methods[column]) && !nulls[column] &&
		   VARSIZE_ANY(DatumGetPointer(values[column])) > plan->too_long;
}

/* Is it certain that TOAST can compress none of the row's values but those that are too long? */
static bool
rest_is_incompressible(const Precompression *plan, const Datum *values, const bool *nulls, int ncolumns)
{
	for (int column = 0; plan->sees_all && column < ncolumns; column++)
	{
		if (!CompressionMethodIsValid(plan->methods[column]) || is_too_long(plan, values, nulls, column))
			continue;

		/* An absent value becomes the column's default. */
		if (nulls[column] ? null_kind(values[column], true) == NULL_ABSENT
						  : DatumGetPointer(toast_compress_datum(values[column], plan->methods[column])) != NULL)
			return false;
	}
	return plan->sees_all;
}

/* "results" is room for a row. */
static void
precompress_row(const Precompression *plan, Datum *values, const bool *nulls, int ncolumns, Datum *results)
{
	bool any_stays_long = false;

	for (int column = 0; column < ncolumns; column++)
	{
		Datum compressed;

		results[column] = values[column];
		if (!is_too_long(plan, values, nulls, column))
			continue;
		CHECK_FOR_INTERRUPTS();
		compressed = toast_compress_datum(values[column], plan->methods[column]);
		if (DatumGetPointer(compressed) == NULL)
			continue;
		results[column] = compressed;
		any_stays_long |= VARSIZE(DatumGetPointer(compressed)) > plan->short_enough;
	}
	if (!any_stays_long || rest_is_incompressible(plan, values, nulls, ncolumns))
		memcpy(values, results, ncolumns * sizeof(Datum));
}

/* Replace long values, except in the skipped rows, by copies in the current memory context.  None may be toasted. */
void
precompress_rows(const Precompression *plan, SluiceBatch *rows, const bool *skipped)
{
	Datum *results = palloc(rows->ncolumns * sizeof(Datum));
	bool has_long[SLUICE_BATCH_ROWS] = {0};

	/* Most files have no long value, and going down the few columns that could is the cheapest way to see that. */
	for (int column = 0; column < rows->ncolumns; column++)
	{
		for (int row = 0; CompressionMethodIsValid(plan->methods[column]) && row < rows->nrows; row++)
			has_long[row] |= is_too_long(plan, sluice_row_values(rows, row), sluice_row_nulls(rows, row), column);
	}
	for (int row = 0; row < rows->nrows; row++)
	{
		if (has_long[row] && !skipped[row])
			precompress_row(plan, sluice_row_values(rows, row), sluice_row_nulls(rows, row), rows->ncolumns, results);
	}
}
