/*
 * json_frame.h
 *	  Find the records of a JSON file: its lines, or the elements of an array.
 */
#ifndef SLUICE_FORMATS_JSON_FRAME_H
#define SLUICE_FORMATS_JSON_FRAME_H

#include "formats/body.h"
#include "formats/json_scan.h"
#include "formats/json_wrapper.h"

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

#endif /* SLUICE_FORMATS_JSON_FRAME_H */
