/*
 * text.h
 *	  Users' words and values: lists of them, spelling hints and safe excerpts.
 */
#ifndef SLUICE_TEXT_H
#define SLUICE_TEXT_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"
#include "nodes/primnodes.h"

/* The position of a word in a list of C strings, from 0, or -1. */
extern int text_position_in(const char *word, List *words);

/* Such a list in the order of its bytes, and as one string. */
extern void text_sort(List *words);
extern char *text_join(List *words, const char *separator);

/*
 * For use inside ereport(): a hint with the valid name nearest to a wrong one
 * or, when none is near, with all of them.  "valid" lists C strings.
 */
extern int errhint_nearest(const char *wrong, List *valid);

/* What the type's output function makes of a value. */
extern char *text_from_value(Oid type, Datum value);

/* Any bytes as valid text, with \xNN in place of each byte that is not. */
extern char *text_from_bytes(const char *bytes, Size length);

/* The same, cut at a character boundary to a length that suits a message. */
extern char *text_excerpt(const char *bytes, Size length);

/* The start of a message that may be as long as the value that it quotes. */
extern char *text_clip(const char *message);

/* A whole message or, if it quotes a very long value, its start and its end, which may hold the reason. */
extern const char *text_abridge(const char *message);

/* Every part of the name, quoted for SQL. */
extern char *text_table_name(const RangeVar *table);

/* MERGED template.h: Text in which "${name}" stands for a value, and "$${" for a literal "${". */

/* Adds what stands for one name to the result. */
typedef void (*Substitute)(StringInfo result, char *name, void *arg);

extern char *template_expand(const char *template, Substitute substitute, void *arg);

/* The template that stands for exactly this text. */
extern char *template_escape(const char *text);

#endif /* SLUICE_TEXT_H */
