/*
 * encoder.h
 *	  Turn text in the database's encoding into a file's bytes.
 */
#ifndef SLUICE_IO_ENCODER_H
#define SLUICE_IO_ENCODER_H

#include "lib/stringinfo.h"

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

#endif /* SLUICE_IO_ENCODER_H */
