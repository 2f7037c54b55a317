/*
 * hidden_list.c
 *	  Each transaction's list of its hidden files, which outlives a crash.
 *
 * A transaction that never commits leaves nothing in a table, so its list is a
 * file in the data directory.  Only files on such a list are ever swept.  No
 * output folder is searched, and so other servers and databases can share one.
 *
 * A list is named DATABASE-SERVER-WRITER.  The second part is a hash that differs
 * in a copy of the data directory, where the lists tell of the original's files.
 * The third is a random number, on which the transaction holds a lock.
 *
 * A list is not synced.  That costs at worst a stray file after a power failure.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/resowner.h"

#include "core/locks.h"
#include "io/hidden_list.h"

#define LISTS_FOLDER "sluice_hidden"

/* Of the current transaction; the first is 0 until it has a list. */
static uint64 own_writer = 0;
static char own_path[MAXPGPATH];

static char *
database_prefix(void)
{
	return psprintf("%u-", MyDatabaseId);
}

/* A standby counts as another server, since it may have yet to hear of what it committed as the primary. */
static char *
server_prefix(void)
{
	struct stat status;
	uint64 hash;

	if (stat(LISTS_FOLDER, &status) < 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not stat directory \"%s\": %m", LISTS_FOLDER));
	hash = hash_bytes_extended((const unsigned char *) DataDir, (int) strlen(DataDir),
							   (uint64) status.st_ino * 2 + RecoveryInProgress());
	return psprintf("%s%016llx-", database_prefix(), (unsigned long long) hash);
}

static char *
list_path(uint64 writer)
{
	return psprintf("%s/%s%016llx", LISTS_FOLDER, server_prefix(), (unsigned long long) writer);
}

/* ----------------------------------------------------------------- writing */

/* The lock comes before the list, and outlasts both a subtransaction and the commit's callbacks. */
static void
begin_list(void)
{
	uint64 writer = pg_prng_uint64_range(&pg_global_prng_state, 1, PG_UINT64_MAX);
	LOCKTAG tag = lock_tag(LOCK_HIDDEN_FILES, writer);
	ResourceOwner owner = CurrentResourceOwner;

	if (MakePGDirectory(LISTS_FOLDER) < 0 && errno != EEXIST)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not create directory \"%s\": %m", LISTS_FOLDER));
	CurrentResourceOwner = TopTransactionResourceOwner;
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	CurrentResourceOwner = owner;
	strlcpy(own_path, list_path(writer), sizeof(own_path));
	own_writer = writer;
}

/* An entry is three strings, each with its NUL: the folder's root and rest, and the name. */
void
hidden_list_add(HiddenFile *file)
{
	const char *root = file->folder.root != NULL ? file->folder.root : "";
	FILE *list;

	if (own_writer == 0)
		begin_list();
	file->writer = own_writer;

	/* The dot hides it from the globs of whoever watches the folder. */
	file->name = psprintf(".sluice-%016llx.tmp", (unsigned long long) pg_prng_uint64(&pg_global_prng_state));

	list = AllocateFile(own_path, PG_BINARY_A);
	if (list == NULL || fprintf(list, "%s%c%s%c%s%c", root, '\0', file->folder.rest, '\0', file->name, '\0') < 0 ||
		FreeFile(list) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", own_path));
}

static void
remove_list(const char *path)
{
	if (unlink(path) < 0 && errno != ENOENT)
		ereport(LOG, errcode_for_file_access(), errmsg("could not remove file \"%s\": %m", path));
}

void
hidden_list_end(void)
{
	if (own_writer != 0)
		remove_list(own_path);
	own_writer = 0;
}

/* ---------------------------------------------------------------- sweeping */

bool
hidden_writer_is_active(uint64 writer)
{
	LOCKTAG tag = lock_tag(LOCK_HIDDEN_FILES, writer);

	if (writer == own_writer || LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ShareLock, false);
	return false;
}

List *
hidden_lists_abandoned(void)
{
	DIR *folder = AllocateDir(LISTS_FOLDER);
	const struct dirent *entry;
	const char *database;
	List *writers = NIL;

	if (folder == NULL && errno == ENOENT)
		return NIL;
	database = database_prefix();
	while ((entry = ReadDir(folder, LISTS_FOLDER)) != NULL)
	{
		const char *server;
		uint64 *writer;

		if (strncmp(entry->d_name, database, strlen(database)) != 0)
			continue;
		writer = palloc(sizeof(uint64));
		*writer = strtou64(strrchr(entry->d_name, '-') + 1, NULL, 16);
		if (hidden_writer_is_active(*writer))
			continue;
		server = server_prefix();
		if (strncmp(entry->d_name, server, strlen(server)) == 0)
			writers = lappend(writers, writer);
		else
			remove_list(psprintf("%s/%s", LISTS_FOLDER, entry->d_name));
	}
	FreeDir(folder);
	return writers;
}

/* NULL at the end of the list, or of what a crash has left of it. */
static char *
read_string(FILE *list)
{
	StringInfoData string;
	int byte;

	initStringInfo(&string);
	while ((byte = getc(list)) != EOF && byte != '\0')
		appendStringInfoChar(&string, (char) byte);
	return byte == EOF ? NULL : string.data;
}

void
hidden_list_sweep(uint64 writer)
{
	const char *path = list_path(writer);
	FILE *list = AllocateFile(path, PG_BINARY_R);
	HiddenFile file = {0};
	char *root;

	/* Another run may have swept it meanwhile. */
	if (list == NULL)
		return;
	while ((root = read_string(list)) != NULL && (file.folder.rest = read_string(list)) != NULL &&
		   (file.name = read_string(list)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		file.folder.root = root[0] != '\0' ? root : NULL;
		if (!hidden_file_remove(&file) && errno != ENOENT)
			ereport(LOG_SERVER_ONLY, errcode_for_file_access(),
					errmsg("could not remove file \"%s\" from \"%s/%s\": %m", file.name, root, file.folder.rest));
	}
	FreeFile(list);
	remove_list(path);
}
