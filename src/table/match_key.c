/*
 * match_key.c
 *	  The columns by which a record finds its row.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "optimizer/optimizer.h"
#include "parser/parse_oper.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "core/columns.h"
#include "core/guard.h"
#include "core/text.h"
#include "table/match_key.h"

typedef struct KeySort
{
	MatchKey *key;
	const SluiceBatch *batch;
} KeySort;

/* ---------------------------------------------------------------- finding */

static void
add_part(MatchKey *key, int column, Oid less, Oid equals, Oid collation)
{
	KeyPart *part = &key->parts[key->nparts++];

	*part = (KeyPart){column, equals, {.ssup_cxt = CurrentMemoryContext, .ssup_collation = collation}};
	PrepareSortSupportFromOrderingOp(less, &part->order);
}

static Bitmapset *
columns_of_names(const Target *target, List *names)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, names)
	{
		const char *name = lfirst(cell);
		int column = target_find_column(target, name);

		if (column < 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of relation \"%s\" does not exist", name,
						   RelationGetRelationName(target->relation)),
					strchr(name, ',') != NULL ? errhint("Give a key of several columns as an array.")
											  : errhint_nearest(name, columns_names(columns_copy(target->columns))));
		columns = bms_add_member(columns, column);
	}
	return columns;
}

/* Return the target's column for one column of an index on its base table, or -1. */
static int
column_of_index(const Target *target, Relation index, int position)
{
	int attnum = index->rd_index->indkey.values[position];

	for (int column = 0; attnum > 0 && column < target->columns->natts; column++)
	{
		if (target->base->column_of[column] == attnum - 1)
			return column;
	}
	return -1;
}

/* Return the target's columns that the index makes unique among all rows, or NULL if it does not. */
static Bitmapset *
unique_columns(const Target *target, Relation index)
{
	Bitmapset *columns = NULL;

	if (!index->rd_index->indisunique || !index->rd_index->indisvalid || index->rd_rel->relam != BTREE_AM_OID ||
		RelationGetIndexPredicate(index) != NIL)
		return NULL;
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		int column = column_of_index(target, index, i);

		if (column < 0)
			return NULL;
		columns = bms_add_member(columns, column);
	}
	return columns;
}

static void
take_parts_from_index(MatchKey *key, const Target *target, Relation index)
{
	key->parts = palloc(IndexRelationGetNumberOfKeyAttributes(index) * sizeof(KeyPart));
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		Oid family = index->rd_opfamily[i];
		Oid type = index->rd_opcintype[i];

		add_part(key, column_of_index(target, index, i), get_opfamily_member(family, type, type, BTLessStrategyNumber),
				 get_opfamily_member(family, type, type, BTEqualStrategyNumber), index->rd_indcollation[i]);
	}
	key->indexed = true;
	key->nulls_match = index->rd_index->indnullsnotdistinct;
}

static void
take_parts_from_types(MatchKey *key, const Target *target)
{
	int column = -1;

	key->parts = palloc(bms_num_members(key->columns) * sizeof(KeyPart));
	while ((column = bms_next_member(key->columns, column)) >= 0)
	{
		Form_pg_attribute attribute = target_attribute(target, column);
		Oid less;
		Oid equals;

		get_sort_group_operators(attribute->atttypid, true, true, false, &less, &equals, NULL, NULL);
		add_part(key, column, less, equals, attribute->attcollation);
	}
}

/* Find the index of the key's columns or, if it has none yet, the primary key. */
static void
find_index(MatchKey *key, const Target *target)
{
	Relation base = table_open(target->base->oid, NoLock);
	bool deferrable = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(base))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		Bitmapset *columns = unique_columns(target, index);

		if (key->columns == NULL && index->rd_index->indisprimary)
			key->columns = columns;
		if (columns != NULL && bms_equal(columns, key->columns))
		{
			if (!key->indexed)
				take_parts_from_index(key, target, index);
			deferrable |= !index->rd_index->indimmediate;
		}
		index_close(index, NoLock);
	}
	key->arbitrates = key->indexed && !deferrable && base->rd_rules == NULL;
	table_close(base, NoLock);
}

/*
 * Make the key of these columns or, with none, the primary key.  Returns NULL if there is neither
 * and the mode can do without.  Raises an error if the key does not suit the mode.
 */
MatchKey *
match_key_create(const Target *target, List *names)
{
	const char *table = RelationGetRelationName(target->relation);
	char relkind = target->base->relkind;
	MatchKey *key = palloc0(sizeof(MatchKey));

	key->columns = columns_of_names(target, names);
	find_index(key, target);

	if (key->columns == NULL && target->mode == WRITE_SKIP && relkind != RELKIND_VIEW)
		return NULL;
	if (key->columns == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("relation \"%s\" has no primary key", table),
				errhint("Name the columns that identify a row in the option \"key\"."));
	if (key->indexed)
		return key;

	/* Nothing else would keep two loads from inserting the same key. */
	if (target_inserts(target) && relkind != RELKIND_VIEW && relkind != RELKIND_FOREIGN_TABLE &&
		target->base->remote_tables == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				errmsg("relation \"%s\" has no unique constraint or index that matches the key", table),
				errhint("Create one on just these columns, without a WHERE clause."));
	take_parts_from_types(key, target);
	return key;
}

/* Make the key of a unique index, or return NULL unless that is on plain columns and covers all rows. */
MatchKey *
match_key_of_index(const Target *target, Relation index)
{
	MatchKey *key = palloc0(sizeof(MatchKey));

	key->columns = unique_columns(target, index);
	if (key->columns == NULL)
		return NULL;
	take_parts_from_index(key, target, index);
	return key;
}

/* Make a key that matches where both of these do, though never on a NULL. */
MatchKey *
match_key_concat(const MatchKey *a, const MatchKey *b)
{
	MatchKey *key = palloc(sizeof(MatchKey));

	*key = (MatchKey){.nparts = a->nparts + b->nparts,
					  .columns = bms_union(a->columns, b->columns),
					  .indexed = a->indexed || b->indexed};
	key->parts = palloc(key->nparts * sizeof(KeyPart));
	memcpy(key->parts, a->parts, a->nparts * sizeof(KeyPart));
	memcpy(key->parts + a->nparts, b->parts, b->nparts * sizeof(KeyPart));
	return key;
}

/* Would the table give the same record the same value again? */
static bool
is_derived(const Target *target, int column)
{
	Node *value = build_column_default(target->relation, column + 1);

	return value != NULL && !contain_volatile_functions(value);
}

/* Must a record bring this column of the key?  Only ON CONFLICT can match on a value that the table derives. */
bool
match_key_needs(const Target *target, int column)
{
	bool only_conflicts = target->key->arbitrates && target_inserts(target) && !target->some_delete;

	return !only_conflicts || !is_derived(target, column);
}

/* Raise an error unless the given columns are enough to find a row. */
void
match_key_require(const Target *target, const Bitmapset *given)
{
	const Bitmapset *missing = bms_difference(target->key->columns, given);
	int column = -1;

	while ((column = bms_next_member(missing, column)) >= 0)
	{
		if (match_key_needs(target, column))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("key column \"%s\" is not among the incoming columns", column_name(target->columns, column)),
					errhint("Supply it, or name other columns in the option \"key\"."));
	}
}

/* -------------------------------------------------------------- comparing */

/* Write the condition that a part's column, "stored", equals another SQL expression of its type. */
void
match_key_append_equality(StringInfo sql, const Target *target, const KeyPart *part, const char *stored,
						  const char *incoming)
{
	Form_pg_attribute attribute = target_attribute(target, part->column);

	if (part->order.ssup_collation != attribute->attcollation)
		incoming = psprintf("(%s COLLATE %s)", incoming, generate_collation_name(part->order.ssup_collation));

	appendStringInfoChar(sql, '(');
	generate_operator_clause(sql, stored, attribute->atttypid, part->equals, incoming, attribute->atttypid);
	if (target->key->nulls_match)
		appendStringInfo(sql, " OR %s IS NULL AND %s IS NULL", stored, incoming);
	appendStringInfoChar(sql, ')');
}

static int
compare_keys(const KeySort *sort, int a, int b)
{
	for (int i = 0; i < sort->key->nparts; i++)
	{
		KeyPart *part = &sort->key->parts[i];
		int column = part->column;
		int order = ApplySortComparator(
			sluice_row_values(sort->batch, a)[column], sluice_row_nulls(sort->batch, a)[column],
			sluice_row_values(sort->batch, b)[column], sluice_row_nulls(sort->batch, b)[column], &part->order);

		if (order != 0)
			return order;
	}
	return 0;
}

static int
compare_rows(const void *left, const void *right, void *sort)
{
	int a = *(const int *) left;
	int b = *(const int *) right;
	int order = compare_keys(sort, a, b);

	return order != 0 ? order : a - b;
}

static bool
can_match(const MatchKey *key, const bool *nulls)
{
	for (int i = 0; !key->nulls_match && i < key->nparts; i++)
	{
		if (nulls[key->parts[i].column])
			return false;
	}
	return true;
}

/* Return, for each row, the last one before it with the same key, or NO_ROW.  Rows with errors match none. */
int *
match_key_find_repeats(MatchKey *key, const TableRows *rows)
{
	KeySort sort = {key, &rows->batch};
	int *previous = palloc(rows->batch.nrows * sizeof(int));
	int *order = palloc(rows->batch.nrows * sizeof(int));
	int count = 0;

	for (int row = 0; row < rows->batch.nrows; row++)
	{
		previous[row] = NO_ROW;
		if (rows->errors[row] == NULL && can_match(key, sluice_row_nulls(&rows->batch, row)))
			order[count++] = row;
	}
	qsort_arg(order, count, sizeof(int), compare_rows, &sort);
	for (int i = 1; i < count; i++)
	{
		if (compare_keys(&sort, order[i - 1], order[i]) == 0)
			previous[order[i]] = order[i - 1];
	}
	pfree(order);
	return previous;
}

static const char *
value_text(const Target *target, const SluiceBatch *batch, int row, int column)
{
	const char *text;

	if (sluice_row_nulls(batch, row)[column])
		return "null";
	text = text_from_value(target_attribute(target, column)->atttypid, sluice_row_values(batch, row)[column]);
	return text_excerpt(text, strlen(text));
}

/* Make the error for a row whose key is not in the table. */
SluiceError *
match_key_missing(const Target *target, const SluiceBatch *batch, int row)
{
	SluiceError *error = error_make(ERRCODE_NO_DATA_FOUND, "key does not exist in relation \"%s\"",
									RelationGetRelationName(target->relation));
	StringInfoData names;
	StringInfoData values;

	initStringInfo(&names);
	initStringInfo(&values);
	for (int i = 0; i < target->key->nparts; i++)
	{
		int column = target->key->parts[i].column;

		appendStringInfo(&names, "%s%s", i > 0 ? ", " : "", column_name(target->columns, column));
		appendStringInfo(&values, "%s%s", i > 0 ? ", " : "", value_text(target, batch, row, column));
	}
	error->detail = psprintf("Key (%s)=(%s) matches no row.", names.data, values.data);
	pfree(names.data);
	pfree(values.data);
	return error;
}
