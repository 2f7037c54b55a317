/*
 * writer.c
 *	  The list of output formats, and what they share.
 */
#include "postgres.h"

#include "core/columns.h"
#include "formats/format.h"
#include "formats/writer.h"

static const OutputFormat *const formats[] = {&csv_output, &fixed_output, &json_output, &jsonl_output, &xml_output};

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
	for (Size i = 0; i < lengthof(formats); i++)
	{
		if (pg_strcasecmp(formats[i]->name, name) == 0)
			return formats[i];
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
