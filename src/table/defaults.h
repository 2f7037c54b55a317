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
extern Expr *defaults_expression(const Target *target, int column);
extern void defaults_fill(Defaults *defaults, TableRows *rows);
extern void defaults_check_sequences(const Target *target, const TableRows *rows);

#endif /* SLUICE_DEFAULTS_H */
