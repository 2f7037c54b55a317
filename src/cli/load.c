/*
 * load.c
 *	  "sluice load": one COPY ... WITH (FORMAT sluice), and so one run, for each file.
 *
 * A file in a granted directory is on the server already, and goes to sluice.load().
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/load_options.h"
#include "cli/progress_bar.h"
#include "cli/report.h"
#include "cli/upload.h"

typedef struct Load
{
	PGconn *conn;
	char *table;   /* quoted for SQL */
	char *options; /* as JSON */
	char *run_id;  /* from the server's notice; NULL until then */
	bool enough;   /* the run has ended, and reads no more */
} Load;

static bool
is_stdin(const char *path)
{
	return strcmp(path, "-") == 0;
}

static bool
is_on_server(const char *path)
{
	return path[0] == '@' && strchr(path, '/') != NULL;
}

/* Also what the server is told, which takes only valid UTF-8. */
static char *
file_name(const char *path)
{
	StringInfoData name;

	initStringInfo(&name);
	append_printable(&name, is_stdin(path) ? "stdin" : path, false);
	return name.data;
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

static char *
literal(PGconn *conn, const char *text)
{
	char *escaped = PQescapeLiteral(conn, text, strlen(text));
	char *copy;

	if (escaped == NULL)
		fail("%s", PQerrorMessage(conn));
	copy = pstrdup(escaped);
	PQfreemem(escaped);
	return copy;
}

/* The table need not exist yet.  sluice.version() loads the library, which COPY needs. */
static char *
prepare_session(PGconn *conn, const char *table)
{
	PGresult *result = query(conn,
							 "SELECT string_agg(quote_ident(part), '.' ORDER BY n), sluice.version() "
							 "FROM unnest(parse_ident($1)) WITH ORDINALITY AS parts(part, n)",
							 1, &table);
	char *quoted = pstrdup(PQgetvalue(result, 0, 0));

	PQclear(result);
	return quoted;
}

/* Keep back what the summary says anyway.  What a trigger raises has a context. */
static void
receive_notice(void *arg, const PGresult *notice)
{
	Load *load = arg;
	const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
	bool from_run = message && strncmp(message, "run ", 4) == 0 && isdigit((unsigned char) message[4]) &&
					PQresultErrorField(notice, PG_DIAG_CONTEXT) == NULL;

	if (from_run)
		load->run_id = pnstrdup(message + 4, strspn(message + 4, "0123456789"));
	else if (notice_is_from(notice, "announce_stop"))
		load->enough = true;
	else
		print_notice(NULL, notice);
}

static PGresult *
load_from_here(Load *load, const char *path, int *read_error)
{
	char *statement =
		psprintf("COPY %s FROM STDIN WITH (FORMAT sluice, on_failure 'return', stop_notice, file_name %s, options %s)",
				 load->table, literal(load->conn, file_name(path)), literal(load->conn, load->options));
	int input = is_stdin(path) ? STDIN_FILENO : open(path, O_RDONLY, 0);
	PGresult *result = NULL;

	if (input < 0)
		*read_error = errno;
	else if (!interrupted)
		result = upload(load->conn, statement, input, &load->enough, read_error);
	if (input >= 0 && !is_stdin(path))
		close(input);
	pfree(statement);
	return result;
}

static PGresult *
load_on_server(Load *load, const char *path)
{
	const char *values[] = {load->table, path, load->options};
	PGresult *result;

	if (interrupted)
		return NULL;
	send_query(load->conn, "SELECT run_id FROM sluice.load($1, $2, $3::jsonb || '{\"on_failure\": \"return\"}')",
			   lengthof(values), values);
	result = progress_bar_await(load->conn);
	load->run_id = PQresultStatus(result) == PGRES_TUPLES_OK ? pstrdup(PQgetvalue(result, 0, 0)) : NULL;
	return result;
}

static int
load_file(Load *load, const char *path)
{
	char *name = file_name(path);
	int read_error = 0;
	int status = EXIT_FAILURE;
	PGresult *result;

	load->run_id = NULL;
	load->enough = false;
	result = is_on_server(path) ? load_on_server(load, path) : load_from_here(load, path, &read_error);
	if ((PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK) && load->run_id)
	{
		/* Ctrl-C came too late for this file, but not for the next. */
		bool stop = interrupted;

		status = report_run(load->conn, load->run_id, PRINT_TABLE);
		interrupted |= stop;
	}
	else if (interrupted && PQstatus(load->conn) == CONNECTION_OK)
		inform("sluice: error: cancelled; nothing of \"%s\" was loaded", name);
	else if (read_error)
		inform("sluice: error: could not read file \"%s\": %s; nothing of it was loaded", name, strerror(read_error));
	else
		print_server_error(load->conn, result);
	PQclear(result);
	return status;
}

static int
load_files(const Arguments *arguments)
{
	const char *const *paths = arguments->operands + 1;
	int count = arguments->operand_count - 1;
	const char *mode = flag_value(arguments, "mode");
	int status = EXIT_SUCCESS;
	Load load = {0};

	if (count > 1 && mode && pg_strcasecmp(mode, "replace") == 0)
		fail("--mode replace takes one file, since each would replace the one before\n"
			 "Join the files in a pipe, or replace with the first and then append the others.");
	check_files(paths);

	load.conn = connect_to_server(arguments);
	load.table = prepare_session(load.conn, arguments->operands[0]);
	load.options = load_options_json(load.conn, arguments);
	PQsetNoticeReceiver(load.conn, receive_notice, &load);

	for (int i = 0; i < count && status != EXIT_FAILURE; i++)
	{
		int outcome;

		if (count > 1)
		{
			printf("%s%s:\n", i > 0 ? "\n" : "", file_name(paths[i]));
			fflush(stdout);
		}
		outcome = load_file(&load, paths[i]);
		if (outcome != EXIT_SUCCESS)
			status = outcome;
		if (outcome == EXIT_FAILURE && count > 1)
			inform("sluice: stopped at \"%s\", file %d of %d%s", file_name(paths[i]), i + 1, count,
				   i > 0 ? "; the runs before it stand" : "");
	}
	PQfinish(load.conn);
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
	.flags = load_flags,
	.run = load_files,
};
