/*
 * missing_columns.h
 *	  The option "missing_columns", which read_file and write_table share.
 */
#ifndef SLUICE_OPERATORS_MISSING_COLUMNS_H
#define SLUICE_OPERATORS_MISSING_COLUMNS_H

#include "sluice/operator.h"

/* The first two are in the order of the option's choices. */
typedef enum MissingColumns
{
	MISSING_COLUMNS_ERROR,
	MISSING_COLUMNS_DEFAULT,
	MISSING_COLUMNS_UNSET,
} MissingColumns;

extern const char *const missing_columns_choices[];

#define MISSING_COLUMNS_OPTION                                                                                         \
	{                                                                                                                  \
		"missing_columns", SLUICE_OPTION_CHOICE, "what to do about a column that the source lacks",                    \
			.choices = missing_columns_choices, .neutral = true                                                        \
	}

extern MissingColumns missing_columns_option(SluiceNode *node);

/* A column that a condition or key reads is known to the user, so it does not count as ignored. */
extern void missing_columns_note_reads(SluiceNode *node, Node *expression);
extern bool missing_columns_is_read(SluiceNode *node, const char *column);

/*
 * A source lacks a column: raise an error if that is not allowed.  "ignored" is
 * a field of the source that goes nowhere, or NULL.  The source's name may be
 * NULL too.  A column is expendable if it has a default or keeps its value.
 */
extern void missing_columns_check(MissingColumns option, const char *source, const char *column, bool expendable,
								  const char *ignored);

#endif /* SLUICE_OPERATORS_MISSING_COLUMNS_H */
