/*
 * defaults.h
 *	  Fill in what the table computes: defaults, identity and generated columns.
 */
#ifndef SLUICE_DEFAULTS_H
#define SLUICE_DEFAULTS_H

#include "table/target.h"
#include "table/target_rows.h"

typedef struct Defaults Defaults;

extern Defaults *defaults_create(const Target *target);

/* The expression for a column that is left out, or NULL if it is simply left NULL. */
extern Expr *defaults_expression(const Target *target, int column);

/* A row for which an expression fails is refused. */
extern void defaults_fill(Defaults *defaults, TableRows *rows);

/* MERGED sequences.h: Notice a sequence that has outgrown the column that it fills. */

/* Fail if that is why any of these rows, which have been written, was refused. */
extern void sequences_check_refusals(const Target *target, const TableRows *rows);

#endif /* SLUICE_DEFAULTS_H */
