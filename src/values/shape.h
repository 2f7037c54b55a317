/*
 * shape.h
 *	  What a value looks like, and what a type would lose of it.
 */
#ifndef SLUICE_VALUES_SHAPE_H
#define SLUICE_VALUES_SHAPE_H

#include "sluice/operator.h"
#include "values/style.h"

/* The type that the value looks like, with numeric for any number; or text.  It may yet be invalid. */
extern Oid shape_of(const ValueStyle *style, FieldText text);

/* The reason to reject a value that the type would take only in part; or NULL. */
extern SluiceError *shape_check(const ValueStyle *style, const ValueType *type, FieldText text);

#endif /* SLUICE_VALUES_SHAPE_H */
