/*
 * xlsx_layout.c
 *	  Settle, from its first rows, where a sheet has its table.
 *
 * People leave empty columns beside a table and within it.  Under a header
 * those are no fields; without one, positions count from column A.
 */
#include "postgres.h"

#include "formats/xlsx_layout.h"

/* Some of a sheet's columns, in order. */
typedef struct Selection
{
	int *columns;
	int count;
} Selection;

static int
sample_width(const Sample *sample, int first)
{
	int width = 0;

	for (int i = first; i < sample->nrecords; i++)
		width = Max(width, sample->records[i].nfields);
	return width;
}

static Selection
leading_columns(int count)
{
	Selection selection = {palloc(sizeof(int) * count), count};

	for (int column = 0; column < count; column++)
		selection.columns[column] = column;
	return selection;
}

static bool
has_cell(const SampleRecord *record, int column)
{
	return column < record->nfields && record->fields[column].length > 0;
}

/* Those that have a value in that record or below it. */
static Selection
used_columns(const Sample *sample, int first)
{
	int width = sample_width(sample, first);
	Selection selection = {palloc(sizeof(int) * width), 0};

	for (int column = 0; column < width; column++)
	{
		int i = first;

		while (i < sample->nrecords && !has_cell(&sample->records[i], column))
			i++;
		if (i < sample->nrecords)
			selection.columns[selection.count++] = column;
	}
	return selection;
}

/* The same records, each with a field for each selected column. */
static Sample
select_columns(const Sample *sample, Selection selection)
{
	Sample result = {palloc(sizeof(SampleRecord) * sample->nrecords), sample->nrecords};

	for (int i = 0; i < sample->nrecords; i++)
	{
		const SampleRecord *record = &sample->records[i];
		FieldText *fields = palloc(sizeof(FieldText) * selection.count);

		for (int field = 0; field < selection.count; field++)
			fields[field] = has_cell(record, selection.columns[field]) ? record->fields[selection.columns[field]]
																	   : (FieldText){"", 0};
		result.records[i] = *record;
		result.records[i].fields = fields;
		result.records[i].nfields = selection.count;
	}
	return result;
}

int64
xlsx_bind_columns(const ReadRequest *request, const Sample *sample, FormatReader *reader)
{
	int ncolumns = request->columns->natts;
	NameMatcher *matcher = names_create_matcher(request->columns, request->options->renames);
	Selection selection = leading_columns(Max(sample_width(sample, 0), ncolumns));
	Sample table = select_columns(sample, selection);
	Header header = header_find(request, matcher, &table, 0);

	reader->has_header = header.record >= 0;
	if (reader->has_header)
	{
		selection = used_columns(sample, header.record);
		table = select_columns(sample, selection);
		header.match = names_match(matcher, table.records[header.record].fields, selection.count);
	}

	reader->nfields = selection.columns[header_bind(request, &table, &header, reader->field_of_column) - 1] + 1;
	for (int column = 0; column < ncolumns; column++)
	{
		if (reader->field_of_column[column] >= 0)
			reader->field_of_column[column] = selection.columns[reader->field_of_column[column]];
	}

	if (header.record > 0)
		header_report_title(request, &sample->records[header.record]);
	return reader->has_header ? sample->records[header.record].line : 0;
}

List *
xlsx_field_names(const ReadRequest *request, const Sample *sample, bool *has_header)
{
	Sample table;
	Header header;

	if (sample->nrecords == 0)
		return NIL;

	table = select_columns(sample, used_columns(sample, 0));
	header = header_find(request, NULL, &table, 0);
	*has_header = header.record >= 0;
	if (!*has_header)
		return header_derive_names(request, &table, &header, sample_width(sample, 0));

	table = select_columns(sample, used_columns(sample, header.record));
	return header_derive_names(request, &table, &header, table.records[0].nfields);
}
