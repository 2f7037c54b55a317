/*
 * insert_writer.h
 *	  Have deferrable constraints checked while their rows can still be rejected.
 */
#ifndef SLUICE_INSERT_WRITER_H
#define SLUICE_INSERT_WRITER_H

#include "nodes/pg_list.h"

#include "table/target.h"
#include "table/target_rows.h"

/* MERGED suspects.h: Guess which rows an INSERT will refuse, so that each can be tried alone.
 *
 * The server still gives every verdict, in its own order and words. */

typedef enum Suspicion
{
	SUSPICION_NONE,
	SUSPICION_KEY,	  /* it seems to be taken */
	SUSPICION_VALUES, /* they break a constraint, whatever rows come before */
} Suspicion;

typedef struct Suspects Suspects;

/* NULL for a target about which nothing can be guessed. */
extern Suspects *suspects_open(const Target *target);
extern void suspects_close(Suspects *suspects);

/*
 * Judge rows from the front and return how many: at least one, and at most
 * SLUICE_BATCH_ROWS.  Write those before asking about the rest.
 */
extern int suspects_find(Suspects *suspects, const TableRows *rows, Suspicion *suspicions);

typedef struct Deferrable Deferrable;

/* The constraints that are deferred now, of the tables that some PlannedStmts write to. */
extern Deferrable *deferrable_find(List *plans);

/* This also runs the checks that the transaction has pending for them. */
extern void deferrable_make_immediate(const Deferrable *deferrable);

/* Defer them again. */
extern void deferrable_restore(const Deferrable *deferrable);

#endif /* SLUICE_INSERT_WRITER_H */
