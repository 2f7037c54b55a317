/*
 * field.h
 *	  The text of one value, as a format hands it over.
 */
#ifndef SLUICE_FIELD_H
#define SLUICE_FIELD_H

#include "lib/stringinfo.h"

/*
 * Unquoted, valid in the database's encoding, and free of NUL bytes.  It need
 * not be terminated: nothing outside it is read.
 */
typedef struct FieldText
{
	const char *data; /* NULL for SQL's NULL */
	int length;
} FieldText;

/* The NULL that marks a field which its record lacks. */
#define FIELD_ABSENT ((FieldText){NULL, -1})

static inline bool
field_is_absent(FieldText field)
{
	return field.data == NULL && field.length < 0;
}

static inline FieldText
field_of_string(const char *string)
{
	return (FieldText){string, (int) strlen(string)};
}

/* Byte for byte.  Neither may be NULL. */
static inline bool
fields_are_same(FieldText a, FieldText b)
{
	return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

/* Store it in quotes, in at most twice its length and two bytes, and return their end. */
static inline char *
field_put_quoted(FieldText field, char quote, char escape, char *out)
{
	*out++ = quote;
	for (int i = 0; i < field.length; i++)
	{
		if (field.data[i] == quote || field.data[i] == escape)
			*out++ = escape;
		*out++ = field.data[i];
	}
	*out++ = quote;
	return out;
}

static inline void
field_append_quoted(FieldText field, char quote, char escape, StringInfo out)
{
	enlargeStringInfo(out, (int) Min((Size) 2 * field.length + 2, PG_INT32_MAX));
	out->len = (int) (field_put_quoted(field, quote, escape, out->data + out->len) - out->data);
	out->data[out->len] = '\0';
}

#endif /* SLUICE_FIELD_H */
