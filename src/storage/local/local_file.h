/*
 * local_file.h
 *	  Move a file into a folder, never over another file.
 */
#ifndef SLUICE_LOCAL_FILE_H
#define SLUICE_LOCAL_FILE_H

#include "utils/uuid.h"

#include "storage/local/local_path.h"

/* MERGED fingerprint.h: Tell one file, or one version of it, from another. */

/* 128 bits of XXH3, in the type that stores so many best. */
typedef pg_uuid_t Fingerprint;

/* Of a file's path, size and times, as one reader knows it.  The file is not touched. */
extern Fingerprint fingerprint_version(const ListedFile *file, const char *graph, const char *node);

/* Of a file's first bytes, as stored. */
extern Fingerprint fingerprint_content(const char *path, int64 size);

static inline bool
fingerprints_equal(const Fingerprint *a, const Fingerprint *b)
{
	return memcmp(a, b, sizeof(Fingerprint)) == 0;
}

/* Raise an error if the current user may not make the move, or it could not work. */
extern void move_check(const ListedFile *file, const char *folder);

/*
 * Make the move once the current transaction has committed, here and on the
 * synchronous standbys.  A move that cannot be made then is a warning.  A file
 * that has changed since it was listed is left alone.
 */
extern void move_after_commit(const ListedFile *file, const char *folder);

/* Move a file now, under that name, or raise an error. */
extern void move_now(const ListedFile *file, const char *folder, const char *name);

/* The name that a moved file had, if it got its number because that one was taken. */
extern char *move_name_without_number(const char *name);

#endif /* SLUICE_LOCAL_FILE_H */
