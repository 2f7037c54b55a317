/*
 * xlsx_archive.c
 *	  The zip archive of a workbook, and its parts as streams.
 *
 * An archive's directory is at its end and an input cannot seek, so libzip
 * reads a temporary copy.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>
#include <zip.h>

#include "commands/tablespace.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "formats/xlsx_archive.h"

/* Sheets shrink some tenfold.  A part that is past both limits is a bomb. */
#define MAX_RATIO 200
#define HARMLESS_MB 32

#define ZIP_MAGIC "PK"

struct XlsxArchive
{
	const char *name;
	off_t size;
	zip_t *zip;
	MemoryContextCallback cleanup;
};

typedef struct PartStream
{
	Stream stream;
	const XlsxArchive *archive;
	const char *part;
	zip_file_t *file;
	uint64 remaining; /* of the size that the directory declares */
	MemoryContextCallback cleanup;
} PartStream;

void
xlsx_corrupt(const char *name, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT), errmsg("workbook \"%s\" is corrupt or truncated", name),
			errdetail("%s", detail));
}

static bool
begins_with(const Input *input, const char *magic)
{
	return input->length >= strlen(magic) && memcmp(input->data, magic, strlen(magic)) == 0;
}

static void
check_magic(const Input *input)
{
	if (!begins_with(input, ZIP_MAGIC))
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("file \"%s\" is not an xlsx workbook", input->name),
				errhint("If it holds text, set the option \"format\"."));
}

static File
spool(Input *input, off_t *size)
{
	File file;

	PrepareTempTablespaces();
	file = OpenTemporaryFile(false);
	while (input->length > 0)
	{
		ssize_t written = FileWrite(file, input->data, (int) input->length, *size, WAIT_EVENT_BUFFILE_WRITE);

		if (written <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not copy workbook \"%s\" to a temporary file: %m", input->name));
		*size += written;
		input_consume(input, written);
		input_require(input, 1);
	}
	return file;
}

static void
archive_close(void *arg)
{
	XlsxArchive *archive = arg;

	zip_discard(archive->zip);
	ReleaseExternalFD();
}

XlsxArchive *
xlsx_archive_open(Input *input)
{
	XlsxArchive *archive = palloc0(sizeof(XlsxArchive));
	File copy;
	int fd;
	int code;

	check_magic(input);
	archive->name = input->name;
	copy = spool(input, &archive->size);

	/* A descriptor of its own keeps the copy for libzip, whatever becomes of the transaction. */
	fd = BasicOpenFile(FilePathName(copy), O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not open the temporary copy of workbook \"%s\": %m", input->name));
	archive->zip = zip_fdopen(fd, 0, &code);
	if (archive->zip == NULL)
	{
		close(fd);
		xlsx_corrupt(input->name, "The directory at the end of its zip archive cannot be read.");
	}
	ReserveExternalFD();
	archive->cleanup = (MemoryContextCallback){.func = archive_close, .arg = archive};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &archive->cleanup);
	FileClose(copy);
	return archive;
}

static void
refuse_part(const XlsxArchive *archive, const char *part, const char *reason)
{
	xlsx_corrupt(archive->name, psprintf("Its part \"%s\" cannot be read: %s.", part, reason));
}

static Size
part_read(Stream *stream, char *buffer, Size size)
{
	PartStream *part = (PartStream *) stream;
	zip_int64_t length = zip_fread(part->file, buffer, size);

	if (length < 0)
		refuse_part(part->archive, part->part, zip_file_strerror(part->file));
	if ((uint64) length > part->remaining)
		refuse_part(part->archive, part->part, "it is longer than the archive declares");
	part->remaining -= length;
	return length;
}

static void
part_close(void *arg)
{
	zip_fclose(arg);
}

static void
check_part(const XlsxArchive *archive, const zip_stat_t *entry)
{
	if (entry->encryption_method != ZIP_EM_NONE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("workbook \"%s\" is encrypted", archive->name),
				errhint("Save it without a password."));
	if (entry->size > (uint64) HARMLESS_MB * 1024 * 1024 &&
		entry->size / MAX_RATIO > Min(entry->comp_size, (uint64) archive->size))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("workbook \"%s\" looks like a zip bomb", archive->name),
				errdetail("A part over %d MB may expand at most %d times.", HARMLESS_MB, MAX_RATIO));
}

Stream *
xlsx_archive_part(XlsxArchive *archive, const char *part)
{
	PartStream *stream = palloc(sizeof(PartStream));
	zip_stat_t entry;

	if (zip_stat(archive->zip, part, ZIP_FL_NOCASE, &entry) < 0)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("file \"%s\" is not an xlsx workbook", archive->name),
				errdetail("The zip archive has no part \"%s\".", part));
	check_part(archive, &entry);

	*stream = (PartStream){
		.stream = {part_read, psprintf("%s:%s", archive->name, part)},
		.archive = archive,
		.part = part,
		.remaining = entry.size,
	};
	stream->file = zip_fopen_index(archive->zip, entry.index, 0);
	if (stream->file == NULL)
		refuse_part(archive, part, zip_strerror(archive->zip));
	stream->cleanup = (MemoryContextCallback){.func = part_close, .arg = stream->file};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &stream->cleanup);
	return &stream->stream;
}
