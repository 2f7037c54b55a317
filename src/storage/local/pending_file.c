/*
 * pending_file.c
 *	  Files that are written aside, and take their names when the transaction commits.
 *
 * The rename comes after the commit record, because until then the transaction
 * can still fail.  It is too late for an error there, so whatever could stop a
 * rename is checked when the file is begun, and again just before the commit.
 * If the process dies, the next run finishes its work; see catalog/renames.c.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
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
#include "storage/local/local_path.h"
#include "storage/local/pending_file.h"

/* MERGED hidden_file.c: Give a hidden output file its name, or remove it.
 *
 * Each step finds the folder anew, since there may be more files than descriptors. */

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

/* MERGED hidden_list.c: Each transaction's list of its hidden files, which outlives a crash.
 *
 * A transaction that never commits leaves nothing in a table, so its list is a
 * file in the data directory.  Only files on such a list are ever swept.  No
 * output folder is searched, and so other servers and databases can share one.
 *
 * A list is named DATABASE-SERVER-WRITER.  The second part is a hash that differs
 * in a copy of the data directory, where the lists tell of the original's files.
 * The third is a random number, on which the transaction holds a lock.
 *
 * A list is not synced.  That costs at worst a stray file after a power failure. */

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

/* MERGED aside.c */

/* As COPY creates its files. */
#define NEW_FILE_MODE (S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH)

/* Start the disk on this much at a time, so that little is left for the fsync. */
#define WRITEBACK_BYTES ((off_t) 4 * 1024 * 1024)

/*
 * Extended attributes.  The first keeps runs of any graph or server from replacing
 * an incremental export.  The second tells a run's workers what the others wrote.
 */
#define INCREMENT_MARK "user.sluice.increment"
#define AUTHOR_MARK "user.sluice.author"

/* Paths share this many locks, since a transaction may have more files than the lock table has room. */
#define PATH_LOCKS 16

/* The author of a second claim, which marks its target as having a complete new version. */
#define FINISHED PG_UINT64_MAX

typedef struct Claim
{
	uint64 author;
	const char *target; /* absolute, and without links */
} Claim;

struct AsideFile
{
	Claim claim;	   /* the hash key */
	HiddenFile hidden; /* without a name in a dry run */
	SubTransactionId created_in;
	bool first_finished; /* it has made the FINISHED claim */
	int descriptor;		 /* or -1 */
	off_t size;
	off_t written_back;
};

/* The transaction's files: by claim, and oldest first.  Both are in its memory. */
static HTAB *claims = NULL;
static List *files = NIL;

/* A background run spans transactions, so its process remembers their claims. */
static HTAB *committed_claims = NULL;

/* ------------------------------------------------------------------ checks */

static void
report_unwritable(const Place *place)
{
	bool misplaced = errno == ENOENT && place->root == NULL;

	place_check_escape(place);
	ereport(ERROR, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", place->path),
			misplaced
				? errhint("The folder must exist on the server, where a relative path starts at the data directory.")
				: 0);
}

/* One spelling for each file.  A link is followed, as opening it would. */
static char *
resolve_target(const Place *place)
{
	const char *name = path_name(place->rest);
	Place folder = place_parent(place);
	char *resolved = place_resolve(place);

	if (resolved != NULL)
		return resolved;
	if (errno != ENOENT || name[0] == '\0' || (resolved = place_resolve(&folder)) == NULL)
		report_unwritable(place);
	return psprintf("%s/%s", resolved, name);
}

static void
refuse_to_replace(const Place *place)
{
	ereport(
		ERROR, errcode(ERRCODE_DUPLICATE_FILE), errmsg("file \"%s\" already exists", place->path),
		errdetail(
			"An incremental run exports only new records, so its file may neither replace another nor be replaced."),
		errhint("Put \"${run_id}\" in \"path\", so that each run has a file of its own, or move the file away."));
}

static void
refuse_to_write_twice(const Place *place)
{
	ereport(ERROR, errcode(ERRCODE_DUPLICATE_FILE),
			errmsg("file \"%s\" would be written twice in one run", place->path),
			errhint("Merge the flows with \"union\", or put one of the iterator's parameters in \"path\"."));
}

/* The author that such an attribute names, or 0. */
static uint64
read_mark(const Place *place, const char *mark)
{
	int descriptor = place_open(place, O_RDONLY | O_NONBLOCK);
	uint64 author = 0;

	if (descriptor >= 0)
		(void) fgetxattr(descriptor, mark, &author, sizeof(author));
	close_quietly(descriptor);
	return author;
}

/* Some file systems have no extended attributes, which is no reason not to export there. */
static void
write_mark(const AsideFile *file, const char *mark)
{
	(void) fsetxattr(file->descriptor, mark, &file->claim.author, sizeof(file->claim.author), 0);
}

/* Returns the permissions for the new file: those of the one that it replaces. */
static mode_t
check_target(const Place *folder, const char *target, uint64 author, bool replaces)
{
	Place place = place_at(folder, target);
	mode_t mode = NEW_FILE_MODE;
	struct stat status;

	if (place_stat(&place, &status) == 0)
	{
		if (!S_ISREG(status.st_mode))
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a regular file", place.path));
		if (read_mark(&place, AUTHOR_MARK) == author)
			refuse_to_write_twice(&place);
		if (!replaces || read_mark(&place, INCREMENT_MARK) != 0)
			refuse_to_replace(&place);
		if (!place_has_access(folder, path_name(target), W_OK))
			report_unwritable(&place);
		mode = status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
	}
	else if (errno != ENOENT)
		report_unwritable(&place);
	if (!place_has_access(folder, ".", W_OK))
		report_unwritable(&place);
	return mode;
}

/* ---------------------------------------------------- the transaction's end */

static bool
share_folder(const AsideFile *a, const AsideFile *b)
{
	Size length = path_name(a->claim.target) - a->claim.target;

	return path_name(b->claim.target) == b->claim.target + length &&
		   strncmp(a->claim.target, b->claim.target, length) == 0;
}

static int
release_descriptor(AsideFile *file)
{
	int descriptor = file->descriptor;

	if (descriptor < 0)
		return 0;
	file->descriptor = -1;
	ReleaseExternalFD();
	return close(descriptor);
}

/* Is it the last of the files in its folder that follow each other? */
static bool
ends_folder(const ListCell *cell)
{
	const ListCell *next = lnext(files, cell);

	return next == NULL || !share_folder(lfirst(cell), lfirst(next));
}

/*
 * Transactions of any database take turns with a path, from its last check to
 * its rename.  All lock in the same order.
 */
static void
lock_targets(void)
{
	bool wanted[PATH_LOCKS] = {0};
	ListCell *cell;

	foreach(cell, files)
		wanted[string_hash(((AsideFile *) lfirst(cell))->claim.target, MAXPGPATH) % PATH_LOCKS] = true;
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
		const AsideFile *file = lfirst(cell);
		const HiddenFile *hidden = &file->hidden;

		if (!place_has_access(&hidden->folder, hidden->name, F_OK) ||
			(ends_folder(cell) && !hidden_file_sync_folder(hidden)))
			report_unwritable(&hidden->folder);
		check_target(&hidden->folder, file->claim.target, file->claim.author, hidden->replaces);
	}

	/* If a crash undid the commit after the file had appeared, its records would be exported again. */
	ForceSyncCommit();
}

static void
rename_all(void)
{
	ListCell *cell;

	foreach(cell, files)
	{
		AsideFile *file = lfirst(cell);
		const HiddenFile *hidden = &file->hidden;

		release_descriptor(file);
		if (!hidden_file_rename(hidden))
			ereport(WARNING, errcode_for_file_access(),
					errmsg("could not rename file \"%s\" to \"%s\": %m", hidden->name, hidden->folder.path),
					errdetail("The transaction has committed, and the file is complete."));
		if (ends_folder(cell) && !hidden_file_sync_folder(hidden))
			ereport(WARNING, errcode_for_file_access(),
					errmsg("could not fsync the folder of file \"%s\": %m", hidden->folder.path));
	}
}

static void
remember_claims(void)
{
	ListCell *cell;

	if (committed_claims == NULL)
		return;
	foreach(cell, files)
	{
		const Claim *claim = &((AsideFile *) lfirst(cell))->claim;

		hash_search(committed_claims, &(Claim){claim->author, MemoryContextStrdup(TopMemoryContext, claim->target)},
					HASH_ENTER, NULL);
	}
}

static void
remove_temporary(AsideFile *file)
{
	release_descriptor(file);
	if (!hidden_file_remove(&file->hidden) && errno != ENOENT)
		ereport(WARNING, errcode_for_file_access(),
				errmsg("could not remove file \"%s\" beside \"%s\": %m", file->hidden.name, file->hidden.folder.path));
}

/*
 * Subtransactions are numbered as they begin, so the files of one that is still
 * open, and of those within it, end the list.
 */
static void
remove_since(SubTransactionId subtransaction)
{
	while (files != NIL && ((AsideFile *) llast(files))->created_in >= subtransaction)
	{
		AsideFile *file = llast(files);

		if (file->hidden.name != NULL)
			remove_temporary(file);
		files = list_delete_last(files);
		if (file->first_finished)
			hash_search(claims, &(Claim){FINISHED, file->claim.target}, HASH_REMOVE, NULL);
		hash_search(claims, &file->claim, HASH_REMOVE, NULL);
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
								  ((AsideFile *) linitial(files))->hidden.folder.path));
			return;
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PARALLEL_PRE_COMMIT:
			prepare_commit();
			return;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PARALLEL_COMMIT:
			rename_all();
			remember_claims();
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_ABORT:
		case XACT_EVENT_PREPARE:
			remove_since(TopSubTransactionId);
			break;
	}
	hidden_list_end();
	claims = NULL;
	files = NIL;
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		remove_since(subtransaction);
}

/* ----------------------------------------------------------------- writing */

static uint32
hash_claim(const void *key, Size size)
{
	const Claim *claim = key;

	return hash_combine((uint32) claim->author,
						hash_bytes((const unsigned char *) claim->target, (int) strlen(claim->target)));
}

static int
compare_claims(const void *a, const void *b, Size size)
{
	const Claim *first = a;
	const Claim *second = b;

	return first->author != second->author || strcmp(first->target, second->target) != 0;
}

static void
join_transaction(void)
{
	static bool registered = false;
	HASHCTL control = {
		.keysize = sizeof(Claim),
		.entrysize = sizeof(AsideFile),
		.hash = hash_claim,
		.match = compare_claims,
		.hcxt = TopTransactionContext,
	};

	if (!registered)
	{
		RegisterXactCallback(at_transaction_event, NULL);
		RegisterSubXactCallback(at_subtransaction_event, NULL);
		registered = true;
	}
	if (claims == NULL)
		claims = hash_create("sluice files", 16, &control, HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);

	control.entrysize = sizeof(Claim);
	if (committed_claims == NULL && MyBackendType == B_BG_WORKER)
		committed_claims =
			hash_create("sluice committed files", 16, &control, HASH_ELEM | HASH_FUNCTION | HASH_COMPARE);
}

static AsideFile *
claim_target(const Place *folder, const char *target, uint64 author, bool replaces)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	AsideFile blank = {
		.claim = {author, pstrdup(target)},
		.hidden = {.folder = place_copy(folder), .final = pstrdup(path_name(target)), .replaces = replaces},
		.created_in = GetCurrentSubTransactionId(),
		.descriptor = -1,
	};
	AsideFile *file = NULL;
	bool found;

	join_transaction();
	if (committed_claims == NULL || hash_search(committed_claims, &blank.claim, HASH_FIND, NULL) == NULL)
		file = hash_search(claims, &blank.claim, HASH_ENTER, &found);
	if (file == NULL || found)
		refuse_to_write_twice(folder);
	*file = blank;
	files = lappend(files, file);
	MemoryContextSwitchTo(caller);
	return file;
}

static void
create_temporary(AsideFile *file, mode_t mode)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	int folder;

	hidden_list_add(&file->hidden);
	MemoryContextSwitchTo(caller);
	if (!AcquireExternalFD())
		report_unwritable(&file->hidden.folder);
	folder = place_open_folder(&file->hidden.folder);
	if (folder >= 0)
		file->descriptor =
			openat(folder, file->hidden.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	close_quietly(folder);
	if (file->descriptor < 0)
		ReleaseExternalFD();
	if (file->descriptor < 0 || fchmod(file->descriptor, mode) < 0)
		report_unwritable(&file->hidden.folder);
	if (!file->hidden.replaces)
		write_mark(file, INCREMENT_MARK);
	if (MyBackendType == B_BG_WORKER)
		write_mark(file, AUTHOR_MARK);
}

/* Also gives the file's one spelling. */
static Place
find_folder(const char *path, char **target)
{
	Place place = place_find(path, FILE_WRITE);
	Place resolved;

	*target = resolve_target(&place);
	resolved = place_at(&place, *target);
	return place_parent(&resolved);
}

void
aside_check_folder(const char *path)
{
	char *target;
	Place folder = find_folder(path, &target);

	if (!place_has_access(&folder, ".", W_OK))
		report_unwritable(&folder);
}

AsideFile *
aside_create(const char *path, uint64 author, bool replaces, bool dry_run)
{
	char *target;
	Place folder = find_folder(path, &target);
	mode_t mode = check_target(&folder, target, author, replaces);
	AsideFile *file = claim_target(&folder, target, author, replaces);

	if (!dry_run)
		create_temporary(file, mode);
	return file;
}

void
aside_write(AsideFile *file, const char *data, Size length)
{
	if (file->hidden.name == NULL)
		return;
	while (length > 0)
	{
		ssize_t written = write(file->descriptor, data, length);

		if (written < 0 && errno != EINTR)
			report_unwritable(&file->hidden.folder);
		written = Max(written, 0);
		data += written;
		length -= written;
		file->size += written;
		CHECK_FOR_INTERRUPTS();
	}
	if (file->size - file->written_back >= WRITEBACK_BYTES)
	{
		pg_flush_data(file->descriptor, file->written_back, WRITEBACK_BYTES);
		file->written_back += WRITEBACK_BYTES;
	}
}

const HiddenFile *
aside_close(AsideFile *file)
{
	bool found;
	AsideFile *finished = hash_search(claims, &(Claim){FINISHED, file->claim.target}, HASH_ENTER, &found);

	file->first_finished = !found;
	if (!found)
		finished->hidden = file->hidden;
	else if (!finished->hidden.replaces || !file->hidden.replaces)
		refuse_to_replace(&file->hidden.folder);

	if (file->hidden.name == NULL)
		return NULL;
	if (pg_fsync(file->descriptor) < 0 || release_descriptor(file) < 0)
		report_unwritable(&file->hidden.folder);
	return &file->hidden;
}

void
aside_check_not_stale(const Place *place)
{
	const char *resolved = files != NIL ? place_resolve(place) : NULL;

	if (resolved != NULL && hash_search(claims, &(Claim){FINISHED, resolved}, HASH_FIND, NULL) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot read file \"%s\", which this transaction has written", place->path),
				errdetail("The file keeps its old content until the transaction commits."),
				errhint("Pass the records along an edge, or commit first."));
}
