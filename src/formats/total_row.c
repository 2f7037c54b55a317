/*
 * total_row.c
 *	  Recognize the row of totals that closes many a report.
 *
 * Loaded as data, it would double every sum.  A record can look like one by
 * chance, so it is rejected rather than dropped, and a replay loads it.
 */
#include "postgres.h"

#include "core/error.h"
#include "formats/total_row.h"
#include "values/ascii.h"

static bool
is_label(FieldText text)
{
	static const char *const labels[] = {"total",  "totals", "grand total", "total general",  "sum",
										 "summe",  "gesamt", "gesamtsumme", "gesamtergebnis", "insgesamt",
										 "totaal", "totale", "totalt",		"totaux",		  "summa",
										 "suma",   "razem",	 "celkem"};

	text = field_trim(text);
	if (text.length > 0 && text.data[text.length - 1] == ':')
		text.length--;
	for (size_t i = 0; i < lengthof(labels); i++)
	{
		if (field_equals(text, labels[i]))
			return true;
	}
	return false;
}

static bool
is_filled(FieldText field)
{
	return field.data != NULL && field_trim(field).length > 0;
}

/* A number in any style, perhaps with a sign or a unit. */
static bool
is_figure(FieldText field)
{
	field = field_trim(field);
	return !is_letter(field.data[0]) && strpbrk(pnstrdup(field.data, field.length), "0123456789") != NULL;
}

SluiceError *
total_row_check(const RecordBatch *batch, int nfields)
{
	int last = batch->nrows - 1;
	const FieldText *fields = batch->fields + (Size) last * nfields;
	int label = 0;
	int nfigures = 0;
	int nwords = 0;
	SluiceError *error;

	if (batch->errors[last] != NULL)
		return NULL;
	while (label < nfields && !is_filled(fields[label]))
		label++;
	if (label == nfields || !is_label(fields[label]))
		return NULL;

	/* Totals have nothing but figures, or leave the other fields empty. */
	for (int field = label + 1; field < nfields; field++)
	{
		nfigures += is_filled(fields[field]) && is_figure(fields[field]);
		nwords += is_filled(fields[field]) && !is_figure(fields[field]);
	}
	if (nfigures == 0 || (nwords > 0 && 1 + nfigures + nwords == nfields))
		return NULL;

	/* In statistics, "Total" is a category like any other. */
	for (int row = 0; row < last; row++)
	{
		FieldText above = batch->fields[(Size) row * nfields + label];

		if (batch->errors[row] == NULL && above.data != NULL && fields_are_same(above, fields[label]))
			return NULL;
	}

	error = error_make(ERRCODE_BAD_COPY_FILE_FORMAT, "last record looks like a row of totals");
	error->hint = "Set \"skip_footer\" to 1 to leave it out, or to 0 if it is data.";
	return error;
}
