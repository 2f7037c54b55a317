/*
 * repeated_header.h
 *	  Recognize a header or a byte-order mark among the records, as in files joined end to end.
 */
#ifndef SLUICE_FORMATS_REPEATED_HEADER_H
#define SLUICE_FORMATS_REPEATED_HEADER_H

#include "formats/format.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct HeaderNames
{
	int count; /* one for each field; 0 if no record can be a header */
	FieldText *names;
	bool may_start[256]; /* can a header start with this byte? */
} HeaderNames;

/* The header is the file's own, with "count" fields; or NULL if it has none. */
extern void header_names_init(HeaderNames *names, const ReadRequest *request, const FieldText *header, int count);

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

#endif /* SLUICE_FORMATS_REPEATED_HEADER_H */
