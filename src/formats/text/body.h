/*
 * body.h
 *	  The lines of a text file between its preamble and its footer.
 *
 * Both are counted in physical lines, so neither has to be well formed.  The
 * footer ends at the last line that is not blank.
 */
#ifndef SLUICE_BODY_H
#define SLUICE_BODY_H

#include "formats/text/text_options.h"

typedef struct Body
{
	const TextRequest *request; /* its dialect says how this file's lines end */
	Input *input;
	Size held; /* bytes at the end of the window that may prove to be the footer */
} Body;

/* Settle how lines end, and skip those that "skip" counts; returns the number of the next. */
extern int64 body_open(Body *body, const TextRequest *request);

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

/* MERGED repeated_header.h: Recognize a header or a byte-order mark among the records, as in files joined end to end. */

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct HeaderNames
{
	int count; /* one for each field; 0 if no record can be a header */
	FieldText *names;
	bool may_start[256]; /* can a header start with this byte? */
} HeaderNames;

/* The header is the file's own, with "count" fields; or NULL if it has none. */
extern void header_names_init(HeaderNames *names, const TextRequest *request, const FieldText *header, int count);

extern Jsonb *header_names_save(const HeaderNames *names);
extern void header_names_restore(HeaderNames *names, Jsonb *saved);

/* Use check_not_header(), which is quicker. */
extern SluiceError *header_names_compare(const HeaderNames *names, const FieldText *fields, const Input *input,
										 int64 line);

/*
 * The reject for a record that repeats the header; or NULL.  Names in another
 * order raise an error, since the records below would go to the wrong columns;
 * but not in a replay, where no record follows and "input" is to be NULL.
 */
static inline SluiceError *
check_not_header(const HeaderNames *names, const FieldText *fields, const Input *input, int64 line)
{
	if (likely(!names->may_start[fields[0].data != NULL && fields[0].length > 0 ? (uint8) fields[0].data[0] : 0]))
		return NULL;
	return header_names_compare(names, fields, input, line);
}

/* Use check_not_marked(), which is quicker. */
extern SluiceError *byte_order_mark_error(void);

/* The reject for a record that begins with a byte-order mark, which would hide in its first value; or NULL. */
static inline SluiceError *
check_not_marked(const RawRecord *raw)
{
	const Size mark = sizeof(BYTE_ORDER_MARK) - 1;

	if (likely(raw->length < mark || memcmp(raw->text, BYTE_ORDER_MARK, mark) != 0))
		return NULL;
	return byte_order_mark_error();
}

#endif /* SLUICE_BODY_H */
