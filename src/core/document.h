/*
 * document.h
 *	  Take jsonb documents apart and put them together.
 *
 * Every part is a Jsonb of its own, scalars too.  That costs a copy, which
 * suits options and definitions, not records.
 */
#ifndef SLUICE_DOCUMENT_H
#define SLUICE_DOCUMENT_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

extern Jsonb *doc_parse(const char *json);
extern Jsonb *doc_string(const char *text);
extern Jsonb *doc_integer(int number);
extern Jsonb *doc_array(List *elements);

/* A copy of an object (NULL for an empty one) with one key set. */
extern Jsonb *doc_with(Jsonb *object, const char *key, Jsonb *value);

/* jbvObject, jbvArray, jbvString, jbvNumeric, jbvBool or jbvNull. */
extern enum jbvType doc_type(Jsonb *doc);

/* An object's value for a key; NULL if it has none, or is no object. */
extern Jsonb *doc_field(Jsonb *object, const char *key);

/* The same, for a key that must be there and hold an integer. */
extern int doc_integer_field(Jsonb *object, const char *key);

/* An object's keys, as C strings. */
extern List *doc_keys(Jsonb *object);

/* An array's elements; anything else is its own only element. */
extern List *doc_elements(Jsonb *doc);

/* A string's content, or the JSON text of anything else. */
extern char *doc_text(Jsonb *doc);

/* JSON text, short enough for a message. */
extern char *doc_excerpt(Jsonb *doc);

#endif /* SLUICE_DOCUMENT_H */
