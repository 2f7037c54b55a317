/*
 * load_options.c
 *	  The options of sluice.load() as flags.
 */
#include "postgres_fe.h"

#include "cli/load_options.h"

/* How a value becomes JSON.  The server takes numbers and booleans as strings too. */
enum
{
	AS_STRING,
	AS_DELIMITER, /* \t is a tab */
	AS_OBJECT,	  /* JSON if it starts with a brace, else a string */
	AS_SHEET,	  /* JSON if it is a number or quoted, else a string */
	AS_WIDTHS,	  /* JSON, whose outer brackets may be left out */
	AS_NAMES,	  /* an array, from each use of the flag, split at commas */
	AS_MARKERS	  /* an array, from each use of the flag; or one JSON object */
};

const Flag load_flags[] = {
	{"mode", "MODE", "append (default), skip, upsert, update, delete or replace"},
	{"key", "COLUMN,...", "columns that identify a row (default: the primary key)", .kind = AS_NAMES},
	{"delete-when", "SQL", "for upsert: what makes a record a delete"},
	{"allow-empty", NULL, "for replace: let a file without records empty the table", .negatable = true},
	{"truncate", NULL, "for replace: be faster, and block readers", .negatable = true},
	{"create", NULL, "make a missing table from the file's columns", .negatable = true},
	{"dry-run", NULL, "do everything, then undo the writes and keep the rejects", .negatable = true},
	{"max-rejects", "N", "fail with more rejects than this"},
	{"max-reject-ratio", "RATIO", "fail with a greater share of rejects, such as 0.01"},
	{"reject-table", "TABLE", "keep the rejects in this table"},
	{"format", "FORMAT", "csv, fixed, jsonl, json, xml or xlsx (default: by content)"},
	{"encoding", "NAME", "the file's encoding (default: UTF8)"},
	{"header", "WHEN", "whether a record names the columns: auto, true or false"},
	{"rename", "JSON", "an object from names in the header to columns", .kind = AS_OBJECT},
	{"extra-columns", "ACTION", "for a header that matches no column: error or ignore"},
	{"missing-columns", "ACTION", "for a column that the file lacks: error or default"},
	{"columns", "SQL", "the file's columns, as CREATE TABLE lists them"},
	{"like", "TABLE", "a table whose columns the file has"},
	{"guess-types", NULL, "guess types from the first records (default with --create)", .negatable = true},
	{"strict", NULL, "reject 007 as an integer, and the like (default with --create)", .negatable = true},
	{"delimiter", "TEXT", "what separates fields; \\t is a tab (default: whichever fits)", .kind = AS_DELIMITER},
	{"quote", "CHAR", "the character around a quoted field; empty for none"},
	{"escape", "CHAR", "the character before a quote inside quotes"},
	{"comment", "TEXT", "what a comment line starts with"},
	{"null", "TEXT", "what means NULL; may be repeated, or a JSON object by column", .kind = AS_MARKERS},
	{"trim", NULL, "remove spaces and tabs around fields", .negatable = true},
	{"skip", "N", "lines to skip at the start of each file"},
	{"skip-footer", "N", "lines to skip at the end of each file"},
	{"limit", "N", "the most records to read from each file"},
	{"ragged", "ACTION", "for a record with too few fields: reject or pad"},
	{"empty-records", "ACTION", "for a record of empty fields: drop or keep"},
	{"decimal", "MARK", "the decimal mark, or a JSON object by column", .kind = AS_OBJECT},
	{"date-order", "ORDER", "DMY, MDY or YMD, or a JSON object by column", .kind = AS_OBJECT},
	{"date-format", "PATTERN", "a to_date() pattern, or a JSON object by column", .kind = AS_OBJECT},
	{"zones", "JSON", "an object from zone abbreviations to offsets", .kind = AS_OBJECT},
	{"currency", "SIGN", "the currency that numbers may have, or a JSON object by column", .kind = AS_OBJECT},
	{"percent", "MEANING", "12% as a number (12) or fraction (0.12), or a JSON object", .kind = AS_OBJECT},
	{"record", "PATH", "the XML element or JSON path of the records"},
	{"fields", "JSON", "an object from columns to the paths of nested values", .kind = AS_OBJECT},
	{"absent-as-null", NULL, "read a name that a JSON or XML record lacks as NULL", .negatable = true},
	{"sheet", "SHEET", "the workbook's sheet, by name or number", .kind = AS_SHEET},
	{"widths", "N,...", "the widths of a fixed file's columns", .kind = AS_WIDTHS},
	{"record-length", "N", "the bytes in each record of a fixed file without line ends"},
	{"max-record-size", "SIZE", "a longer record fails the run (default: 64MB)"},
	{"parallel", "N", "how many more processes the server may use"},
	{"debug", NULL, "capture the records for sluice.view_data()", .negatable = true},
	{"debug-max-records", "N", "the most records to capture"},
	{0},
};

/* Checked on its own, a value cannot spill into the object around it. */
static char *
checked_json(PGconn *conn, const Flag *flag, const char *text)
{
	PGresult *result = PQexecParams(conn, "SELECT $1::pg_catalog.jsonb", 1, NULL, &text, NULL, NULL, 0);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	char *json;

	if (PQresultStatus(result) != PGRES_TUPLES_OK)
		fail("invalid JSON for option \"--%s\"\n%s", flag->name, detail ? detail : PQerrorMessage(conn));
	json = pstrdup(PQgetvalue(result, 0, 0));
	PQclear(result);
	return json;
}

static void
append_separator(StringInfo json)
{
	if (strchr("[{", json->data[json->len - 1]) == NULL)
		appendStringInfoChar(json, ',');
}

static void
append_items(StringInfo json, PGconn *conn, const Flag *flag, const char *value)
{
	append_separator(json);
	if (strncmp(value, "[\"", 2) == 0)
	{
		char *array = checked_json(conn, flag, value);

		appendBinaryStringInfo(json, array + 1, (int) strlen(array) - 2);
		return;
	}
	for (const char *comma; flag->kind == AS_NAMES && (comma = strchr(value, ',')) != NULL;)
	{
		append_json_string(json, pnstrdup(value, comma - value));
		appendStringInfoChar(json, ',');
		value = comma + 1 + strspn(comma + 1, " ");
	}
	append_json_string(json, value);
}

/* A marker may well be {}, so an object has to show its first key. */
static bool
is_marker_object(const Flag *flag, const char *value)
{
	return flag->kind == AS_MARKERS && value[0] == '{' && value[1 + strspn(value + 1, " \t\r\n")] == '"';
}

static void
append_list(StringInfo json, PGconn *conn, const Flag *flag, const Arguments *arguments)
{
	const char *object = NULL;
	int uses = 0;

	for (int i = 0; i < arguments->flag_count; i++)
	{
		if (arguments->flags[i].flag != flag)
			continue;
		uses++;
		if (is_marker_object(flag, arguments->flags[i].value))
			object = arguments->flags[i].value;
	}
	if (object != NULL)
	{
		if (uses > 1)
			fail("option \"--%s\" cannot be repeated when it is a JSON object", flag->name);
		appendStringInfoString(json, checked_json(conn, flag, object));
		return;
	}

	appendStringInfoChar(json, '[');
	for (int i = 0; i < arguments->flag_count; i++)
		if (arguments->flags[i].flag == flag)
			append_items(json, conn, flag, arguments->flags[i].value);
	appendStringInfoChar(json, ']');
}

static void
append_value(StringInfo json, PGconn *conn, const Flag *flag, const char *value)
{
	bool number = value[0] >= '1' && value[0] <= '9' && value[strspn(value, "0123456789")] == '\0';

	if (flag->kind == AS_WIDTHS && value[0] != '[')
		value = psprintf("[%s]", value);
	if (flag->kind == AS_DELIMITER && strcmp(value, "\\t") == 0)
		value = "\t";

	if (flag->kind == AS_WIDTHS || (flag->kind == AS_OBJECT && value[strspn(value, " \n")] == '{') ||
		(flag->kind == AS_SHEET && (number || value[0] == '"')))
		appendStringInfoString(json, checked_json(conn, flag, value));
	else
		append_json_string(json, value);
}

char *
load_options_json(PGconn *conn, const Arguments *arguments)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfoChar(&json, '{');
	for (const Flag *flag = load_flags; flag->name; flag++)
	{
		const char *value = flag_value(arguments, flag->name);

		if (value == NULL)
			continue;
		append_separator(&json);
		appendStringInfoChar(&json, '"');
		for (const char *c = flag->name; *c; c++)
			appendStringInfoChar(&json, *c == '-' ? '_' : *c);
		appendStringInfoString(&json, "\":");

		if (flag->kind == AS_NAMES || flag->kind == AS_MARKERS)
			append_list(&json, conn, flag, arguments);
		else
			append_value(&json, conn, flag, value);
	}
	appendStringInfoChar(&json, '}');
	return json.data;
}
