/*
 * text_reader.h
 *	  Read one file, of any format, as batches of typed rows and errors.
 *
 * This knows nothing of nodes or of where the bytes come from.
 */
#ifndef SLUICE_TEXT_READER_H
#define SLUICE_TEXT_READER_H

#include "formats/format.h"

/* MERGED total_row.h: Recognize the row of totals that closes many a report. */

/* The error for the batch's last record, should that prove to be the last of the file; or NULL. */
extern SluiceError *total_row_check(const RecordBatch *batch, int nfields);

typedef struct Reader
{
	bool has_header;
	NumberOrigin numbers;
	List *lacks;  /* the names of the columns that the file does not supply */
	int32 source; /* set by the caller, for the origins */

	/* After reader_next(): a row for each record, all NULL if it has an error. */
	SluiceBatch *rows;
	RecordBatch records;
	int nerrors; /* dropped records included */

	/* For reader.c and read-ahead alone. */
	const Format *format;
	FormatReader *format_reader;
	const ReadRequest *request;
	int64 record_no;
	bool seeks_totals;
	RecordBatch *next; /* the batch after this one, if it has been read already */
	MemoryContext next_context;
	Jsonb *saved_styles; /* of a restored reader */
} Reader;

/* The reader lives in the current memory context; the request must outlive it. */
extern Reader *reader_open(const Format *format, const ReadRequest *request);

/* The same for a first look, without the notices that reading the file in earnest will give. */
extern Reader *reader_open_quietly(const Format *format, const ReadRequest *request);

/*
 * Read the next batch, or return false at the end of the file.  It lasts until
 * the next call, or until the current memory context is reset.
 */
extern bool reader_next(Reader *reader);

/* Its first half: the records and origins, with no value converted. */
extern bool reader_read(Reader *reader);

/* After that, for the first batch: take over another reader's styles; false if their layouts differ. */
extern bool reader_agree(Reader *reader, Jsonb *saved);

/* After the first batch: all that was settled about the file. */
extern Jsonb *reader_save(const Reader *reader);

/* A reader for reader_reparse() alone.  This sets the request's input. */
extern Reader *reader_restore(ReadRequest *request, const char *name, Jsonb *saved);

/* Like reader_next(), for as many of these records as fit a batch. */
extern void reader_reparse(Reader *reader, const SluiceRawRecord *records, int count);

#endif /* SLUICE_TEXT_READER_H */
