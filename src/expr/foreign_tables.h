/*
 * foreign_tables.h
 *	  Find the foreign tables that a query reads.
 */
#ifndef SLUICE_EXPR_FOREIGN_TABLES_H
#define SLUICE_EXPR_FOREIGN_TABLES_H

#include "nodes/parsenodes.h"

/* The OIDs of the table, or of the tables of a rewritten query, that are foreign; partitions and children count. */
extern List *foreign_tables_under(Oid table);
extern List *foreign_tables_in(Query *query);

/* Is this the name of the handler function of the table's wrapper?  A wrapper itself may have any name. */
extern bool foreign_table_has_handler(Oid table, const char *handler);

#endif /* SLUICE_EXPR_FOREIGN_TABLES_H */
