/*
 * xlsx_read.h
 *	  Settle, from its first rows, where a sheet has its table.
 */
#ifndef SLUICE_XLSX_READ_H
#define SLUICE_XLSX_READ_H

#include "formats/text/header.h"

/*
 * In both, the sample's records begin at column A and end at their last value.
 *
 * Give each of the request's columns the sheet's column as its field, and
 * return the header's row, or 0.
 */
extern int64 xlsx_bind_columns(const ReadRequest *request, const Sample *sample, FormatReader *reader);

/* As Format's describe(). */
extern List *xlsx_field_names(const ReadRequest *request, const Sample *sample, bool *has_header);

#endif /* SLUICE_XLSX_READ_H */
