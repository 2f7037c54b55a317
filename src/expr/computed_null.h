/*
 * computed_null.h
 *	  Decide whether the NULL that an expression gave is an absent value.
 */
#ifndef SLUICE_EXPR_COMPUTED_NULL_H
#define SLUICE_EXPR_COMPUTED_NULL_H

#include "core/absent.h"
#include "expr/program.h"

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

#endif /* SLUICE_EXPR_COMPUTED_NULL_H */
