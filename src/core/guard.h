/*
 * guard.h
 *	  Run code that may raise an error, and get the error as a value.
 *
 * Only what is wrong with a record is caught.  What is wrong with the run (a
 * cancel, a deadlock, a lack of memory, disk or privilege) is raised again.
 * The work runs in a subtransaction, but in the caller's memory context, where
 * the errors are allocated too.
 */
#ifndef SLUICE_GUARD_H
#define SLUICE_GUARD_H

#include "nodes/execnodes.h"
#include "nodes/nodes.h"

#include "sluice/operator.h"

/* MERGED error.h: Errors as values. */

/* An error value with a formatted message, for checks that raise nothing. */
extern SluiceError *error_make(int sqlerrcode, const char *format, ...) pg_attribute_printf(2, 3);
extern SluiceError *error_from_data(const ErrorData *data);
extern SluiceError *error_copy(const SluiceError *error);

/* User code raises this to fail the run, rather than reject a record. */
#define ERRCODE_SLUICE_STOP MAKE_SQLSTATE('S', 'L', '9', '9', '9')

typedef void (*GuardedWork)(void *arg);
typedef void (*GuardedRowWork)(void *arg, int row);

/* Is it no fault of the input, so that the same work may succeed later? */
extern bool error_may_pass(const ErrorData *data);

/* Returns NULL if the work succeeded; otherwise it has been rolled back. */
extern SluiceError *guard(GuardedWork work, void *arg);

/*
 * Do the work for rows 0 to nrows - 1, in one subtransaction if none fails.
 * Sets errors[row] to NULL or that row's error, and returns how many failed.
 *
 * A failure also rolls back the rows before it.  They are done again if the
 * caller says that the work "writes", or if they are seen to have written to a
 * table.  Otherwise their results stand.
 */
extern int guard_rows(GuardedRowWork work, void *arg, int nrows, bool writes, SluiceError **errors);

/*
 * Between these calls a value is read from text, so that an error is the
 * record's unless it is about resources, locks or a cancel.  They may be inside
 * a guard or around one.
 */
extern void guard_begin_input(ErrorContextCallback *mark);
extern void guard_end_input(const ErrorContextCallback *mark);

/* Like guard(), but catches every error, a cancel too. */
extern ErrorData *guard_all(GuardedWork work, void *arg);

/* The same, but the work is rolled back even if it succeeds. */
extern ErrorData *guard_all_and_undo(GuardedWork work, void *arg);

/* For work that goes through records itself: answer a cancel, and forget one that the last record's code has handled. */
extern void guard_next_record(void);

/* For a guard of another kind: the bodies of its PG_TRY and its PG_CATCH. */
extern void guard_watch(GuardedWork work, void *arg);
extern ErrorData *guard_take_error(void);

/* MERGED effects.h: Tell whether a rollback would undo something that an expression has done.
 *
 * The answers rest on how functions are declared.  guard_rows() also notices
 * the writes of a function that is declared wrongly. */

/* This includes its subqueries, and the checks of the domains that it casts to. */
extern bool expression_has_effects(Node *expression);

/* Does the type, or any part of it, belong to a domain whose check has effects? */
extern bool type_has_effects(Oid type);

/* MERGED text_casts.h: Have a guard treat an expression's casts from text as it treats input functions. */

/*
 * Call this once for an expression that was compiled without a parent plan,
 * before it first runs.  It returns its argument, which may be NULL.
 */
extern ExprState *text_casts_mark(ExprState *expression);

#endif /* SLUICE_GUARD_H */
