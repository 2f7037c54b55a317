/*
 * move.c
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
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/lwlock.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "core/at_commit.h"
#include "io/move.h"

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
