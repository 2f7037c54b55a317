/*
 * input_tables.h
 *	  A node's whole inputs, as tables that a query can name.
 */
#ifndef SLUICE_INPUT_TABLES_H
#define SLUICE_INPUT_TABLES_H

#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

#include "sluice/operator.h"

/* The name of a column that holds NullKinds. */
#define NULL_KINDS_NAME "sluice null kinds"

typedef struct InputTables InputTables;

extern InputTables *input_tables_create(SluiceNode *node);
extern Query *input_tables_analyze(InputTables *tables, RawStmt *statement, const char *sql);
extern int input_tables_memory_users(const InputTables *tables);
extern void input_tables_begin(InputTables *tables, Size budget);
extern void input_tables_end(InputTables *tables);
extern void input_tables_add(InputTables *tables, int input, const SluiceBatch *batch);
extern bool input_tables_lack(const InputTables *tables, const RangeTblEntry *entry, AttrNumber column);
extern Expr *input_tables_null_kind(const InputTables *tables, const RangeTblEntry *entry, const Var *column);
extern QueryEnvironment *input_tables_environment(const InputTables *tables);

/* query_nulls.c */
extern int *query_trace_nulls(const InputTables *tables, Query *query);

#endif /* SLUICE_INPUT_TABLES_H */
