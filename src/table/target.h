/*
 * target.h
 *	  An open table, and which incoming column fills each of its columns.
 *
 * Throughout table/, a "column" is a position in the table's descriptor, from
 * 0 and counting dropped columns; a "field" is a position in an incoming batch.
 */
#ifndef SLUICE_TARGET_H
#define SLUICE_TARGET_H

#include "executor/tuptable.h"
#include "nodes/primnodes.h"
#include "utils/rel.h"

#include "sluice/operator.h"

/* MERGED base_table.h: The relation that a write really reaches, behind updatable views. */

typedef struct BaseTable
{
	Oid oid;
	char relkind;	/* a view only if triggers or rules take its writes */
	int *column_of; /* for each column of the target: its own, or -1 */

	List *remote_tables; /* the OIDs of itself or its partitions, where postgres_fdw serves them */

	bool has_rules;	   /* that act instead of a write */
	bool row_security; /* which applies to the role that writes it */
	bool may_swallow;  /* something may keep a change from a row, without an error */
} BaseTable;

/* It locks each relation behind the first. */
extern BaseTable *base_table_find(Relation relation, LOCKMODE lock);

/* What an INSERT that leaves a column out stores there, through any views; or NULL. */
extern Node *base_table_default(Relation relation, int column);

#define NO_FIELD (-1)

typedef enum WriteMode
{
	WRITE_APPEND,
	WRITE_SKIP,
	WRITE_UPSERT,
	WRITE_UPDATE,
	WRITE_DELETE,
} WriteMode;

typedef struct Target
{
	Relation relation;
	TupleDesc columns; /* a copy without constraints, which needs no pin */
	const BaseTable *base;

	WriteMode mode;
	bool some_delete;	  /* an upsert, of which some rows are deletes */
	struct MatchKey *key; /* NULL if the mode uses none */

	Size memory_limit; /* for what its writer remembers */
	bool routed;	   /* its rows are known to lie within its partition bounds */

	/* Set by target_bind(). */
	TupleDesc fields;
	int *field_of;		 /* for each column, or NO_FIELD */
	Bitmapset *supplied; /* the columns that have a field */
} Target;

/* Fails unless the role has the mode's privilege on some column.  The lock outlasts target_close(). */
extern Target *target_open(const RangeVar *name, WriteMode mode);
extern void target_close(Target *target);

/* The columns to which the role may give a value. */
extern TupleDesc target_writable_columns(const Target *target);

/* For each of the others, a SluiceError that says why not. */
extern List *target_withheld_columns(const Target *target);

/*
 * Match fields to columns by name, and check the role's privilege on each.
 * Those in "optional" need have no column.
 */
extern void target_bind(Target *target, TupleDesc fields, const Bitmapset *optional);

/* The column of a name, or -1. */
extern int target_find_column(const Target *target, const char *name);

/* Do these columns leave none of the base table's to its default? */
extern bool target_is_whole_row(const Target *target, const Bitmapset *columns);

/* Is it an identity that is GENERATED ALWAYS, which no UPDATE can set? */
extern bool target_is_fixed_identity(const Target *target, int column);

/* Qualified and quoted. */
extern const char *target_sql_name(const Target *target);

/* A slot for rows_point_slot(); it holds no resource. */
extern TupleTableSlot *target_make_slot(const Target *target);

static inline bool
target_inserts(const Target *target)
{
	return target->mode != WRITE_UPDATE && target->mode != WRITE_DELETE;
}

/* Copy one of a batch's records into a row of the target's columns, NULL in those without a field. */
static inline void
target_arrange_row(const Target *target, const SluiceBatch *records, int record, SluiceBatch *rows, int row)
{
	const Datum *from_values = sluice_row_values(records, record);
	const bool *from_nulls = sluice_row_nulls(records, record);
	Datum *values = sluice_row_values(rows, row);
	bool *nulls = sluice_row_nulls(rows, row);
	int ncolumns = rows->ncolumns;

	for (int column = 0; column < ncolumns; column++)
	{
		int field = target->field_of[column];

		values[column] = field == NO_FIELD ? (Datum) 0 : from_values[field];
		nulls[column] = field == NO_FIELD || from_nulls[field];
	}
}

/* A column's full description, with its constraints. */
static inline Form_pg_attribute
target_attribute(const Target *target, int column)
{
	return TupleDescAttr(RelationGetDescr(target->relation), column);
}

/* MERGED whole_table.h: What a load does to a table as a whole: create it, or empty it. */

/* "key" lists the columns of its primary key, and may be empty. */
extern void table_create(const RangeVar *name, TupleDesc columns, List *key);

/*
 * Keep other writers out, and for TRUNCATE readers too.  Two loads that each
 * deleted only what their snapshots showed would both keep their rows.
 */
extern void table_lock_to_empty(const RangeVar *name, bool truncate);

/* Fails if the role may not empty the table, or foreign keys point at it. */
extern void table_check_emptying(const Target *target, bool truncate);

/* Remove every row, and close the target.  Returns false if it surely had none. */
extern bool table_empty(Target *target, bool truncate);

#endif /* SLUICE_TARGET_H */
