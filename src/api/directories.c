/*
 * directories.c
 *	  Create and drop directories, and grant and revoke their use.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "api/arguments.h"
#include "catalog/directories.h"
#include "core/text.h"

PG_FUNCTION_INFO_V1(sluice_create_directory);
PG_FUNCTION_INFO_V1(sluice_drop_directory);
PG_FUNCTION_INFO_V1(sluice_grant_directory);
PG_FUNCTION_INFO_V1(sluice_revoke_directory);

/* None of these means anything in a path, a glob or a parameter. */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

static void
prepare_change(const char *function)
{
	require_superuser_write(function);
	directories_prepare_change();
}

static void
check_exists(const char *name)
{
	if (!directories_exists(name))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("directory \"%s\" does not exist", text_excerpt(name, strlen(name))));
}

static char *
resolve_folder(const char *path)
{
	Place data = place_find(DataDir, FILE_READ);
	Place folder;
	char *resolved;
	char *resolved_data;

	if (!is_absolute_path(path))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("path of a directory must be absolute"));
	folder = place_find(psprintf("%s/", path), FILE_READ);
	resolved = place_resolve(&folder);
	if (resolved == NULL)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not open directory \"%s\": %m", path),
				errhint("The folder must exist on the server."));
	pg_verifymbstr(resolved, (int) strlen(resolved), false);
	if (strcmp(resolved, "/") == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("path of a directory must not be the root of the file system"),
				errhint("For every file, grant the role \"%s\" or \"%s\".", "pg_read_server_files",
						"pg_write_server_files"));

	resolved_data = place_resolve(&data);
	if (resolved_data != NULL &&
		(path_is_prefix_of_path(resolved, resolved_data) || path_is_prefix_of_path(resolved_data, resolved)))
		ereport(WARNING, errmsg("directory \"%s\" overlaps the server's data directory", path),
				errdetail("A role that can read or write the server's own files can get around every privilege."));
	return resolved;
}

Datum
sluice_create_directory(PG_FUNCTION_ARGS)
{
	char *name = argument_text(fcinfo, 0, "name");
	char *path = argument_text(fcinfo, 1, "path");
	Size length = strlen(name);

	prepare_change("sluice.create_directory()");
	if (length == 0 || length >= NAMEDATALEN || strspn(name, NAME_CHARACTERS) < length)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid directory name \"%s\"", text_excerpt(name, length)),
				errdetail("A name has 1 to %d ASCII letters, digits, underscores and hyphens.", NAMEDATALEN - 1));
	if (directories_exists(name))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("directory \"%s\" already exists", name));
	directories_store(name, resolve_folder(path));
	PG_RETURN_VOID();
}

Datum
sluice_drop_directory(PG_FUNCTION_ARGS)
{
	char *name = argument_text(fcinfo, 0, "name");

	prepare_change("sluice.drop_directory()");
	check_exists(name);
	directories_delete(name);
	PG_RETURN_VOID();
}

static void
change_grant(FunctionCallInfo fcinfo, const char *function,
			 void (*change)(const char *name, Oid grantee, FileAccess access))
{
	char *name = argument_text(fcinfo, 0, "name");
	Oid grantee = DatumGetObjectId(argument_datum(fcinfo, 1, "grantee"));
	char *privilege = argument_text(fcinfo, 2, "privilege");
	bool all = pg_strcasecmp(privilege, "all") == 0;
	bool reads = all || pg_strcasecmp(privilege, "read") == 0;
	bool writes = all || pg_strcasecmp(privilege, "write") == 0;

	prepare_change(function);
	check_exists(name);
	if (!reads && !writes)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unrecognized privilege \"%s\"", text_excerpt(privilege, strlen(privilege))),
				errhint("Valid privileges are \"read\", \"write\" and \"all\"."));

	/* Any number passes for a regrole, also one that a role is yet to get. */
	GetUserNameFromId(grantee, false);
	if (reads)
		change(name, grantee, FILE_READ);
	if (writes)
		change(name, grantee, FILE_WRITE);
}

Datum
sluice_grant_directory(PG_FUNCTION_ARGS)
{
	change_grant(fcinfo, "sluice.grant_directory()", directories_grant);
	PG_RETURN_VOID();
}

Datum
sluice_revoke_directory(PG_FUNCTION_ARGS)
{
	change_grant(fcinfo, "sluice.revoke_directory()", directories_revoke);
	PG_RETURN_VOID();
}
