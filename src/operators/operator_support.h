/*
 * operator_support.h
 *	  The option "missing_columns", which read_file and write_table share.
 */
#ifndef SLUICE_OPERATOR_SUPPORT_H
#define SLUICE_OPERATOR_SUPPORT_H

#include "datatype/timestamp.h"

#include "sluice/operator.h"

/* MERGED option_values.h: What several built-in operators read from their options. */

/* An interval or a number of seconds; infinite if it has no value. */
extern double option_seconds(SluiceNode *node, const char *name);

/* The one identifier in an option of type SLUICE_OPTION_TABLE, or NULL.  Later errors blame that option. */
extern char *option_name(SluiceNode *node, const char *name);

/* MERGED polling.h: Look again and again for something, until a timeout. */

/* For the option table of an operator that polls. */
/* clang-format off */
#define POLLING_OPTIONS \
	{.name = "poll", .type = SLUICE_OPTION_TEXT, .description = "the time between two looks", .default_json = "\"1 second\""}, \
	{.name = "timeout", .type = SLUICE_OPTION_TEXT, .description = "the time after which the run fails"}
/* clang-format on */

typedef struct Polling
{
	double pause; /* in seconds */
	double timeout;
	TimestampTz started_at;
} Polling;

extern double seconds_since(TimestampTz moment);
extern void sleep_seconds(double seconds);

/* Check the options and start the clock. */
extern Polling polling_start(SluiceNode *node);

/* Sleep until the next look is due.  Past the timeout, fail for want of "awaited". */
extern void polling_pause(SluiceNode *node, const Polling *polling, const char *awaited);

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

#endif /* SLUICE_OPERATOR_SUPPORT_H */
