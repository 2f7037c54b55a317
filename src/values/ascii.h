/*
 * ascii.h
 *	  Read ASCII in text that has no terminator, whatever the locale.
 */
#ifndef SLUICE_ASCII_H
#define SLUICE_ASCII_H

#include "port/pg_bswap.h"

#include "values/field.h"

#define UTF8_MINUS_SIGN "\xE2\x88\x92"
#define UTF8_NO_BREAK_SPACE "\xC2\xA0"
#define UTF8_NARROW_NO_BREAK_SPACE "\xE2\x80\xAF"

static inline bool
is_digit(char c)
{
	return (unsigned char) (c - '0') <= 9;
}

static inline bool
is_letter(char c)
{
	return (unsigned char) ((c | 0x20) - 'a') <= 'z' - 'a';
}

static inline bool
is_capital(char c)
{
	return c >= 'A' && c <= 'Z';
}

static inline bool
is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline bool
is_line_break(char c)
{
	return c == '\n' || c == '\r';
}

static inline FieldText
field_skip(FieldText text, int count)
{
	return (FieldText){text.data + count, text.length - count};
}

/* Return the character at a position, or NUL past the end. */
static inline char
field_at(FieldText text, int position)
{
	return position < text.length ? text.data[position] : '\0';
}

static inline bool
field_contains(FieldText text, char c)
{
	return memchr(text.data, c, text.length) != NULL;
}

/* Count the characters of a class that the text begins with. */
static inline int
field_span(FieldText text, bool (*in_class)(char))
{
	int count = 0;

	while (count < text.length && in_class(text.data[count]))
		count++;
	return count;
}

static inline FieldText
field_trim(FieldText text)
{
	while (text.length > 0 && is_space(text.data[text.length - 1]))
		text.length--;
	return field_skip(text, field_span(text, is_space));
}

/* These four ignore case. */
static inline bool
field_starts_with(FieldText text, const char *prefix)
{
	int length = strlen(prefix);

	return text.length >= length && pg_strncasecmp(text.data, prefix, length) == 0;
}

static inline bool
field_equals(FieldText text, const char *word)
{
	return text.length == (int) strlen(word) && field_starts_with(text, word);
}

static inline bool
field_take(FieldText *text, const char *prefix)
{
	if (!field_starts_with(*text, prefix))
		return false;
	*text = field_skip(*text, strlen(prefix));
	return true;
}

/* The words end with NULL. */
static inline bool
field_is_among(FieldText text, const char *const *words)
{
	while (*words != NULL && !field_equals(text, *words))
		words++;
	return *words != NULL;
}

/* Take one of the characters in a set, and return it; or return NUL. */
static inline char
field_take_any(FieldText *text, const char *set)
{
	char c = field_at(*text, 0);

	if (c == '\0' || strchr(set, c) == NULL)
		return '\0';
	*text = field_skip(*text, 1);
	return c;
}

/* Take up to "most" digits, at most nine, and return how many there were. */
static inline int
field_take_number(FieldText *text, int most, int *number)
{
	int count = 0;

	*number = 0;
	for (; count < most && is_digit(field_at(*text, count)); count++)
		*number = *number * 10 + (text->data[count] - '0');
	*text = field_skip(*text, count);
	return count;
}

/* Load eight characters as one word, the first in its lowest byte. */
static inline uint64
load_word(const char *data)
{
	uint64 word;

	memcpy(&word, data, sizeof(word));
	return pg_bswap64(pg_ntoh64(word));
}

static inline uint64
load_half_word(const char *data)
{
	uint32 half;

	memcpy(&half, data, sizeof(half));
	return pg_bswap32(pg_ntoh32(half));
}

/* Load one to eight characters, padded with zeros.  Overlapping loads need no loop. */
static inline uint64
load_short_word(const char *data, unsigned length)
{
	const unsigned char *bytes = (const unsigned char *) data;

	if (length >= 4)
		return load_half_word(data) | load_half_word(data + length - 4) << (8 * (length - 4));
	return bytes[0] | bytes[length / 2] << (8 * (length / 2)) | bytes[length - 1] << (8 * (length - 1));
}

#define EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))

/* Is each byte of the word at most the same byte of "limits", all below 128? */
static inline bool
bytes_within(uint64 word, uint64 limits)
{
	return (((word + (EACH_BYTE(0x7F) - limits)) | word) & EACH_BYTE(0x80)) == 0;
}

/* Does the text have only the bytes 1 to 127?  Subtracting one from a zero byte sets its high bit. */
static inline bool
is_plain_ascii(const char *text, Size length)
{
	uint64 seen = 0;

	for (; length >= sizeof(uint64); text += sizeof(uint64), length -= sizeof(uint64))
	{
		uint64 word = load_word(text);

		seen |= word | (word - EACH_BYTE(1));
	}
	for (; length > 0; text++, length--)
		seen |= (uint8) (*text | (*text - 1));
	return (seen & EACH_BYTE(0x80)) == 0;
}

#endif /* SLUICE_ASCII_H */
