/*
 * xlsx_merge.h
 *	  Repeat a merged cell's value in each row that it covers.
 */
#ifndef SLUICE_FORMATS_XLSX_MERGE_H
#define SLUICE_FORMATS_XLSX_MERGE_H

#include "formats/xlsx_book.h"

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

#endif /* SLUICE_FORMATS_XLSX_MERGE_H */
