/*
 * record_json.h
 *	  Records as jsonb, for people to read and mend, and back again.
 *
 * A record is an object with a key for each column.  JSON's null is SQL's
 * NULL, and a string is what the type's input function takes.  Booleans,
 * numbers, arrays, composites and JSON appear as themselves where that loses
 * nothing.  The way back is exact, whatever either session's settings.
 */
#ifndef SLUICE_RECORD_JSON_H
#define SLUICE_RECORD_JSON_H

#include "sluice/operator.h"

typedef struct RecordCodec RecordCodec;

extern RecordCodec *record_codec_create(TupleDesc columns);
extern Jsonb *record_to_jsonb(RecordCodec *codec, const Datum *values, const bool *nulls);
extern SluiceError *record_from_jsonb(RecordCodec *codec, Jsonb *record, Datum *values, bool *nulls);

#endif /* SLUICE_RECORD_JSON_H */
