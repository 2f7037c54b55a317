/*
 * registry.h
 *	  Find operators by name, among the built-in and the registered ones.
 */
#ifndef SLUICE_REGISTRY_H
#define SLUICE_REGISTRY_H

#include "catalog/registrations.h"
#include "sluice/operator.h"

/* MERGED builtins.h: The operators that come with sluice. */

extern const SluiceOperator call_operator;
extern const SluiceOperator check_operator;
extern const SluiceOperator dedupe_operator;
extern const SluiceOperator filter_operator;
extern const SluiceOperator fuse_operator;
extern const SluiceOperator map_operator;
extern const SluiceOperator read_file_operator;
extern const SluiceOperator join_operator;
extern const SluiceOperator read_query_operator;
extern const SluiceOperator read_remote_operator;
extern const SluiceOperator read_table_operator;
extern const SluiceOperator union_operator;
extern const SluiceOperator sql_operator;
extern const SluiceOperator write_file_operator;
extern const SluiceOperator write_table_operator;

extern const SluiceOperator each_file_operator;
extern const SluiceOperator each_row_operator;
extern const SluiceOperator each_table_operator;
extern const SluiceOperator wait_for_file_operator;
extern const SluiceOperator wait_for_query_operator;

/* As SluiceOperator pointers. */
extern List *registry_builtins(void);

/* NULL if there is none of that name. */
extern const SluiceOperator *registry_find_builtin(const char *name);

/* Raises an error, with the nearest spelling, if there is none of that name. */
extern const SluiceOperator *registry_find(const char *name);

/* registry_handler.c */

/* InvalidOid if it has been dropped or renamed. */
extern Oid registry_handler(const Registration *registration);

/* A checked copy of a handler's operator, in this version's layout and under the given name. */
extern const SluiceOperator *registry_call_handler(const char *name, Oid handler);
extern const SluiceOperator *registry_load(const Registration *registration);

/* registry_check.c */

/* Raise an error unless the engine can drive it. */
extern void registry_check(const SluiceOperator *op);
extern void registry_report_invalid(const SluiceOperator *op, const char *detail);

#endif /* SLUICE_REGISTRY_H */
