/*
 * csv_write.c
 *	  Write delimited text that csv_read.c reads back equal.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "core/guard.h"
#include "formats/csv/csv_format.h"
#include "values/ascii.h"

/* ---------------------------------------------------------------- formulas */

/* A spreadsheet may split a line at any of these, whatever the file's delimiter is. */
#define CELL_SEPARATORS ",;\t|"

/* Every formula starts with one of these bytes.  The last begins the full-width signs. */
#define FORMULA_FIRST_BYTES "=+-@ \t\n\v\f\r\xEF"

/* A spreadsheet evaluates text that starts with one of these signs. */
static bool
starts_with_sign(FieldText text)
{
	/* Spreadsheets for East Asia take these as well. */
	static const char *const full_width[] = {"\xEF\xBC\x9D", "\xEF\xBC\x8B", "\xEF\xBC\x8D", "\xEF\xBC\xA0"};

	for (size_t i = 0; i < lengthof(full_width) && GetDatabaseEncoding() == PG_UTF8; i++)
	{
		if (text.length >= 3 && memcmp(text.data, full_width[i], 3) == 0)
			return true;
	}
	return field_take_any(&text, "=+-@") != '\0';
}

static bool
is_dash(char c)
{
	return c == '-';
}

static bool
is_in_number(char c)
{
	return is_digit(c) || c == '.' || c == ',' || c == ' ';
}

static bool
is_in_phone_number(char c)
{
	return is_digit(c) || c == '.' || c == ' ' || c == '-' || c == '/' || c == '(' || c == ')';
}

/* Take characters of a class.  Returns true if the last that is not a space is a digit. */
static bool
take_digits(FieldText *text, bool (*in_class)(char))
{
	FieldText taken = {text->data, field_span(*text, in_class)};

	*text = field_skip(*text, taken.length);
	taken = field_trim(taken);
	return taken.length > 0 && is_digit(taken.data[taken.length - 1]);
}

/* Is it like -1,234.50, -$5, +3% or -1e-7? */
static bool
is_signed_number(FieldText text)
{
	if (!field_take_any(&text, "+-"))
		return false;
	field_take_any(&text, "$");
	if (!take_digits(&text, is_in_number))
		return false;
	if (field_take_any(&text, "eE"))
	{
		field_take_any(&text, "+-");
		return take_digits(&text, is_digit) && text.length == 0;
	}
	field_take_any(&text, "%");
	return text.length == 0;
}

/* Is it like +1 (555) 010-0199, perhaps with an extension? */
static bool
is_phone_number(FieldText text)
{
	if (!field_take(&text, "+") || !take_digits(&text, is_in_phone_number))
		return false;
	if ((field_take(&text, "ext") || field_take(&text, "x")) && !take_digits(&text, is_in_number))
		return false;
	return text.length == 0;
}

/* Would a spreadsheet evaluate it?  Numbers, phone numbers and dashes cannot name a function, a cell or a program. */
static bool
is_formula(FieldText text)
{
	text = field_trim(text);
	return text.length > 1 && starts_with_sign(text) && field_span(text, is_dash) < text.length &&
		   !is_signed_number(text) && !is_phone_number(text);
}

/* Could a part of it be a formula, if a spreadsheet split it at a separator? */
static bool
has_inner_formula(FieldText text)
{
	bool starts_cell = false;

	for (; text.length > 0; text = field_skip(text, 1))
	{
		if (starts_cell && starts_with_sign(text))
			return true;
		starts_cell = strchr(CELL_SEPARATORS, text.data[0]) != NULL || (starts_cell && is_space(text.data[0]));
	}
	return false;
}

/* ----------------------------------------------------------------- records */

typedef struct CsvWriter
{
	TextTarget *target;
	CsvDialect dialect;
	int delimiter_length;
	bool forces_quotes[256];
	bool may_force_quotes[256]; /* those, and the bytes after which a formula may hide */
	bool may_start_formula[256];
	PrintedKind *kinds;
	bool *guarded;		/* for each column: can it hold a formula? */
	bool *never_quoted; /* for each column: are its values sure to need no quotes? */
	bool quotes_null;	/* there is one column, and in it "" reads as NULL */
	bool told_of_empty_record;
} CsvWriter;

/* Would it be dropped as a byte-order mark, or end the input of COPY? */
static inline bool
looks_like_mark(FieldText field)
{
	return (field.length >= 3 && memcmp(field.data, "\xEF\xBB\xBF", 3) == 0) ||
		   fields_are_same(field, (FieldText){"\\.", 2});
}

static FieldText
with_apostrophe(FieldText field)
{
	char *text = palloc(field.length + 1);

	text[0] = '\'';
	memcpy(text + 1, field.data, field.length);
	return (FieldText){text, field.length + 1};
}

static inline bool
has_special_byte(const bool *special, FieldText field)
{
	const unsigned char *bytes = (const unsigned char *) field.data;
	int i = 0;

	for (; i + 4 <= field.length; i += 4)
	{
		if (special[bytes[i]] | special[bytes[i + 1]] | special[bytes[i + 2]] | special[bytes[i + 3]])
			return true;
	}
	for (; i < field.length; i++)
	{
		if (special[bytes[i]])
			return true;
	}
	return false;
}

static inline bool
needs_quotes(const CsvWriter *writer, FieldText field)
{
	if (has_special_byte(writer->may_force_quotes, field) &&
		(has_special_byte(writer->forces_quotes, field) || has_inner_formula(field)))
		return true;
	return field.length == 0 || fields_are_same(field, writer->target->null_marker) || looks_like_mark(field);
}

/* Return an error if quotes cannot help a field that needs them. */
static SluiceError *
check_quotable(const CsvWriter *writer, FieldText field, int column, PrintedKind kind)
{
	const TextTarget *target = writer->target;

	if (kind != PRINTED_TEXT && field.length > 0 && fields_are_same(field, target->null_marker))
		return column_error(error_make(ERRCODE_DATA_EXCEPTION, "value would be read back as NULL"), target, column,
							"Choose another marker for the option \"null\".");
	if (writer->dialect.quote == '\0')
		return column_error(error_make(ERRCODE_DATA_EXCEPTION, "value cannot be written without quotes"), target,
							column, "Set the option \"quote\".");
	return NULL;
}

/* Append one line, or return the reason why a field cannot be written. */
static SluiceError *
append_record(const CsvWriter *writer, const FieldText *fields, bool is_header, StringInfo buffer)
{
	const TextTarget *target = writer->target;
	int ncolumns = target->columns->natts;
	Size room = 1;
	char *out;

	/* At worst a field gains quotes and an apostrophe, and each byte an escape. */
	for (int i = 0; i < ncolumns; i++)
		room += (Size) 2 * fields[i].length + 4 + target->null_marker.length + writer->delimiter_length;
	enlargeStringInfo(buffer, (int) Min(room, PG_INT32_MAX));
	out = buffer->data + buffer->len;

	for (int i = 0; i < ncolumns; i++)
	{
		FieldText field = fields[i];
		PrintedKind kind = is_header ? PRINTED_TEXT : writer->kinds[i];
		SluiceError *error;

		if (i > 0 && likely(writer->delimiter_length == 1))
			*out++ = writer->dialect.delimiter[0];
		else if (i > 0)
			out = stpcpy(out, writer->dialect.delimiter);

		if (field.data == NULL)
		{
			out = stpcpy(out, target->null_marker.data);
			continue;
		}
		if (field.length > 0 && unlikely(writer->may_start_formula[(unsigned char) field.data[0]]) &&
			(is_header || writer->guarded[i]) && is_formula(field))
		{
			field = with_apostrophe(field);
			writer->target->nchanged++;
		}
		if ((writer->never_quoted[i] && !is_header && field.length > 0) || !needs_quotes(writer, field))
		{
			memcpy(out, field.data, field.length);
			out += field.length;
			continue;
		}
		error = check_quotable(writer, field, i, kind);
		if (error != NULL)
			return error;
		out = field_put_quoted(field, writer->dialect.quote, writer->dialect.escape, out);
	}
	*out++ = '\n';
	buffer->len = (int) (out - buffer->data);
	return NULL;
}

/* Would a reader pass over the record?  A quoted empty string prevents that only if it is the only field. */
static bool
looks_empty(const TextTarget *target, const FieldText *fields)
{
	int ncolumns = target->columns->natts;

	for (int i = 0; i < ncolumns; i++)
	{
		if (fields[i].data == NULL ? target->null_marker.length > 0 : fields[i].length > 0 || ncolumns == 1)
			return false;
	}
	return true;
}

static void
tell_of_empty_record(CsvWriter *writer)
{
	const TextTarget *target = writer->target;

	if (!writer->told_of_empty_record)
		ereport(NOTICE, errmsg("file \"%s\" has an empty record, which a reader may pass over", target->file->path),
				errhint("Read it with \"empty_records\" set to \"keep\"."));
	writer->told_of_empty_record = true;
}

static SluiceError *
csv_write(void *state, const FieldText *fields, bool first, StringInfo out)
{
	CsvWriter *writer = state;

	if (unlikely(looks_empty(writer->target, fields)))
	{
		if (writer->quotes_null)
			return append_record(writer, &(FieldText){"", 0}, false, out);
		tell_of_empty_record(writer);
	}
	return append_record(writer, fields, false, out);
}

static void
mark_bytes(bool *table, const char *bytes)
{
	for (; *bytes != '\0'; bytes++)
		table[(unsigned char) *bytes] = true;
}

/* Can the column's values be written unexamined?  That holds for most numbers and dates. */
static bool
is_never_quoted(const CsvWriter *writer, int column)
{
	const TextTarget *target = writer->target;
	bool may_be_marker = target->null_marker.length > 0;

	for (int byte = 0; byte <= PG_UINT8_MAX; byte++)
	{
		if (writer->forces_quotes[byte] && printer_may_use(target->printer, column, byte))
			return false;
	}
	return !may_be_marker;
}

static void
check_null_marker(const CsvWriter *writer)
{
	const char *marker = writer->target->null_marker.data;

	if (strpbrk(marker, psprintf("\r\n%s%c", writer->dialect.delimiter, writer->dialect.quote)) != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"null\" cannot contain the delimiter, the quote or a line break"));
}

static CsvDialect
dialect_of_file(const FileTarget *file)
{
	return csv_dialect_from_options(file->node, pg_strcasecmp(path_extension(file->path), "tsv") == 0 ? "\t" : ",");
}

static void
csv_check_options(const FileTarget *file)
{
	dialect_of_file(file);
}

static void *
csv_open(TextTarget *target, StringInfo out)
{
	CsvWriter *writer = palloc0(sizeof(CsvWriter));
	int ncolumns = target->columns->natts;
	CsvDialect dialect = dialect_of_file(target->file);
	bool spreadsheet = sluice_option(target->file->node, "spreadsheet")->boolean;
	char quote = dialect.quote;

	writer->target = target;
	writer->dialect = dialect;
	check_null_marker(writer);
	writer->delimiter_length = (int) strlen(writer->dialect.delimiter);
	writer->forces_quotes[(unsigned char) quote] = true;
	mark_bytes(writer->forces_quotes, "\r\n");
	mark_bytes(writer->forces_quotes, writer->dialect.delimiter);

	/* Here a reader may have to guess the delimiter, and must not find another. */
	if (quote != '\0' && (ncolumns == 1 || !target->header))
		mark_bytes(writer->forces_quotes, CELL_SEPARATORS);
	memcpy(writer->may_force_quotes, writer->forces_quotes, sizeof(writer->forces_quotes));
	if (spreadsheet)
		mark_bytes(writer->may_start_formula, FORMULA_FIRST_BYTES);
	if (spreadsheet && quote != '\0')
		mark_bytes(writer->may_force_quotes, CELL_SEPARATORS);

	writer->kinds = palloc(sizeof(PrintedKind) * ncolumns);
	writer->guarded = palloc(sizeof(bool) * ncolumns);
	writer->never_quoted = palloc(sizeof(bool) * ncolumns);
	for (int i = 0; i < ncolumns; i++)
	{
		writer->kinds[i] = printer_kind(target->printer, i);
		writer->guarded[i] = !printer_is_quantity(target->printer, i);
		writer->never_quoted[i] = is_never_quoted(writer, i);
	}
	writer->quotes_null = ncolumns == 1 && quote != '\0' && writer->kinds[0] != PRINTED_TEXT;
	target->null_is_blank = ncolumns == 1 && target->null_marker.length == 0 && !writer->quotes_null;

	if (target->header)
		check_header_written(append_record(writer, header_fields(target), true, out));
	return writer;
}

/* Report the values that got an apostrophe.  A background run has no client to tell, so it writes to the log. */
static void
csv_close(void *state, StringInfo out)
{
	const TextTarget *target = ((const CsvWriter *) state)->target;

	if (target->nchanged > 0)
		ereport(MyBackendType == B_BG_WORKER ? LOG : NOTICE,
				errmsg_plural("%lld value in file \"%s\" got an apostrophe, so that no spreadsheet evaluates it",
							  "%lld values in file \"%s\" got an apostrophe, so that no spreadsheet evaluates them",
							  target->nchanged, (long long) target->nchanged, target->file->path),
				errhint("Set \"spreadsheet\" to false for the exact text."));
}

const SluiceOption csv_write_options[] = {
	WRITE_HEADER_OPTION,
	{"delimiter", SLUICE_OPTION_TEXT,
	 .description = "what separates fields; by default a comma, or a tab in a .tsv file"},
	{"quote", SLUICE_OPTION_TEXT, "the character around a field that needs it; empty for none",
	 .default_json = "\"\\\"\""},
	ESCAPE_OPTION,
	WRITE_NULL_OPTION,
	ENCODING_OPTION,
	DECIMAL_OPTION,
	DATE_FORMAT_OPTION,
	{"spreadsheet", SLUICE_OPTION_BOOLEAN, "put an apostrophe before text that a spreadsheet would evaluate",
	 .default_json = "true", .neutral = true},
	{0}};

const TextOutput csv_output = {
	.notation = NOTATION_PLAIN,
	.header_by_default = true,
	.check_options = csv_check_options,
	.open = csv_open,
	.write = csv_write,
	.close = csv_close,
};
