/*
 * value_type.h
 *	  What sluice knows about reading each of the common types.
 */
#ifndef SLUICE_VALUE_TYPE_H
#define SLUICE_VALUE_TYPE_H

#include "values/direct.h"
#include "values/input_errors.h"

/* The types of one family are spelled alike. */
typedef enum ValueFamily
{
	FAMILY_OTHER,
	FAMILY_STRING,
	FAMILY_BOOLEAN,
	FAMILY_INTEGER,
	FAMILY_DECIMAL,
	FAMILY_DATE, /* with or without a time */
} ValueFamily;

typedef struct ValueType
{
	Oid oid;
	ValueFamily family;
	const char *name; /* as its input function's messages have it */
	DirectConverter direct;
	Refuser refuse; /* or NULL */
	int room;		/* the arena that any value needs */
} ValueType;

/* Never NULL: other types share an entry that leaves all to the input function. */
extern const ValueType *value_type_find(Oid base_type);

/* The most arena that direct conversion of these rows can use. */
extern Size value_type_room(const ValueType *type, const DirectColumn *column);

static inline bool
value_type_is_number(const ValueType *type)
{
	return type->family == FAMILY_INTEGER || type->family == FAMILY_DECIMAL;
}

#endif /* SLUICE_VALUE_TYPE_H */
