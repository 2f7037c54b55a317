/*
 * missing_columns.c
 *	  Decide whether a source may lack a column.
 *
 * When a sender renames a column, the file has one name that matches nothing
 * and lacks another.  If extra names are ignored, the column would be filled
 * with NULL without a word, so that takes the user's consent.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "core/columns.h"
#include "operators/missing_columns.h"

const char *const missing_columns_choices[] = {"error", "default", NULL};

MissingColumns
missing_columns_option(SluiceNode *node)
{
	const SluiceValue *value = sluice_option(node, "missing_columns");

	return value->text != NULL ? (MissingColumns) value->integer : MISSING_COLUMNS_UNSET;
}

static bool *
read_mark(SluiceNode *node, const char *column)
{
	return sluice_run_storage(node, psprintf("read column %s", column), sizeof(bool));
}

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

void
missing_columns_check(MissingColumns option, const char *source, const char *column, bool expendable,
					  const char *ignored)
{
	if (option == MISSING_COLUMNS_ERROR)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				source != NULL ? errmsg("file \"%s\" lacks column \"%s\"", source, column)
							   : errmsg("the incoming records lack column \"%s\"", column),
				errhint("Map a name to the column with \"rename\", or set \"missing_columns\" to \"default\"."));
	if (option == MISSING_COLUMNS_UNSET && ignored != NULL && !expendable)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("file \"%s\" lacks column \"%s\", while its field \"%s\" is ignored", source, column, ignored),
				errdetail("The column has no default, so its values would be lost if it has been renamed."),
				errhint("Map the field to the column with \"rename\", or set \"missing_columns\" to \"default\"."));
}
