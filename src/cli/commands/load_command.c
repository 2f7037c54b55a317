/*
 * load_command.c
 *	  "sluice load": its flags as the options of sluice.load(), and one run for each file.
 *
 * The flags for the reader and the writer come from sluice.operators, so a new
 * option there needs no change here.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands/commands.h"

/* How a value becomes JSON.  The server takes numbers and booleans as strings too. */
enum
{
	AS_STRING,
	AS_DELIMITER, /* \t is a tab */
	AS_JSON,	  /* JSON if it starts like an object or an array, else a string */
	AS_SHEET,	  /* JSON if it is a number or quoted, else a string */
	AS_WIDTHS,	  /* JSON, whose outer brackets may be left out */
	AS_NAMES,	  /* an array, from each use of the flag, split at commas */
	AS_MARKERS	  /* an array, from each use of the flag; or one JSON object */
};

static const Flag own_flags[] = {
	/* The options of the run belong to no operator. */
	{"dry-run", NULL, "do everything, then undo the writes and keep the rejects", .negatable = true},
	{"max-rejects", "N", "fail with more rejects than this"},
	{"max-reject-ratio", "RATIO", "fail with a greater share of rejects, such as 0.01"},
	{"reject-table", "TABLE", "keep the rejects in this table"},
	{"parallel", "N", "how many more processes the server may use"},
	{"debug", NULL, "capture the records for sluice.view_data()", .negatable = true},
	{"debug-max-records", "N", "the most records to capture"},

	/* These have a shorter spelling on a command line than their type would give them. */
	{"delimiter", "TEXT", "what separates fields; \\t is a tab (default: whichever fits)", .kind = AS_DELIMITER},
	{"null", "TEXT", "what means NULL; may be repeated, or a JSON object by column", .kind = AS_MARKERS},
	{"sheet", "SHEET", "the workbook's sheet, by name or number", .kind = AS_SHEET},
	{"widths", "N,...", "the widths of a fixed file's columns", .kind = AS_WIDTHS},
	{0},
};

/* What a type in sluice.operators means for a flag.  The last entry serves for all other types. */
static const struct
{
	const char *type;
	const char *value; /* as in Flag */
	int kind;
} option_types[] = {
	{"boolean", NULL},
	{"integer", "N"},
	{"number", "N"},
	{"size", "SIZE"},
	{"sql", "SQL"},
	{"sql list", "SQL"},
	{"table", "TABLE"},
	{"list", "NAME,...", AS_NAMES},
	{"json", "VALUE", AS_JSON},
	{NULL, "TEXT"},
};

/* ------------------------------------------------------------------ flags */

static char *
printable(const char *text)
{
	StringInfoData result;

	initStringInfo(&result);
	append_printable(&result, text, false);
	return result.data;
}

static Flag
flag_for_option(const PGresult *options, int row)
{
	char *name = pg_strdup(PQgetvalue(options, row, PQfnumber(options, "option")));
	const char *type = PQgetvalue(options, row, PQfnumber(options, "type"));
	const char *choices = PQgetvalue(options, row, PQfnumber(options, "choices"));
	const char *initial = PQgetvalue(options, row, PQfnumber(options, "default"));
	char *help = PQgetvalue(options, row, PQfnumber(options, "description"));
	const char *value;
	int i = 0;

	for (char *c = name; (c = strchr(c, '_')) != NULL;)
		*c = '-';
	while (option_types[i].type && strcmp(option_types[i].type, type) != 0)
		i++;
	value = *choices ? printable(choices) : option_types[i].value;
	if (*initial && value)
		help = psprintf("%s; default: %s", help, initial);
	return (Flag){name, value, printable(help), .negatable = value == NULL, .kind = option_types[i].kind};
}

/* Return the server's flags and then the client's own, which replace any of the same name. */
static const Flag *
fetch_load_flags(Client *client)
{
	PGresult *options = client_load_options(client);
	Flag *flags;
	int count = 0;

	if (options == NULL)
		return NULL;
	flags = pg_malloc(PQntuples(options) * sizeof(Flag) + sizeof(own_flags));
	for (int row = 0; row < PQntuples(options); row++)
	{
		const Flag *own = own_flags;

		flags[count] = flag_for_option(options, row);
		while (own->name && strcmp(own->name, flags[count].name) != 0)
			own++;
		if (own->name == NULL)
			count++;
	}
	memcpy(flags + count, own_flags, sizeof(own_flags));
	PQclear(options);
	return flags;
}

/* A value that is checked on its own cannot spill into the object around it. */
static const char *
checked_json(Client *client, const Flag *flag, const char *text)
{
	const char *json = client_parse_json(client, text);

	if (json == NULL)
		fail("invalid JSON for option \"--%s\"\n%s", flag->name,
			 client->error.detail ? client->error.detail : client->error.message);
	return json;
}

static void
append_separator(StringInfo json)
{
	if (strchr("[{", json->data[json->len - 1]) == NULL)
		appendStringInfoChar(json, ',');
}

/* Append what one use of a flag adds to an array. */
static void
append_items(StringInfo json, Client *client, const Flag *flag, const char *value)
{
	append_separator(json);
	if (strncmp(value, "[\"", 2) == 0)
	{
		const char *array = checked_json(client, flag, value);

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
append_list(StringInfo json, Client *client, const Flag *flag, const Arguments *arguments)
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
		appendStringInfoString(json, checked_json(client, flag, object));
		return;
	}

	appendStringInfoChar(json, '[');
	for (int i = 0; i < arguments->flag_count; i++)
		if (arguments->flags[i].flag == flag)
			append_items(json, client, flag, arguments->flags[i].value);
	appendStringInfoChar(json, ']');
}

/* A date template may start with a bracket too, so an array has to show the start of its first item. */
static bool
looks_like_json(const char *value)
{
	value += strspn(value, " \n");
	return value[0] == '{' || (value[0] == '[' && strspn(value + 1 + strspn(value + 1, " \n"), "\"[{0123456789") > 0);
}

static void
append_value(StringInfo json, Client *client, const Flag *flag, const char *value)
{
	bool number = value[0] >= '1' && value[0] <= '9' && value[strspn(value, "0123456789")] == '\0';

	if (flag->kind == AS_WIDTHS && value[0] != '[')
		value = psprintf("[%s]", value);
	if (flag->kind == AS_DELIMITER && strcmp(value, "\\t") == 0)
		value = "\t";

	if (flag->kind == AS_WIDTHS || (flag->kind == AS_JSON && looks_like_json(value)) ||
		(flag->kind == AS_SHEET && (number || value[0] == '"')))
		appendStringInfoString(json, checked_json(client, flag, value));
	else
		append_json_string(json, value);
}

/* Return the flags that were given as the JSON object that sluice.load() takes. */
static char *
load_options_json(Client *client, const Arguments *arguments)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfoChar(&json, '{');
	for (const Flag *flag = arguments->known_flags; flag->name; flag++)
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
			append_list(&json, client, flag, arguments);
		else
			append_value(&json, client, flag, value);
	}
	appendStringInfoChar(&json, '}');
	return json.data;
}

/* ------------------------------------------------------------------ files */

static bool
is_stdin(const char *path)
{
	return strcmp(path, "-") == 0;
}

/* A file in a granted directory is read by the server itself. */
static bool
is_on_server(const char *path)
{
	return path[0] == '@' && strchr(path, '/') != NULL;
}

/* Return the name to print.  It is also the one for the server, which takes only valid UTF-8. */
static char *
file_name(const char *path)
{
	return printable(is_stdin(path) ? "stdin" : path);
}

/* Nothing is opened yet: a named pipe would wait for its writer, and then lose it. */
static void
check_files(const char *const *paths)
{
	bool stdin_seen = false;

	for (; *paths; paths++)
	{
		struct stat status;

		if (is_on_server(*paths))
			continue;
		if (is_stdin(*paths) && stdin_seen)
			fail("standard input can be read only once");
		stdin_seen |= is_stdin(*paths);
		if (is_stdin(*paths) ? fstat(STDIN_FILENO, &status) != 0
							 : stat(*paths, &status) != 0 || access(*paths, R_OK) != 0)
		{
			const char *reason = strerror(errno);

			fail("could not open file \"%s\": %s", file_name(*paths), reason);
		}
		if (S_ISDIR(status.st_mode))
			fail("\"%s\" is a directory", file_name(*paths));
	}
}

/* Returns the exit status. */
static int
load_file(Client *client, const char *path, const char *options)
{
	int input;
	int status;

	if (is_on_server(path))
	{
		use_progress_bar(client, -1);
		return print_run(client, client_load(client, path, options), PRINT_TABLE);
	}

	input = is_stdin(path) ? STDIN_FILENO : open(path, O_RDONLY, 0);
	if (input < 0)
	{
		const char *reason = strerror(errno);

		/* Opening a named pipe waits for its writer, or for Ctrl-C. */
		if (client->cancelled)
			inform("sluice: error: cancelled; nothing of \"%s\" was loaded", file_name(path));
		else
			inform("sluice: error: could not read file \"%s\": %s; nothing of it was loaded", file_name(path), reason);
		return EXIT_FAILURE;
	}
	use_progress_bar(client, input);
	status = print_run(client, client_upload(client, input, file_name(path), options), PRINT_TABLE);
	if (!is_stdin(path))
		close(input);
	return status;
}

static int
load_files(const Arguments *arguments)
{
	const char *const *paths = arguments->operands + 1;
	int count = arguments->operand_count - 1;
	const char *mode = flag_value(arguments, "mode");
	int status = EXIT_SUCCESS;
	Client *client;
	const char *options;

	if (count > 1 && mode && pg_strcasecmp(mode, "replace") == 0)
		fail("--mode replace takes one file, since each would replace the one before\n"
			 "Join the files in a pipe, or replace with the first and then append the others.");
	check_files(paths);

	client = connect_to_server(arguments);
	if (!client_choose_table(client, arguments->operands[0]))
		fail_with_error(client);
	options = load_options_json(client, arguments);

	for (int i = 0; i < count && status != EXIT_FAILURE; i++)
	{
		int outcome;

		if (count > 1)
		{
			printf("%s%s:\n", i > 0 ? "\n" : "", file_name(paths[i]));
			fflush(stdout);
		}
		outcome = load_file(client, paths[i], options);
		if (outcome != EXIT_SUCCESS)
			status = outcome;
		if (outcome == EXIT_FAILURE && count > 1)
			inform("sluice: stopped at \"%s\", file %d of %d%s", file_name(paths[i]), i + 1, count,
				   i > 0 ? "; the runs before it stand" : "");
	}
	return status;
}

const Command load_command = {
	.name = "load",
	.operands = "TABLE FILE...",
	.min_operands = 2,
	.max_operands = INT_MAX,
	.summary = "load files from this machine, each in its own run; - is standard input",
	.examples = "  sluice load orders orders.csv.gz\n"
				"  sluice load -d postgresql://db.example.com/shop orders exports/*.csv\n"
				"  sluice load orders changes.csv --mode upsert --key shop,order_id\n"
				"  sluice load survey answers.xlsx --create --dry-run\n"
				"  sluice load orders old.txt --encoding LATIN1 --null NA --rename '{\"No\": \"order_id\"}'\n"
				"  sluice load orders @inbox/orders.csv\n"
				"  unzip -p events.zip | sluice load events - --format jsonl\n",
	.flags = own_flags,
	.fetch_flags = fetch_load_flags,
	.run = load_files,
};
