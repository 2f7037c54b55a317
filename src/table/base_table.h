/*
 * base_table.h
 *	  The relation that a write really reaches, behind updatable views.
 */
#ifndef SLUICE_TABLE_BASE_TABLE_H
#define SLUICE_TABLE_BASE_TABLE_H

#include "utils/rel.h"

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

#endif /* SLUICE_TABLE_BASE_TABLE_H */
