/*
 * xlsx_sheet.h
 *	  Stream a sheet's rows, each spelled as a line of CSV.
 *
 * A line begins at column A and ends at the last value.  Text is always quoted
 * and nothing else is, so the line keeps what kind each cell is: it is the
 * "raw" of a reject, and a replay needs no more.
 */
#ifndef SLUICE_XLSX_SHEET_H
#define SLUICE_XLSX_SHEET_H

#include "nodes/bitmapset.h"

#include "formats/xlsx/xlsx_book.h"

/* MERGED xlsx_merge.h: Repeat a merged cell's value in each row that it covers. */

/* Lives in the memory context in which it was opened. */
typedef struct XlsxMerges XlsxMerges;

/* NULL if no cell of the sheet spans several rows. */
extern XlsxMerges *xlsx_merges_open(const XlsxBook *book);

/* Go back to the sheet's first row. */
extern void xlsx_merges_rewind(XlsxMerges *merges);

/*
 * Given the next row that has a value of its own (0 at the end) and its line,
 * return the next row that has any value, and replace the line with that row's.
 * If that is an earlier row, give the same one again.
 */
extern int64 xlsx_merges_next(XlsxMerges *merges, int64 row, FieldText *line);

/* Stands for a formula that was saved without its value. */
#define XLSX_UNCALCULATED "#UNCALCULATED"

typedef struct XlsxSheet XlsxSheet;

extern XlsxSheet *xlsx_sheet_open(const XlsxBook *book, bool trim);

/*
 * Name the columns that are wanted as numbers, in which a format such as
 * 000-0000 does not make text.  Returns true if that may change a line already
 * given, in which case the sheet starts again from its first row.
 */
extern bool xlsx_sheet_set_numeric(XlsxSheet *sheet, const Bitmapset *columns);

/*
 * The number of the next row that has a value, or 0 at the end.  Its line lasts
 * until the next call, and is yet to be checked by encoding_check_text().
 */
extern int64 xlsx_sheet_next(XlsxSheet *sheet, FieldText *line);

/* Such as "C5"; columns count from 0. */
extern char *xlsx_cell_name(int column, int64 row);

#endif /* SLUICE_XLSX_SHEET_H */
