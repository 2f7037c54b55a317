/*
 * local_path.c
 *	  Which server files a path means.
 */
#include "postgres.h"

#include <dirent.h>
#include <glob.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/timestamp.h"

#include "core/text.h"
#include "storage/local/local_path.h"

/* MERGED place.c: Where on the server a path leads, and whether the current user may go there.
 *
 * As for COPY, a relative path starts at the data directory, which is every
 * backend's working directory.
 *
 * Whoever fills a granted directory can put a link in it at any moment, so no
 * check of a path would last.  Instead the kernel keeps each lookup beneath
 * the directory's descriptor. */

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

/* MERGED path.c */

/* Where glob() starts, and what it could not look at; its callbacks take no argument of ours. */
static const char *glob_root;
static char unreadable_path[MAXPGPATH];
static int unreadable_errno;

const char *
path_name(const char *path)
{
	const char *slash = last_dir_separator(path);

	return slash != NULL ? slash + 1 : path;
}

int
errhint_server_path(const char *path)
{
	if (path[0] == DIRECTORY_MARK)
		return 0;
	return errhint(
		"The server reads files on its own machine, as its own user, and a relative path starts at its data directory.");
}

static bool
has_wildcard(const char *pattern, const char *wildcards)
{
	for (const char *p = pattern; *p != '\0'; p++)
	{
		if (*p == '\\' && p[1] != '\0')
			p++;
		else if (strchr(wildcards, *p))
			return true;
	}
	return false;
}

/*
 * Left alone, glob() passes over what it may not look at, in some cases even
 * with GLOB_ERR, and those files would be lost in silence.  It also cannot be
 * cancelled.  So it reaches the file system through the functions below.
 */
static void
note_failure(const char *path)
{
	if (errno == ENOENT || errno == ENOTDIR)
		return;
	unreadable_errno = errno;
	strlcpy(unreadable_path, path, sizeof(unreadable_path));
}

static void *
glob_opendir(const char *path)
{
	int descriptor = -1;
	DIR *directory;

	if (QueryCancelPending || ProcDiePending)
		errno = EINTR;
	else
		descriptor = place_open(&(Place){path, glob_root, path}, O_RDONLY | O_DIRECTORY);
	directory = descriptor < 0 ? NULL : fdopendir(descriptor);
	if (directory == NULL)
	{
		note_failure(path);
		close_quietly(descriptor);
	}
	return directory;
}

/* In a granted directory, not even a wildcard stands for "..". */
static struct dirent *
glob_readdir(void *directory)
{
	struct dirent *entry;

	do
		entry = readdir(directory);
	while (entry != NULL && glob_root != NULL && strcmp(entry->d_name, "..") == 0);
	return entry;
}

static void
glob_closedir(void *directory)
{
	closedir(directory);
}

static int
glob_stat(const char *path, struct stat *status)
{
	int result = place_stat(&(Place){path, glob_root, path}, status);

	if (result < 0)
		note_failure(path);
	return result;
}

static void
report_inaccessible(const Place *place)
{
	place_check_escape(place);
	ereport(ERROR, errcode_for_file_access(), errmsg("could not access \"%s\": %m", place->path));
}

/* The path by which a user would name what glob() has found. */
static char *
path_of_match(const Place *place, const char *match)
{
	if (place->root != NULL)
		return psprintf("%.*s/%s", (int) strcspn(place->path, "/"), place->path, match);
	return match[0] == DIRECTORY_MARK ? psprintf("./%s", match) : pstrdup(match);
}

/* The matches that are not directories, in no particular order. */
static List *
matching_files(const Place *place, const char *pattern)
{
	glob_t matches = {
		.gl_opendir = glob_opendir,
		.gl_readdir = glob_readdir,
		.gl_closedir = glob_closedir,
		.gl_stat = glob_stat,
		.gl_lstat = glob_stat,
	};
	List *volatile files = NIL;

	glob_root = place->root;
	unreadable_errno = 0;
	PG_TRY();
	{
		int result = glob(place_beside(place, pattern).rest, GLOB_ALTDIRFUNC | GLOB_MARK | GLOB_NOSORT, NULL, &matches);

		CHECK_FOR_INTERRUPTS();
		if (result == GLOB_NOSPACE)
			ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
		if (unreadable_errno != 0)
		{
			Place unreadable = place_beside(place, path_of_match(place, unreadable_path));

			errno = unreadable_errno;
			report_inaccessible(&unreadable);
		}
		for (size_t i = 0; i < matches.gl_pathc; i++)
		{
			const char *name = matches.gl_pathv[i];

			CHECK_FOR_INTERRUPTS();
			if (name[strlen(name) - 1] != '/')
				files = lappend(files, path_of_match(place, name));
		}
	}
	PG_FINALLY();
	{
		globfree(&matches);
	}
	PG_END_TRY();
	return files;
}

/* Without a wildcard, that is the path itself, whether or not it exists. */
static List *
candidates(const Place *place, const char *pattern)
{
	const char *path = place->path;
	struct stat status;
	List *files;

	/* glob() recurses for each part of a pattern. */
	if (strlen(path) >= MAXPGPATH)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG), errmsg("path is longer than %d bytes", MAXPGPATH - 1));

	/*
	 * A file that is really called "report[1].csv" is the one meant, but one
	 * called "*.csv" must not hide its neighbors.
	 */
	if (!has_wildcard(pattern, "*?") && (!has_wildcard(pattern, "[") || place_stat(place, &status) == 0))
		return list_make1(pstrdup(path));

	files = matching_files(place, pattern);
	text_sort(files);
	return files;
}

List *
path_expand(const char *path, const char *pattern)
{
	Place place = place_find(path, FILE_READ);
	List *files = candidates(&place, pattern);

	if (files == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE), errmsg("no file matches \"%s\"", path),
				errhint_server_path(path));
	return files;
}

static TimestampTz
file_time(struct timespec time)
{
	return time_t_to_timestamptz(time.tv_sec) + time.tv_nsec / 1000;
}

static ListedFile
listed_file(const char *path, const struct stat *status)
{
	return (ListedFile){path, status->st_size, file_time(status->st_mtim), file_time(status->st_ctim)};
}

bool
path_is_unchanged_at(const ListedFile *file, const Place *place)
{
	struct stat status;
	ListedFile now;

	if (place_stat(place, &status) < 0)
		return false;
	now = listed_file(file->path, &status);
	return now.size == file->size && now.modified_at == file->modified_at && now.changed_at == file->changed_at;
}

bool
path_is_unchanged(const ListedFile *file)
{
	Place place = place_find(file->path, FILE_READ);

	return path_is_unchanged_at(file, &place);
}

List *
path_list(const char *path, const char *pattern)
{
	Place listed = place_find(path, FILE_READ);
	List *files = NIL;
	ListCell *cell;

	foreach(cell, candidates(&listed, pattern))
	{
		char *name = lfirst(cell);
		Place place = place_beside(&listed, name);
		struct stat status;
		ListedFile *file;

		CHECK_FOR_INTERRUPTS();
		if (place_stat(&place, &status) < 0)
		{
			if (errno == ENOENT || errno == ENOTDIR)
				continue;
			report_inaccessible(&place);
		}
		if (S_ISDIR(status.st_mode))
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is a directory", name),
					errhint("Add \"/*\" to mean the files in it."));

		file = palloc(sizeof(ListedFile));
		*file = listed_file(name, &status);
		files = lappend(files, file);
	}
	return files;
}

char *
path_fixed_folder(const char *pattern, bool *holds_files)
{
	char *folder = palloc(strlen(pattern) + 2);
	int length = 0;
	int last_slash = -1;
	const char *p;

	for (p = pattern; *p != '\0' && strchr("*?[", *p) == NULL; p++)
	{
		if (*p == '\\' && p[1] != '\0')
			p++;
		if (*p == '/')
			last_slash = length;
		folder[length++] = *p;
	}
	*holds_files = strchr(p, '/') == NULL;
	if (last_slash < 0)
		return pstrdup(".");
	folder[Max(last_slash, 1)] = '\0';
	return folder;
}

void
path_require_folder(const char *pattern)
{
	bool holds_files;
	char *folder = path_fixed_folder(pattern, &holds_files);
	Place place = place_find(folder, FILE_READ);
	struct stat status;

	if (place_stat(&place, &status) == 0)
	{
		if (S_ISDIR(status.st_mode))
			return;
		errno = ENOTDIR;
	}
	place_check_escape(&place);
	ereport(ERROR, errcode_for_file_access(), errmsg("could not open folder \"%s\": %m", folder),
			errhint_server_path(folder));
}

/* A file system soon gives a deleted file's number to a new one, so the time of birth is part of it. */
char *
path_inode(const char *path)
{
	Place place = place_find(path, FILE_READ);
	int descriptor = place_open(&place, O_PATH);
	struct statx status;
	bool found = descriptor >= 0 && statx(descriptor, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) == 0;

	close_quietly(descriptor);
	if (!found)
		return NULL;
	if ((status.stx_mask & STATX_BTIME) == 0)
		status.stx_btime = (struct statx_timestamp){0};
	return psprintf("%llu %lld.%09u", (unsigned long long) status.stx_ino, (long long) status.stx_btime.tv_sec,
					status.stx_btime.tv_nsec);
}
