/*
 * infer_type.h
 *	  Choose the types of a file's columns from its first values.
 */
#ifndef SLUICE_INFER_TYPE_H
#define SLUICE_INFER_TYPE_H

#include "sluice/operator.h"
#include "values/converter.h"
#include "values/style.h"

/* MERGED shape.h: What a value looks like, and what a type would lose of it. */

/* The type that the value looks like, with numeric for any number; or text.  It may yet be invalid. */
extern Oid shape_of(const ValueStyle *style, FieldText text);

/* The reason to reject a value that the type would take only in part; or NULL. */
extern SluiceError *shape_check(const ValueStyle *style, const ValueType *type, FieldText text);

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

#endif /* SLUICE_INFER_TYPE_H */
