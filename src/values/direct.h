/*
 * direct.h
 *	  The types that sluice can convert without their input functions.
 */
#ifndef SLUICE_DIRECT_H
#define SLUICE_DIRECT_H

#include "sluice/operator.h"
#include "values/field.h"

/*
 * The short form of a numeric is private to numeric.c, but fixed on disk.  A header of 16 bits is followed
 * by groups of four digits, with no zero group at either end.
 */
#define GROUP_DIGITS 4
#define GROUP_BASE 10000

#define FORM_MASK 0xC000
#define SHORT_FORM 0x8000
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_SCALE_MAX 63

/* The weight is in two's complement. */
#define SHORT_WEIGHT_MASK 0x7F
#define SHORT_WEIGHT_SIGN 0x40

/* The most arena that a numeric takes. */
#define DIRECT_NUMERIC_ROOM 24

/* What one value's conversion depends on, and where it may write. */
typedef struct DirectState
{
	int32 typmod;
	char decimal_mark;
	char *arena; /* int-aligned, and moved past each value that is stored */
} DirectState;

/* One column of a batch.  The arrays hold whole rows, so a stride leads from one row's value to the next. */
typedef struct DirectColumn
{
	DirectState state;
	int nrows;
	const FieldText *fields;
	int field_stride;
	Datum *values;
	bool *nulls;
	int value_stride;
	SluiceError *const *errors; /* rows that have one are skipped */
	int *declined;				/* receives the rows that are left to do */
} DirectColumn;

/* Converts what it can of a column, and returns the number of rows that it has declined. */
typedef int (*DirectConverter)(DirectColumn *column);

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
	int room;		/* the bytes of arena that any value needs */
	bool is_nested; /* a value needs nested_room() instead */
} ValueType;

/* A longer array or document is declined, which bounds the memory that the direct converters need for one. */
#define MAX_NESTED_LENGTH (16 * 1024)

/* The arena for such a value.  Small numbers grow the most, from two characters to twelve bytes. */
static inline int
nested_room(FieldText text)
{
	return text.length <= MAX_NESTED_LENGTH ? 6 * text.length + 64 : 0;
}

extern const ValueType *value_type_find(Oid base_type);
extern Size value_type_room(const ValueType *type, const DirectColumn *column);
extern int direct_none(DirectColumn *column);
extern bool direct_parse_numeric(FieldText text, DirectState *state, Datum *value);

/* direct_jsonb.c */
extern bool direct_parse_jsonb(FieldText text, DirectState *state, Datum *value);

/* input_errors.c */
extern SluiceError *predict_input_error(const ValueType *type, int32 typmod, FieldText text);

static inline bool
value_type_is_number(const ValueType *type)
{
	return type->family == FAMILY_INTEGER || type->family == FAMILY_DECIMAL;
}

/* Convert a single value that is not NULL. */
static inline bool
direct_one(DirectConverter convert, const DirectState *state, FieldText text, Datum *value)
{
	SluiceError *no_error = NULL;
	bool isnull;
	int declined;
	DirectColumn column = {
		.state = *state,
		.nrows = 1,
		.fields = &text,
		.values = value,
		.nulls = &isnull,
		.errors = &no_error,
		.declined = &declined,
	};

	return convert(&column) == 0;
}

/* These return the precision and scale in a typmod of numeric, whose scale may be negative. */
static inline int
numeric_precision_of(int32 typmod)
{
	return (typmod - VARHDRSZ) >> 16;
}

static inline int
numeric_scale_of(int32 typmod)
{
	return (((typmod - VARHDRSZ) & 0x7FF) ^ 0x400) - 0x400;
}

#endif /* SLUICE_DIRECT_H */
