/*
 * hosts.c
 *	  Narrow the list of hosts that a server's options give.
 *
 * libpq goes on to the next host when one refuses, but PQconnectPoll() waits for
 * a silent one for ever and cannot be told to skip it.  The caller has to start
 * again with a shorter list.
 */
#include "postgres.h"

#include "core/text.h"
#include "remote/hosts.h"

/* The value in force, which may come from a service file; empty if there is none. */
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
static RemoteServer *
with_hosts(const RemoteServer *server, const char *host, const char *hostaddr, const char *port)
{
	RemoteServer *copy = palloc(sizeof(RemoteServer));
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

RemoteServer *
hosts_only(const RemoteServer *server, PGconn *conn)
{
	return with_hosts(server, PQhost(conn), PQhostaddr(conn), PQport(conn));
}

/* An empty item stands for the default, whatever that is. */
static bool
item_matches(const char *item, const char *value)
{
	return item[0] == '\0' || strcmp(item, value) == 0;
}

RemoteServer *
hosts_without(const RemoteServer *server, PGconn *conn)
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

int
hosts_connect_timeout(PGconn *conn)
{
	long seconds = strtol(option_value(conn, "connect_timeout"), NULL, 10);

	return (int) Min(Max(seconds, 0), PG_INT32_MAX);
}
