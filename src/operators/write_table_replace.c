/*
 * write_table_replace.c
 *	  Empty a table once for a run, and see to it that something takes the place of its rows.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "utils/builtins.h"

#include "operators/write_table_replace.h"
#include "table/whole_table.h"

struct Replacement
{
	NameData table;
	bool had_rows;
	bool needs_records;

	/* A failed iteration takes back either. */
	TransactionId emptied_by;
	TransactionId filled_by;
};

static bool
stands(TransactionId xid)
{
	return TransactionIdIsValid(xid) && (TransactionIdIsCurrentTransactionId(xid) || TransactionIdDidCommit(xid));
}

static void
check_replacement(void *arg)
{
	const Replacement *replacement = arg;

	if (stands(replacement->emptied_by) && !stands(replacement->filled_by))
		ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
				errmsg("there is no good record to replace the rows of \"%s\" with", NameStr(replacement->table)),
				errdetail("The input is empty, or all its records were dropped or rejected."),
				errhint("Set \"allow_empty\" to let the table become empty."));
}

Replacement *
replacement_begin(SluiceNode *node, Target *target, bool only_on_full)
{
	bool truncate = sluice_option(node, "truncate")->boolean;
	Replacement *replacement =
		sluice_run_storage(node, psprintf("replace %u", RelationGetRelid(target->relation)), sizeof(Replacement));

	if (stands(replacement->emptied_by))
		target_close(target);
	else
	{
		table_check_emptying(target, truncate);
		replacement->had_rows = table_empty(target, truncate);
		replacement->emptied_by = GetCurrentTransactionId();
	}

	/* A graph's first run is full, and into an empty table it can lose nothing. */
	if (only_on_full && !replacement->had_rows)
		return replacement;

	sluice_forbid_rejects(node, "With mode \"replace\", each reject is a row that the table loses.");
	if (!replacement->needs_records && !sluice_option(node, "allow_empty")->boolean)
	{
		replacement->needs_records = true;
		namestrcpy(&replacement->table, sluice_option(node, "table")->table->relname);
		sluice_finish_later(node, check_replacement, replacement);
	}
	return replacement;
}

void
replacement_note_filling(Replacement *replacement)
{
	if (!stands(replacement->filled_by))
		replacement->filled_by = GetCurrentTransactionId();
}
