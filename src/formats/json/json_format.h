/*
 * json_format.h
 *	  What the files of the json and jsonl formats share.
 */
#ifndef SLUICE_JSON_FORMAT_H
#define SLUICE_JSON_FORMAT_H

#include "formats/json/json_scan.h"
#include "formats/text/body.h"
#include "formats/text/named_values.h"

/* MERGED json_wrapper.h: Tell an object that is a record from one that only wraps the records. */

/* How many objects may lie around an array that is found without the option "record". */
#define JSON_MAX_WRAPPERS 8

typedef struct JsonRecordArray
{
	const char *path;
	Size offset; /* of its bracket in the window */
	int depth;	 /* how many objects lie around it */
	bool proven; /* all of the outermost object was seen */
} JsonRecordArray;

/*
 * The window begins with the file's first object, of which nothing is consumed.
 * Returns the array in it that holds the records, or NULL if the object is
 * itself a record.  Raises an error if the file leaves that open.
 */
extern JsonRecordArray *json_find_record_array(Body *body);

/* Raise that error.  "other" says what the records could be, if not the array at that path. */
extern void json_ask_for_record(const Input *input, const char *path, const char *other);

typedef enum JsonFraming
{
	FRAMING_LINES,
	FRAMING_ARRAY,
	FRAMING_SEQUENCE, /* values with only white space between them */
} JsonFraming;

typedef enum FrameStatus
{
	FRAME_RECORD,
	FRAME_NEEDS_MORE,
	FRAME_STOP, /* the records end here, for better or worse */
} FrameStatus;

/* What an array must go on with. */
typedef enum ArrayPlace
{
	ARRAY_START,
	ARRAY_AFTER_ELEMENT,
	ARRAY_AFTER_COMMA,
} ArrayPlace;

/* Finding records consumes no input, so a copy of this returns to an earlier one. */
typedef struct JsonCursor
{
	Size position; /* in the window */
	int64 line;
	bool after_cr;
	ArrayPlace place;
} JsonCursor;

typedef struct JsonFramer
{
	Body body;
	JsonFraming framing;
	JsonCursor cursor;
	int64 consumed; /* bytes before the window */
	JsonScan scan;	/* has a fault after a FRAME_STOP that is an error */
	Size too_long;	/* or the length of the record that stopped it */

	const JsonRecordArray *found; /* the array, if it was found in an object without the option "record" */

	/* The brackets that close what lies around the records, outermost first. */
	int depth;
	char closers[JSON_MAX_DEPTH];
} JsonFramer;

/* Move to the first record. */
extern void json_frame_open(JsonFramer *framer, const TextRequest *request, bool lines);

/* The next record in the window; *ascii is set if its encoding needs no check. */
extern FrameStatus json_frame_next(JsonFramer *framer, RawRecord *raw, bool *ascii);

/* After FRAME_NEEDS_MORE: give up the records so far, and read on. */
extern void json_frame_refill(JsonFramer *framer);

/* After FRAME_STOP: check the rest of the file, and raise an error if it is broken. */
extern void json_frame_finish(JsonFramer *framer);

/* Lives in the memory context in which it was made. */
typedef struct JsonSplitter JsonSplitter;

extern JsonSplitter *json_splitter_create(const TextRequest *request);
extern Keys *json_splitter_keys(const JsonSplitter *splitter);

/* Show the keys one of the first records. */
extern void json_observe(JsonSplitter *splitter, const RawRecord *raw);

/* After the first records: raise an error if none of them can fill a column, for want of names. */
extern void json_check_observed(const JsonSplitter *splitter);

/* Format.native_type, for the records that were split as a sample. */
extern Oid json_sampled_type(const JsonSplitter *splitter, int column);

/* At the end of the file: raise an error for a path in "fields" that is mistaken. */
extern void json_check_paths(const JsonSplitter *splitter);

/* The fields point into the record, or into memory that lasts until json_release(). */
extern SluiceError *json_split(JsonSplitter *splitter, const RawRecord *raw, FieldText *fields);
extern void json_release(JsonSplitter *splitter);

extern const FormatRoutine json_format;
extern const FormatRoutine jsonl_format;
extern const TextOutput json_output;
extern const TextOutput jsonl_output;

extern const FormatRoutine *json_recognize(const TextRequest *request, const char *start);

#endif /* SLUICE_JSON_FORMAT_H */
