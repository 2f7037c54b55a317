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

/* Every input's columns must be known. */
extern InputTables *input_tables_create(SluiceNode *node);

/* Analyze and rewrite a statement that may name the tables, and note what it needs. */
extern Query *input_tables_analyze(InputTables *tables, RawStmt *statement, const char *sql);

/* At most how many steps of that statement's plan will each take work_mem. */
extern int input_tables_memory_users(const InputTables *tables);

/* Together the tables keep to the budget.  Their files belong to the current resource owner. */
extern void input_tables_begin(InputTables *tables, Size budget);
extern void input_tables_end(InputTables *tables);

/* Keep a batch's records, or drop them if the statement does not read that input. */
extern void input_tables_add(InputTables *tables, int input, const SluiceBatch *batch);

/* Has a record lacked a value in that column of an entry's table?  A NULL entry, or column 0, stands for any. */
extern bool input_tables_lack(const InputTables *tables, const RangeTblEntry *entry, AttrNumber column);

/* An expression for the NullKind of a Var of that entry; it is NULL in a record that lacks nothing. */
extern Expr *input_tables_null_kind(const InputTables *tables, const RangeTblEntry *entry, const Var *column);

/* The tables, for the executor. */
extern QueryEnvironment *input_tables_environment(const InputTables *tables);

#endif /* SLUICE_INPUT_TABLES_H */
