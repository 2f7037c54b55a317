/*
 * xlsx_cell.h
 *	  Spell a workbook's values as text.
 */
#ifndef SLUICE_XLSX_CELL_H
#define SLUICE_XLSX_CELL_H

/* MERGED xlsx_style.h: What a cell's number format says about its number. */

typedef enum XlsxShape
{
	XLSX_PLAIN,
	XLSX_CODE,	   /* digits among other characters, such as a telephone number */
	XLSX_DATE,	   /* with its time, unless that is midnight */
	XLSX_CLOCK,	   /* a time of day, with its date if it has one */
	XLSX_DURATION, /* hours, which may pass 24 */
	XLSX_NO_DATE,  /* a zero that a date format shows as a dash, or not at all */
} XlsxShape;

typedef struct XlsxStyle
{
	XlsxShape shape;
	int min_digits;		 /* of a format such as 00000 */
	const char *pattern; /* of a code; for xlsx_spell_code() */
} XlsxStyle;

/* A number format, whose sections give different numbers different styles. */
typedef struct XlsxFormat XlsxFormat;

/* NULL stands for a format that makes every number plain. */
extern const XlsxFormat *xlsx_builtin_format(int64 id);
extern const XlsxFormat *xlsx_custom_format(const char *code);
extern XlsxStyle xlsx_style_of(const XlsxFormat *format, const char *number);

/* A code as the spreadsheet shows it; NULL if the number has more than digits, or none to show. */
extern const char *xlsx_spell_code(const char *number, const char *pattern);

/* A number to 15 digits, without an exponent; NULL if the text is not one. */
extern const char *xlsx_spell_number(const char *text, int min_digits);

/* A count of days in ISO spelling; NULL if it is outside a workbook's calendar. */
extern const char *xlsx_spell_serial(double serial, XlsxShape shape, bool epoch_1904);

#endif /* SLUICE_XLSX_CELL_H */
