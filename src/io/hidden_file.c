/*
 * hidden_file.c
 *	  Give a hidden output file its name, or remove it.
 *
 * Each step finds the folder anew, since there may be more files than descriptors.
 */
#include "postgres.h"

#include <unistd.h>

#include "storage/fd.h"

#include "io/hidden_file.h"

static bool
rename_unless_taken(int folder, const HiddenFile *file)
{
	if (renameat2(folder, file->name, folder, file->final, RENAME_NOREPLACE) == 0)
		return true;

	/* NFS lacks that flag.  There it takes two steps, which only another server can come between. */
	if (errno != EINVAL || faccessat(folder, file->name, F_OK, 0) < 0)
		return false;
	if (faccessat(folder, file->final, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT && renameat(folder, file->name, folder, file->final) == 0;
	errno = EEXIST;
	return false;
}

bool
hidden_file_rename(const HiddenFile *file)
{
	int folder = place_open_folder(&file->folder);
	bool renamed = folder >= 0 && (file->replaces ? renameat(folder, file->name, folder, file->final) == 0
												  : rename_unless_taken(folder, file));

	close_quietly(folder);
	return renamed;
}

bool
hidden_file_remove(const HiddenFile *file)
{
	int folder = place_open_folder(&file->folder);
	bool removed = folder >= 0 && unlinkat(folder, file->name, 0) == 0;

	close_quietly(folder);
	return removed;
}

/* As elsewhere in the server, a folder that cannot be read or synchronized is let be. */
bool
hidden_file_sync_folder(const HiddenFile *file)
{
	int descriptor = place_open(&file->folder, O_RDONLY | O_DIRECTORY);
	bool synced = descriptor < 0 ? errno == EACCES : pg_fsync(descriptor) == 0 || errno == EINVAL;

	close_quietly(descriptor);
	return synced;
}
