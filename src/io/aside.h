/*
 * aside.h
 *	  Files that are written aside, and take their names when the transaction commits.
 */
#ifndef SLUICE_IO_ASIDE_H
#define SLUICE_IO_ASIDE_H

#include "io/hidden_file.h"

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

#endif /* SLUICE_IO_ASIDE_H */
