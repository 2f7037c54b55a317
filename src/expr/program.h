/*
 * program.h
 *	  Compile analyzed expressions, and run them on one step.
 *
 * This is the evaluator's inner half: errors are raised here, not caught.
 */
#ifndef SLUICE_PROGRAM_H
#define SLUICE_PROGRAM_H

#include "nodes/execnodes.h"
#include "nodes/params.h"
#include "nodes/primnodes.h"

#include "core/batch.h"
#include "expr/evaluate.h"

/* MERGED subquery.h: Run the subqueries of an expression that belongs to no plan. */

typedef struct Subquery Subquery;

/*
 * Plan a SubLink.  It belongs to the current memory context and resource owner.
 * *arguments is set to the expressions whose values it needs from outside.
 */
extern Subquery *subquery_create(const SubLink *sublink, List **arguments);

/* An external parameter that stands for an expression. */
extern Param *subquery_parameter(int id, const Node *like);

/* Where the caller puts the arguments' values before each run. */
extern ParamExternData *subquery_arguments(Subquery *subquery);

/* Could it change the database or lock rows? */
extern bool subquery_writes(const Subquery *subquery);

/*
 * The SubLink's value, copied into the current memory context.  After an error
 * here, roll back a subtransaction before the next call.
 */
extern Datum subquery_run(Subquery *subquery, bool *isnull);

/* Release what it holds.  After an abort, its resource owner has done that. */
extern void subquery_close(Subquery *subquery);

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

extern Program *program_create(SluiceNode *node);

/* Add expressions, then finish the program once. */
extern ExprState *program_add_value(Program *program, Expr *expression);
extern ExprState *program_add_condition(Program *program, Expr *condition);
extern void program_finish(Program *program);

/* Make a step current, and free what was computed for the last one. */
extern void program_load(Program *program, const EvalRow *step);

extern void program_close(Program *program);

/* MERGED computed_null.h: Decide whether the NULL that an expression gave is an absent value. */

typedef struct ComputedNull ComputedNull;

/* Call this before program_finish(), for an expression that was added to the program. */
extern ComputedNull *computed_null_create(Program *program, Expr *expression);

/*
 * Is the expression only a cast of a value that the step lacks?  Then it must
 * not be evaluated, because a domain would judge a NULL that nobody gave.
 */
extern bool computed_null_is_foregone(const ComputedNull *computed, const EvalRow *step);

/* The kind of the NULL that the expression gave for the program's current step. */
extern NullKind computed_null_kind(const ComputedNull *computed, const EvalRow *step);

/* The highest kind among a step's values in a list of Vars. */
extern NullKind null_kind_of_columns(List *columns, const EvalRow *step);

/* An expression without the casts around it. */
extern Expr *expression_without_casts(Expr *expression);

/* That expression if it is a CASE whose conditions can be evaluated a second time, or else NULL. */
extern CaseExpr *expression_as_repeatable_case(Expr *expression);

#endif /* SLUICE_PROGRAM_H */
