/*
 * operator_support.c
 *	  Options and small routines that several built-in operators share.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "core/columns.h"
#include "operators/operator_support.h"

/* Read an option that is an interval or a number of seconds.  It is infinite if it has no value. */
double
option_seconds(SluiceNode *node, const char *name)
{
	const char *text = sluice_option(node, name)->text;
	Datum interval;
	double seconds;

	if (text == NULL)
		return get_float8_infinity();

	node->current_option = name;
	interval = DirectFunctionCall3(interval_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	seconds = DatumGetFloat8(DirectFunctionCall2(interval_part, CStringGetTextDatum("epoch"), interval));
	if (seconds < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expected a time that is not negative, not \"%s\"", text));
	node->current_option = NULL;
	return seconds;
}

/* Read the one identifier in a SLUICE_OPTION_TABLE, or return NULL.  Later errors name that option. */
char *
option_name(SluiceNode *node, const char *name)
{
	const SluiceValue *option = sluice_option(node, name);

	if (!option->given)
		return NULL;
	node->current_option = name;
	if (option->table->schemaname != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("expected one name, not \"%s\"", option->text),
				errhint("Put a name that has a dot in double quotes."));
	return option->table->relname;
}

/* Like sluice_option(), but an option that the node's operator does not declare has no value. */
const SluiceValue *
option_if_declared(SluiceNode *node, const char *name)
{
	static const SluiceValue no_value = {0};

	for (const SluiceOption *option = node->op->options; option && option->name; option++)
		if (strcmp(option->name, name) == 0)
			return sluice_option(node, name);
	return &no_value;
}

/* ----------------------------------------------------------------- polling */

double
seconds_since(TimestampTz moment)
{
	return ((double) GetCurrentTimestamp() - (double) moment) / USECS_PER_SEC;
}

void
sleep_seconds(double seconds)
{
	TimestampTz started_at = GetCurrentTimestamp();
	double left = seconds;

	/* The latch is also set for reasons that are not ours. */
	while (left > 0)
	{
		long milliseconds = (long) ceil(Min(left, SECS_PER_HOUR) * 1000);

		CHECK_FOR_INTERRUPTS();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		left = seconds - seconds_since(started_at);
	}
	CHECK_FOR_INTERRUPTS();
}

/* Check the POLLING_OPTIONS and start the clock. */
Polling
polling_start(SluiceNode *node)
{
	Polling polling = {
		.pause = option_seconds(node, "poll"),
		.timeout = option_seconds(node, "timeout"),
		.started_at = GetCurrentTimestamp(),
	};

	if (polling.pause < 0.001)
	{
		node->current_option = "poll";
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expected at least a millisecond, not \"%s\"", sluice_option(node, "poll")->text));
	}
	return polling;
}

/* Sleep until the next look is due.  Past the timeout, raise an error that names what was "awaited". */
void
polling_pause(SluiceNode *node, const Polling *polling, const char *awaited)
{
	double waited = seconds_since(polling->started_at);
	double due = Min(waited + polling->pause, polling->timeout);

	/* The code is not "query_canceled", which would record the run as cancelled rather than failed. */
	if (waited >= polling->timeout)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("timed out waiting for %s", awaited),
				errdetail("The option \"timeout\" is \"%s\".", sluice_option(node, "timeout")->text));

	sleep_seconds(due - waited);
}

/* -------------------------------------------- the option "missing_columns" */

const char *const missing_columns_choices[] = {"error", "default", NULL};

MissingColumns
missing_columns_option(SluiceNode *node)
{
	const SluiceValue *value = option_if_declared(node, "missing_columns");

	return value->text != NULL ? (MissingColumns) value->integer : MISSING_COLUMNS_UNSET;
}

static bool *
read_mark(SluiceNode *node, const char *column)
{
	return sluice_run_storage(node, psprintf("read column %s", column), sizeof(bool));
}

/* Note the columns of input 0 that a condition or key reads.  The user knows of those, so they are not ignored. */
void
missing_columns_note_reads(SluiceNode *node, Node *expression)
{
	ListCell *cell;

	foreach(cell, pull_vars_of_level(expression, 0))
	{
		const Var *column = lfirst(cell);

		if (column->varattno > 0 && column->varattno <= node->inputs[0].columns->natts)
			*read_mark(node, column_name(node->inputs[0].columns, column->varattno - 1)) = true;
	}
}

bool
missing_columns_is_read(SluiceNode *node, const char *column)
{
	return *read_mark(node, column);
}

/*
 * A source lacks a column: raise an error if that is not allowed.  "ignored" is a field of the
 * source that goes nowhere, or NULL.  The source's name may be NULL too.  A column can be omitted if
 * it has a default or keeps its value.
 *
 * When a sender renames a column, the file has one name that matches nothing and lacks another.  If
 * extra names are ignored, the column would silently be filled with NULL, so the user must
 * ask for that.
 */
void
missing_columns_check(MissingColumns option, const char *source, const char *column, bool can_be_omitted,
					  const char *ignored)
{
	if (option == MISSING_COLUMNS_ERROR)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				source != NULL ? errmsg("file \"%s\" lacks column \"%s\"", source, column)
							   : errmsg("the incoming records lack column \"%s\"", column),
				errhint("Map a name to the column with \"rename\", or set \"missing_columns\" to \"default\"."));
	if (option == MISSING_COLUMNS_UNSET && ignored != NULL && !can_be_omitted)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("file \"%s\" lacks column \"%s\", while its field \"%s\" is ignored", source, column, ignored),
				errdetail("The column has no default, so its values would be lost if it has been renamed."),
				errhint("Map the field to the column with \"rename\", or set \"missing_columns\" to \"default\"."));
}
