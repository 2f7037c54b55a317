/*
 * analyze.h
 *	  Give SQL fragments their meaning over a node's inputs.
 *
 * The results are PostgreSQL's expression trees, with collations assigned and
 * not yet planned.  A column is a Var whose varno is its input's number plus
 * one, so pull_varnos(NULL, expr) tells which inputs an expression reads.
 * Nothing here runs a user's function or subquery: it is safe while checking a graph.
 */
#ifndef SLUICE_ANALYZE_H
#define SLUICE_ANALYZE_H

#include "nodes/nodes.h"
#include "nodes/pg_list.h"

#include "expr/namespace.h"

/* MERGED fragment.h: Parse the pieces of SQL that options hold.
 *
 * Each function raises an error unless the text is exactly what it asks for,
 * and returns the raw parse tree.  None of them reads the catalogs.  A fragment
 * may end in a comment, so put a line end after one that goes into a statement. */

extern Node *fragment_parse_expression(const char *sql);

/* A list of ResTarget. */
extern List *fragment_parse_select(const char *sql);

/* A list of SortBy. */
extern List *fragment_parse_order_by(const char *sql);

/*
 * Make errors' positions point into some SQL text, not into the client's
 * statement, until error_context_stack is set back to context->previous.
 */
extern void fragment_push_context(ErrorContextCallback *context, const char *sql);

/* MERGED param_calls.h: Find the parameters that SQL names, before any record is read. */

/* Raises an error if an analyzed tree gives sluice.param() a literal that names no parameter. */
extern void param_calls_check(Node *tree);

/* The values of the parameters that it names: quoted, each after a space.  One name, or NULL, is left out. */
extern char *param_calls_values(Node *tree, const char *except);

/* Call sluice.param(), which knows a graph's parameters also while that is only checked, and refuses other names. */
extern char *param_call(Oid function, Datum name);

/* One boolean expression. */
extern Expr *analyze_condition(const Namespace *names, const char *sql);

/* The same, but an integer will do too: 0 means false. */
extern Expr *analyze_flag(const Namespace *names, const char *sql);

/* A select list, as a list of TargetEntry with distinct names.  NULL means "*". */
extern List *analyze_select(const Namespace *names, const char *sql);

/* The columns that such a list yields. */
extern TupleDesc select_columns(List *targets);

#endif /* SLUICE_ANALYZE_H */
