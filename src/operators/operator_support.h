/*
 * operator_support.h
 *	  Options and small routines that several built-in operators share.
 */
#ifndef SLUICE_OPERATOR_SUPPORT_H
#define SLUICE_OPERATOR_SUPPORT_H

#include "datatype/timestamp.h"

#include "sluice/operator.h"

extern double option_seconds(SluiceNode *node, const char *name);
extern char *option_name(SluiceNode *node, const char *name);
extern const SluiceValue *option_if_declared(SluiceNode *node, const char *name);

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
extern Polling polling_start(SluiceNode *node);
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
extern void missing_columns_note_reads(SluiceNode *node, Node *expression);
extern bool missing_columns_is_read(SluiceNode *node, const char *column);
extern void missing_columns_check(MissingColumns option, const char *source, const char *column, bool can_be_omitted,
								  const char *ignored);

#endif /* SLUICE_OPERATOR_SUPPORT_H */
