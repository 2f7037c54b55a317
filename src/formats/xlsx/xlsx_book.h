/*
 * xlsx_book.h
 *	  What a workbook holds besides its sheets: their list, strings and styles.
 */
#ifndef SLUICE_XLSX_BOOK_H
#define SLUICE_XLSX_BOOK_H

#include "lib/stringinfo.h"

#include "formats/xlsx/xlsx_archive.h"
#include "formats/xlsx/xlsx_cell.h"
#include "values/field.h"

/* Sixteen times Excel's, as in LibreOffice's largest sheets. */
#define XLSX_MAX_ROWS (16 * 1024 * 1024)

/* Columns are named from A to Z, and then from AA. */
#define XLSX_NLETTERS 26

typedef struct XlsxBook
{
	const Input *input;
	XlsxArchive *archive;
	int nsheets;
	int nvisible;
	const char *sheet_name; /* of the chosen one, in the database's encoding */
	const char *sheet_part;
	bool epoch_1904;

	/* private */
	StringInfoData strings; /* the shared ones, end to end */
	StringInfoData ends;	/* an int for each */
	StringInfoData styles;	/* an XlsxFormat pointer for each */
} XlsxBook;

/* The option is "sheet", or NULL.  The book closes with the current memory context. */
extern XlsxBook *xlsx_book_open(Input *input, Jsonb *option);

/* In UTF-8.  Raises an error if there is no such string. */
extern FieldText xlsx_shared_string(const XlsxBook *book, int64 index);

extern const XlsxFormat *xlsx_cell_format(const XlsxBook *book, int64 index);

/* After the start of an element that holds plain or rich text: append that, in UTF-8. */
extern void xlsx_read_text(const XlsxBook *book, XlsxPart *xml, StringInfo out);

/* Decode escapes such as _x000D_, from that offset on. */
extern void xlsx_unescape(StringInfo text, int start);

/* A whole number from 0 that is all of the text, or -1. */
extern int64 xlsx_parse_index(const char *text);

/* The column of a reference such as "C5", from 0; out of range if it has none. */
extern int xlsx_parse_column(const char *reference);

#endif /* SLUICE_XLSX_BOOK_H */
