/*
 * fixed_write.c
 *	  Write fields of fixed width: numbers to the right, the rest to the left.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "core/document.h"
#include "core/error.h"
#include "formats/fixed_widths.h"
#include "formats/writer.h"
#include "values/ascii.h"

typedef struct Slot
{
	int gap; /* blanks before it */
	int width;
} Slot;

typedef struct FixedWriter
{
	const WriteRequest *request;
	Slot *slots;
} FixedWriter;

static Slot *
parse_widths(Jsonb *json, int ncolumns)
{
	FixedWidths widths = fixed_parse_widths(json);
	Slot *slots = palloc(sizeof(Slot) * ncolumns);
	int used = 0;

	fixed_check_count(&widths, ncolumns);
	for (int i = 0; i < ncolumns; i++)
	{
		slots[i] = (Slot){widths.slots[i].start - used, widths.slots[i].width};
		if (slots[i].gap < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("in option \"widths\", %s starts before the previous field ends",
						   doc_excerpt(list_nth(doc_elements(json), i))));
		used += slots[i].gap + slots[i].width;
	}
	return slots;
}

static SluiceError *
fixed_write(void *state, const FieldText *fields, bool first, StringInfo out)
{
	const FixedWriter *writer = state;
	const WriteRequest *request = writer->request;

	for (int i = 0; i < request->columns->natts; i++)
	{
		Slot slot = writer->slots[i];
		FieldText field = fields[i].data != NULL ? fields[i] : request->null_marker;
		bool to_right = printer_kind(request->printer, i) == PRINTED_NUMBER;
		int padding;

		while (field.length > 0 && field.data[field.length - 1] == ' ')
			field.length--;
		if (fields[i].data != NULL && request->null_marker.length > 0 &&
			fields_are_same(field_trim(field), request->null_marker))
			return blame_field(error_make(ERRCODE_DATA_EXCEPTION, "value would be read back as NULL"), request, i,
							   "Choose another marker for the option \"null\".");
		padding = slot.width - pg_mbstrlen_with_len(field.data, field.length);
		if (padding < 0)
			return blame_field(error_make(ERRCODE_STRING_DATA_RIGHT_TRUNCATION,
										  "value of %d characters does not fit a width of %d", slot.width - padding,
										  slot.width),
							   request, i, "Check the option \"widths\".");
		if (memchr(field.data, '\n', field.length) != NULL || memchr(field.data, '\r', field.length) != NULL)
			return blame_field(error_make(ERRCODE_DATA_EXCEPTION, "a field of fixed width cannot hold a line break"),
							   request, i, NULL);

		appendStringInfoSpaces(out, slot.gap + (to_right ? padding : 0));
		appendBinaryStringInfo(out, field.data, field.length);
		appendStringInfoSpaces(out, to_right ? 0 : padding);
	}
	appendStringInfoChar(out, '\n');
	return NULL;
}

static void *
fixed_open(const WriteRequest *request, StringInfo out)
{
	FixedWriter *writer = palloc(sizeof(FixedWriter));

	*writer = (FixedWriter){request, parse_widths(request->widths, request->columns->natts)};
	if (request->header)
		check_header_written(fixed_write(writer, header_fields(request), true, out));
	return writer;
}

const OutputFormat fixed_output = {
	.name = "fixed",
	.options = (const char *const[]){"widths", "header", "null", "encoding", "decimal", "date_format", NULL},
	.notation = NOTATION_PLAIN,
	.open = fixed_open,
	.write = fixed_write,
};
