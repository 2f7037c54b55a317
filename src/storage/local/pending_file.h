/*
 * pending_file.h
 *	  Files that are written aside, and take their names when the transaction commits.
 */
#ifndef SLUICE_PENDING_FILE_H
#define SLUICE_PENDING_FILE_H

#include "nodes/pg_list.h"

#include "storage/local/local_path.h"

/* MERGED hidden_file.h: An output file under the hidden name that it has until its transaction commits.
 *
 * Nothing here raises an error or needs a transaction. */

typedef struct HiddenFile
{
	Place folder;	   /* its path is the file's, as the user gave it */
	const char *name;  /* in the folder */
	const char *final; /* the name that it is to have there */
	bool replaces;	   /* it may take the place of another file */
	uint64 writer;	   /* the random number that stands for its transaction */
} HiddenFile;

/* These return false with errno set.  ENOENT means that the hidden file is gone. */
extern bool hidden_file_rename(const HiddenFile *file);
extern bool hidden_file_remove(const HiddenFile *file);

/* Make the names in its folder durable, or return false with errno set. */
extern bool hidden_file_sync_folder(const HiddenFile *file);

/* MERGED hidden_list.h: Each transaction's list of its hidden files, which outlives a crash. */

/* Before a file is created: set its "name", in the current memory context, and its "writer", and list it. */
extern void hidden_list_add(HiddenFile *file);

/* At the end of the transaction, once its files are dealt with.  It raises no error. */
extern void hidden_list_end(void);

/* Has that transaction yet to finish with its files? */
extern bool hidden_writer_is_active(uint64 writer);

/* The writers, as pointers to uint64, of the lists that crashes have left in this database. */
extern List *hidden_lists_abandoned(void);

/* Remove such a list, and those of its files that are still hidden. */
extern void hidden_list_sweep(uint64 writer);

typedef struct AsideFile AsideFile;

/*
 * Begin a file, which a rollback of the current subtransaction removes.  An
 * author may write each path once.  Among authors the last wins, as long as each
 * "replaces"; otherwise the path must be free.  A dry run makes the same checks,
 * but creates nothing.
 */
extern AsideFile *aside_create(const char *path, uint64 author, bool replaces, bool dry_run);
extern void aside_write(AsideFile *file, const char *data, Size length);

/* Make it durable, and give up its descriptor.  Returns what the commit will rename, or NULL in a dry run. */
extern const HiddenFile *aside_close(AsideFile *file);

/* Raise an error unless the current user can create files where the path leads. */
extern void aside_check_folder(const char *path);

/* Refuse to read a file whose complete new version waits for the commit. */
extern void aside_check_not_stale(const Place *place);

#endif /* SLUICE_PENDING_FILE_H */
