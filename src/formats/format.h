/*
 * format.h
 *	  What a file format does: split a file into records of text fields.
 *
 * Converting the fields is the same for every format, and is reader.c's job.
 */
#ifndef SLUICE_FORMAT_H
#define SLUICE_FORMAT_H

#include "lib/stringinfo.h"

#include "formats/csv/csv_scan.h"
#include "streams/text_input.h"
#include "values/converter.h"
#include "values/evidence.h"
#include "values/printer.h"

/* In the order of the "header" option's choices. */
typedef enum HeaderMode
{
	HEADER_AUTO,
	HEADER_PRESENT,
	HEADER_ABSENT,
} HeaderMode;

typedef struct HeaderRename
{
	const char *header;
	const char *column;
} HeaderRename;

/* One entry of the "fields" option; the format gives the path its meaning. */
typedef struct FieldPath
{
	const char *column; /* known to exist, if the request has columns */
	const char *path;
	bool optional; /* it ended in a question mark: a whole file may lack it */
} FieldPath;

/* What the user said about the files.  The rest is settled for each of them. */
typedef struct ReadOptions
{
	HeaderMode header;
	bool header_was_found; /* the mode is that of the file that gave the columns, and not the user's */
	List *renames;		   /* of HeaderRename */
	bool ignore_extra_columns;
	CsvDialect dialect; /* with a NULL delimiter, if that is to be found */
	int64 skip;
	int64 skip_footer;
	bool footer_given; /* so no row of totals is looked for */
	bool trim_given;
	FieldText *null_markers;
	int nnull_markers;
	bool pad_short_records;
	bool keep_empty_records;

	/* For a format whose values have types of their own. */
	bool strict;
	bool has_date_format;

	/* Each is NULL or 0 unless given. */
	const char *record;
	List *fields; /* of FieldPath */
	Jsonb *sheet;
	Jsonb *widths;
	int64 record_length;
} ReadOptions;

typedef enum Margin
{
	MARGIN_PREAMBLE,
	MARGIN_FOOTER,
} Margin;

/* Receives each line that is skipped; its bytes need not be valid text. */
typedef void (*MarginCallback)(void *arg, Margin margin, int64 line, const char *text, Size length);

struct Format;

/* One file, and what is wanted from it. */
typedef struct ReadRequest
{
	Input *input;
	const ReadOptions *options;
	TupleDesc columns; /* this and the converter are NULL for describe() */
	Converter *converter;
	List *withheld;			  /* SluiceErrors: why the target has columns that are not among them */
	bool sampling;			  /* the columns are text for now, and Format.native_type will be asked */
	bool header_expected;	  /* an earlier file of the same glob had one */
	MarginCallback on_margin; /* may be NULL */
	void *on_margin_arg;

	/*
	 * Optional: open a file anew in the current memory context, to look for
	 * evidence.  That is this file for -1, and otherwise the one at that position
	 * in the glob.  Returns NULL if there is none, or it cannot be read twice.
	 */
	Input *(*reopen)(void *arg, int file, const struct Format **format);
	void *reopen_arg;
	uint8 **glob_readings; /* where all the glob's readers keep what evidence_collect() found in it */

	StringInfo ignored; /* optional: gets the first name that "extra_columns" passes over */
	Reasons *reasons;	/* NULL unless the file is being described */
} ReadRequest;

typedef struct RawRecord
{
	int64 line;
	const char *text; /* without its line end */
	Size length;
} RawRecord;

/* Records before conversion.  Their text lasts until the next read(). */
typedef struct RecordBatch
{
	int capacity;
	int nrows;
	RawRecord *raw;
	FieldText *fields;	  /* FormatReader.nfields for each row; unset if it has an error */
	SluiceError **errors; /* NULL, what is wrong with the row, or RECORD_DROPPED */
} RecordBatch;

/* In place of an error: the record is dropped on purpose. */
extern SluiceError dropped_record_mark;
#define RECORD_DROPPED (&dropped_record_mark)

/* A format's reader embeds this as its first field. */
typedef struct FormatReader
{
	bool has_header;
	int nfields;
	int *field_of_column; /* -1 where the file lacks the column */
	Bitmapset *unnamed;	  /* where each record names its values, the columns that none has named so far */
	bool comma_delimited; /* commas part its fields, so its numbers are unlikely to have a decimal comma */
} FormatReader;

typedef struct Format
{
	const char *name;	 /* also its files' extension */
	bool native_numbers; /* it fixes the decimal mark, so none is guessed */
	bool usually_point;	 /* its standard has a decimal point, but not every writer does */
	bool binary;		 /* its input is opened as INPUT_BINARY */

	/*
	 * The names of a file's fields, as C strings, and whether a header gave
	 * them; NIL if the file has no record.
	 */
	List *(*describe)(const ReadRequest *request, bool *has_header);

	/* Settle the file's layout.  The reader lives in the current memory context. */
	FormatReader *(*open)(const ReadRequest *request);

	/*
	 * Add records to an empty batch; none means the end.  An error that fails
	 * the run is raised only when all records before it have been returned.
	 */
	void (*read)(FormatReader *reader, RecordBatch *batch);

	/*
	 * Optional, for guessing types once a sample has been read: the type that the
	 * structure of a column's values calls for.  TEXTOID says that they are strings,
	 * which may be dates or UUIDs but no numbers or booleans; InvalidOid says nothing.
	 */
	Oid (*native_type)(const FormatReader *reader, int column);

	/*
	 * To read a record again without its file.  save() gives what open()
	 * settled, less the FormatReader, which restore() gets back as "base".
	 */
	Jsonb *(*save)(const FormatReader *reader);
	FormatReader *(*restore)(const ReadRequest *request, const FormatReader *base, Jsonb *saved);

	/*
	 * For a restored reader: do for one record what read() does, and return its
	 * error.  The text may be anything; unless it is exactly one record, that is
	 * the error.  The fields are in the current memory context.
	 */
	SluiceError *(*split)(FormatReader *reader, const RawRecord *raw, FieldText *fields);
} Format;

extern const Format csv_format;
extern const Format fixed_format;
extern const Format xml_format;
extern const Format json_format;
extern const Format jsonl_format;
extern const Format xlsx_format;

/* The extension of the file's name, less that of its compression; or "". */
extern const char *path_extension(const char *path);

/* Can that option of read_file have any effect on this format? */
extern bool format_takes_option(const Format *format, const char *option);

/* The format that files with this extension have, if it goes by another name. */
extern const char *format_name_of_extension(const char *extension);

/* The format that the path's extension stands for, or NULL. */
extern const Format *format_of_name(const char *path);

/* The format of that name or, given NULL, the one that the path suggests. */
extern const Format *format_choose(const char *name, const char *path);

static inline bool
is_null_marker(const ReadOptions *options, FieldText field)
{
	for (int i = 0; i < options->nnull_markers; i++)
	{
		if (fields_are_same(options->null_markers[i], field))
			return true;
	}
	return false;
}

/* What may prove to be the footer has to fit in memory. */
static inline Size
max_footer_size(const Input *input)
{
	return Max((Size) 16 * 1024 * 1024, input->max_record_size);
}

/* MERGED writer.h: What a file format does for output: join text fields into records. */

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

#endif /* SLUICE_FORMAT_H */
