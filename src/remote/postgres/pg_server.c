/*
 * pg_server.c
 *	  The options with which the current user may connect to a PostgreSQL server.
 *
 * The rules are postgres_fdw's.  They keep an ordinary role from borrowing the identity of the server's process: its peer
 * name, password file or certificate.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "core/text.h"
#include "remote/postgres/pg_driver.h"

static bool
is_libpq_option(const char *name)
{
	static PQconninfoOption *options = NULL;

	if (options == NULL && (options = PQconndefaults()) == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("could not get libpq's connection options"));

	/* "D" marks those for debugging and replication. */
	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
		if (strcmp(option->keyword, name) == 0)
			return strchr(option->dispchar, 'D') == NULL && strncmp(name, "oauth_", strlen("oauth_")) != 0;
	return false;
}

/* Its validator lets only a superuser put password_required, sslcert and sslkey in a mapping. */
static bool
is_postgres_fdw(const ForeignServer *server)
{
	Oid validator = GetForeignDataWrapper(server->fdwid)->fdwvalidator;

	return OidIsValid(validator) && strcmp(get_func_name(validator), "postgres_fdw_validator") == 0;
}

/* Of two values for one keyword, libpq takes the later. */
static void
add_option(PgServer *server, const char *keyword, const char *value)
{
	int count = 0;

	while (server->keywords[count] != NULL)
		count++;
	server->keywords[count] = keyword;
	server->values[count] = value;
}

/* Add the options of a user mapping. It is "trusted" if only a superuser can have put the sensitive ones there. */
static void
add_mapping(PgServer *server, const UserMapping *mapping, bool trusted)
{
	bool has_password = false;
	ListCell *cell;

	foreach(cell, mapping->options)
	{
		DefElem *option = lfirst(cell);
		const char *name = option->defname;
		bool names_file = strcmp(name, "sslcert") == 0 || strcmp(name, "sslkey") == 0;

		if (names_file && !trusted)
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("cannot use \"%s\" in the user mapping for server \"%s\"", name, server->base.name),
					errhint("Create the server with the foreign-data wrapper postgres_fdw."));
		if (names_file || strcmp(name, "user") == 0 || strcmp(name, "password") == 0 ||
			strcmp(name, "sslpassword") == 0)
			add_option(server, name, defGetString(option));
		if (strcmp(name, "password") == 0)
			has_password = defGetString(option)[0] != '\0';
		if (strcmp(name, "password_required") == 0 && trusted && !defGetBoolean(option))
			server->needs_password = false;
	}
	if (server->needs_password && !has_password)
		ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("password is required for server \"%s\"", server->base.name),
				errdetail("Non-superusers must provide a password in the user mapping."));
}

RemoteServer *
pg_find_server(const ForeignServer *foreign, const UserMapping *mapping)
{
	Size size = (list_length(foreign->options) + list_length(mapping->options) + 3) * sizeof(char *);
	PgServer *server = palloc(sizeof(PgServer));
	ListCell *cell;

	*server = (PgServer){{.name = foreign->servername}, palloc0(size), palloc0(size), !superuser()};
	foreach(cell, foreign->options)
	{
		DefElem *option = lfirst(cell);

		if (is_libpq_option(option->defname))
			add_option(server, option->defname, defGetString(option));
	}
	add_mapping(server, mapping, superuser() || is_postgres_fdw(foreign));
	add_option(server, "fallback_application_name", "sluice");
	add_option(server, "client_encoding", GetDatabaseEncodingName());
	return &server->base;
}

/* ---------------------------------------------------------- lists of hosts */

/* Return the value in force, which may come from a service file. It is empty if there is none. */
static char *
option_value(PGconn *conn, const char *keyword)
{
	PQconninfoOption *options = PQconninfo(conn);
	char *value = pstrdup("");

	if (options == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("could not get libpq's connection options"));
	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
		if (option->val != NULL && strcmp(option->keyword, keyword) == 0)
			value = pstrdup(option->val);
	PQconninfoFree(options);
	return value;
}

/* The items of an option's comma-separated list, empty ones included. */
static List *
option_items(PGconn *conn, const char *keyword)
{
	char *rest = option_value(conn, keyword);
	List *items = NIL;

	for (char *comma; (comma = strchr(rest, ',')) != NULL; rest = comma + 1)
		items = lappend(items, pnstrdup(rest, comma - rest));
	return lappend(items, rest);
}

/* A list of one item, such as a single port, serves every host. */
static const char *
item_for_host(List *items, int host)
{
	return list_nth(items, host < list_length(items) ? host : 0);
}

/* Join the items of all hosts but one. */
static char *
join_others(List *items, int host)
{
	return text_join(list_length(items) > 1 ? list_delete_nth_cell(items, host) : items, ",");
}

/* A copy of the server with other values for the three options that say where it is. */
static PgServer *
with_hosts(const PgServer *server, const char *host, const char *hostaddr, const char *port)
{
	PgServer *copy = palloc(sizeof(PgServer));
	const char *keywords[] = {"host", "hostaddr", "port"};
	const char *values[] = {host, hostaddr, port};
	int count = 0;

	while (server->keywords[count] != NULL)
		count++;
	*copy = *server;
	copy->keywords = palloc0((count + lengthof(keywords) + 1) * sizeof(char *));
	copy->values = palloc0((count + lengthof(keywords) + 1) * sizeof(char *));
	for (int i = 0; i < count; i++)
	{
		copy->keywords[i] = server->keywords[i];
		copy->values[i] = server->values[i];
	}
	for (Size option = 0; option < lengthof(keywords); option++)
	{
		/* libpq passes over an empty value, so an earlier one must not remain. */
		for (int i = 0; i < count; i++)
			if (strcmp(copy->keywords[i], keywords[option]) == 0)
				copy->values[i] = NULL;
		copy->keywords[count + option] = keywords[option];
		copy->values[count + option] = pstrdup(values[option]);
	}
	return copy;
}

/* Copy the server with only the host that the connection has reached. */
PgServer *
pg_server_at_host(const PgServer *server, PGconn *conn)
{
	return with_hosts(server, PQhost(conn), PQhostaddr(conn), PQport(conn));
}

/* An empty item stands for the default, whatever that is. */
static bool
item_matches(const char *item, const char *value)
{
	return item[0] == '\0' || strcmp(item, value) == 0;
}

/*
 * Copy the server without the host that the connection is trying, or return NULL if it has no other. libpq goes
 * on to the next host when one refuses, but PQconnectPoll() waits for ever for a silent one and cannot be told
 * to skip it, so the caller has to start again with this shorter list.
 */
PgServer *
pg_server_without_host(const PgServer *server, PGconn *conn)
{
	List *names = option_items(conn, "host");
	List *addresses = option_items(conn, "hostaddr");
	List *ports = option_items(conn, "port");
	int count = Max(list_length(names), list_length(addresses));

	for (int host = 0; count > 1 && host < count; host++)
	{
		const char *address = item_for_host(addresses, host);

		if (item_matches(item_for_host(names, host), PQhost(conn)) &&
			item_matches(item_for_host(ports, host), PQport(conn)) &&
			(item_matches(address, PQhostaddr(conn)) || item_matches(address, PQhost(conn))))
			return with_hosts(server, join_others(names, host), join_others(addresses, host), join_others(ports, host));
	}
	return NULL;
}

/* Return how many seconds one host may stay silent while connecting, or 0 if the options do not say. */
int
pg_connect_timeout(PGconn *conn)
{
	long seconds = strtol(option_value(conn, "connect_timeout"), NULL, 10);

	return (int) Min(Max(seconds, 0), PG_INT32_MAX);
}
