/*
 * encoding.h
 *	  Convert between a file's encoding and the database's, in both directions.
 */
#ifndef SLUICE_ENCODING_H
#define SLUICE_ENCODING_H

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "sluice/operator.h"
#include "streams/stream.h"
#include "values/field.h"

#define MAX_ERROR_MARK_LENGTH (3 + 2 * MAX_MULTIBYTE_CHAR_LEN)

/* What is needed to tell from decoded text how many bytes it had in its file. */
typedef struct SourceByteCounter
{
	int unit_size; /* 1 for a single-byte encoding, 2 for UTF-16, or 0 if the text was not converted */
	int decoded_encoding;
} SourceByteCounter;

/* What utf8_to_database() substitutes for a character that the database's encoding lacks. */
typedef enum Unconverted
{
	UNCONVERTED_MARKED,	   /* an error mark, which encoding_check_text() finds */
	UNCONVERTED_REFERENCE, /* &#x3A6; */
	UNCONVERTED_JSON,	   /* \u03A6 */
} Unconverted;

typedef struct Encoder Encoder;

extern void encoding_check_name(const char *encoding);

extern Stream *stream_decode(Stream *source, const char **encoding);
extern Stream *transcode_builtin(Stream *source, int from, int to);
extern FieldText utf8_to_database(FieldText text, Unconverted unconverted, bool *exact);
extern SluiceError *encoding_check_text(const char *encoding, const char *text, Size length);
extern int encoding_mark_length(const char *text, Size length);
extern char *encoding_mask_text(const char *text, Size length);
extern int encoding_of_decoded(const char *encoding);
extern bool byte_counter_init(SourceByteCounter *counter, const char *encoding);
extern int64 encoding_span(SourceByteCounter counter, const char *text, Size length, int64 source_bytes);

extern Encoder *encoder_create(const char *encoding);
extern bool encoder_keeps(Encoder *encoder, const char *text, int length);
extern StringInfo encoder_convert(Encoder *encoder, const char *text, int length);

#endif /* SLUICE_ENCODING_H */
