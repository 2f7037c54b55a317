/*
 * fingerprint.c
 *	  Tell one file, or one version of it, from another.
 *
 * Fingerprints are stored, so a change to how they are made would have every
 * file loaded again.
 */
#include "postgres.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "io/fingerprint.h"
#include "io/stream.h"

#define CHUNK_SIZE ((Size) 128 * 1024)

static Fingerprint
finish(const XXH3_state_t *state)
{
	XXH128_canonical_t canonical;
	Fingerprint fingerprint;

	XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state));
	memcpy(fingerprint.data, canonical.digest, sizeof(fingerprint.data));
	return fingerprint;
}

Fingerprint
fingerprint_version(const ListedFile *file, const char *graph, const char *node)
{
	const uint64 numbers[] = {pg_hton64(file->size), pg_hton64(file->modified_at), pg_hton64(file->changed_at)};
	const char *const names[] = {graph, node, file->path};
	XXH3_state_t state;

	XXH3_128bits_reset(&state);
	XXH3_128bits_update(&state, numbers, sizeof(numbers));
	for (size_t i = 0; i < lengthof(names); i++)
		XXH3_128bits_update(&state, names[i], strlen(names[i]) + 1);
	return finish(&state);
}

Fingerprint
fingerprint_content(const char *path, int64 size)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "sluice fingerprint", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	XXH3_state_t state;

	/* The caller may outlive an error, and the file must not stay open then. */
	PG_TRY();
	{
		Stream *stream = stream_open_file(path);
		char *chunk = palloc(CHUNK_SIZE);
		Size length;

		XXH3_128bits_reset(&state);
		for (int64 left = size; left > 0 && (length = stream_read(stream, chunk, Min(CHUNK_SIZE, (Size) left))) > 0;
			 left -= (int64) length)
			XXH3_128bits_update(&state, chunk, length);
	}
	PG_FINALLY();
	{
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(context);
	}
	PG_END_TRY();
	return finish(&state);
}
