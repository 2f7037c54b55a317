/*
 * write_table.h
 *	  What a reader may ask of the write_table that its records are bound for.
 */
#ifndef SLUICE_WRITE_TABLE_H
#define SLUICE_WRITE_TABLE_H

#include "sluice/operator.h"
#include "table/target.h"

#endif /* SLUICE_WRITE_TABLE_H */
