/*
 * settle.c
 *	  Keep the styles of a file's columns in step with the evidence as it is read.
 *
 * The first batch is counted whole, and nearly always settles every column.
 * Afterwards only the values that the direct converters decline are counted,
 * so a clean file pays nothing; those include every value that contradicts its
 * column's reading.  Where doubt remains or arises, the file is read ahead.
 * A reading never changes once it is set, since rows may have been stored in it.
 */
#include "postgres.h"

#include "core/document.h"
#include "values/settle.h"

void
settler_begin(Settler *settler, const char *source, bool numbers_are_native)
{
	Evidence *evidence = settler->evidence;
	int ncolumns = evidence->ncolumns;

	memset(evidence, 0, evidence_size(ncolumns));
	evidence->ncolumns = ncolumns;
	*settler = (Settler){.source = source, .inputs = settler->inputs, .evidence = evidence};
	for (int column = 0; column < ncolumns; column++)
	{
		ColumnInput *input = &settler->inputs[column];

		if (!input->style.fixed && style_open(&input->style, input->type, numbers_are_native))
			evidence->columns[column].type = input->type;
	}
}

static void
announce(Settler *settler, int column, int reading)
{
	static const char *const orders[] = {
		[ORDER_DMY] = "day, month, year", [ORDER_MDY] = "month, day, year", [ORDER_YMD] = "year, month, day"};
	const Tally *tally = &settler->evidence->columns[column];
	bool dates = tally->type->family == FAMILY_DATE;
	const char *place = psprintf("\"%s\"", settler->source);

	if ((settler->announced[dates] & READING_BIT(reading)) || !evidence_is_remarkable(tally, reading))
		return;
	if (settler->announced[dates] != 0)
		place = psprintf("column \"%s\" of %s", settler->inputs[column].name, place);
	settler->announced[dates] |= READING_BIT(reading);

	if (dates)
		ereport(NOTICE, errmsg("reading dates in %s as %s", place, orders[reading]),
				errhint("The option \"date_order\" overrides this."));
	else
		ereport(NOTICE,
				reading == DECIMAL_COMMA ? errmsg("reading numbers in %s with a decimal comma", place)
										 : errmsg("reading numbers in %s with commas between thousands", place),
				errhint("The option \"decimal\" overrides this."));
}

static Decision
decide(Settler *settler, int column, int current)
{
	const Examiner *examiner = &settler->examiner;
	Evidence *evidence = settler->evidence;
	Decision decision;

	/* Going twice as far each time keeps the work linear.  Only the whole file can overturn a reading. */
	if (examiner->reread != NULL && evidence_in_doubt(evidence, column))
		examiner->reread(examiner->arg, 2 * settler->nrecords, evidence);
	if (examiner->reread != NULL && current != 0 && !evidence->complete &&
		evidence_decide(evidence, column, NULL).reading != current)
		examiner->reread(examiner->arg, PG_INT64_MAX, evidence);
	decision = evidence_decide(evidence, column, NULL);
	if (decision.basis == BASIS_LACKING && examiner->other_files != NULL)
		decision = evidence_decide(evidence, column, examiner->other_files(examiner->arg));
	return decision;
}

void
settler_update(Settler *settler, int column)
{
	ColumnInput *input = &settler->inputs[column];
	Tally *tally = &settler->evidence->columns[column];
	int current = style_reading(&input->style, input->type);
	Decision decision = decide(settler, column, current);
	bool undecided = decision.basis == BASIS_LACKING || decision.basis == BASIS_CONTRADICTORY;
	bool fails = undecided && !evidence_has_strays(tally);

	/* Fractions such as 1.250 pass the direct converter uncounted, so there may have been some. */
	if (current != 0 && (decision.reading != current || decision.basis == BASIS_MAJORITY))
		fails = tally->nambiguous > 0 || (input->type->family == FAMILY_DECIMAL && !settler->evidence->complete);
	if (fails)
	{
		SluiceError *problem = evidence_problem(tally);

		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot read column \"%s\" of \"%s\": %s", input->name, settler->source, problem->message),
				errdetail("%s", problem->detail), errhint("%s", problem->hint));
	}
	if (current == 0 && decision.reading != 0)
	{
		style_set_reading(&input->style, input->type, decision.reading);
		announce(settler, column, decision.reading);
	}
}

/* Columns are saved by name, since a table may gain or move some. */
Jsonb *
settler_save(const Settler *settler)
{
	Evidence *evidence = settler->evidence;
	int decimal = evidence_of_file(evidence, false);
	List *columns = NIL;
	Jsonb *saved;

	for (int column = 0; column < evidence->ncolumns; column++)
	{
		const ColumnInput *input = &settler->inputs[column];
		int reading = evidence->columns[column].type != NULL ? style_reading(&input->style, input->type) : 0;

		if (reading != 0)
			columns = lappend(columns, doc_with(doc_with(NULL, "column", doc_string(input->name)),
												input->type->family == FAMILY_DATE ? "date_order" : "decimal",
												doc_integer(reading)));
	}
	if (decimal == 0)
		decimal = evidence->usually_point ? DECIMAL_UNSETTLED : DECIMAL_OPEN;
	saved = doc_with(NULL, "decimal", doc_integer(decimal));
	saved = doc_with(saved, "date_order", doc_integer(evidence_of_file(evidence, true)));
	return doc_with(saved, "columns", doc_array(columns));
}

void
settler_restore(Settler *settler, Jsonb *saved, bool borrow)
{
	Jsonb *columns = doc_field(saved, "columns");
	List *styles = columns != NULL ? doc_elements(columns) : NIL;

	for (int column = 0; column < settler->evidence->ncolumns; column++)
	{
		ColumnInput *input = &settler->inputs[column];
		const char *key = input->type->family == FAMILY_DATE ? "date_order" : "decimal";
		Jsonb *style = borrow ? saved : NULL;
		ListCell *cell;

		if (settler->evidence->columns[column].type == NULL)
			continue;
		foreach(cell, styles)
		{
			if (doc_field(lfirst(cell), key) != NULL &&
				strcmp(doc_text(doc_field(lfirst(cell), "column")), input->name) == 0)
				style = lfirst(cell);
		}
		if (style != NULL)
			style_set_reading(&input->style, input->type, doc_integer_field(style, key));
		settler->evidence->columns[column].type = NULL;
	}
}
