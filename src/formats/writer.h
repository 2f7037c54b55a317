/*
 * writer.h
 *	  What a file format does for output: join text fields into records.
 */
#ifndef SLUICE_FORMATS_WRITER_H
#define SLUICE_FORMATS_WRITER_H

#include "lib/stringinfo.h"

#include "formats/csv_scan.h"
#include "values/printer.h"

/* One file, and what the user said about it. */
typedef struct WriteRequest
{
	const char *path;
	TupleDesc columns;
	Printer *printer;
	bool header;
	CsvDialect dialect;
	FieldText null_marker;
	bool spreadsheet;
	int64 *nguarded; /* counts the values that this has changed */
	Jsonb *widths;
	const char *root;
	const char *record;
} WriteRequest;

typedef struct OutputFormat
{
	const char *name;			/* also its files' extension */
	const char *const *options; /* those that apply, besides path and format */
	Notation notation;
	bool header_by_default;
	bool makes_utf8; /* the others make text in the database's encoding */

	/* Check the request, and append what precedes the records.  Returns the writer's state. */
	void *(*open)(const WriteRequest *request, StringInfo out);

	/* Append a record, or say why not.  The caller may take back what was appended. */
	SluiceError *(*write)(void *state, const FieldText *fields, bool first, StringInfo out);

	/* Optional: is there one column, whose NULL is a blank line?  The caller writes those. */
	bool (*null_is_blank)(void *state);

	/* Optional: append what follows the records. */
	void (*close)(void *state, StringInfo out);
} OutputFormat;

extern const OutputFormat csv_output;
extern const OutputFormat fixed_output;
extern const OutputFormat json_output;
extern const OutputFormat jsonl_output;
extern const OutputFormat xml_output;

/* The format of that name or, given NULL, the one that the path suggests. */
extern const OutputFormat *output_format_choose(const char *name, const char *path);

/* For a format's open(): the columns' names as a record, and what to do if that fails. */
extern FieldText *header_fields(const WriteRequest *request);
extern void check_header_written(const SluiceError *error);

/* Returns the error, which now names the column and has the hint. */
extern SluiceError *blame_field(SluiceError *error, const WriteRequest *request, int column, const char *hint);

#endif /* SLUICE_FORMATS_WRITER_H */
