/*
 * infer_type.h
 *	  Choose the types of a file's columns from its first values.
 */
#ifndef SLUICE_INFER_TYPE_H
#define SLUICE_INFER_TYPE_H

#include "values/converter.h"

/* The sample of one column, and what is guessed from it. */
typedef struct GuessedColumn
{
	FieldText *values; /* without the NULLs */
	int64 *lines;
	int count;
	Oid native_type; /* see TextFormat.native_type */

	/* The results. */
	Oid type;
	int reading;	   /* or 0 */
	bool needs_notice; /* see evidence_needs_notice() */
} GuessedColumn;

extern bool strict_applies_to(const ValueType *type);
extern SluiceError *check_strict_value(const ValueStyle *style, const ValueType *type, FieldText text);
extern void guess_types(TupleDesc names, const ConverterOptions *options, NumberOrigin numbers, GuessedColumn *columns,
						Reasons *reasons);

#endif /* SLUICE_INFER_TYPE_H */
