/*
 * defaults.h
 *	  Fill in what the table computes: defaults, identity and generated columns.
 */
#ifndef SLUICE_TABLE_DEFAULTS_H
#define SLUICE_TABLE_DEFAULTS_H

#include "table/rows.h"
#include "table/target.h"

typedef struct Defaults Defaults;

extern Defaults *defaults_create(const Target *target);

/* The expression for a column that is left out, or NULL if it is simply left NULL. */
extern Expr *defaults_expression(const Target *target, int column);

/* A row for which an expression fails is refused. */
extern void defaults_fill(Defaults *defaults, TableRows *rows);

#endif /* SLUICE_TABLE_DEFAULTS_H */
