/*
 * program.h
 *	  The inner half of the evaluator, in which errors are raised and not caught.
 */
#ifndef SLUICE_PROGRAM_H
#define SLUICE_PROGRAM_H

#include "nodes/execnodes.h"

#include "core/batch.h"
#include "expr/evaluate.h"

typedef struct Subquery Subquery;

/* Expressions that run against the same step. */
typedef struct Program
{
	SluiceNode *node;
	ExprContext *context; /* its scan slot has the columns that are read */
	List *columns;		  /* the Var behind each column of that slot */
	List *calls;		  /* the subquery behind each parameter */
	bool can_raise;
	bool writes;
} Program;

/* program.c */
extern Program *program_create(SluiceNode *node);
extern ExprState *program_add_value(Program *program, Expr *expression);
extern ExprState *program_add_condition(Program *program, Expr *condition);
extern void program_finish(Program *program);
extern void program_load(Program *program, const EvalRow *step);
extern void program_close(Program *program);

/* subquery.c */
extern Subquery *subquery_create(const SubLink *sublink, List **arguments);
extern Param *subquery_parameter(int id, const Node *like);
extern ParamExternData *subquery_arguments(Subquery *subquery);
extern bool subquery_writes(const Subquery *subquery);
extern Datum subquery_run(Subquery *subquery, bool *isnull);
extern void subquery_close(Subquery *subquery);

/* evaluate.c */
extern NullKind null_kind_of_columns(List *columns, const EvalRow *step);
extern CaseExpr *expression_as_repeatable_case(Expr *expression);

#endif /* SLUICE_PROGRAM_H */
