/*
 * path.c
 *	  Which server files a path means.
 */
#include "postgres.h"

#include <dirent.h>
#include <glob.h>

#include "core/text.h"
#include "io/path.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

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
