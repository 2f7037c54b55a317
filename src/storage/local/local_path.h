/*
 * local_path.h
 *	  Which server files a path means.
 */
#ifndef SLUICE_LOCAL_PATH_H
#define SLUICE_LOCAL_PATH_H

#include <fcntl.h>
#include <sys/stat.h>

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* MERGED place.h: Where on the server a path leads, and whether the current user may go there. */

/* A path that begins with this, and a directory's name, stays inside that directory. */
#define DIRECTORY_MARK '@'

typedef enum FileAccess
{
	FILE_READ,
	FILE_WRITE,
} FileAccess;

typedef struct Place
{
	const char *path; /* as the user gave it; the only part that a message may show */
	const char *root; /* the server's path of its directory, or NULL if it names none */
	const char *rest; /* the way from there, or from the data directory */
} Place;

/*
 * Gives a directory's path, or NULL if there is none of that name, and tells
 * whether the current user has a grant.  The catalog, a layer above, supplies it.
 */
typedef char *(*DirectoryFinder)(const char *name, FileAccess access, bool *granted);

extern void place_set_directory_finder(DirectoryFinder finder);

/*
 * Raises an error unless the current user has that access.  Nothing looks at
 * the file system without passing through here.
 */
extern Place place_find(const char *path, FileAccess access);

/* Another path that names the same directory, or likewise none. */
extern Place place_beside(const Place *place, const char *path);

/* A copy in the current memory context. */
extern Place place_copy(const Place *place);

/* The folder that it is in, under the same name in messages. */
extern Place place_parent(const Place *place);

/* Its absolute path without links, or NULL with errno set. */
extern char *place_resolve(const Place *place);

/* The place of such a path, or of one below it, within the same bounds. */
extern Place place_at(const Place *place, const char *resolved);

/*
 * These are like open(2) and stat(2), and fail with EXDEV where the way leads
 * out of the directory.  They raise no error and need no transaction.  A link
 * that cannot be followed within the directory has a status of its own.
 */
extern int place_open(const Place *place, int flags);
extern int place_stat(const Place *place, struct stat *status);

/* A descriptor for calls such as renameat(2), which must be given only plain names in it. */
extern int place_open_folder(const Place *folder);

/* Does access(2) allow this for such a name?  If not, errno says why. */
extern bool place_has_access(const Place *folder, const char *name, int mode);

/* After a failure: raise an error if errno says that the way led out. */
extern void place_check_escape(const Place *place);

/* close(2) for a descriptor that was not written to, or -1.  It keeps errno. */
extern void close_quietly(int descriptor);

typedef struct ListedFile
{
	const char *path;
	int64 size;
	TimestampTz modified_at;
	TimestampTz changed_at; /* of its status too; no sender can set this */
} ListedFile;

/*
 * The files that a path option means, given its SluiceValue's text and
 * pattern: at least one C string, in bytewise order.
 */
extern List *path_expand(const char *path, const char *pattern);

/* The same as ListedFiles, but only those that exist, so perhaps none. */
extern List *path_list(const char *path, const char *pattern);

/*
 * The folder that a pattern names before its first wildcard, and whether the
 * files that it matches are directly in there.
 */
extern char *path_fixed_folder(const char *pattern, bool *holds_files);

/* Raises an error if that folder does not exist. */
extern void path_require_folder(const char *pattern);

/*
 * A text that stays the same when a file is written to or renamed, and differs
 * for another file that takes its name.  NULL if the file cannot be reached.
 */
extern char *path_inode(const char *path);

/* Is it still there, as it was listed?  The second raises no error, and needs no transaction. */
extern bool path_is_unchanged(const ListedFile *file);
extern bool path_is_unchanged_at(const ListedFile *file, const Place *place);

/* The last part of a path. */
extern const char *path_name(const char *path);

/* For use inside ereport(), when a file is not where the user expects it. */
extern int errhint_server_path(const char *path);

#endif /* SLUICE_LOCAL_PATH_H */
