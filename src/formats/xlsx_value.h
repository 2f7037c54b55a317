/*
 * xlsx_value.h
 *	  Spell a workbook's values as text.
 */
#ifndef SLUICE_FORMATS_XLSX_VALUE_H
#define SLUICE_FORMATS_XLSX_VALUE_H

#include "formats/xlsx_style.h"

/* A number to 15 digits, without an exponent; NULL if the text is not one. */
extern const char *xlsx_spell_number(const char *text, int min_digits);

/* A count of days in ISO spelling; NULL if it is outside a workbook's calendar. */
extern const char *xlsx_spell_serial(double serial, XlsxShape shape, bool epoch_1904);

#endif /* SLUICE_FORMATS_XLSX_VALUE_H */
