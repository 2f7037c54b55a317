/*
 * body.h
 *	  The lines of a text file between its preamble and its footer.
 *
 * Both are counted in physical lines, so neither has to be well formed.  The
 * footer ends at the last line that is not blank.
 */
#ifndef SLUICE_FORMATS_BODY_H
#define SLUICE_FORMATS_BODY_H

#include "formats/format.h"

typedef struct Body
{
	const ReadRequest *request; /* its dialect says how this file's lines end */
	Input *input;
	Size held; /* bytes at the end of the window that may prove to be the footer */
} Body;

/* Settle how lines end, and skip those that "skip" counts; returns the number of the next. */
extern int64 body_open(Body *body, const ReadRequest *request);

/* Add lines to the preamble, from that one on; returns the number of the next. */
extern int64 body_skip_lines(Body *body, int64 line, int64 count);

/*
 * Like csv_measure_line(), for that many bytes at an offset of the window.
 * Under "record_length" a line is one record; the last may be short.
 */
extern bool body_measure_line(const Body *body, Size offset, Size available, uint32 *text_length, uint32 *full_length);

/* Like input_require() and input_refill(). */
extern void body_require(Body *body, Size length);
extern bool body_refill(Body *body, int64 line);

/* When the body has been consumed: report the footer, which begins on that line. */
extern void body_finish(Body *body, int64 line);

/* How much of the input's window is known to be body. */
static inline Size
body_length(const Body *body)
{
	return body->input->length - body->held;
}

#endif /* SLUICE_FORMATS_BODY_H */
