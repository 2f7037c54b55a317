/*
 * query.h
 *	  Check a user's SELECT, and read its rows a batch at a time.
 */
#ifndef SLUICE_QUERY_H
#define SLUICE_QUERY_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"

#include "expr/input_tables.h"

typedef struct QueryReader QueryReader;

/*
 * The columns of a query, which must be one SELECT that does not write.
 * This reads no data and runs no function.
 */
extern TupleDesc query_columns(const char *sql);

/* The same query, analyzed and rewritten; and in parentheses, without its semicolon. */
extern Query *query_analyze(const char *sql);
extern char *query_as_subquery(const char *sql);

/*
 * Start the query that gave the node its output columns, and announce it as a
 * source if it has a name.  It sees what the active snapshot sees now.  The
 * reader belongs to the current memory context and resource owner, so an abort
 * cleans it up.
 */
extern QueryReader *query_open(SluiceNode *node, const char *sql, const char *source_name);

/* The same two, for a query that may also name a node's inputs. */
extern TupleDesc query_columns_over(InputTables *tables, const char *sql);
extern QueryReader *query_open_over(InputTables *tables, SluiceNode *node, const char *sql, const char *source_name);

/* query_open() for a query with parameters, whose columns need not be the node's. */
extern QueryReader *query_open_with(SluiceNode *node, const char *sql, ParamListInfo params, TupleDesc columns,
									const char *source_name);
extern void query_close(QueryReader *reader, SluiceOutcome outcome);

/* The values are in the node's batch context.  After the last batch the reader is closed. */
extern const SluiceBatch *query_fetch(QueryReader *reader, bool *more);
extern SluiceProgress query_emit_batch(QueryReader *reader);

/* An operator's produce() and end(), for a node whose state is a reader. */
extern SluiceProgress query_produce(SluiceNode *node);
extern void query_end(SluiceNode *node, SluiceOutcome outcome);

/* MERGED foreign_tables.h: Find the foreign tables that a query reads. */

/* The OIDs of the table, or of the tables of a rewritten query, that are foreign; partitions and children count. */
extern List *foreign_tables_under(Oid table);
extern List *foreign_tables_in(Query *query);

/* Is this the name of the handler function of the table's wrapper?  A wrapper itself may have any name. */
extern bool foreign_table_has_handler(Oid table, const char *handler);

#endif /* SLUICE_QUERY_H */
