/*
 * row_sql.c
 *	  The text of the statements that carry out a target's mode.
 *
 * In all of them "t" is the table and "r" the incoming rows.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "core/columns.h"
#include "table/match_key.h"
#include "table/row_sql.h"

#define ROW_NUMBER "r.\"" ROW_NUMBER_NAME "\""

static const char *
quoted_column(const Target *target, int column)
{
	return quote_identifier(column_name(target->columns, column));
}

/* "a, b" or, with a source, "a = source.a, b = source.b". */
static char *
column_list(const Target *target, const Bitmapset *columns, const char *source)
{
	StringInfoData list;
	int column = -1;

	initStringInfo(&list);
	while ((column = bms_next_member(columns, column)) >= 0)
	{
		appendStringInfo(&list, "%s%s", list.len > 0 ? ", " : "", quoted_column(target, column));
		if (source != NULL)
			appendStringInfo(&list, " = %s.%s", source, quoted_column(target, column));
	}
	return list.data;
}

/* The incoming values, in place of which a row that lacks one gives the default or, to an update, the old value. */
static char *
incoming_list(const Target *target, RowAction action, const Bitmapset *columns, const Bitmapset *lacking)
{
	StringInfoData list;
	int column = -1;

	initStringInfo(&list);
	while ((column = bms_next_member(columns, column)) >= 0)
	{
		const char *name = quoted_column(target, column);

		if (list.len > 0)
			appendStringInfoString(&list, ", ");
		if (action == ROW_UPDATE)
			appendStringInfo(&list, "%s = ", name);
		if (bms_is_member(column, lacking))
			appendStringInfo(&list, "CASE WHEN r.\"" ROW_LACKS_NAME "\"[%d] THEN %s ELSE r.%s END", column + 1,
							 action == ROW_UPDATE ? psprintf("t.%s", name) : psprintf("$%d", column + 1), name);
		else
			appendStringInfo(&list, "r.%s", name);
	}
	return list.data;
}

/*
 * Setting the key would take a lock that blocks foreign key checks, so that is
 * done only when there is nothing else.  An identity never changes.
 */
static Bitmapset *
columns_to_set(const Target *target, const Bitmapset *columns)
{
	Bitmapset *settable = NULL;
	int column = -1;

	while ((column = bms_next_member(columns, column)) >= 0)
	{
		if (!target_is_fixed_identity(target, column))
			settable = bms_add_member(settable, column);
	}
	return bms_is_subset(settable, target->key->columns) ? settable : bms_difference(settable, target->key->columns);
}

static void
append_part_matches(StringInfo sql, const Target *target, const KeyPart *part)
{
	const char *name = quoted_column(target, part->column);
	Form_pg_attribute attribute = target_attribute(target, part->column);
	char *stored = psprintf("t.%s", name);

	match_key_append_equality(sql, target, part, stored, psprintf("r.%s", name));

	/* A join stays here, but an array is sent to the remote server and spares a full scan. */
	if ((target->base->relkind == RELKIND_FOREIGN_TABLE || target->base->remote_tables != NIL) &&
		OidIsValid(get_array_type(attribute->atttypid)) && !type_is_array_domain(attribute->atttypid))
		appendStringInfo(sql, " AND %s = ANY (ARRAY(SELECT %s FROM " ROWS_NAME "))", stored, name);
}

static char *
keys_match(const Target *target)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < target->key->nparts; i++)
	{
		if (i > 0)
			appendStringInfoString(&sql, " AND ");
		append_part_matches(&sql, target, &target->key->parts[i]);
	}
	return sql.data;
}

static const char *
conflict_clause(const Target *target, const Bitmapset *columns, const Bitmapset *lacking)
{
	const char *key;
	const Bitmapset *set;

	if (target->key == NULL)
		return target->mode == WRITE_SKIP ? " ON CONFLICT DO NOTHING" : "";
	if (!target->key->arbitrates)
		return "";

	/*
	 * DO UPDATE could not tell a default from an incoming value.  These rows have
	 * just been found to be new, so a conflict is rare.  It fails the statement,
	 * and the writer tries fewer rows, down to some that all lack the same.
	 */
	if (target->mode == WRITE_UPSERT && !bms_is_empty(lacking))
		return "";

	key = column_list(target, target->key->columns, NULL);
	set = target->mode == WRITE_UPSERT ? columns_to_set(target, columns) : NULL;
	if (bms_is_empty(set))
		return psprintf(" ON CONFLICT (%s) DO NOTHING", key);
	return psprintf(" ON CONFLICT (%s) DO UPDATE SET %s", key, column_list(target, set, "excluded"));
}

/* Like COPY, it writes the values that it is given for an identity column. */
static char *
insert_sql(const Target *target, const Bitmapset *columns, const Bitmapset *lacking)
{
	const char *names = column_list(target, columns, NULL);

	return psprintf("INSERT INTO %s AS t %s SELECT %s FROM " ROWS_NAME " r%s", target_sql_name(target),
					bms_is_empty(columns) ? "" : psprintf("(%s) OVERRIDING SYSTEM VALUE", names),
					incoming_list(target, ROW_INSERT, columns, lacking), conflict_clause(target, columns, lacking));
}

/* Under row security, a row that the role may see but not change is not found. */
static char *
find_sql(const Target *target)
{
	bool lock = target->base->row_security && target->mode != WRITE_SKIP;

	return psprintf("SELECT " ROW_NUMBER " FROM " ROWS_NAME " r, %s t WHERE %s%s", target_sql_name(target),
					keys_match(target), lock ? " FOR NO KEY UPDATE OF t" : "");
}

static const char *
returning(const Target *target)
{
	return target->base->has_rules ? "" : " RETURNING " ROW_NUMBER;
}

char *
row_sql(const Target *target, RowAction action, const Bitmapset *columns, const Bitmapset *lacking)
{
	const Bitmapset *set;

	switch (action)
	{
		case ROW_INSERT:
			return insert_sql(target, columns, lacking);
		case ROW_UPDATE:
			set = columns_to_set(target, columns);
			if (bms_is_empty(set))
				return find_sql(target);
			return psprintf("UPDATE %s t SET %s FROM " ROWS_NAME " r WHERE %s%s", target_sql_name(target),
							incoming_list(target, ROW_UPDATE, set, lacking), keys_match(target), returning(target));
		case ROW_DELETE:
			return psprintf("DELETE FROM %s t USING " ROWS_NAME " r WHERE %s%s", target_sql_name(target),
							keys_match(target), returning(target));
		case ROW_FIND:
			return find_sql(target);
	}
	pg_unreachable();
}
