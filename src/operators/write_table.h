/*
 * write_table.h
 *	  What a reader may ask of the write_table that its records are bound for.
 */
#ifndef SLUICE_OPERATORS_WRITE_TABLE_H
#define SLUICE_OPERATORS_WRITE_TABLE_H

#include "sluice/operator.h"

typedef struct Destination
{
	SluiceNode *writer;
	TupleDesc columns; /* those that it takes */
	List *expendable;  /* the names of those that lose nothing if no value comes */
	List *unwanted;	   /* the names of the table's columns that it never writes */
	bool ignores_extra;
} Destination;

/* NULL unless the producer's destination is a write_table whose table exists. */
extern Destination *write_table_destination(SluiceNode *producer);

#endif /* SLUICE_OPERATORS_WRITE_TABLE_H */
