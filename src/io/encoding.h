/*
 * encoding.h
 *	  Turn a file's bytes into text in the database's encoding.
 */
#ifndef SLUICE_IO_ENCODING_H
#define SLUICE_IO_ENCODING_H

#include "io/stream.h"
#include "sluice/operator.h"

/* Raise an error unless PostgreSQL or iconv knows this encoding. */
extern void encoding_check_name(const char *encoding);

/*
 * Convert a stream and drop its byte-order mark; *encoding becomes the one
 * that the mark declares.  Bad bytes raise nothing here: they stay invalid, so
 * that encoding_check_text() finds them in their record.  A NULL encoding is
 * UTF-8, unless an XML declaration names another.
 */
extern Stream *stream_decode(Stream *source, const char **encoding);

/* What is wrong with text that was decoded from this encoding, or NULL. */
extern SluiceError *encoding_check_text(const char *encoding, const char *text, Size length);

/* In decoded text, the bytes of a NUL and of the digits that a transcoder left with it. */
extern int encoding_mark_length(const char *text, Size length);

/* A copy of decoded text with "?" for each bad character, so that the rest keep their positions. */
extern char *encoding_mask_text(const char *text, Size length);

/* The encoding that text has once it is decoded from this one. */
extern int encoding_of_decoded(const char *encoding);

/* How to tell from decoded text how many bytes it took in its file. */
typedef enum SourceMeasure
{
	MEASURE_UNKNOWN,
	MEASURE_SAME_BYTES,
	MEASURE_SINGLE_BYTES,
	MEASURE_UTF16,
} SourceMeasure;

typedef struct SourceRuler
{
	SourceMeasure measure;
	int decoded_encoding;
} SourceRuler;

extern SourceRuler encoding_ruler(const char *encoding);

/* The length of the text's front that came from that many bytes; -1 if there is less. */
extern int64 encoding_span(SourceRuler ruler, const char *text, Size length, int64 source_bytes);

#endif /* SLUICE_IO_ENCODING_H */
