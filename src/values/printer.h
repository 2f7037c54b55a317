/*
 * printer.h
 *	  Turn Datums into fields, whatever the session's settings.
 */
#ifndef SLUICE_PRINTER_H
#define SLUICE_PRINTER_H

#include "values/converter.h"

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
extern bool printer_is_quantity(const Printer *printer, int column);
extern bool printer_may_use(const Printer *printer, int column, unsigned char byte);
extern FieldText *printer_print(Printer *printer, const SluiceBatch *batch, int first, int count, SluiceError **errors);

#endif /* SLUICE_PRINTER_H */
