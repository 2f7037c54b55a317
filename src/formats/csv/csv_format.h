/*
 * csv_format.h
 *	  What the files of the csv format share.  The xlsx format uses it too, to split rows.
 */
#ifndef SLUICE_CSV_FORMAT_H
#define SLUICE_CSV_FORMAT_H

#include "formats/text/data_lines.h"
#include "formats/text/header.h"

/* With the options, this is all that it takes to read any one record of the file. */
typedef struct CsvLayout
{
	CsvDialect dialect;
	int64 header_line; /* 0 if there is no header */
	int nfields;
	int *field_of_column;	 /* -1 where the file lacks the column */
	int spare_fields;		 /* how many empty fields may follow the last */
	bool trailing_delimiter; /* records end with one */
} CsvLayout;

extern CsvLayout csv_find_layout(DataLines *lines, int64 *line, CsvChunk *chunk);
extern List *csv_field_names(DataLines *lines, int64 line, CsvChunk *chunk, bool *has_header);

extern const FormatRoutine csv_format;
extern const SluiceOption csv_write_options[];
extern const TextOutput csv_output;

#define ESCAPE_OPTION                                                                                                  \
	{                                                                                                                  \
		"escape", SLUICE_OPTION_TEXT,                                                                                  \
			.description = "the character before a quote inside quotes; by default the quote"                          \
	}

extern CsvDialect csv_dialect_from_options(SluiceNode *node, const char *default_delimiter);
extern SampleRecord csv_sample_record(const Input *input, const CsvDialect *dialect, const CsvChunk *chunk,
									  const CsvRecord *record);

/* Return a field's value.  One that has escapes is copied to the current memory context. */
static inline FieldText
csv_field_text(const CsvDialect *dialect, const char *data, CsvField field)
{
	FieldText text = {data + field.start, (int) field.length};

	if (unlikely(field.escaped))
	{
		char *copy = palloc(field.length);

		text.length = (int) csv_unescape(dialect, text.data, field.length, copy);
		text.data = copy;
	}
	return text;
}

static inline bool
csv_fields_are_empty(const CsvField *fields, int nfields)
{
	for (int i = 0; i < nfields; i++)
	{
		if (fields[i].length > 0)
			return false;
	}
	return true;
}

/* Is the line empty, or does it hold only spaces and tabs? */
static inline bool
csv_record_is_blank(const CsvChunk *chunk, const CsvRecord *record)
{
	const char *text = chunk->data + record->start;

	if (record->status != CSV_OK || record->nfields > 1)
		return record->status == CSV_BLANK;
	for (uint32 i = 0; i < record->length; i++)
	{
		if (text[i] != ' ' && text[i] != '\t')
			return false;
	}
	return true;
}

#endif /* SLUICE_CSV_FORMAT_H */
