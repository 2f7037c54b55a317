/*
 * call_signature.h
 *	  Find the functions that a call node names, and check that they suit it.
 */
#ifndef SLUICE_CALL_SIGNATURE_H
#define SLUICE_CALL_SIGNATURE_H

#include "sluice/operator.h"

/* Each has the option of that name. */
typedef enum CallRole
{
	CALL_FUNCTION,
	CALL_NEEDS_FULL,
	CALL_BEGIN,
	CALL_INPUT_CLOSED,
	CALL_END,
} CallRole;

#define CALL_ROLES (CALL_END + 1)

typedef struct Callee
{
	const char *option;
	Oid oid;
	Oid argument_type; /* InvalidOid if it is given none */
	Oid result_type;
	bool returns_set;
	bool is_volatile;

	/* For the roles that give rows. */
	TupleDesc row_type; /* with any dropped columns; NULL if it returns a scalar */
	TupleDesc columns;
} Callee;

/* NULL if the option is not given. */
extern Callee *callee_find(SluiceNode *node, CallRole role);

/* Raise an error unless the one gives the same rows as the other. */
extern void callee_check_same_rows(const Callee *callee, const Callee *model);

/* The columns of its argument, or NULL if it takes any. */
extern TupleDesc callee_wanted_columns(const Callee *callee);

/* Its argument, from Vars for the input's columns, or from one Var for a record as jsonb. */
extern Expr *callee_record_argument(const Callee *callee, TupleDesc input);

/* The planned call.  The argument may be NULL. */
extern Expr *callee_plan(const Callee *callee, Expr *argument);

#endif /* SLUICE_CALL_SIGNATURE_H */
