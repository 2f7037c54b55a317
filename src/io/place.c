/*
 * place.c
 *	  Where on the server a path leads, and whether the current user may go there.
 *
 * As for COPY, a relative path starts at the data directory, which is every
 * backend's working directory.
 *
 * Whoever fills a granted directory can put a link in it at any moment, so no
 * check of a path would last.  Instead the kernel keeps each lookup beneath
 * the directory's descriptor.
 */
#include "postgres.h"

#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "io/place.h"

/* A rename anywhere on the machine makes the kernel give up on a link that has "..". */
#define LOOKUP_ATTEMPTS 100

static DirectoryFinder find_directory;

void
place_set_directory_finder(DirectoryFinder finder)
{
	find_directory = finder;
}

/* ----------------------------------------------------------------- opening */

void
close_quietly(int descriptor)
{
	int saved_errno = errno;

	if (descriptor >= 0)
		close(descriptor);
	errno = saved_errno;
}

static int
open_restricted(int start, const char *path, int flags, uint64 restrictions)
{
	struct open_how how = {.flags = flags | O_CLOEXEC, .resolve = restrictions};
	int attempts = 0;
	int descriptor;

	do
		descriptor = (int) syscall(SYS_openat2, start, path, &how, sizeof(how));
	while (descriptor < 0 && errno == EAGAIN && ++attempts < LOOKUP_ATTEMPTS);
	return descriptor;
}

/* It had no links when it was named, and may lie in a folder that others can change. */
static int
open_root(const char *root)
{
	return open_restricted(AT_FDCWD, root, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

int
place_open(const Place *place, int flags)
{
	int root;
	int descriptor;

	if (place->root == NULL)
		return open(place->rest, flags | O_CLOEXEC);
	root = open_root(place->root);
	if (root < 0)
		return -1;
	descriptor = open_restricted(root, place->rest, flags, RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
	close_quietly(root);
	return descriptor;
}

int
place_stat(const Place *place, struct stat *status)
{
	int descriptor;
	int result;

	if (place->root == NULL)
		return stat(place->rest, status);
	descriptor = place_open(place, O_PATH);
	if (descriptor < 0 && (errno == EXDEV || errno == ELOOP))
		descriptor = place_open(place, O_PATH | O_NOFOLLOW);
	result = descriptor < 0 ? -1 : fstat(descriptor, status);
	close_quietly(descriptor);
	return result;
}

int
place_open_folder(const Place *folder)
{
	return place_open(folder, O_PATH | O_DIRECTORY);
}

bool
place_has_access(const Place *folder, const char *name, int mode)
{
	int descriptor = place_open_folder(folder);
	bool has = descriptor >= 0 && faccessat(descriptor, name, mode, AT_SYMLINK_NOFOLLOW) == 0;

	close_quietly(descriptor);
	return has;
}

void
place_check_escape(const Place *place)
{
	if (place->root != NULL && errno == EXDEV)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("path \"%s\" leads out of its directory", place->path),
				errdetail("A symbolic link is followed only if it is relative and stays inside the directory."));
}

/* -------------------------------------------------------------- privileges */

static bool
may_access_any_file(FileAccess access)
{
	return has_privs_of_role(GetUserId(), access == FILE_READ ? ROLE_PG_READ_SERVER_FILES : ROLE_PG_WRITE_SERVER_FILES);
}

static int
errmsg_denied(const char *path, FileAccess access)
{
	return access == FILE_READ ? errmsg("permission denied to read file \"%s\"", path)
							   : errmsg("permission denied to write file \"%s\"", path);
}

static char *
find_root(const char *path, const char *name, FileAccess access)
{
	bool granted;
	char *root = find_directory(name, access, &granted);
	int descriptor;

	if (root == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("directory \"%s\" does not exist", name),
				errhint("The view sluice.directories lists those that you may use."));
	if (!granted && !may_access_any_file(access))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg_denied(path, access),
				errdetail("Role \"%s\" lacks the privilege \"%s\" on directory \"%s\".",
						  GetUserNameFromId(GetUserId(), false), access == FILE_READ ? "read" : "write", name),
				errhint("A superuser can give it with sluice.grant_directory()."));

	/* A folder that is gone must not pass for an empty one. */
	descriptor = open_root(root);
	if (descriptor < 0)
	{
		bool is_link = errno == ELOOP;

		ereport(ERROR, errcode_for_file_access(), errmsg("could not open directory \"%s\": %m", name),
				is_link ? errdetail("A part of its path has become a symbolic link.") : 0,
				errhint("A superuser can find its path in the view sluice.directories."));
	}
	close(descriptor);
	return root;
}

Place
place_find(const char *path, FileAccess access)
{
	const char *rest;
	char *root;

	if (path[0] != DIRECTORY_MARK)
	{
		if (!may_access_any_file(access))
			ereport(
				ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg_denied(path, access),
				access == FILE_READ
					? errdetail("Only roles with privileges of the \"%s\" role may read files on the server.",
								"pg_read_server_files")
					: errdetail("Only roles with privileges of the \"%s\" role may write files on the server.",
								"pg_write_server_files"),
				errhint(
					"Any role may use a directory that it was granted, as \"@name/file\"; see the view sluice.directories."));
		return (Place){path, NULL, path};
	}

	rest = path + strcspn(path, "/");
	root = find_root(path, pnstrdup(path + 1, rest - path - 1), access);
	if (strstr(psprintf("%s/", rest), "/../") != NULL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("path \"%s\" must not contain \"..\"", path),
				errdetail("A path that begins with a directory's name stays inside that directory."));
	return place_beside(&(Place){.root = root}, path);
}

/* ---------------------------------------------------------- related places */

Place
place_beside(const Place *place, const char *path)
{
	const char *rest = path + strcspn(path, "/");

	if (place->root == NULL)
		return (Place){path, NULL, path};
	rest += strspn(rest, "/");
	return (Place){path, place->root, rest[0] != '\0' ? rest : "."};
}

Place
place_copy(const Place *place)
{
	return (Place){pstrdup(place->path), place->root ? pstrdup(place->root) : NULL, pstrdup(place->rest)};
}

Place
place_parent(const Place *place)
{
	const char *slash = last_dir_separator(place->rest);

	return (Place){place->path, place->root, slash ? pnstrdup(place->rest, slash + 1 - place->rest) : "."};
}

char *
place_resolve(const Place *place)
{
	char resolved[PATH_MAX];
	int descriptor;

	if (place->root == NULL)
		return realpath(place->rest, resolved) ? pstrdup(resolved) : NULL;

	/* This comes first, or realpath()'s errors would tell what exists outside. */
	descriptor = place_open(place, O_PATH);
	if (descriptor < 0)
		return NULL;
	close(descriptor);
	if (realpath(psprintf("%s/%s", place->root, place->rest), resolved) &&
		path_is_prefix_of_path(place->root, resolved))
		return pstrdup(resolved);
	errno = EXDEV;
	return NULL;
}

Place
place_at(const Place *place, const char *resolved)
{
	return (Place){place->path, place->root, place->root ? psprintf(".%s", resolved + strlen(place->root)) : resolved};
}
