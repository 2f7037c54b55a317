/*
 * text_input.h
 *	  A window on a file's text: decompressed, and in the database's encoding.
 */
#ifndef SLUICE_TEXT_INPUT_H
#define SLUICE_TEXT_INPUT_H

#include "streams/encoding.h"

/* This many bytes after the window may be read, though they mean nothing. */
#define INPUT_PADDING 64

/* In place of an encoding: leave the bytes as they are. */
#define INPUT_BINARY "(binary)"

typedef struct Input
{
	const char *name;
	char *data; /* the text not yet consumed; stays in place until a refill */
	Size length;
	bool at_end; /* nothing follows the window */
	Size max_record_size;
	bool has_quotes; /* set by a format in which a stray quote can make a record too long */

	/* private */
	MemoryContext context;
	Stream *stream;
	const char *encoding;
	bool binary;
	SourceRuler ruler;
	char *buffer;
	Size capacity;
} Input;

/*
 * Fill the window from a stream that outlives the input.
 * The input lasts until it is closed or the current memory
 * context goes, whatever becomes of the transaction.
 */
extern Input *input_open(Stream *source, const char *encoding, Size max_record_size);
extern void input_close(Input *input);

/* A file that was read before and may be gone: it has no text, but can check some. */
extern Input *input_recall(const char *name, const char *encoding);

static inline const char *
input_encoding(const Input *input)
{
	return input->encoding;
}

/*
 * Add to the window, which moves; false if the input had already ended.  The
 * window holds the start of one record, which begins on "line", and the run
 * fails if that is already too long.  The window at least doubles, so scanning
 * a long record afresh each time stays linear.
 */
extern bool input_refill(Input *input, int64 line);

/* To look ahead: make the window hold "length" bytes, or all that are left. */
extern void input_require(Input *input, Size length);

/* Call this before input_span(); it raises an error if the encoding does not allow that. */
extern void input_count_bytes(Input *input);

/* The length of the text's front that was that many bytes in the file; -1 if there is less. */
static inline int64
input_span(const Input *input, const char *text, Size length, int64 file_bytes)
{
	return encoding_span(input->ruler, text, length, file_bytes);
}

extern void input_record_too_long(const Input *input, int64 line);

/* Fail the run if a record is too long, as even one that fits the window may be. */
static inline void
input_check_length(const Input *input, Size length, int64 line)
{
	if (unlikely(length > input->max_record_size))
		input_record_too_long(input, line);
}

static inline void
input_consume(Input *input, Size length)
{
	Assert(length <= input->length);
	input->data += length;
	input->length -= length;
}

/* The reason to reject a record for invalid bytes or a NUL; otherwise NULL. */
static inline SluiceError *
input_check_text(const Input *input, const char *text, Size length)
{
	return encoding_check_text(input->encoding, text, length);
}

#endif /* SLUICE_TEXT_INPUT_H */
