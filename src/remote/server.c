/*
 * server.c
 *	  How the current user may connect to a foreign server.
 *
 * The rules are postgres_fdw's.  They keep an ordinary role from borrowing the
 * identity of the server's process: its peer name, password file or certificate.
 */
#include "postgres.h"

#include <libpq-fe.h>

#include "catalog/pg_foreign_server.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "remote/server.h"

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
add_option(RemoteServer *server, const char *keyword, const char *value)
{
	int count = 0;

	while (server->keywords[count] != NULL)
		count++;
	server->keywords[count] = keyword;
	server->values[count] = value;
}

static void
add_mapping(RemoteServer *server, const UserMapping *mapping, bool trusted)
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
					errmsg("cannot use \"%s\" in the user mapping for server \"%s\"", name, server->name),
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
				errmsg("password is required for server \"%s\"", server->name),
				errdetail("Non-superusers must provide a password in the user mapping."));
}

RemoteServer *
remote_server_find(const char *name)
{
	ForeignServer *foreign = GetForeignServerByName(name, false);
	AclResult access = server_aclcheck(foreign->serverid, GetUserId(), ACL_USAGE);
	RemoteServer *server = palloc(sizeof(RemoteServer));
	UserMapping *mapping;
	Size room;
	ListCell *cell;

	if (access != ACLCHECK_OK)
		aclcheck_error(access, OBJECT_FOREIGN_SERVER, name);
	mapping = GetUserMapping(GetUserId(), foreign->serverid);

	room = (list_length(foreign->options) + list_length(mapping->options) + 3) * sizeof(char *);
	*server = (RemoteServer){
		.id = foreign->serverid,
		.name = foreign->servername,
		.keywords = palloc0(room),
		.values = palloc0(room),
		.needs_password = !superuser(),
	};
	foreach(cell, foreign->options)
	{
		DefElem *option = lfirst(cell);

		if (is_libpq_option(option->defname))
			add_option(server, option->defname, defGetString(option));
	}
	add_mapping(server, mapping, superuser() || is_postgres_fdw(foreign));
	add_option(server, "fallback_application_name", "sluice");
	add_option(server, "client_encoding", GetDatabaseEncodingName());
	return server;
}
