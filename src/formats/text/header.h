/*
 * header.h
 *	  Find a file's header among its first records, and bind columns to fields.
 */
#ifndef SLUICE_HEADER_H
#define SLUICE_HEADER_H

#include "formats/column_names.h"
#include "formats/text/text_options.h"

/* How far down a header can be. */
#define SAMPLE_RECORDS 100

/* Enough text for the first batch, which settles the style of numbers and dates, to be a full one. */
#define SAMPLE_BYTES ((Size) 256 * 1024)

typedef struct SampleRecord
{
	int64 line;
	FieldText *fields; /* valid text, with invalid bytes spelled out; never NULL */
	int nfields;
	int nfilled;		/* how many are not empty; at least one */
	bool after_blank;	/* an empty line or a comment is directly above it */
	SluiceError *error; /* about its encoding; or NULL */
} SampleRecord;

/* The first records of a file that are well formed and not empty. */
typedef struct Sample
{
	SampleRecord *records;
	int nrecords;
} Sample;

/* What a record seems to be, beside those below it. */
typedef enum HeaderVerdict
{
	VERDICT_DATA,
	VERDICT_EITHER,
	VERDICT_WORDS, /* nothing speaks for or against a header */
	VERDICT_NAMES,
} HeaderVerdict;

typedef struct Header
{
	int record; /* its position in the sample; -1 if there is none */
	NameMatch match;

	/* Where no record names a column: the first record of the table, and what it seems to be. */
	int top;
	HeaderVerdict verdict;
} Header;

/*
 * The record that names the request's columns or, if it has none, the one that
 * seems to be a header.  To save time, it passes over those that are too
 * narrow to hold min_names.  Doubts are left to the next two functions.
 */
extern Header header_find(const TextRequest *request, const NameMatcher *matcher, const Sample *sample, int min_names);

/* For a request without columns: a name for each of that many fields.  The sample must have a record. */
extern List *header_derive_names(const TextRequest *request, const Sample *sample, const Header *header, int width);

/*
 * Fill in each column's field, by name or without a header by position, and
 * return the number of fields in a record.  Raises an error where the file
 * and the columns disagree, or where either reading might be wrong.
 */
extern int header_bind(const TextRequest *request, const Sample *sample, const Header *header, int *field_of_column);

/* Tell the user that the lines above it are skipped. */
extern void header_report_title(const TextRequest *request, const SampleRecord *header);

/* Taken by position, is each field a value of its column?  Sets *typed if a type vouches for one. */
extern bool sample_record_fits(const TextRequest *request, const SampleRecord *record, bool *typed);

/* The commonest number of fields from that record on, and the larger of two as common. */
extern int sample_usual_width(const Sample *sample, int first);

/* Does a space follow each delimiter, as it does in a sentence? */
extern bool sample_record_is_spaced(const SampleRecord *record);

/* Are this field and all after it empty? */
extern bool sample_record_ends_at(const SampleRecord *record, int field);

#endif /* SLUICE_HEADER_H */
