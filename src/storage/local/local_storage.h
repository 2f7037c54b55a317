/*
 * local_storage.h
 *	  What local_path.c offers to local_file.c.
 */
#ifndef SLUICE_LOCAL_STORAGE_H
#define SLUICE_LOCAL_STORAGE_H

#include <fcntl.h>
#include <sys/stat.h>

#include "storage/storage_routine.h"

/* Callbacks of the StorageRoutine. */
extern ResolvedPath local_check_access(const char *path, FileAccess access);
extern List *local_list(const ResolvedPath *path, const char *pattern, bool names_only);
extern bool local_stat(const ResolvedPath *path, ListedFile *file);

extern int open_path(const ResolvedPath *path, int flags);
extern int stat_path(const ResolvedPath *path, struct stat *status);
extern char *follow_links(const ResolvedPath *path);
extern void close_quietly(int descriptor);
extern void check_escape(const ResolvedPath *path);
extern int errhint_server_path(const ResolvedPath *path);

#endif /* SLUICE_LOCAL_STORAGE_H */
