/*
 * text.h
 *	  Users' words and values: lists of them, spelling hints, safe excerpts and templates.
 */
#ifndef SLUICE_TEXT_H
#define SLUICE_TEXT_H

#include "lib/stringinfo.h"
#include "nodes/primnodes.h"

extern int text_position_in(const char *word, List *words);
extern void text_sort(List *words);
extern char *text_join(List *words, const char *separator);
extern int errhint_nearest(const char *wrong, List *valid);
extern char *text_from_value(Oid type, Datum value);
extern char *text_from_bytes(const char *bytes, Size length);
extern char *text_excerpt(const char *bytes, Size length);
extern char *text_clip(const char *message);
extern const char *text_abridge(const char *message);
extern char *text_table_name(const RangeVar *table);

/* Appends the value of one "${name}" in a template to the result. */
typedef void (*Substitute)(StringInfo result, char *name, void *arg);

extern char *template_expand(const char *template, Substitute substitute, void *arg);
extern char *template_escape(const char *text);

#endif /* SLUICE_TEXT_H */
