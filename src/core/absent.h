/*
 * absent.h
 *	  Tell a value that a record lacks from one that it gives as NULL.
 *
 * Both are NULL to an expression.  The difference is kept in the NULL's Datum,
 * which has no other use, so it follows the value through every copy, queue and
 * temporary file, under any name and at no cost.  A heap tuple has no Datum for
 * a NULL, so code that passes records through one must restore the difference.
 */
#ifndef SLUICE_CORE_ABSENT_H
#define SLUICE_CORE_ABSENT_H

#include "sluice/operator.h"

/* A NULL that is computed from several values is of the highest of their kinds. */
typedef enum NullKind
{
	NULL_GIVEN, /* also the kind of any value that is not NULL */
	NULL_ABSENT,
	NULL_UNSURE, /* one of those two, and a query or function has lost which */
} NullKind;

static inline Datum
null_datum(NullKind kind)
{
	return kind == NULL_GIVEN ? (Datum) 0 : SLUICE_ABSENT + (kind == NULL_UNSURE);
}

static inline NullKind
null_kind(Datum value, bool isnull)
{
	if (!isnull || value - SLUICE_ABSENT > 1)
		return NULL_GIVEN;
	return value == SLUICE_ABSENT ? NULL_ABSENT : NULL_UNSURE;
}

/* The higher of a kind and that of another value. */
static inline NullKind
null_kind_with(NullKind kind, Datum value, bool isnull)
{
	NullKind other = null_kind(value, isnull);

	return Max(kind, other);
}

/* The highest kind among some values. */
static inline NullKind
null_kind_of_all(const Datum *values, const bool *nulls, int count)
{
	NullKind kind = NULL_GIVEN;

	for (int i = 0; i < count; i++)
		kind = null_kind_with(kind, values[i], nulls[i]);
	return kind;
}

#endif /* SLUICE_CORE_ABSENT_H */
