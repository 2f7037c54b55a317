/*
 * connection.c
 *	  The connection to the server, and cancelling what runs on it.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "common/string.h"

#include "cli/cli.h"

volatile sig_atomic_t interrupted = false;

static PGcancel *cancel_request;

/* A second signal gives up on a server that does not answer. */
static void
handle_interrupt(int signal_number)
{
	int saved_errno = errno;
	char error[256];

	if (interrupted)
		_exit(EXIT_FAILURE);
	interrupted = true;
	PQcancel(cancel_request, error, sizeof(error));
	errno = saved_errno;
}

static void
cancel_on_interrupt(PGconn *conn)
{
	struct sigaction action = {.sa_handler = handle_interrupt, .sa_flags = SA_NODEFER};

	cancel_request = PQgetCancel(conn);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

bool
notice_is_from(const PGresult *notice, const char *function)
{
	const char *source = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);

	return source && strcmp(source, function) == 0;
}

/* The summary tells of a run's rejects, but not of those of a run inside it, whose warning has a context. */
void
print_notice(void *arg, const PGresult *notice)
{
	if (!notice_is_from(notice, "warn_of_rejects") || PQresultErrorField(notice, PG_DIAG_CONTEXT))
		inform("%s", PQresultErrorMessage(notice));
}

/* libpq's own message quotes the faulty part, which may be a password. */
static void
check_connection_string(const char *dbname)
{
	PQconninfoOption *options;

	if (dbname == NULL || !(strchr(dbname, '=') || strstr(dbname, "://")))
		return;
	options = PQconninfoParse(dbname, NULL);
	if (options == NULL)
		fail(
			"invalid connection string in --dbname\n"
			"HINT:  Check the names of its options, quote values that hold spaces, and percent-encode those of a URI.");
	PQconninfoFree(options);
}

static PGconn *
try_connecting(const Arguments *arguments, const char *password)
{
	/* A connection string in dbname overrides what stands before it. */
	const char *const keywords[] = {
		"host", "port", "user", "password", "fallback_application_name", "dbname", "client_encoding", NULL};
	const char *const values[] = {flag_value(arguments, "host"),
								  flag_value(arguments, "port"),
								  flag_value(arguments, "username"),
								  password,
								  "sluice",
								  flag_value(arguments, "dbname"),
								  "UTF8",
								  NULL};

	return PQconnectdbParams(keywords, values, true);
}

/* Without a terminal, simple_prompt() would take the first line of the data for the password. */
static bool
can_prompt(void)
{
	FILE *terminal = fopen("/dev/tty", "r");

	return terminal && fclose(terminal) == 0;
}

PGconn *
connect_to_server(const Arguments *arguments)
{
	bool may_prompt = !flag_value(arguments, "no-password") && can_prompt();
	char *password = may_prompt && flag_value(arguments, "password") ? simple_prompt("Password: ", false) : NULL;
	PGconn *conn;

	check_connection_string(flag_value(arguments, "dbname"));
	conn = try_connecting(arguments, password);
	if (PQstatus(conn) != CONNECTION_OK && PQconnectionNeedsPassword(conn) && may_prompt && password == NULL)
	{
		password = simple_prompt(psprintf("Password for user %s: ", PQuser(conn)), false);
		PQfinish(conn);
		conn = try_connecting(arguments, password);
	}
	if (PQstatus(conn) != CONNECTION_OK)
		fail("%s", PQerrorMessage(conn));

	PQsetNoticeReceiver(conn, print_notice, NULL);
	cancel_on_interrupt(conn);
	return conn;
}

PGconn *
connect_again(PGconn *conn)
{
	PQconninfoOption *options = PQconninfo(conn);
	const char *keywords[128] = {0};
	const char *values[lengthof(keywords)] = {0};
	Size count = 0;
	PGconn *second;

	for (PQconninfoOption *option = options; option && option->keyword && count < lengthof(keywords) - 2; option++)
	{
		keywords[count] = option->keyword;
		values[count++] = option->val;
	}
	keywords[count] = "connect_timeout";
	values[count] = "2";

	second = PQconnectdbParams(keywords, values, false);
	PQconninfoFree(options);
	if (PQstatus(second) == CONNECTION_OK)
		return second;
	PQfinish(second);
	return NULL;
}

/* Of a function the server misses the schema, and of a view the view. */
static bool
says_extension_is_missing(const char *message)
{
	return strcmp(message, "schema \"sluice\" does not exist") == 0 ||
		   strcmp(message, "relation \"sluice.runs\" does not exist") == 0 ||
		   strcmp(message, "relation \"sluice.rejects\" does not exist") == 0;
}

void
print_server_error(PGconn *conn, const PGresult *result)
{
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
	const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);

	inform("sluice: error: %s", message ? message : PQerrorMessage(conn));
	if (detail)
		inform("DETAIL:  %s", detail);
	if (message && says_extension_is_missing(message))
		hint = "Run CREATE EXTENSION sluice in this database, or choose another with --dbname.";
	if (hint)
		inform("HINT:  %s", hint);
	if (context)
		inform("CONTEXT:  %s", context);
}

void
send_query(PGconn *conn, const char *sql, int count, const char *const *values)
{
	if (interrupted)
		fail("cancelled");
	if (!PQsendQueryParams(conn, sql, count, NULL, values, NULL, NULL, 0))
		fail("%s", PQerrorMessage(conn));
}

PGresult *
require_success(PGconn *conn, PGresult *result)
{
	if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
	{
		print_server_error(conn, result);
		exit(EXIT_FAILURE);
	}
	return result;
}

PGresult *
query(PGconn *conn, const char *sql, int count, const char *const *values)
{
	if (interrupted)
		fail("cancelled");
	return require_success(conn, PQexecParams(conn, sql, count, NULL, values, NULL, NULL, 0));
}
