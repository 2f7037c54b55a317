/*
 * guess.h
 *	  Choose the types of a file's columns from its first values.
 */
#ifndef SLUICE_VALUES_GUESS_H
#define SLUICE_VALUES_GUESS_H

#include "values/converter.h"

typedef struct GuessedColumn
{
	FieldText *values; /* without the NULLs */
	int64 *lines;
	int count;
	Oid native_type; /* see Format.native_type */

	/* The results. */
	Oid type;
	int reading;	 /* or 0 */
	bool remarkable; /* see evidence_is_remarkable() */
} GuessedColumn;

/* Give each column the narrowest type that takes all its values whole, in the reading that they prove. */
extern void guess_types(TupleDesc names, const ConverterOptions *options, NumberOrigin numbers, GuessedColumn *columns,
						Reasons *reasons);

#endif /* SLUICE_VALUES_GUESS_H */
