/*
 * foreign_keys.h
 *	  Check a table's foreign keys before its rows are written.
 */
#ifndef SLUICE_FOREIGN_KEYS_H
#define SLUICE_FOREIGN_KEYS_H

#include "executor/spi.h"

#include "sluice/operator.h"
#include "table/target.h"
#include "table/target_rows.h"

/* MERGED parent.h: Find and lock the row that a foreign key refers to. */

typedef struct ParentCheck
{
	int ncolumns;
	AttrNumber columns[INDEX_MAX_KEYS]; /* the referencing ones, from 1 */
	bool match_full;

	/* Private. */
	const Target *target;
	Trigger *trigger;
	Oid parent_owner;
	bool parent_is_partitioned;
	SPIPlanPtr plan; /* NULL if only the trigger can tell */
	MemoryContextCallback on_release;
} ParentCheck;

/* From a foreign key's insert trigger.  Both last as long as the current memory context. */
extern ParentCheck *parent_check_create(const Target *target, Trigger *trigger);

/* The error that the trigger would raise for a row, or NULL with its parent locked. */
extern SluiceError *parent_check_row(const ParentCheck *check, TupleTableSlot *row);

typedef struct ForeignKeys ForeignKeys;

/* Can foreign_keys_validate() judge a row as the table's foreign keys would? */
extern bool foreign_keys_can_validate(Relation relation);

/* Can it do the work of each trigger that INSERT fires? */
extern bool foreign_keys_replace_triggers(Relation relation);

/* NULL if the table has none. */
extern ForeignKeys *foreign_keys_create(const Target *target);

/* Refuse the complete rows that lack a parent, and lock the parents of the rest.  Returns which it refused. */
extern bool *foreign_keys_validate(ForeignKeys *keys, TableRows *rows);

/* Call this once the rows are stored: any later write might change a parent. */
extern void foreign_keys_note_stored(ForeignKeys *keys);

#endif /* SLUICE_FOREIGN_KEYS_H */
