/*
 * foreign_tables.c
 *	  Find the foreign tables that a query reads.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "foreign/foreign.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "expr/foreign_tables.h"

List *
foreign_tables_under(Oid table)
{
	List *foreign = NIL;
	ListCell *cell;

	foreach(cell, find_all_inheritors(table, NoLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			foreign = lappend_oid(foreign, lfirst_oid(cell));
	return foreign;
}

List *
foreign_tables_in(Query *query)
{
	List *foreign = NIL;
	List *tables;
	List *other_dependencies;
	bool has_row_security;
	ListCell *cell;

	extract_query_dependencies((Node *) query, &tables, &other_dependencies, &has_row_security);
	foreach(cell, tables)
		foreign = list_concat(foreign, foreign_tables_under(lfirst_oid(cell)));
	return foreign;
}

bool
foreign_table_has_handler(Oid table, const char *handler)
{
	Oid function = GetForeignDataWrapper(GetForeignServer(GetForeignTable(table)->serverid)->fdwid)->fdwhandler;

	return OidIsValid(function) && strcmp(get_func_name(function), handler) == 0;
}
