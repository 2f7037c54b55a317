/*
 * repeated_header.c
 *	  Recognize a header or a byte-order mark among the records, as in files joined end to end.
 *
 * Text columns would take it as data.  The parts of such a file may have been
 * saved by different programs, so case, quotes and byte-order marks do not count.
 */
#include "postgres.h"

#include "core/columns.h"
#include "core/document.h"
#include "core/error.h"
#include "formats/repeated_header.h"

#define NOT_DATA_HINT "If it is data, set \"header\" to false, and \"skip\" the lines above the first record."

static bool
is_wrapping(char c)
{
	return c == ' ' || c == '"';
}

/* After a byte-order mark, the scanner leaves a field's quotes in place. */
static FieldText
bare_name(FieldText field)
{
	int mark = sizeof(BYTE_ORDER_MARK) - 1;

	if (field.data == NULL)
		return (FieldText){"", 0};
	if (field.length >= mark && memcmp(field.data, BYTE_ORDER_MARK, mark) == 0)
		field = (FieldText){field.data + mark, field.length - mark};
	while (field.length > 0 && is_wrapping(field.data[0]))
		field = (FieldText){field.data + 1, field.length - 1};
	while (field.length > 0 && is_wrapping(field.data[field.length - 1]))
		field.length--;
	return field;
}

static void
add_name(HeaderNames *names, const char *text)
{
	FieldText name = bare_name(field_of_string(text));
	uint8 first = name.length > 0 ? name.data[0] : 0;

	names->names[names->count++] = name;
	names->may_start[pg_ascii_tolower(first)] = names->may_start[pg_ascii_toupper(first)] = true;
	names->may_start[(uint8) BYTE_ORDER_MARK[0]] = names->may_start[' '] = names->may_start['"'] = true;
}

void
header_names_init(HeaderNames *names, const ReadRequest *request, const FieldText *header, int count)
{
	*names = (HeaderNames){.names = palloc(sizeof(FieldText) * count)};

	/* The first header may come too late to be found; but a lone name proves nothing. */
	if (header == NULL && (request->options->header == HEADER_ABSENT || count == 1 || count != request->columns->natts))
		return;
	for (int i = 0; i < count; i++)
		add_name(names, header != NULL ? pnstrdup(header[i].data, header[i].length) : column_name(request->columns, i));
}

Jsonb *
header_names_save(const HeaderNames *names)
{
	List *saved = NIL;

	for (int i = 0; i < names->count; i++)
		saved = lappend(saved, doc_string(pnstrdup(names->names[i].data, names->names[i].length)));
	return doc_array(saved);
}

void
header_names_restore(HeaderNames *names, Jsonb *saved)
{
	List *elements = doc_elements(saved);
	ListCell *cell;

	*names = (HeaderNames){.names = palloc(sizeof(FieldText) * list_length(elements))};
	foreach(cell, elements)
		add_name(names, doc_text(lfirst(cell)));
}

static bool
same_name(FieldText a, FieldText b)
{
	a = bare_name(a);
	b = bare_name(b);
	return a.length == b.length && pg_strncasecmp(a.data, b.data, a.length) == 0;
}

static bool
has_every_name(const FieldText *fields, const FieldText *wanted, int count)
{
	for (int i = 0; i < count; i++)
	{
		int tried = 0;

		while (tried < count && !same_name(wanted[i], fields[(i + tried) % count]))
			tried++;
		if (tried == count)
			return false;
	}
	return true;
}

static bool
is_header(const HeaderNames *names, const FieldText *fields)
{
	FieldText word = bare_name(fields[0]);

	/* One word is weak evidence, so there its case counts. */
	if (names->count == 1)
		return fields_are_same(word, names->names[0]);
	return has_every_name(names->names, fields, names->count) && has_every_name(fields, names->names, names->count);
}

SluiceError *
header_names_compare(const HeaderNames *names, const FieldText *fields, const Input *input, int64 line)
{
	SluiceError *error;

	if (!is_header(names, fields))
		return NULL;
	for (int i = 0; input != NULL && i < names->count; i++)
	{
		if (!same_name(fields[i], names->names[i]))
			ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("line " INT64_FORMAT " of file \"%s\" is a header with the columns in another order", line,
						   input->name),
					errhint("Split the file at that line. " NOT_DATA_HINT));
	}
	error = error_make(ERRCODE_BAD_COPY_FILE_FORMAT, "record repeats the header");
	error->hint = NOT_DATA_HINT;
	return error;
}

SluiceError *
byte_order_mark_error(void)
{
	SluiceError *error = error_make(ERRCODE_BAD_COPY_FILE_FORMAT, "record begins with a byte-order mark");

	error->hint = "If files were joined end to end, read them with a glob instead.";
	return error;
}
