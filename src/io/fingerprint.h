/*
 * fingerprint.h
 *	  Tell one file, or one version of it, from another.
 */
#ifndef SLUICE_IO_FINGERPRINT_H
#define SLUICE_IO_FINGERPRINT_H

#include "utils/uuid.h"

#include "io/path.h"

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

#endif /* SLUICE_IO_FINGERPRINT_H */
