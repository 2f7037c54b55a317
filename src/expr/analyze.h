/*
 * analyze.h
 *	  Parse the pieces of SQL that options hold, and give them their meaning over a node's inputs.
 *
 * The results are PostgreSQL's expression trees, with collations assigned and not yet planned.  A column is a Var whose
 * varno is its input's number plus one, so pull_varnos(NULL, expr) tells which inputs an expression reads.  Nothing here
 * runs a user's function or subquery, so it is safe while a graph is only checked.
 */
#ifndef SLUICE_ANALYZE_H
#define SLUICE_ANALYZE_H

#include "parser/parse_node.h"

#include "sluice/operator.h"

/* The name and the varattno of each hidden column. */
#define SOURCE_NAME "_source"
#define LINE_NAME "_line"
#define SOURCE_ATTNO (-1)
#define LINE_ATTNO (-2)

typedef struct Namespace Namespace;

/* namespace.c */
extern Namespace *namespace_create(const SluiceInput *inputs, int ninputs, int main_input);
extern Expr *namespace_column(const Namespace *names, int input, int column);
extern Datum namespace_source_value(SluiceNode *node, int32 id);
extern void namespace_share(Namespace *names, const char *name, Expr *value);
extern ParseState *namespace_begin_parse(const Namespace *names, const char *sql);
extern Node *namespace_end_parse(ParseState *pstate, Node *tree);

/* analyze.c */
extern Node *fragment_parse_expression(const char *sql);
extern List *fragment_parse_select(const char *sql);
extern List *fragment_parse_order_by(const char *sql);
extern void fragment_push_context(ErrorContextCallback *context, const char *sql);
extern void param_calls_check(Node *tree);
extern char *param_calls_values(Node *tree, const char *except);
extern char *param_call(Oid function, Datum name);
extern Expr *analyze_condition(const Namespace *names, const char *sql);
extern Expr *analyze_flag(const Namespace *names, const char *sql);
extern List *analyze_select(const Namespace *names, const char *sql);
extern TupleDesc select_columns(List *targets);

#endif /* SLUICE_ANALYZE_H */
