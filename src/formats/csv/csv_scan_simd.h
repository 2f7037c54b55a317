/*
 * csv_scan_simd.h
 *	  What csv_scan.c and its fast path share.
 */
#ifndef SLUICE_CSV_SCAN_SIMD_H
#define SLUICE_CSV_SCAN_SIMD_H

#include "formats/csv/csv_scan.h"

/* A record may begin only while there is room for the widest. */
#define CSV_LAST_FIRST_FIELD (CSV_CHUNK_FIELDS - CSV_MAX_FIELDS)

extern CsvMethod csv_best_method(void);

/*
 * Add records to the chunk until it is full or the next one needs the scalar
 * scanner.  The delimiter must be one byte.
 */
extern void csv_scan_simd(CsvScanner *scanner, uint32 length, int max_records, CsvChunk *chunk);

static inline bool
csv_is_blank(char c)
{
	return c == ' ' || c == '\t';
}

/* The status of a record that was split without trouble. */
static inline CsvStatus
csv_split_status(const CsvField *fields, int nfields)
{
	return nfields == 1 && fields->length == 0 && !fields->quoted ? CSV_BLANK : CSV_OK;
}

#endif /* SLUICE_CSV_SCAN_SIMD_H */
