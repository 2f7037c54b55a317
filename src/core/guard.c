/*
 * guard.c
 *	  Run code in a subtransaction, and tell a record's error from the run's.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/memnodes.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "core/guard.h"

/* The rows that one subtransaction of guard_rows() works through. */
typedef struct RowRange
{
	GuardedRowWork work;
	void *arg;
	SluiceError **errors;
	int start;
	int end;
	int current;
	bool wrote; /* a row before the current one has written to the database */
} RowRange;

/* The line that guard_begin_input() adds to an error's context. */
#define INPUT_CONTEXT "conversion of a value from text"

/* The SQLSTATE of an error that must stop the run and was raised during the present work or record, or 0. */
static int noted_stop = 0;

/* Row security refuses a row with the code of a missing privilege.  From another server, only the words tell them apart. */
static bool
is_refusal_by_policy(const ErrorData *data)
{
	static const char words[] = "new row violates row-level security policy";

	return (data->funcname != NULL && strcmp(data->funcname, "ExecWithCheckOptions") == 0) ||
		   (data->message != NULL && strncmp(data->message, words, strlen(words)) == 0);
}

/*
 * Input functions report a bad value with any SQLSTATE: hstore and PostGIS as
 * an internal error, and regconfig or regclass as a missing object.  But an
 * object that a domain's check misses, in SQL of its own, is no fault of the
 * value.  That SQL puts its line of context before ours.
 */
static bool
is_refusal_of_input(const ErrorData *data)
{
	const char *mark = data->context != NULL ? strstr(data->context, INPUT_CONTEXT) : NULL;

	if (mark == NULL)
		return false;
	switch (ERRCODE_TO_CATEGORY(data->sqlerrcode))
	{
		case ERRCODE_INTERNAL_ERROR:
			return data->sqlerrcode == ERRCODE_INTERNAL_ERROR;
		case ERRCODE_INVALID_CATALOG_NAME:
		case ERRCODE_INVALID_SCHEMA_NAME:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
			return mark == data->context;
		default:
			return false;
	}
}

/* Would the next record fare no better? */
static bool
is_error_of_run(const ErrorData *data)
{
	if (is_refusal_of_input(data))
		return false;

	switch (ERRCODE_TO_CATEGORY(data->sqlerrcode))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION:
		case ERRCODE_INVALID_TRANSACTION_TERMINATION:
		case ERRCODE_INVALID_CATALOG_NAME:
		case ERRCODE_INVALID_SCHEMA_NAME:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_CONFIG_FILE_ERROR:
		case ERRCODE_FDW_ERROR:
		case ERRCODE_INTERNAL_ERROR:
			return true;
		default:
			break;
	}

	/* Not all of class 42: several types report a bad value as a syntax error. */
	switch (data->sqlerrcode)
	{
		case ERRCODE_SLUICE_STOP:
		case ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED:
		case ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED: /* a user mapping lacks its password */
		case ERRCODE_UNDEFINED_COLUMN:
		case ERRCODE_UNDEFINED_FUNCTION:
		case ERRCODE_UNDEFINED_OBJECT:
		case ERRCODE_UNDEFINED_PARAMETER:
		case ERRCODE_UNDEFINED_TABLE:
			return true;
		case ERRCODE_INSUFFICIENT_PRIVILEGE:
			return !is_refusal_by_policy(data);
		default:
			return false;
	}
}

bool
error_may_pass(const ErrorData *data)
{
	return is_error_of_run(data) && data->sqlerrcode != ERRCODE_SLUICE_STOP;
}

/* An error context callback sees an error before any handler can replace it. */
static void
note_stop(void *unused)
{
	int code = geterrcode();

	if (code == ERRCODE_QUERY_CANCELED || code == ERRCODE_SLUICE_STOP ||
		code == ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED)
		noted_stop = code;
}

static void
note_input(void *unused)
{
	errcontext(INPUT_CONTEXT);
}

void
guard_begin_input(ErrorContextCallback *mark)
{
	*mark = (ErrorContextCallback){.previous = error_context_stack, .callback = note_input};
	error_context_stack = mark;
}

void
guard_end_input(const ErrorContextCallback *mark)
{
	error_context_stack = mark->previous;
}

void
guard_watch(GuardedWork work, void *arg)
{
	ErrorContextCallback watcher = {.previous = error_context_stack, .callback = note_stop};

	noted_stop = 0;
	error_context_stack = &watcher;
	work(arg);
	error_context_stack = watcher.previous;
}

ErrorData *
guard_take_error(void)
{
	ErrorData *data = CopyErrorData();

	FlushErrorState();

	/* PL/Perl passes on the message of a query's error, but not its SQLSTATE. */
	if (data->sqlerrcode == ERRCODE_EXTERNAL_ROUTINE_EXCEPTION && noted_stop != 0)
		data->sqlerrcode = noted_stop;
	return data;
}

void
guard_next_record(void)
{
	CHECK_FOR_INTERRUPTS();
	noted_stop = 0;
}

static Size
bytes_in_use(MemoryContext context)
{
	MemoryContextCounters counters = {0};

	context->methods->stats(context, NULL, NULL, &counters, false);
	return counters.totalspace - counters.freespace;
}

/*
 * PostgreSQL keeps the 8 kB of a committed subtransaction's memory context until
 * the transaction ends, unless nothing was ever allocated there.  A statement
 * trigger allocates there and frees it again, which would cost that much for
 * each file or batch.  So if all has been freed, reset the context to show it.
 */
static void
release_subtransaction(Size used_when_empty)
{
	MemoryContext memory = CurTransactionContext;

	if (!memory->isReset && memory->firstchild == NULL && memory->reset_cbs == NULL &&
		bytes_in_use(memory) == used_when_empty)
		MemoryContextReset(memory);
	ReleaseCurrentSubTransaction();
}

static ErrorData *
attempt(GuardedWork work, void *arg, bool keep)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile data = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		Size used_when_empty = CurTransactionContext->isReset ? bytes_in_use(CurTransactionContext) : 0;

		guard_watch(work, arg);
		if (keep)
			release_subtransaction(used_when_empty);
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		data = guard_take_error();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return data;
}

ErrorData *
guard_all(GuardedWork work, void *arg)
{
	return attempt(work, arg, true);
}

ErrorData *
guard_all_and_undo(GuardedWork work, void *arg)
{
	return attempt(work, arg, false);
}

SluiceError *
guard(GuardedWork work, void *arg)
{
	ErrorData *data = guard_all(work, arg);

	if (data == NULL)
		return NULL;
	if (is_error_of_run(data))
		ReThrowError(data);
	return error_from_data(data);
}

static void
work_through_range(void *arg)
{
	RowRange *range = arg;

	for (int row = range->start; row < range->end; row++)
	{
		guard_next_record();
		range->current = row;
		range->wrote = TransactionIdIsValid(GetCurrentTransactionIdIfAny());
		if (range->errors[row] == NULL)
			range->work(range->arg, row);
	}
}

int
guard_rows(GuardedRowWork work, void *arg, int nrows, bool writes, SluiceError **errors)
{
	RowRange range = {.work = work, .arg = arg, .errors = errors, .end = nrows};
	int failures = 0;

	memset(errors, 0, nrows * sizeof(SluiceError *));
	while (range.start < nrows)
	{
		SluiceError *error = range.start < range.end ? guard(work_through_range, &range) : NULL;

		if (error == NULL)
		{
			range.start = range.end;
			range.end = nrows;
			continue;
		}

		errors[range.current] = error;
		failures++;

		/* Commit the good rows alone, so that the next failure cannot undo them again. */
		if (writes || range.wrote)
			range.end = range.current;
		else
			range.start = range.current + 1;
	}
	return failures;
}
