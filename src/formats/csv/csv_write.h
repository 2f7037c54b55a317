/*
 * csv_write.h
 *	  Tell text that a spreadsheet would evaluate.
 */
#ifndef SLUICE_CSV_WRITE_H
#define SLUICE_CSV_WRITE_H

#include "values/field.h"

/* What a spreadsheet may split a line at, whatever the file's delimiter is. */
#define CELL_SEPARATORS ",;\t|"

/* No formula starts with another byte.  The last begins the full-width signs. */
#define FORMULA_FIRST_BYTES "=+-@ \t\n\v\f\r\xEF"

/* Numbers, phone numbers and a mere dash are not formulas. */
extern bool is_formula(FieldText text);

/* Could a part of it be one, if it were split at a separator? */
extern bool has_inner_formula(FieldText text);

#endif /* SLUICE_CSV_WRITE_H */
