/*
 * format.c
 *	  The list of file formats.
 */
#include "postgres.h"

#include "core/columns.h"
#include "formats/format.h"
#include "streams/stream.h"

/* MERGED format.c */

SluiceError dropped_record_mark;

static const Format *const formats[] = {&csv_format,   &fixed_format, &json_format,
										&jsonl_format, &xml_format,	  &xlsx_format};

const char *
path_extension(const char *path)
{
	const char *name = pnstrdup(path, compression_extension(path) - path);
	const char *dot = strrchr(name, '.');

	return dot != NULL && strchr(dot, '/') == NULL ? dot + 1 : "";
}

bool
format_takes_option(const Format *format, const char *option)
{
	/* The options that only some formats take. */
	static const struct
	{
		const char *option;
		const char *formats[5];
	} limited[] = {
		{"delimiter", {"csv"}},
		{"quote", {"csv"}},
		{"escape", {"csv"}},
		{"comment", {"csv", "fixed"}},
		{"header", {"csv", "fixed", "xlsx"}},
		{"ragged", {"csv", "fixed", "xlsx"}},
		{"empty_records", {"csv", "fixed", "xlsx"}},
		{"skip", {"csv", "fixed", "xlsx", "jsonl"}},
		{"skip_footer", {"csv", "fixed", "xlsx", "jsonl"}},
		{"trim", {"csv", "fixed", "xlsx", "xml"}},
		{"record", {"json", "xml"}},
		{"fields", {"json", "jsonl", "xml"}},
		{"encoding", {"csv", "fixed", "json", "jsonl", "xml"}},
		{"sheet", {"xlsx"}},
		{"widths", {"fixed"}},
		{"record_length", {"fixed"}},
	};

	for (Size i = 0; i < lengthof(limited); i++)
	{
		if (strcmp(limited[i].option, option) != 0)
			continue;
		for (Size j = 0; j < lengthof(limited[i].formats) && limited[i].formats[j] != NULL; j++)
		{
			if (strcmp(limited[i].formats[j], format->name) == 0)
				return true;
		}
		return false;
	}
	return true;
}

const char *
format_name_of_extension(const char *extension)
{
	return pg_strcasecmp(extension, "ndjson") == 0 ? "jsonl" : extension;
}

static const Format *
find_format(const char *name)
{
	for (Size i = 0; i < lengthof(formats); i++)
	{
		if (pg_strcasecmp(formats[i]->name, name) == 0)
			return formats[i];
	}
	return NULL;
}

const Format *
format_of_name(const char *path)
{
	/* Of these workbooks the xlsx format reads only the first kind, but it says what is wrong with the others. */
	static const struct
	{
		const char *extension;
		const Format *format;
	} others[] = {
		{"tsv", &csv_format},	{"geojson", &json_format}, {"gpx", &xml_format},   {"kml", &xml_format},
		{"xlsm", &xlsx_format}, {"xls", &xlsx_format},	   {"xlsb", &xlsx_format}, {"ods", &xlsx_format},
	};
	const char *extension = path_extension(path);

	for (Size i = 0; i < lengthof(others); i++)
	{
		if (pg_strcasecmp(others[i].extension, extension) == 0)
			return others[i].format;
	}
	return find_format(format_name_of_extension(extension));
}

const Format *
format_choose(const char *name, const char *path)
{
	const Format *format = name != NULL ? find_format(name) : format_of_name(path);

	return format != NULL ? format : &csv_format;
}

/* MERGED writer.c: The list of output formats, and what they share. */

static const OutputFormat *const writer_formats[] = {&csv_output, &fixed_output, &json_output, &jsonl_output,
													 &xml_output};

/* An unknown extension means CSV, but these promise something else to whoever opens the file. */
static void
refuse_misleading_extension(const char *extension)
{
	static const char *const misleading[] = {"7z",		"avro", "bz2", "gzip", "lz4", "ods", "orc",
											 "parquet", "tar",	"tgz", "xls",  "xz",  "zip", "zstd"};

	for (Size i = 0; i < lengthof(misleading); i++)
	{
		if (pg_strcasecmp(misleading[i], extension) == 0)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cannot write a \".%s\" file", extension),
				errhint(
					"To compress, end the path with \".gz\" or \".zst\". To write text under this name, set \"format\"."));
	}
}

const OutputFormat *
output_format_choose(const char *name, const char *path)
{
	if (name == NULL)
	{
		name = format_name_of_extension(path_extension(path));
		refuse_misleading_extension(name);
	}
	if (pg_strcasecmp(name, "xlsx") == 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cannot write a workbook"),
				errhint("Write a CSV file, which a spreadsheet can open."));
	for (Size i = 0; i < lengthof(writer_formats); i++)
	{
		if (pg_strcasecmp(writer_formats[i]->name, name) == 0)
			return writer_formats[i];
	}
	return &csv_output;
}

FieldText *
header_fields(const WriteRequest *request)
{
	FieldText *fields = palloc(sizeof(FieldText) * request->columns->natts);

	for (int i = 0; i < request->columns->natts; i++)
		fields[i] = field_of_string(column_name(request->columns, i));
	return fields;
}

void
check_header_written(const SluiceError *error)
{
	if (error != NULL)
		ereport(ERROR, errcode(error->sqlerrcode),
				errmsg("cannot write the name of column \"%s\": %s", error->column_name, error->message),
				errhint("Rename the column, or set \"header\" to false."));
}

SluiceError *
blame_field(SluiceError *error, const WriteRequest *request, int column, const char *hint)
{
	error->column_name = column_name(request->columns, column);
	error->hint = hint;
	return error;
}
