/*
 * split.c
 *	  An operator that uses the evaluator and the converter, and runs in workers.
 *
 * For each record that meets "where", it splits the text that "line" gives at
 * semicolons, and converts the parts to "columns".
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/builtins.h"

#include "sluice/operator.h"

typedef struct Split
{
	SluiceEvaluator *line;
	SluiceConverter *converter;
} Split;

static void
split_resolve(SluiceNode *node)
{
	Split *split = node->state = palloc(sizeof(Split));
	TupleDesc selected;

	node->current_option = "line";
	split->line =
		sluice_evaluator(node, 0, sluice_option(node, "where")->text, sluice_option(node, "line")->text, &selected);
	if (selected->natts != 1 || TupleDescAttr(selected, 0)->atttypid != TEXTOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH), errmsg("expected one expression of type text"));

	node->current_option = "columns";
	node->outputs[0].columns = sluice_parse_columns(node, sluice_option(node, "columns")->text);
	split->converter = sluice_converter(node, node->outputs[0].columns);
}

/* The fields that the line lacks are NULL.  A "~" becomes a byte that is not valid in UTF-8. */
static void
split_line(char *line, SluiceField *fields, int nfields)
{
	if (strchr(line, '~'))
		*strchr(line, '~') = '\xff';
	for (int i = 0; i < nfields && *line; i++)
	{
		fields[i] = (SluiceField){line, (int) strcspn(line, ";")};
		line += fields[i].length + (line[fields[i].length] == ';');
	}
}

static int
split_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	const Split *split = node->state;
	const SluiceResult *lines = sluice_evaluate(node, split->line, batch);
	int nrows = lines->batch.nrows;
	int nfields = node->outputs[0].columns->natts;
	SluiceField *fields = palloc0(nrows * nfields * sizeof(SluiceField));
	const SluiceResult *rows;

	for (int row = 0; row < nrows; row++)
		if (lines->passed[row] && !lines->batch.nulls[row])
			split_line(TextDatumGetCString(lines->batch.values[row]), fields + row * nfields, nfields);
	rows = sluice_convert(node, split->converter, fields, batch->origins, nrows);

	for (int row = 0; row < nrows; row++)
	{
		if (lines->errors[row])
			sluice_reject(node, input, batch, row, lines->errors[row]);
		else if (!lines->passed[row])
			sluice_drop(node, input, 1);
		else if (rows->errors[row])
			sluice_reject(node, input, batch, row, rows->errors[row]);
		else
			sluice_emit_rows(node, 0, &rows->batch, row, 1);
	}
	return nrows;
}

static const SluiceOption split_options[] = {
	{.name = "line", .type = SLUICE_OPTION_SQL, .required = true},
	{.name = "where", .type = SLUICE_OPTION_SQL},
	{.name = "columns", .type = SLUICE_OPTION_SQL_LIST, .required = true},
	{.name = "decimal", .type = SLUICE_OPTION_JSON},
	{.name = "date_order", .type = SLUICE_OPTION_JSON},
	{0},
};

#define SPLIT                                                                                                          \
	.version = SLUICE_OPERATOR_VERSION, .kind = SLUICE_TRANSFORM, .options = split_options, .replayable = true,        \
	.resolve = split_resolve, .process = split_process

static const SluiceOperator parallel = {SPLIT, .parallel_safe = true};
static const SluiceOperator serial = {SPLIT};

SLUICE_OPERATOR_HANDLER(split_parallel, parallel);
SLUICE_OPERATOR_HANDLER(split_serial, serial);
