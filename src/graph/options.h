/*
 * options.h
 *	  Read a JSON object against a table of options.
 *
 * Operators, nodes, edges and the graph itself all declare their keys so.
 */
#ifndef SLUICE_OPTIONS_H
#define SLUICE_OPTIONS_H

#include "sluice/operator.h"

typedef struct Options
{
	const SluiceOption *table;
	SluiceValue values[FLEXIBLE_ARRAY_MEMBER];
} Options;

/* The names in a table, as C strings. */
extern List *options_names(const SluiceOption *table);
extern bool options_include(const SluiceOption *table, const char *name);

/* Raise an error unless this is an object with none but the valid keys. */
extern void options_check_keys(Jsonb *object, List *valid);

/*
 * Check and convert the values; other keys are ignored.  Paths and tables are
 * left as templates, in "text".  *current names the option being read.
 */
extern Options *options_read(const SluiceOption *table, Jsonb *object, const char **current);

/*
 * A copy with paths and tables filled in.  When checking, the values of
 * parameters are not known: then this returns NULL if a table needs one.
 */
extern Options *options_fill_in(const Options *options, Jsonb *params, bool checking, const char **current);

/* Is every parameter that their paths and tables name among these? */
extern bool options_can_fill_in(const Options *options, Jsonb *params);

extern const SluiceValue *options_get(const Options *options, const char *name);

/* The position of a word among the choices, or an error that lists them. */
extern int options_choose(const char *word, const char *const *choices);

extern const char *options_type_name(SluiceOptionType type);

/* MERGED stand_in.h: A node outside any run, for code of an operator that needs only its options. */

/* It has one output, and the current memory context.  Of the engine's calls, it answers sluice_option() alone. */
extern SluiceNode *stand_in_create(const Options *options);

#endif /* SLUICE_OPTIONS_H */
