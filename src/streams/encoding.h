/*
 * encoding.h
 *	  Turn a file's bytes into text in the database's encoding.
 */
#ifndef SLUICE_ENCODING_H
#define SLUICE_ENCODING_H

#include "lib/stringinfo.h"

#include "sluice/operator.h"
#include "streams/stream.h"
#include "values/field.h"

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

/* MERGED encoder.h: Turn text in the database's encoding into a file's bytes. */

typedef struct Encoder Encoder;

/* NULL if the text can be written as it is. */
extern Encoder *encoder_create(const char *encoding);

/*
 * Would a reader get this very text back from its conversion?  That disturbs the
 * state of an encoding that has one, so ask an encoder that does nothing else.
 */
extern bool encoder_keeps(Encoder *encoder, const char *text, int length);

/* The converted text, which lasts until the next call; NULL if the conversion fails. */
extern StringInfo encoder_convert(Encoder *encoder, const char *text, int length);

/* MERGED utf8.h: UTF-8 from a parser or another server, in the database's encoding. */

/* What stands for a character that the database's encoding lacks. */
typedef enum Unconverted
{
	UNCONVERTED_MARKED,	   /* the mark of io/transcode.h, which input_check_text() finds */
	UNCONVERTED_REFERENCE, /* &#x3A6; */
	UNCONVERTED_JSON,	   /* \u03A6 */
} Unconverted;

/* The result may be the text itself.  Such a character clears *exact, if that is given. */
extern FieldText utf8_to_database(FieldText text, Unconverted unconverted, bool *exact);

#endif /* SLUICE_ENCODING_H */
