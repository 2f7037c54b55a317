/*
 * direct.h
 *	  Convert the common spellings of the common types, a column at a time.
 *
 * A direct converter gives the very bytes that the type's input function
 * would, or declines.  It allocates nothing, raises nothing and reads no
 * catalog.  Working down one column keeps the loop small, and its branches
 * predictable.
 */
#ifndef SLUICE_DIRECT_H
#define SLUICE_DIRECT_H

#include "sluice/operator.h"
#include "values/field.h"

/* MERGED numeric_form.h: The short form of a numeric, which is private to numeric.c but fixed on disk.
 *
 * A header of 16 bits is followed by groups of four digits, with no zero group
 * at either end. */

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

/* What one value's conversion depends on, and where it may write. */
typedef struct DirectState
{
	int32 typmod;
	char decimal_mark;
	char *arena; /* int-aligned, and moved past each value that is stored */
} DirectState;

/* One column of a batch, whose arrays run row after row. */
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

/* Returns the number of rows declined. */
typedef int (*DirectConverter)(DirectColumn *column);

/* The arena that a value may need.  A string also needs its length and its padding. */
#define DIRECT_NUMERIC_ROOM 24
#define DIRECT_STRING_ROOM (VARHDRSZ + ALIGNOF_INT)

extern int direct_int2(DirectColumn *column);
extern int direct_int4(DirectColumn *column);
extern int direct_int8(DirectColumn *column);
extern int direct_numeric(DirectColumn *column);
extern int direct_float4(DirectColumn *column);
extern int direct_float8(DirectColumn *column);

extern int direct_date(DirectColumn *column);
extern int direct_time(DirectColumn *column);
extern int direct_timestamp(DirectColumn *column);
extern int direct_timestamptz(DirectColumn *column);

extern int direct_bool(DirectColumn *column);
extern int direct_uuid(DirectColumn *column);
extern int direct_text(DirectColumn *column);
extern int direct_varchar(DirectColumn *column);
extern int direct_bpchar(DirectColumn *column);

/* For a type that has no direct converter: declines all but NULL. */
extern int direct_none(DirectColumn *column);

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

/* The precision and scale in a typmod of numeric, whose scale may be negative. */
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

typedef bool (*DirectParser)(FieldText text, DirectState *state, Datum *value);

/* The body of every direct converter, compiled anew around each parser. */
static pg_attribute_always_inline int
direct_loop(DirectColumn *column, DirectParser parse)
{
	/* A copy can stay in registers, though the parser writes through a char pointer. */
	DirectColumn local = *column;
	int ndeclined = 0;

	for (int row = 0; row < local.nrows; row++)
	{
		if (likely(local.errors[row] == NULL))
		{
			FieldText text = *local.fields;

			*local.nulls = text.data == NULL;
			if (unlikely(text.data == NULL))
				*local.values = field_is_absent(text) ? SLUICE_ABSENT : (Datum) 0;
			else if (unlikely(!parse(text, &local.state, local.values)))
				local.declined[ndeclined++] = row;
		}
		local.fields += local.field_stride;
		local.values += local.value_stride;
		local.nulls += local.value_stride;
	}
	column->state.arena = local.state.arena;
	return ndeclined;
}

#endif /* SLUICE_DIRECT_H */
