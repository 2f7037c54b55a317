/*
 * format.c
 *	  The list of file formats.
 */
#include "postgres.h"

#include "formats/format.h"
#include "io/output.h"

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
