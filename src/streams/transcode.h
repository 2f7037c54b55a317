/*
 * transcode.h
 *	  Streams that convert from one encoding to another.
 *
 * Bytes that cannot be converted must spoil only their own record, which is
 * not known yet.  They come out as a NUL, valid in no database, followed by
 * their values for the user to see: <81>.
 */
#ifndef SLUICE_TRANSCODE_H
#define SLUICE_TRANSCODE_H

#include "mb/pg_wchar.h"

#include "streams/stream.h"

#define TRANSCODE_MARK_ROOM (3 + 2 * MAX_MULTIBYTE_CHAR_LEN)

/* Store that mark for the bytes of one character, and return its length. */
extern int transcode_mark(const char *bytes, int length, char *mark);

/* With one of PostgreSQL's default conversions. */
extern Stream *transcode_builtin(Stream *source, int from, int to);

/* With iconv, to UTF-8. */
extern Stream *transcode_iconv(Stream *source, const char *from);

/* How many bytes a line feed takes in an encoding; 0 if iconv does not know it. */
extern int iconv_unit_size(const char *encoding);

/* Is it one of iconv's EBCDIC encodings, in which NEL is read as a line feed? */
extern bool iconv_is_ebcdic(const char *encoding);

/* Is every character of one of iconv's encodings a single byte? */
extern bool iconv_is_single_byte(const char *encoding);

#endif /* SLUICE_TRANSCODE_H */
