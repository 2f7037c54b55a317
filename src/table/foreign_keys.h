/*
 * foreign_keys.h
 *	  Check a table's foreign keys before its rows are written.
 */
#ifndef SLUICE_TABLE_FOREIGN_KEYS_H
#define SLUICE_TABLE_FOREIGN_KEYS_H

#include "table/rows.h"
#include "table/target.h"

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

#endif /* SLUICE_TABLE_FOREIGN_KEYS_H */
