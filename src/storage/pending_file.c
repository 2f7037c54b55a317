/*
 * pending_file.c
 *	  Output files, which are written under temporary names and published when
 *	  the transaction commits.
 *
 * A file is published after the commit record is written, because until then
 * the transaction can still fail.  It is too late for an error there, so
 * whatever could go wrong is checked when the file is created, and again just
 * before the commit.
 *
 * If the process dies, the next run finishes its work (see catalog/renames.c).
 * It publishes the files that committed transactions recorded in a table.  A
 * transaction that never committed leaves no row, so each one also lists its
 * temporary files in the data directory, and holds a lock while it lives.  Only
 * files on such a list are ever removed.  No output folder is searched, so
 * other servers and databases can share one.  A list is not synced, which costs
 * at worst a stray file after a power failure.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "core/transaction.h"
#include "storage/storage_routine.h"

/* A list in this folder is named DATABASE-SERVER-WRITER; see server_prefix(). */
#define LISTS_FOLDER "sluice_hidden"

/* Paths share this many locks, since a transaction may have more files than the lock table has room for. */
#define PATH_LOCKS 16

/* In place of an author, this marks a target whose new content is complete. */
#define FINISHED PG_UINT64_MAX

/* An entry of a hash table of the files that have been written. */
typedef struct WrittenPath
{
	uint64 author; /* this and the next are the key */
	const char *target;
	bool replaces; /* in a FINISHED entry, that of the first file to be completed */
} WrittenPath;

/* The transaction's PendingFiles, oldest first, and their WrittenPaths.  Both are in TopTransactionContext. */
static List *files = NIL;
static HTAB *targets = NULL;

/* A background run spans transactions, so its process remembers the targets of those that committed. */
static HTAB *committed_targets = NULL;

/* The transaction's number, or 0 until it has a list, and the path of that list. */
static uint64 own_writer = 0;
static char own_list[MAXPGPATH];

static const StorageRoutine *
storage_for(const PendingFile *file)
{
	return storage_of(file->folder.path);
}

/* ------------------------------------------------ lists of temporary files */

/*
 * Return how the names of this server's lists begin.  That differs in a copy of
 * the data directory, whose lists name the original's files.  A standby counts
 * as another server, since it may not have replayed what it committed as the primary.
 */
static char *
server_prefix(void)
{
	struct stat status;
	uint64 hash;

	if (stat(LISTS_FOLDER, &status) < 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not stat directory \"%s\": %m", LISTS_FOLDER));
	hash = hash_bytes_extended((const unsigned char *) DataDir, (int) strlen(DataDir),
							   (uint64) status.st_ino * 2 + RecoveryInProgress());
	return psprintf("%u-%016llx-", MyDatabaseId, (unsigned long long) hash);
}

static char *
list_path(uint64 writer)
{
	return psprintf("%s/%s%016llx", LISTS_FOLDER, server_prefix(), (unsigned long long) writer);
}

/* The lock is taken before the list exists, and outlasts both a subtransaction and the commit's callbacks. */
static void
begin_list(void)
{
	uint64 writer = pg_prng_uint64_range(&pg_global_prng_state, 1, PG_UINT64_MAX);
	LOCKTAG tag = lock_tag(LOCK_PENDING_FILES, writer);
	ResourceOwner owner = CurrentResourceOwner;

	if (MakePGDirectory(LISTS_FOLDER) < 0 && errno != EEXIST)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not create directory \"%s\": %m", LISTS_FOLDER));
	CurrentResourceOwner = TopTransactionResourceOwner;
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	CurrentResourceOwner = owner;
	strlcpy(own_list, list_path(writer), sizeof(own_list));
	own_writer = writer;
}

/* Choose a file's temporary name and list it, as three strings with their NULs: root, rest and name. */
static void
add_to_list(PendingFile *file)
{
	const char *root = file->folder.root != NULL ? file->folder.root : "";
	FILE *list;

	if (own_writer == 0)
		begin_list();
	file->writer = own_writer;

	/* The dot hides it from the globs of whoever watches the folder. */
	file->temp_name = MemoryContextStrdup(
		TopTransactionContext,
		psprintf(".sluice-%016llx.tmp", (unsigned long long) pg_prng_uint64(&pg_global_prng_state)));

	list = AllocateFile(own_list, PG_BINARY_A);
	if (list == NULL || fprintf(list, "%s%c%s%c%s%c", root, 0, file->folder.rest, 0, file->temp_name, 0) < 0 ||
		FreeFile(list) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", own_list));
}

static void
remove_list(const char *path)
{
	if (unlink(path) < 0 && errno != ENOENT)
		ereport(LOG, errcode_for_file_access(), errmsg("could not remove file \"%s\": %m", path));
}

/* ----------------------------------------------------------- after a crash */

/* Has the transaction with this number yet to finish with its files? */
bool
file_writer_is_active(uint64 writer)
{
	LOCKTAG tag = lock_tag(LOCK_PENDING_FILES, writer);

	if (writer == own_writer || LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ShareLock, false);
	return false;
}

/* Return the writers, as pointers to uint64, whose lists crashes have left in this database. */
List *
file_writers_crashed(void)
{
	DIR *folder = AllocateDir(LISTS_FOLDER);
	const struct dirent *entry;
	const char *database;
	List *writers = NIL;

	if (folder == NULL && errno == ENOENT)
		return NIL;
	database = psprintf("%u-", MyDatabaseId);
	while ((entry = ReadDir(folder, LISTS_FOLDER)) != NULL)
	{
		const char *server;
		uint64 *writer;

		if (strncmp(entry->d_name, database, strlen(database)) != 0)
			continue;
		writer = palloc(sizeof(uint64));
		*writer = strtou64(strrchr(entry->d_name, '-') + 1, NULL, 16);
		if (file_writer_is_active(*writer))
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

/* Returns NULL at the end of the list, which a crash may have cut short. */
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

/* Remove a crashed writer's list and temporary files.  The caller has published those that were committed. */
void
file_writer_clean_up(uint64 writer)
{
	const char *path = list_path(writer);
	FILE *list = AllocateFile(path, PG_BINARY_R);
	PendingFile file = {0};
	char *root;

	/* Another run may have done this meanwhile. */
	if (list == NULL)
		return;
	while ((root = read_string(list)) != NULL && (file.folder.rest = read_string(list)) != NULL &&
		   (file.temp_name = read_string(list)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		file.folder.root = root[0] != '\0' ? root : NULL;
		file.folder.path = root[0] != '\0' ? root : file.folder.rest;
		if (!storage_for(&file)->discard(&file) && errno != ENOENT)
			ereport(LOG_SERVER_ONLY, errcode_for_file_access(),
					errmsg("could not remove file \"%s\" from \"%s/%s\": %m", file.temp_name, root, file.folder.rest));
	}
	FreeFile(list);
	remove_list(path);
}

/*
 * Publish a file of a committed transaction, unless that has been done.  Returns
 * false if it must be tried again.  A failure is reported at "elevel".
 */
bool
pending_file_recover(const PendingFile *file, int elevel)
{
	const StorageRoutine *storage = storage_for(file);
	int failure;

	if (storage->publish(file))
	{
		ereport(LOG_SERVER_ONLY, errmsg("renamed file \"%s\" to \"%s\", which a committed run had not yet done",
										file->temp_name, file->folder.path));
		return storage->sync_folder(&file->folder);
	}
	failure = errno;
	if (!storage->temp_exists(file))
		return errno == ENOENT || errno == ENOTDIR;

	ereport(elevel,
			errmsg("could not rename file \"%s\" to \"%s\": %s", file->temp_name, file->folder.path, strerror(failure)),
			errdetail("An earlier run has committed this file. Each run tries again."));
	return false;
}

/* --------------------------------------------------- the transaction's end */

static WrittenPath *
search_target(HTAB *table, uint64 author, const char *target, HASHACTION action, bool *found)
{
	return hash_search(table, &(WrittenPath){.author = author, .target = target}, action, found);
}

/* Is this the last of some consecutive files in one folder?  They need only one sync of that folder. */
static bool
ends_folder(const ListCell *cell)
{
	const char *target = ((PendingFile *) lfirst(cell))->target;
	const char *next = lnext(files, cell) ? ((PendingFile *) lfirst(lnext(files, cell)))->target : NULL;
	Size length = path_name(target) - target;

	return next == NULL || path_name(next) != next + length || strncmp(target, next, length) != 0;
}

/*
 * Keep the transactions of all databases away from our paths, from the last
 * check until the files are published.  All take the locks in the same order.
 */
static void
lock_targets(void)
{
	bool wanted[PATH_LOCKS] = {0};
	ListCell *cell;

	foreach(cell, files)
		wanted[string_hash(((PendingFile *) lfirst(cell))->target, MAXPGPATH) % PATH_LOCKS] = true;
	for (int i = 0; i < PATH_LOCKS; i++)
	{
		LOCKTAG tag;

		SET_LOCKTAG_ADVISORY(tag, InvalidOid, 0, i, LOCK_OUTPUT_PATH);
		if (wanted[i])
			(void) LockAcquire(&tag, ExclusiveLock, false, false);
	}
}

static void
prepare_commit(void)
{
	ListCell *cell;

	if (files == NIL)
		return;
	lock_targets();
	foreach(cell, files)
	{
		const PendingFile *file = lfirst(cell);
		const StorageRoutine *storage = storage_for(file);

		/* A dry run is always rolled back. */
		Assert(file->temp_name != NULL);
		storage->check_folder(&file->folder, FILE_WRITE);
		if (!storage->temp_exists(file) || (ends_folder(cell) && !storage->sync_folder(&file->folder)))
			ereport(ERROR, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", file->folder.path));
		storage->check_target(file);
	}

	/* If a crash undid the commit after the file had appeared, its records would be exported again. */
	ForceSyncCommit();
}

static void
publish_all(void)
{
	ListCell *cell;

	foreach(cell, files)
	{
		const PendingFile *file = lfirst(cell);

		if (!storage_for(file)->publish(file))
			ereport(WARNING, errcode_for_file_access(),
					errmsg("could not rename file \"%s\" to \"%s\": %m", file->temp_name, file->folder.path),
					errdetail("The transaction has committed, and the file is complete."));
		if (ends_folder(cell) && !storage_for(file)->sync_folder(&file->folder))
			ereport(WARNING, errcode_for_file_access(),
					errmsg("could not fsync the folder of file \"%s\": %m", file->folder.path));
	}
	foreach(cell, committed_targets != NULL ? files : NIL)
	{
		const PendingFile *file = lfirst(cell);

		search_target(committed_targets, file->author, MemoryContextStrdup(TopMemoryContext, file->target), HASH_ENTER,
					  NULL);
	}
}

/* Subtransactions are numbered as they begin, so the files of an open one and its children are the last in the list. */
static void
discard_since(SubTransactionId subtransaction)
{
	while (files != NIL && ((PendingFile *) llast(files))->created_in >= subtransaction)
	{
		PendingFile *file = llast(files);

		if (file->temp_name != NULL && !storage_for(file)->discard(file) && errno != ENOENT)
			ereport(WARNING, errcode_for_file_access(),
					errmsg("could not remove file \"%s\" beside \"%s\": %m", file->temp_name, file->folder.path));
		files = list_delete_last(files);
		if (file->first_finished)
			search_target(targets, FINISHED, file->target, HASH_REMOVE, NULL);
		search_target(targets, file->author, file->target, HASH_REMOVE, NULL);
	}
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_PREPARE:
			if (files != NIL)
				ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot PREPARE a transaction that has written a file"),
						errdetail("File \"%s\" can be renamed only by this session.",
								  ((PendingFile *) linitial(files))->folder.path));
			return;
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PARALLEL_PRE_COMMIT:
			prepare_commit();
			return;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PARALLEL_COMMIT:
			publish_all();
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_ABORT:
		case XACT_EVENT_PREPARE:
			discard_since(TopSubTransactionId);
			break;
	}
	if (own_writer != 0)
		remove_list(own_list);
	own_writer = 0;
	targets = NULL;
	files = NIL;
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		discard_since(subtransaction);
}

/* ----------------------------------------------------------------- writing */

static uint32
hash_target(const void *key, Size size)
{
	const WrittenPath *entry = key;

	return hash_combine((uint32) entry->author, string_hash(entry->target, MAXPGPATH));
}

static int
compare_targets(const void *a, const void *b, Size size)
{
	const WrittenPath *first = a;
	const WrittenPath *second = b;

	return first->author != second->author || strcmp(first->target, second->target) != 0;
}

static void
join_transaction(void)
{
	static bool registered = false;
	int flags = HASH_ELEM | HASH_FUNCTION | HASH_COMPARE;
	HASHCTL control = {
		.keysize = offsetof(WrittenPath, replaces),
		.entrysize = sizeof(WrittenPath),
		.hash = hash_target,
		.match = compare_targets,
		.hcxt = TopTransactionContext,
	};

	if (!registered)
	{
		RegisterXactCallback(at_transaction_event, NULL);
		RegisterSubXactCallback(at_subtransaction_event, NULL);
		registered = true;
	}
	if (targets == NULL)
		targets = hash_create("sluice files", 16, &control, flags | HASH_CONTEXT);
	if (committed_targets == NULL && MyBackendType == B_BG_WORKER)
		committed_targets = hash_create("sluice committed files", 16, &control, flags);
}

void
pending_file_refuse_replace(const PendingFile *file)
{
	ereport(
		ERROR, errcode(ERRCODE_DUPLICATE_FILE), errmsg("file \"%s\" already exists", file->folder.path),
		errdetail(
			"An incremental run exports only new records, so its file may neither replace another nor be replaced."),
		errhint("Put \"${run_id}\" in \"path\", so that each run has a file of its own, or move the file away."));
}

void
pending_file_refuse_repeat(const PendingFile *file)
{
	ereport(ERROR, errcode(ERRCODE_DUPLICATE_FILE),
			errmsg("file \"%s\" would be written twice in one run", file->folder.path),
			errhint("Merge the records with \"union\", or put one of the iterator's parameters in \"path\"."));
}

/* Add a copy of the file to the transaction, unless its author has written that target before. */
static PendingFile *
remember_file(const PendingFile *given)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	PendingFile *file = memcpy(palloc(sizeof(PendingFile)), given, sizeof(PendingFile));
	bool found = false;

	file->folder = resolved_path_copy(&given->folder);
	file->target = pstrdup(given->target);
	file->final_name = path_name(file->target);
	file->created_in = GetCurrentSubTransactionId();
	join_transaction();
	if (committed_targets != NULL)
		search_target(committed_targets, file->author, file->target, HASH_FIND, &found);
	if (!found)
		search_target(targets, file->author, file->target, HASH_ENTER, &found);
	if (found)
		pending_file_refuse_repeat(file);
	files = lappend(files, file);
	MemoryContextSwitchTo(caller);
	return file;
}

/* Check the user's privileges, and find the folder and the name that an output path leads to. */
static PendingFile
locate_file(const char *path)
{
	const StorageRoutine *storage = storage_of(path);
	ResolvedPath resolved = storage->check_access(path, FILE_WRITE);
	const char *target = storage->real_path(&resolved, FILE_WRITE);

	resolved = resolved_path_at(&resolved, target);
	return (PendingFile){.folder = resolved_path_parent(&resolved), .final_name = path_name(target), .target = target};
}

/* Raise an error unless the current user can create files in the folder that the path leads to. */
void
storage_check_create(const char *path)
{
	PendingFile file = locate_file(path);

	storage_of(path)->check_folder(&file.folder, FILE_WRITE);
}

static void
dry_run_write(OutputStream *stream, const char *data, Size length)
{
}

static void
dry_run_finish(OutputStream *stream)
{
}

/*
 * Begin a file, which a rollback of the current subtransaction discards.  The
 * caller writes to its "output", finishes that, and calls pending_file_complete().
 *
 * "author" identifies the run, which may write each path only once.  If several
 * authors write a path the last one wins, provided that each "replaces".  A dry
 * run makes the same checks, but creates nothing.
 */
PendingFile *
storage_create(const char *path, uint64 author, bool replaces, bool dry_run)
{
	static OutputStream nowhere = {dry_run_write, dry_run_finish};
	const StorageRoutine *storage = storage_of(path);
	PendingFile located = locate_file(path);
	PendingFile *file;

	located.author = author;
	located.replaces = replaces;
	storage->check_target(&located);
	storage->check_folder(&located.folder, FILE_WRITE);
	file = remember_file(&located);
	if (!dry_run)
		add_to_list(file);
	file->output = dry_run ? &nowhere : storage->create(file);
	return file;
}

/* Note that a file's content is complete.  Returns whether the commit will publish it, which it won't in a dry run. */
bool
pending_file_complete(PendingFile *file)
{
	bool found;
	WrittenPath *finished = search_target(targets, FINISHED, file->target, HASH_ENTER, &found);

	file->first_finished = !found;
	if (!found)
		finished->replaces = file->replaces;
	else if (!finished->replaces || !file->replaces)
		pending_file_refuse_replace(file);
	return file->temp_name != NULL;
}

/* Refuse to read a file whose new content is complete but not yet published, since the reader would get the old. */
void
pending_file_check_read(const ResolvedPath *path)
{
	const StorageRoutine *storage = storage_of(path->path);
	const char *target = files != NIL && storage->real_path != NULL ? storage->real_path(path, FILE_READ) : NULL;

	if (target != NULL && search_target(targets, FINISHED, target, HASH_FIND, NULL) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot read file \"%s\", which this transaction has written", path->path),
				errdetail("The file keeps its old content until the transaction commits."),
				errhint("Pass the records along an edge, or commit first."));
}
