/*
 * total_row.h
 *	  Recognize the row of totals that closes many a report.
 */
#ifndef SLUICE_FORMATS_TOTAL_ROW_H
#define SLUICE_FORMATS_TOTAL_ROW_H

#include "formats/format.h"

/* The error for the batch's last record, should that prove to be the last of the file; or NULL. */
extern SluiceError *total_row_check(const RecordBatch *batch, int nfields);

#endif /* SLUICE_FORMATS_TOTAL_ROW_H */
