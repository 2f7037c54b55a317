/*
 * apply.c
 *	  sluice apply: store the graph that a file defines.
 */
#include "postgres_fe.h"

#include <iconv.h>

#include "cli/cli.h"

#define MAX_DEFINITION_MB 16

static StringInfoData
read_bytes(const char *path)
{
	FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
	StringInfoData bytes;
	char chunk[8192];

	if (file == NULL)
		fail("could not open file \"%s\": %m", path);
	initStringInfo(&bytes);
	while (!feof(file))
	{
		appendBinaryStringInfo(&bytes, chunk, (int) fread(chunk, 1, sizeof(chunk), file));
		if (ferror(file))
			fail("could not read file \"%s\": %m", path);
		if (bytes.len > MAX_DEFINITION_MB * 1024 * 1024)
			fail("file \"%s\" is larger than the %d MB that a definition may have", path, MAX_DEFINITION_MB);
	}
	fclose(file);
	return bytes;
}

/* The file's text in UTF-8, without a byte-order mark and with the line ends that the server counts. */
static char *
read_text(const char *path)
{
	StringInfoData bytes = read_bytes(path);
	bool is_utf16 = strncmp(bytes.data, "\xFF\xFE", 2) == 0 || strncmp(bytes.data, "\xFE\xFF", 2) == 0;
	const char *encoding = is_utf16 ? "UTF-16" : "UTF-8";
	iconv_t converter = iconv_open("UTF-8", encoding);
	size_t unread = bytes.len;
	size_t room = 2 * unread;
	char *text = palloc0(room + 1);
	char *end = text;
	char *c;
	int line = 1;

	if ((intptr_t) converter == -1)
		fail("could not convert from %s: %m", encoding);
	iconv(converter, &bytes.data, &unread, &end, &room);
	iconv_close(converter);

	for (c = text; *c; c++)
	{
		if (c[0] == '\r' && c[1] != '\n')
			*c = '\n';
		line += *c == '\n';
	}
	if (unread > 0 || c < end)
		fail("file \"%s\", line %d: the text is not valid %s\nHINT:  Save the file as UTF-8.", path, line, encoding);
	return strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
}

/* The server's parser judges; in any language, the first number of its context is the line. */
static void
check_json(PGconn *conn, const char *path, const char *text)
{
	PGresult *result = PQexecParams(conn, "SELECT $1::text::jsonb IS NULL", 1, NULL, &text, NULL, NULL, 0);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);

	if (detail && context)
		fail("file \"%s\", line %ld: %s\nDETAIL:  %s", path, strtol(context + strcspn(context, "0123456789"), NULL, 10),
			 PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), detail);
	PQclear(result);
}

static int
apply(const Arguments *arguments)
{
	const char *path = arguments->operands[1];
	const char *definition = read_text(path);
	const char *values[] = {arguments->operands[0], definition, flag_value(arguments, "keep-state") ? "true" : "false"};
	PGconn *conn = connect_to_server(arguments);

	check_json(conn, path, definition);
	PQclear(
		query(conn, "SELECT sluice.create_graph($1, $2, replace => true, keep_state => $3)", lengthof(values), values));
	PQfinish(conn);
	return EXIT_SUCCESS;
}

const Command apply_command = {
	.name = "apply",
	.operands = "NAME FILE.json",
	.min_operands = 2,
	.max_operands = 2,
	.summary = "create or replace a graph",
	.examples = "  sluice apply daily daily.json\n"
				"  sluice apply --keep-state daily daily.json\n"
				"  ./make_graph | sluice apply daily -\n",
	.flags =
		(const Flag[]){
			{"keep-state", NULL, "stay incremental, even if the change affects data", 0},
			{0},
		},
	.run = apply,
};
