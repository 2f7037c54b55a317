/*
 * json_wrapper.h
 *	  Tell an object that is a record from one that only wraps the records.
 */
#ifndef SLUICE_FORMATS_JSON_WRAPPER_H
#define SLUICE_FORMATS_JSON_WRAPPER_H

#include "formats/body.h"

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

#endif /* SLUICE_FORMATS_JSON_WRAPPER_H */
