/*
 * path.h
 *	  Which server files a path means.
 */
#ifndef SLUICE_IO_PATH_H
#define SLUICE_IO_PATH_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "io/place.h"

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

#endif /* SLUICE_IO_PATH_H */
