/*
 * write_table.h
 *	  What a reader may ask of the write_table that its records are bound for.
 */
#ifndef SLUICE_WRITE_TABLE_H
#define SLUICE_WRITE_TABLE_H

#include "sluice/operator.h"
#include "table/target.h"

/* MERGED write_table_deletes.h: The option "delete_when" of write_table. */

/* Add the columns that the condition names, so that a reader will take them from its file. */
extern TupleDesc delete_when_suggest(const char *sql, TupleDesc columns, TupleDesc table);

/* The analyzed condition; *fields gets the incoming columns that it reads. */
extern Expr *delete_when_analyze(SluiceNode *node, const char *sql, Bitmapset **fields);

/* MERGED write_table_replace.h: Empty a table once for a run, and see to it that something takes the place of its rows. */

/* What the nodes of a run that replace one table have in common. */
typedef struct Replacement Replacement;

/* Empty the table, unless the run has done so and that still stands.  This closes the target. */
extern Replacement *replacement_begin(SluiceNode *node, Target *target, bool only_on_full);

/* A record has been written. */
extern void replacement_note_filling(Replacement *replacement);

#endif /* SLUICE_WRITE_TABLE_H */
