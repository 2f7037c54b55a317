/*
 * registry.h
 *	  Find operators by name, among the built-in and the registered ones.
 */
#ifndef SLUICE_REGISTRY_H
#define SLUICE_REGISTRY_H

#include "catalog/registrations.h"
#include "sluice/operator.h"

/* The built-in operators.  For each name, some file defines the SluiceOperator name_operator. */
/* clang-format off */
#define BUILTIN_OPERATORS(X) \
	X(read_file) \
	X(read_query) \
	X(read_remote) \
	X(read_table) \
	X(call) \
	X(check) \
	X(dedupe) \
	X(filter) \
	X(fuse) \
	X(map) \
	X(union) \
	X(join) \
	X(sql) \
	X(write_file) \
	X(write_table) \
	X(each_file) \
	X(each_row) \
	X(each_table) \
	X(wait_for_file) \
	X(wait_for_query)
/* clang-format on */

#define DECLARE_OPERATOR(name) extern const SluiceOperator name##_operator;
BUILTIN_OPERATORS(DECLARE_OPERATOR)

extern List *registry_builtins(void);
extern const SluiceOperator *registry_find_builtin(const char *name);
extern const SluiceOperator *registry_find(const char *name);
extern void registry_report_invalid(const SluiceOperator *op, const char *detail);
extern Oid registry_handler(const Registration *registration);
extern const SluiceOperator *registry_call_handler(const char *name, Oid handler);
extern const SluiceOperator *registry_load(const Registration *registration);

#endif /* SLUICE_REGISTRY_H */
