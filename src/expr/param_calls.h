/*
 * param_calls.h
 *	  Find the parameters that SQL names, before any record is read.
 */
#ifndef SLUICE_EXPR_PARAM_CALLS_H
#define SLUICE_EXPR_PARAM_CALLS_H

#include "nodes/nodes.h"

/* Raises an error if an analyzed tree gives sluice.param() a literal that names no parameter. */
extern void param_calls_check(Node *tree);

/* The values of the parameters that it names: quoted, each after a space.  One name, or NULL, is left out. */
extern char *param_calls_values(Node *tree, const char *except);

/* Call sluice.param(), which knows a graph's parameters also while that is only checked, and refuses other names. */
extern char *param_call(Oid function, Datum name);

#endif /* SLUICE_EXPR_PARAM_CALLS_H */
