/*
 * json_frame.h
 *	  Find the records of a JSON file: its lines, or the elements of an array.
 */
#ifndef SLUICE_JSON_FRAME_H
#define SLUICE_JSON_FRAME_H

#include "formats/json/json_scan.h"
#include "formats/text/body.h"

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
extern void json_frame_open(JsonFramer *framer, const ReadRequest *request, bool lines);

/* The next record in the window; *ascii is set if its encoding needs no check. */
extern FrameStatus json_frame_next(JsonFramer *framer, RawRecord *raw, bool *ascii);

/* After FRAME_NEEDS_MORE: give up the records so far, and read on. */
extern void json_frame_refill(JsonFramer *framer);

/* After FRAME_STOP: check the rest of the file, and raise an error if it is broken. */
extern void json_frame_finish(JsonFramer *framer);

#endif /* SLUICE_JSON_FRAME_H */
