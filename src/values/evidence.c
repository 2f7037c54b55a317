/*
 * evidence.c
 *	  Decide, from a file's values, each column's decimal mark or date order.
 *
 * A column starts with every reading: both marks, or all three orders.  Each
 * value fits some of them, and so contradicts the rest.  If one reading is left,
 * it is proved.  If several are left and a value differs between them, the
 * file's other columns decide, and after those the other files of a glob.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "port/pg_bitutils.h"

#include "core/document.h"
#include "core/guard.h"
#include "core/text.h"
#include "values/ascii.h"
#include "values/evidence.h"

/* MERGED reasons.c: What was decided about a file and why, for sluice.describe() to say. */

void
reasons_add(Reasons *reasons, const char *format, ...)
{
	MemoryContext caller;
	StringInfoData sentence;
	int needed = 0;

	if (reasons == NULL)
		return;
	caller = MemoryContextSwitchTo(reasons->context);
	initStringInfo(&sentence);
	do
	{
		va_list args;

		enlargeStringInfo(&sentence, needed);
		va_start(args, format);
		needed = appendStringInfoVA(&sentence, format, args);
		va_end(args);
	} while (needed > 0);

	if (text_position_in(sentence.data, reasons->sentences) < 0)
		reasons->sentences = lappend(reasons->sentences, sentence.data);
	MemoryContextSwitchTo(caller);
}

/* MERGED evidence.c */

static bool
is_date(const Tally *tally)
{
	return tally->type->family == FAMILY_DATE;
}

/* The reading in a set of one; otherwise 0. */
static int
only_reading(int readings)
{
	return pg_popcount32(readings) == 1 ? pg_rightmost_one_pos32(readings) : 0;
}

static void
keep_example(Example *example, FieldText text, int64 line)
{
	example->line = line;
	strlcpy(example->text, pnstrdup(text.data, pg_mbcliplen(text.data, text.length, EXAMPLE_BYTES - 1)), EXAMPLE_BYTES);
}

void
evidence_add(Tally *tally, const ValueStyle *style, FieldText text, int64 line)
{
	Fit fit = is_date(tally) ? date_fit(text) : number_fit(style, tally->type, text);

	tally->nvalues++;
	if (fit.readings == 0)
		return;
	tally->candidates.left = 0;
	tally->dotted |= is_date(tally) && field_at(field_skip(text, field_span(text, is_digit)), 0) == '.';
	if (fit.ambiguous && tally->nambiguous++ == 0)
		keep_example(&tally->ambiguous, text, line);
	if (fit.grouping != 0 && fit.ambiguous)
		tally->ambiguous_groups[fit.grouping]++;
	else if (fit.grouping != 0)
		tally->shows_groups[fit.grouping] = true;

	if (tally->fitting[fit.readings]++ > 0)
		return;
	for (int reading = 1; reading < READINGS; reading++)
	{
		if (fit.readings == READING_BIT(reading) ||
			((fit.readings & READING_BIT(reading)) && tally->proof[reading].text[0] == '\0'))
			keep_example(&tally->proof[reading], text, line);
	}
}

/* How many values fit one reading and contradict another. */
static int64
support(const Tally *tally, int reading, int rival)
{
	int64 count = 0;

	for (int set = 0; set < READING_SETS; set++)
	{
		if ((set & READING_BIT(reading)) && !(set & READING_BIT(rival)))
			count += tally->fitting[set];
	}
	return count;
}

/*
 * Any file has typing mistakes, and one must not fail the load.  More than
 * this many may as well be records from another source, in another style.
 */
static bool
are_strays(int64 count, int64 others)
{
	return count * (count == 1 ? 10 : 100) <= others;
}

static bool
rules_out(const Tally *tally, int reading, int rival)
{
	int64 count = support(tally, reading, rival);

	/* 1,5 shows what a comma is, but a stray one must not multiply a column of 1.234 by a thousand. */
	if (!tally->shows_groups[reading] && tally->ambiguous_groups[reading] > (count == 1 ? 1 : 10 * count))
		return false;
	return count > 0 && are_strays(support(tally, rival, reading), count);
}

/* Each column asks this of every other, so the answer is kept. */
static Candidates
find_candidates(Tally *tally)
{
	int last = is_date(tally) ? ORDER_YMD : DECIMAL_COMMA;
	Candidates candidates = {0};

	if (tally->candidates.left != 0)
		return tally->candidates;
	for (int reading = 1; reading <= last; reading++)
	{
		bool ruled_out = false;
		bool contradicted = false;
		bool commonest = true;

		for (int rival = 1; rival <= last; rival++)
		{
			ruled_out |= rules_out(tally, rival, reading);
			contradicted |= support(tally, rival, reading) > 0;
			commonest &= rival == reading || support(tally, reading, rival) > support(tally, rival, reading);
		}
		if (!ruled_out)
		{
			candidates.left |= READING_BIT(reading);
			candidates.in_dispute |= contradicted;
		}
		if (commonest)
			candidates.commonest = reading;
	}
	return tally->candidates = candidates;
}

void
evidence_collect(Evidence *evidence, uint8 *proved)
{
	for (int column = 0; column < evidence->ncolumns; column++)
	{
		int left = evidence->columns[column].type != NULL ? find_candidates(&evidence->columns[column]).left : 0;

		if (only_reading(left) != 0)
			proved[column] |= left;
	}
}

/* The readings of all the columns of dates, or of numbers, together. */
static int
readings_of_kind(const Evidence *evidence, const uint8 *proved, bool dates)
{
	int readings = 0;

	for (int column = 0; column < evidence->ncolumns; column++)
	{
		if (evidence->columns[column].type != NULL && is_date(&evidence->columns[column]) == dates)
			readings |= proved[column];
	}
	return readings;
}

static int
readings_in_file(Evidence *evidence, bool dates)
{
	uint8 proved[MaxTupleAttributeNumber] = {0};

	evidence_collect(evidence, proved);
	return readings_of_kind(evidence, proved, dates);
}

int
evidence_of_file(Evidence *evidence, bool dates)
{
	return only_reading(readings_in_file(evidence, dates));
}

/*
 * Where commas part the fields, 1.250 is a fraction.  That says nothing about
 * "1,250", which needs quotes either way, nor about a column of integers, and
 * dates such as 25.12.2026 come from where points separate thousands.
 */
static bool
point_is_usual(const Evidence *evidence, const Tally *tally)
{
	if (!evidence->usually_point || tally->type->family != FAMILY_DECIMAL || tally->ambiguous_groups[DECIMAL_POINT] > 0)
		return false;
	for (int column = 0; column < evidence->ncolumns; column++)
	{
		if (evidence->columns[column].dotted)
			return false;
	}
	return true;
}

Decision
evidence_decide(Evidence *evidence, int column, const uint8 *other_files)
{
	Tally *tally = &evidence->columns[column];
	Candidates candidates = find_candidates(tally);
	Basis basis = BASIS_OTHER_COLUMNS;
	int others;

	if (only_reading(candidates.left) != 0)
		return (Decision){only_reading(candidates.left), BASIS_OWN_VALUES};
	if (tally->nambiguous == 0)
		return (Decision){candidates.commonest, candidates.in_dispute ? BASIS_MAJORITY : BASIS_NEEDLESS};
	if (candidates.in_dispute)
		return (Decision){0, BASIS_CONTRADICTORY};

	others = readings_in_file(evidence, is_date(tally));
	if (!(others & READING_BIT(DECIMAL_COMMA)) && point_is_usual(evidence, tally))
		return (Decision){DECIMAL_POINT, BASIS_KIND_OF_FILE};
	if (others == 0 && other_files != NULL)
	{
		basis = BASIS_OTHER_FILES;
		others =
			other_files[column] != 0 ? other_files[column] : readings_of_kind(evidence, other_files, is_date(tally));

		/* A file with commas between its fields may well come from another sender than one with decimal commas. */
		if (evidence->usually_point && !is_date(tally) && (others & READING_BIT(DECIMAL_COMMA)))
			others = 0;
	}
	if (only_reading(others) != 0 && (others & candidates.left))
		return (Decision){only_reading(others), basis};
	return (Decision){0, BASIS_LACKING};
}

bool
evidence_in_doubt(Evidence *evidence, int column)
{
	Basis basis;

	if (evidence->complete || evidence->columns[column].type == NULL)
		return false;
	basis = evidence_decide(evidence, column, NULL).basis;
	return basis != BASIS_NEEDLESS && basis != BASIS_OWN_VALUES && basis != BASIS_KIND_OF_FILE;
}

/* An amount below a thousand is as plain in one reading as in the other, whereas an ISO date is a style of its own. */
bool
evidence_has_strays(Tally *tally)
{
	int64 plain = tally->nvalues;

	for (int set = 0; set < READING_SETS; set++)
		plain -= tally->fitting[set];
	if (find_candidates(tally).in_dispute)
		return false;
	return is_date(tally) ? tally->nambiguous <= plain : are_strays(tally->nambiguous, plain);
}

bool
evidence_is_remarkable(const Tally *tally, int reading)
{
	return is_date(tally) || reading != DECIMAL_POINT || tally->shows_groups[reading] ||
		   tally->ambiguous_groups[reading] > 0;
}

static char *
show_example(const Example *example)
{
	return example->line > 0 ? psprintf("\"%s\" on line " INT64_FORMAT, example->text, example->line)
							 : psprintf("\"%s\"", example->text);
}

static const char *
name_reading(const Tally *tally, int reading)
{
	static const char *const orders[] = {
		[ORDER_DMY] = "the day first", [ORDER_MDY] = "the month first", [ORDER_YMD] = "the year first"};

	if (is_date(tally))
		return orders[reading];
	return reading == DECIMAL_COMMA ? "a decimal comma" : "a decimal point";
}

SluiceError *
evidence_problem(const Tally *tally)
{
	SluiceError *error = error_ambiguous(tally->type, show_example(&tally->ambiguous));
	StringInfoData detail;

	if (tally->nambiguous == 0)
		error->message = "its values have different decimal marks";
	initStringInfo(&detail);
	for (int reading = 1; reading < READINGS; reading++)
	{
		if (tally->fitting[READING_BIT(reading)] > 0)
			appendStringInfo(&detail, "%sThe value %s has %s.", detail.len > 0 ? " " : "",
							 show_example(&tally->proof[reading]), name_reading(tally, reading));
	}
	error->detail = detail.len > 0 ? detail.data : "The column has no value that shows how to read it.";
	return error;
}

void
evidence_explain(const Tally *tally, Decision decision, const char *column, Reasons *reasons)
{
	const char *why;

	if (decision.reading == 0)
		return;
	if (decision.basis == BASIS_OTHER_COLUMNS)
		why = "as the file's other columns have, since its own values do not tell";
	else if (decision.basis == BASIS_KIND_OF_FILE)
		why = "as is usual in such a file, since its own values do not tell";
	else
		why = psprintf("as %s shows", show_example(&tally->proof[decision.reading]));
	reasons_add(reasons, "Column \"%s\" has %s, %s.", column, name_reading(tally, decision.reading), why);
}

/* MERGED settle.c: Keep the styles of a file's columns in step with the evidence as it is read.
 *
 * The first batch is counted whole, and nearly always settles every column.
 * Afterwards only the values that the direct converters decline are counted,
 * so a clean file pays nothing; those include every value that contradicts its
 * column's reading.  Where doubt remains or arises, the file is read ahead.
 * A reading never changes once it is set, since rows may have been stored in it. */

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
