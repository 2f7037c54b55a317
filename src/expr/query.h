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

extern TupleDesc query_columns(const char *sql);
extern Query *query_analyze(const char *sql);
extern char *query_as_subquery(const char *sql);
extern QueryReader *query_open(SluiceNode *node, const char *sql, const char *source_name);
extern TupleDesc query_columns_over(InputTables *tables, const char *sql);
extern QueryReader *query_open_over(InputTables *tables, SluiceNode *node, const char *sql, const char *source_name);
extern QueryReader *query_open_with(SluiceNode *node, const char *sql, ParamListInfo params, TupleDesc columns,
									const char *source_name);
extern void query_close(QueryReader *reader, SluiceOutcome outcome);
extern const SluiceBatch *query_fetch(QueryReader *reader, bool *more);
extern SluiceProgress query_emit_batch(QueryReader *reader);
extern SluiceProgress query_produce(SluiceNode *node);
extern void query_end(SluiceNode *node, SluiceOutcome outcome);
extern List *foreign_tables_under(Oid table);
extern List *foreign_tables_in(Query *query);
extern bool foreign_table_has_handler(Oid table, const char *handler);

#endif /* SLUICE_QUERY_H */
