/*
 * csv_scan.h
 *	  Split delimited text into records and fields.
 *
 * This is pure C: it allocates nothing, raises nothing and never changes the text.  A caller scans
 * a window of text, uses the chunk's records, whose offsets count from chunk->data, and then scans
 * on after the bytes that the chunk consumed.
 */
#ifndef SLUICE_CSV_SCAN_H
#define SLUICE_CSV_SCAN_H

/* This is the widest that a spreadsheet gets, and ten times the widest table. */
#define CSV_MAX_FIELDS 16384

#define CSV_CHUNK_RECORDS 1000
#define CSV_CHUNK_FIELDS (2 * CSV_MAX_FIELDS)

/*
 * The strings must outlive the scanner.  Nothing here may be or hold a line
 * break, and the delimiter may not hold the quote.
 */
typedef struct CsvDialect
{
	const char *delimiter; /* one byte or more */
	const char *comment;   /* what a comment line starts with; NULL for none */
	char quote;			   /* '\0' for none */
	char escape;		   /* inside quotes, precedes a quote or itself; usually the quote */
	bool trim;			   /* drop spaces and tabs around fields, but not inside quotes */
	bool cr_ends_lines;	   /* a CR does so even without an LF; otherwise it is data */
	bool keep_formulas;	   /* ="00123" is not read as 00123 */
} CsvDialect;

typedef enum CsvStatus
{
	CSV_OK,
	CSV_BLANK,			  /* an empty line, or under trim only blanks; has one empty field */
	CSV_COMMENT,		  /* this one and those below have no fields */
	CSV_TEXT_AFTER_QUOTE, /* the extent is the record's first line; the next record follows that */
	CSV_TOO_MANY_FIELDS,  /* more than CSV_MAX_FIELDS */
	CSV_OPEN_QUOTE,		  /* the rest of the input; "line" is where the quote opened */
} CsvStatus;

/* A field's text, without its quotes. */
typedef struct CsvField
{
	uint32 start;
	uint32 length : 30;
	uint32 quoted : 1;
	uint32 escaped : 1; /* needs csv_unescape() */
} CsvField;

typedef struct CsvRecord
{
	int64 line; /* the physical line on which it begins */
	uint32 start;
	uint32 length;	   /* without the line end */
	int32 first_field; /* in CsvChunk.fields */
	int32 nfields;
	CsvStatus status;
	bool ascii; /* only bytes 1 to 127; if not, see input_check_text() */
} CsvRecord;

/* What one call found.  It is large, but only the part in use is touched. */
typedef struct CsvChunk
{
	const char *data; /* as given to csv_scan() */
	uint32 consumed;  /* the bytes of these records, line ends included */
	int nrecords;
	int nfields;
	CsvRecord records[CSV_CHUNK_RECORDS];
	CsvField fields[CSV_CHUNK_FIELDS];
} CsvChunk;

/* A processor that has one of these also has those before it. */
typedef enum CsvMethod
{
	CSV_SCALAR,
	CSV_SSE2,
	CSV_AVX2,
} CsvMethod;

/* The state between two calls.  It may be copied, to look ahead and come back. */
typedef struct CsvScanner
{
	int64 line;		  /* of the next record; add to it for lines that you skip */
	CsvMethod method; /* the best there is; may be lowered */

	/* private */
	CsvDialect dialect;
	uint32 delimiter_length;
	uint32 comment_length;
	int64 stray_line; /* the last on which text followed a closing quote */
	bool may_end_field[256];
} CsvScanner;

extern void csv_scanner_init(CsvScanner *scanner, const CsvDialect *dialect, int64 first_line);
extern void csv_scan(CsvScanner *scanner, const char *data, Size length, bool at_end, int max_records, CsvChunk *chunk);
extern bool csv_measure_line(const CsvDialect *dialect, const char *data, Size length, bool at_end, uint32 *text_length,
							 uint32 *full_length);
extern Size csv_unescape(const CsvDialect *dialect, const char *text, Size length, char *out);

/* ------------------------------------- for csv_scan.c and its fast path only */

/* A record may begin only while there is room for the widest. */
#define CSV_LAST_FIRST_FIELD (CSV_CHUNK_FIELDS - CSV_MAX_FIELDS)

extern CsvMethod csv_best_method(void);
extern void csv_scan_simd(CsvScanner *scanner, uint32 length, int max_records, CsvChunk *chunk);

static inline bool
csv_is_blank(char c)
{
	return c == ' ' || c == '\t';
}

/* Return the status of a record that was split without trouble. */
static inline CsvStatus
csv_split_status(const CsvField *fields, int nfields)
{
	return nfields == 1 && fields->length == 0 && !fields->quoted ? CSV_BLANK : CSV_OK;
}

#endif /* SLUICE_CSV_SCAN_H */
