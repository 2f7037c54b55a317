/*
 * namespace.h
 *	  The names that SQL fragments may use: a node's inputs and their columns.
 *
 * "*" is the main input's columns and then those of the others, in port order.
 * Every input also has the hidden columns _source and _line; without an input's
 * name in front, they are the main input's.
 */
#ifndef SLUICE_NAMESPACE_H
#define SLUICE_NAMESPACE_H

#include "parser/parse_node.h"

#include "sluice/operator.h"

/* The name and the varattno of each hidden column. */
#define SOURCE_NAME "_source"
#define LINE_NAME "_line"
#define SOURCE_ATTNO (-1)
#define LINE_ATTNO (-2)

typedef struct Namespace Namespace;

/* Every input's columns must be known.  The array is not copied. */
extern Namespace *namespace_create(const SluiceInput *inputs, int ninputs, int main_input);

/* The Var for a column of an input, both counted from 0. */
extern Expr *namespace_column(const Namespace *names, int input, int column);

/* The value of _source for a source's id, in the current memory context. */
extern Datum namespace_source_value(SluiceNode *node, int32 id);

/*
 * Declare a key that several inputs share, as JOIN ... USING does.  Its bare
 * name means "value", and "*" has it once, where it first occurs.
 */
extern void namespace_share(Namespace *names, const char *name, Expr *value);

/* A parser state that knows these names. */
extern ParseState *namespace_begin_parse(const Namespace *names, const char *sql);

/* End that state; returns the tree that was made with it in its final form. */
extern Node *namespace_end_parse(ParseState *pstate, Node *tree);

#endif /* SLUICE_NAMESPACE_H */
