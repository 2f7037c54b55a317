/*
 * converter.h
 *	  Turn the fields of a file's records into Datums, a batch at a time.
 *
 *	converter = converter_create(columns, &options);
 *	for each file:
 *		converter_begin(converter, name, field_of_column, nfields);
 *		for each batch:
 *			converter_convert(converter, fields, nrows, values, nulls, errors);
 *
 * Converting also settles how each column spells numbers and dates, and raises
 * an error for one whose values leave that open; see settle.c.
 */
#ifndef SLUICE_CONVERTER_H
#define SLUICE_CONVERTER_H

#include "sluice/operator.h"
#include "values/evidence.h"

/* Each style is NULL, a string, or an object from column names to strings. */
typedef struct ConverterOptions
{
	Jsonb *decimal;
	Jsonb *date_order;
	Jsonb *date_format;
	Jsonb *currency;
	Jsonb *percent;
	Jsonb *zones;		 /* an object from abbreviations to offsets */
	Jsonb *column_nulls; /* the option "null", if it is an object */
	bool strict;		 /* reject what a type would take only in part */
	bool unstyled;		 /* the node has no such options, so no error may name them */
	bool absent_as_null; /* mark no value as SLUICE_ABSENT */
} ConverterOptions;

/* What a file's format and layout say about the decimal mark. */
typedef enum NumberOrigin
{
	NUMBERS_AS_TYPED,	   /* nothing */
	NUMBERS_USUALLY_POINT, /* it is a point, unless the values show otherwise */
	NUMBERS_NATIVE,		   /* it is a point, unless the option "decimal" says otherwise */
} NumberOrigin;

typedef struct Converter Converter;

/*
 * Lives in the current memory context, and raises an error for a mistake in
 * the options.  "columns" must outlive it.
 */
extern Converter *converter_create(TupleDesc columns, const ConverterOptions *options);

/*
 * Start a file whose records have nfields fields.  field_of_column gives each
 * column's field, from 0, or -1 if the file lacks it: it is then absent, whatever
 * its domain says.  A NULL array means in order.  The arguments are copied.
 */
extern void converter_begin(Converter *converter, const char *source, const int *field_of_column, int nfields,
							NumberOrigin numbers);

/* A converter with the same columns and options, for reading the same files a second time. */
extern Converter *converter_copy(const Converter *converter);

/* The evidence and styles of the current file. */
extern Settler *converter_settler(Converter *converter);

/* Count a batch's values as evidence, without converting them or deciding anything. */
extern void converter_examine(Converter *converter, const FieldText *fields, const SluiceBatch *rows,
							  SluiceError *const *errors);

/*
 * For formats with native numbers: a string is about to be read with a decimal
 * point.  Raises an error once the file's strings have had both a number such
 * as 1.234 and one that only a decimal comma explains, such as 1,5.
 */
extern void converter_watch_string(Converter *converter, int column, FieldText text);

/* Is the column a number to which the option "decimal" gives a comma? */
extern bool converter_wants_comma(const Converter *converter, int column);

/*
 * Convert up to SLUICE_BATCH_ROWS records.  fields[row * nfields + field] goes
 * to values and nulls [row * ncolumns + column], as in a SluiceBatch.
 *
 * errors[row] must be NULL on entry, or the caller's own error: the fields of
 * that row are then not looked at.  A row with a bad value gets the error of
 * its first bad column.  Rows with an error come out all NULL, and their
 * number is returned.
 *
 * The values do not point into the fields.  They last until the next call, or
 * until the current memory context, which holds the errors too, is reset.
 */
extern int converter_convert(Converter *converter, const FieldText *fields, int nrows, Datum *values, bool *nulls,
							 SluiceError **errors);

typedef struct ValuePlace
{
	uint16 row;
	uint16 column;
} ValuePlace;

/* The values that the direct converters have declined, column after column. */
typedef struct LeftValues
{
	int count;
	ValuePlace *places;
} LeftValues;

/*
 * The same in two halves, for two processes whose converters have settled the
 * same styles and are not strict.  The first rejects nothing, and makes NULL what it
 * leaves.  The second looks at no fields but those; with a NULL "left", it does both.
 */
extern void converter_convert_directly(Converter *converter, const FieldText *fields, SluiceBatch *rows,
									   SluiceError **errors, LeftValues *left);
extern int converter_complete(Converter *converter, const FieldText *fields, SluiceBatch *rows, SluiceError **errors,
							  const LeftValues *left);

/* Can it reject a record all of whose values were converted directly? */
extern bool converter_checks_domains(const Converter *converter);

/*
 * Could this be a value of that column, in any style of numbers and dates?
 * For telling a header from a record; it needs no converter_begin().
 */
extern bool converter_accepts(Converter *converter, int column, FieldText field);

/* Does the option "null" give markers to this column alone, and is the field one of them? */
extern bool converter_has_null_markers(const Converter *converter, int column);
extern bool converter_is_null_marker(const Converter *converter, int column, FieldText field);

/* Make all such fields of a batch NULL, except in rows that have an error. */
extern void converter_apply_null_markers(const Converter *converter, FieldText *fields, int nrows,
										 SluiceError *const *errors);

/* Is the column a string, for which an empty field can mean ''? */
extern bool converter_is_text(const Converter *converter, int column);

#endif /* SLUICE_CONVERTER_H */
