/*
 * unique_values.c
 *	  Find the records whose values in a unique index no other row wants or has.
 *
 * The index cannot refuse such a value, and it makes no difference to the other
 * records when a row takes it or gives it up.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"

#include "table/match_key.h"
#include "table/row_query.h"
#include "table/unique_values.h"

struct UniqueValues
{
	const Target *target;
	MatchKey *key;		/* the index's */
	RowQuery *find_any; /* finds the rows whose value is in the table */
	RowQuery *find_own; /* and those whose own key has it */
};

static RowQuery *
create_finder(const Target *target, MatchKey *key)
{
	Target *keyed = palloc(sizeof(Target));

	*keyed = *target;
	keyed->key = key;
	return row_query_create(keyed, ROW_FIND);
}

/* A change to a value that a foreign key points at can be refused, or spread to other rows. */
static bool
is_referenced(Relation table, Relation index)
{
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		if (table->trigdesc->triggers[i].tgconstrindid == RelationGetRelid(index))
			return true;
	}
	return false;
}

static bool
can_look_up(const Target *target, int column)
{
	Oid table = RelationGetRelid(target->relation);

	return bms_is_member(column, target->supplied) && !target_is_fixed_identity(target, column) &&
		   (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
			pg_attribute_aclcheck(table, (AttrNumber) (column + 1), GetUserId(), ACL_SELECT) == ACLCHECK_OK);
}

UniqueValues *
unique_values_create(const Target *target, Relation index)
{
	MatchKey *key = match_key_of_index(target, index);
	UniqueValues *values;

	if (key == NULL || key->nulls_match || !target->key->indexed || !index->rd_index->indimmediate ||
		is_referenced(target->relation, index))
		return NULL;
	for (int i = 0; i < key->nparts; i++)
	{
		if (!can_look_up(target, key->parts[i].column))
			return NULL;
	}
	values = palloc(sizeof(UniqueValues));
	*values = (UniqueValues){target, key, create_finder(target, key),
							 create_finder(target, match_key_concat(key, target->key))};
	return values;
}

/* A lone column that is absent stays as it is, or is NULL unless it has a default. */
bool
unique_values_are_given(const UniqueValues *values, const TableRows *rows)
{
	Form_pg_attribute first = target_attribute(values->target, values->key->parts[0].column);

	return !bms_overlap(values->key->columns, rows->lacking) ||
		   (values->key->nparts == 1 && build_column_default(values->target->relation, first->attnum) == NULL);
}

/* Give each row the number of the first one that it is linked to. */
static int *
first_rows(const int *previous, int nrows)
{
	int *first = palloc(nrows * sizeof(int));

	for (int row = 0; row < nrows; row++)
		first[row] = previous[row] < 0 ? row : first[previous[row]];
	return first;
}

/* Returns which of the rows that are asked about the query finds. */
static bool *
find(RowQuery *query, const TableRows *rows, const bool *asked)
{
	TableRows whole = *rows;
	bool *found = memcpy(palloc(rows->batch.nrows), asked, rows->batch.nrows);

	whole.lacking = NULL;
	row_query_execute(query, NULL, &whole, found);
	for (int row = 0; row < rows->batch.nrows; row++)
		found[row] = asked[row] && !found[row];
	return found;
}

void
unique_values_find_contested(UniqueValues *values, const TableRows *rows, const int *previous, bool *contested)
{
	int nrows = rows->batch.nrows;
	const int *key_of = first_rows(previous, nrows);
	const int *value_of = first_rows(match_key_find_repeats(values->key, rows), nrows);
	bool *is_shared = palloc0(nrows);
	bool *asked = palloc(nrows);
	const bool *is_stored;
	const bool *is_own;

	/* A value's first row stands for it. */
	for (int row = 0; row < nrows; row++)
		is_shared[value_of[row]] |= key_of[row] != key_of[value_of[row]];
	for (int row = 0; row < nrows; row++)
		asked[row] = value_of[row] == row && !is_shared[row] && rows->errors[row] == NULL;
	is_stored = find(values->find_any, rows, asked);
	is_own = find(values->find_own, rows, is_stored);

	for (int row = 0; row < nrows; row++)
		contested[row] |= is_shared[value_of[row]] || (is_stored[value_of[row]] && !is_own[value_of[row]]);
}
