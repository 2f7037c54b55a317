/*
 * sequences.h
 *	  Notice a sequence that has outgrown the column that it fills.
 */
#ifndef SLUICE_TABLE_SEQUENCES_H
#define SLUICE_TABLE_SEQUENCES_H

#include "table/rows.h"
#include "table/target.h"

/* Fail if that is why any of these rows, which have been written, was refused. */
extern void sequences_check_refusals(const Target *target, const TableRows *rows);

#endif /* SLUICE_TABLE_SEQUENCES_H */
