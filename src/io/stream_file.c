/*
 * stream_file.c
 *	  The stream of a server file.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/aside.h"
#include "io/path.h"
#include "io/stream.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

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
