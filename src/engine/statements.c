/*
 * statements.c
 *	  A graph's "before" and "after".
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parser.h"

#include "engine/engine.h"
#include "expr/fragment.h"

/* What they name may not exist until the run, so only their syntax can be checked. */
static void
check_statements(Run *run, const char *sql)
{
	ListCell *cell;

	foreach(cell, raw_parser(sql, RAW_PARSE_DEFAULT))
	{
		Node *statement = lfirst_node(RawStmt, cell)->stmt;

		if (IsA(statement, TransactionStmt))
			ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
					errmsg("a statement inside a run cannot control the transaction"));
		if (!IsA(statement, InsertStmt) && !IsA(statement, UpdateStmt) && !IsA(statement, DeleteStmt) &&
			!IsA(statement, MergeStmt) && !IsA(statement, TruncateStmt) && !IsA(statement, LockStmt))
			run->may_define = true;
	}
}

static void
execute_statements(const char *sql)
{
	int result;

	SPI_connect();
	result = SPI_execute_extended(sql, &(SPIExecuteOptions){.dest = None_Receiver});
	if (result < 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a statement inside a run cannot control the transaction or copy to the client"));
	SPI_finish();
}

void
statements_run(Run *run, const char *option, List *statements)
{
	ListCell *cell;

	run->blame = (Blame){.option = option};
	foreach(cell, statements)
	{
		ErrorContextCallback context;

		CHECK_FOR_INTERRUPTS();
		fragment_push_context(&context, lfirst(cell));
		if (run->checking)
			check_statements(run, lfirst(cell));
		else
			execute_statements(lfirst(cell));
		error_context_stack = context.previous;
	}
	run->blame = (Blame){0};
}
