/*
 * sniffer.h
 *	  Find the columns and dialect of a file, of any format, from its start.
 */
#ifndef SLUICE_SNIFFER_H
#define SLUICE_SNIFFER_H

#include "formats/format.h"
#include "streams/stream.h"

/* Each step reads the tape from its start, and leaves it fit to be read again. */
typedef struct Survey
{
	const Format *format;
	Tape *tape;
	const char *encoding;
	Size max_record_size;
	ReadOptions *options;
	const ConverterOptions *styles;
	Reasons *reasons; /* or NULL */

	TupleDesc columns;
	Jsonb *found;	 /* as options of read_file */
	bool has_values; /* the sample for the types had a record */
} Survey;

/* Set text columns, and the option "header"; false if the file has no record. */
extern bool survey_names(Survey *survey);

/* Instead of guessing: replace the types of those text columns that would reject nested or repeated elements. */
extern void survey_structure(Survey *survey);

/* With the columns set: find the dialect and, if asked, replace their types. */
extern void survey_records(Survey *survey, bool guess);

#endif /* SLUICE_SNIFFER_H */
