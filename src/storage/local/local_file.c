/*
 * local_file.c
 *	  Move a file into a folder, never over another file.
 *
 * A move is one rename, so a crash leaves the file in one place or the other.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "port/pg_bswap.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/fd.h"
#include "storage/lwlock.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "core/transaction.h"
#include "storage/local/local_file.h"
#include "storage/local/local_path.h"
#include "storage/local/pending_file.h"
#include "streams/stream.h"

/* MERGED stream_file.c: The stream of a server file. */

typedef struct FileStream
{
	Stream stream;
	int fd; /* -1 until it is open */
	bool ended;
	int64 position;
	struct stat status; /* when it was opened */
	MemoryContextCallback cleanup;
} FileStream;

static Size
file_read(Stream *stream, char *buffer, Size size)
{
	FileStream *file = (FileStream *) stream;
	ssize_t length;

	/* A file that grows later must not resume in the middle of a record. */
	if (file->ended)
		return 0;

	pgstat_report_wait_start(WAIT_EVENT_COPY_FILE_READ);
	length = read(file->fd, buffer, size);
	pgstat_report_wait_end();
	if (length < 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", stream->name));
	file->ended = length == 0;
	file->position += length;
	return length;
}

static void
file_close(void *arg)
{
	FileStream *file = arg;

	if (file->fd >= 0)
		close(file->fd);
	ReleaseExternalFD();
}

/*
 * The descriptor is an "external" one.  A transient one would end with its
 * subtransaction, and a virtual one may be reopened by name, on another file.
 */
Stream *
stream_open_file(const char *path)
{
	FileStream *file = palloc0(sizeof(FileStream));
	Place place = place_find(path, FILE_READ);

	aside_check_not_stale(&place);
	file->stream = (Stream){file_read, pstrdup(path)};
	file->fd = -1;

	if (AcquireExternalFD())
	{
		file->cleanup = (MemoryContextCallback){.func = file_close, .arg = file};
		MemoryContextRegisterResetCallback(CurrentMemoryContext, &file->cleanup);

		/* Opening a named pipe would otherwise wait, deaf to a cancel. */
		file->fd = place_open(&place, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	}
	if (file->fd < 0 || fstat(file->fd, &file->status) < 0)
	{
		bool misplaced = errno == ENOENT || errno == EACCES;

		place_check_escape(&place);
		ereport(ERROR, errcode_for_file_access(), errmsg("could not open file \"%s\" for reading: %m", path),
				misplaced ? errhint_server_path(path) : 0);
	}
	if (!S_ISREG(file->status.st_mode))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a regular file", path),
				S_ISDIR(file->status.st_mode)
					? errhint("To read the files in a directory, end the path with a pattern such as \"/*.csv\".")
					: 0);
	return &file->stream;
}

int64
stream_file_position(const Stream *stream)
{
	return ((const FileStream *) stream)->position;
}

int64
stream_file_size(const Stream *stream)
{
	const FileStream *file = (const FileStream *) stream;

	return Max(file->status.st_size, file->position);
}

char *
stream_file_identity(const Stream *stream)
{
	const struct stat *status = &((const FileStream *) stream)->status;

	return psprintf("%llu %llu %lld %lld.%ld", (unsigned long long) status->st_dev, (unsigned long long) status->st_ino,
					(long long) status->st_size, (long long) status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
}

/* MERGED fingerprint.c: Tell one file, or one version of it, from another.
 *
 * Fingerprints are stored, so a change to how they are made would have every
 * file loaded again. */

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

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

/* MERGED move.c */

typedef struct Move
{
	ListedFile file;
	Place source;
	Place from;
	Place to;
} Move;

static bool
is_writable_folder(const Place *folder, struct stat *status)
{
	return place_has_access(folder, ".", W_OK) && place_stat(folder, status) == 0;
}

static void
check_folders(const Move *move)
{
	const ListedFile *file = &move->file;
	struct stat from;
	struct stat to;

	if (!is_writable_folder(&move->to, &to))
	{
		place_check_escape(&move->to);
		ereport(ERROR, errcode_for_file_access(), errmsg("could not move files to \"%s\": %m", move->to.path),
				errhint("The option \"move_to\" must name a folder that the server can write to."));
	}
	if (!is_writable_folder(&move->from, &from))
	{
		place_check_escape(&move->from);
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not move file \"%s\" out of its folder: %m", file->path));
	}
	if (from.st_dev != to.st_dev)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot move file \"%s\" to another file system", file->path),
				errhint("Set the option \"move_to\" to a folder on the same one."));
	if (from.st_ino == to.st_ino)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot move file \"%s\" to the folder that it is in", file->path),
				errhint("Set the option \"move_to\" to a folder that \"path\" does not reach."));
}

static Move *
move_plan(const ListedFile *file, const char *folder, MemoryContext context)
{
	Place source = place_find(file->path, FILE_WRITE);
	Place to = place_find(folder, FILE_WRITE);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Move *move = palloc(sizeof(Move));

	*move = (Move){.file = *file, .source = place_copy(&source), .to = place_copy(&to)};
	move->file.path = move->source.path;
	move->from = place_parent(&move->source);
	MemoryContextSwitchTo(caller);
	check_folders(move);
	return move;
}

void
move_check(const ListedFile *file, const char *folder)
{
	move_plan(file, folder, CurrentMemoryContext);
}

/*
 * A name that is taken gets a number before its extensions.  Numbers are tried
 * in turn only at first, because a sender may use one name for years.
 */
#define NUMBERS_IN_TURN 100

static int
stem_length(const char *name)
{
	return 1 + (int) strcspn(name + 1, ".");
}

char *
move_name_without_number(const char *name)
{
	int stem = stem_length(name);
	const char *rest = name + stem;

	if (*rest == '.')
		rest += 1 + strspn(rest + 1, "0123456789");
	if (rest <= name + stem + 1 || (*rest != '.' && *rest != '\0'))
		return pstrdup(name);
	return psprintf("%.*s%s", stem, name, rest);
}

static bool
rename_to_free_name(const ListedFile *file, int from, int to)
{
	const char *name = path_name(file->path);
	int stem = stem_length(name);
	char target[MAXPGPATH];
	int64 number = 0;

	strlcpy(target, name, sizeof(target));
	while (renameat2(from, name, to, target, RENAME_NOREPLACE) < 0)
	{
		if (errno != EEXIST)
			return false;
		number = number == NUMBERS_IN_TURN ? Max(file->changed_at, number + 1) : number + 1;
		snprintf(target, sizeof(target), "%.*s.%lld%s", stem, name, (long long) number, name + stem);
	}
	return true;
}

/*
 * Even a commit that waited may be missing there, since a cancel ends the wait
 * and lets the commit stand.
 */
static bool
commit_is_on_standbys(void)
{
	bool confirmed;

	if (max_wal_senders == 0 || SyncRepStandbyNames == NULL || SyncRepStandbyNames[0] == '\0')
		return true;
	LWLockAcquire(SyncRepLock, LW_SHARED);
	confirmed = WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH] >= XactLastCommitEnd;
	LWLockRelease(SyncRepLock);
	return confirmed;
}

/* This runs after the commit, so it uses no transaction and raises no error. */
static void
make_move(void *arg)
{
	const Move *move = arg;
	int from;
	int to;

	if (!path_is_unchanged_at(&move->file, &move->source))
		return;
	if (!commit_is_on_standbys())
	{
		ereport(WARNING,
				errmsg("not moving file \"%s\", because the synchronous standbys have not confirmed the commit",
					   move->file.path),
				errhint("The next run of a stored graph moves the file, and does not load it again."));
		return;
	}

	from = place_open_folder(&move->from);
	to = from < 0 ? -1 : place_open_folder(&move->to);
	if (to < 0 || !rename_to_free_name(&move->file, from, to))
		ereport(WARNING, errcode_for_file_access(),
				errmsg("could not move file \"%s\" to \"%s\": %m", move->file.path, move->to.path));
	close_quietly(from);
	close_quietly(to);
}

/* Otherwise a crash or a failover could take the rows back after their file has gone. */
static void
commit_synchronously(void *unused)
{
	if (synchronous_commit < SYNCHRONOUS_COMMIT_REMOTE_FLUSH)
		set_config_option("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

void
move_after_commit(const ListedFile *file, const char *folder)
{
	after_commit(make_move, move_plan(file, folder, TopTransactionContext));
	before_commit(commit_synchronously, NULL);
}

void
move_now(const ListedFile *file, const char *folder, const char *name)
{
	const Move *move = move_plan(file, folder, CurrentMemoryContext);
	int from = place_open_folder(&move->from);
	int to = from < 0 ? -1 : place_open_folder(&move->to);
	bool moved = to >= 0 && renameat2(from, path_name(file->path), to, name, RENAME_NOREPLACE) == 0;

	close_quietly(from);
	close_quietly(to);
	if (!moved)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not move file \"%s\" to \"%s/%s\": %m", file->path, folder, name));
}
