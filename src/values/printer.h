/*
 * printer.h
 *	  From Datums to fields, whatever the session's settings.
 */
#ifndef SLUICE_PRINTER_H
#define SLUICE_PRINTER_H

#include "sluice/operator.h"
#include "values/converter.h"
#include "values/field.h"

/* MERGED print_direct.h: Spell the common types as their output functions do, only faster. */

#define DIRECT_PRINT_ROOM 48

/*
 * Write at most DIRECT_PRINT_ROOM bytes and return their end, or NULL to leave
 * the value to the output function.
 */
typedef char *(*DirectPrinter)(Datum value, char *out);

/* NULL for other types.  "standard" asks for the spellings of JSON and XML Schema. */
extern DirectPrinter direct_printer_find(Oid base_type, bool standard);

typedef enum Notation
{
	NOTATION_PLAIN,	   /* as COPY, with default settings */
	NOTATION_STANDARD, /* ISO 8601 timestamps; true and false */
	NOTATION_JSON,	   /* the same, and arrays and rows as JSON */
} Notation;

/* What a column's text is, for a format that treats them differently. */
typedef enum PrintedKind
{
	PRINTED_OTHER,
	PRINTED_TEXT, /* of a string type */
	PRINTED_NUMBER,
	PRINTED_BOOLEAN,
	PRINTED_JSON,
} PrintedKind;

typedef struct Printer Printer;

extern Printer *printer_create(TupleDesc columns, Notation notation, const ConverterOptions *options);
extern PrintedKind printer_kind(const Printer *printer, int column);

/* Is it a number, an amount, a time or an interval, whose text no user can choose? */
extern bool printer_is_quantity(const Printer *printer, int column);

/* Can the column's text hold this byte?  True when in doubt. */
extern bool printer_may_use(const Printer *printer, int column, unsigned char byte);

/*
 * The fields of some rows, row after row, and for each row its error or NULL.
 * They are in the current memory context, or point into the batch.
 */
extern FieldText *printer_print(Printer *printer, const SluiceBatch *batch, int first, int count, SluiceError **errors);

#endif /* SLUICE_PRINTER_H */
