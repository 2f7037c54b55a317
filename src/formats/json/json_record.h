/*
 * json_record.h
 *	  Split one JSON record into a field for each column.
 *
 * Records must be valid text, padded as json_scan.h requires.
 */
#ifndef SLUICE_JSON_RECORD_H
#define SLUICE_JSON_RECORD_H

#include "formats/text/named_values.h"

/* Lives in the memory context in which it was made. */
typedef struct JsonSplitter JsonSplitter;

extern JsonSplitter *json_splitter_create(const ReadRequest *request);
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

#endif /* SLUICE_JSON_RECORD_H */
