/*
 * call.h
 *	  What the files of the operator "call" share, and the state that SQL reaches through it.
 */
#ifndef SLUICE_CALL_H
#define SLUICE_CALL_H

#include "sluice/operator.h"

/* What a function does for the node.  Each role has the option of that name. */
typedef enum CallRole
{
	CALL_FUNCTION,
	CALL_NEEDS_FULL,
	CALL_BEGIN,
	CALL_INPUT_CLOSED,
	CALL_END,
} CallRole;

#define CALL_ROLES (CALL_END + 1)

/* A function that an option names. */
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

typedef struct CallRows CallRows;

/* call_signature.c */
extern Callee *callee_find(SluiceNode *node, CallRole role);
extern void callee_check_same_rows(const Callee *callee, const Callee *model);
extern TupleDesc callee_wanted_columns(const Callee *callee);
extern Expr *callee_record_argument(const Callee *callee, TupleDesc input);
extern Expr *callee_plan(const Callee *callee, Expr *argument);

/* call_rows.c */
extern CallRows *call_rows_create(SluiceNode *node, const Callee *callee, TupleDesc input);
extern void call_rows_reset(CallRows *rows);
extern bool call_rows_add(CallRows *rows, const SluiceBatch *batch, int record);
extern bool call_rows_are_many(const CallRows *rows);
extern void call_rows_emit(CallRows *rows, const SluiceOrigin *origins, int end);

/* call.c */
extern Jsonb *call_state_get(void);
extern void call_state_set(const Jsonb *value);

#endif /* SLUICE_CALL_H */
