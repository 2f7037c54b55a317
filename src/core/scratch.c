/*
 * scratch.c
 *	  An array of bytes without end: its front in memory, the rest in a temporary file.
 *
 * It is meant for small accesses at random, for which a BufFile would move a
 * whole block each time.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "core/scratch.h"

struct Scratch
{
	char *front;
	Size allocated;
	Size budget;
	File file; /* -1 until needed */
	ResourceOwner owner;
};

Scratch *
scratch_create(Size budget)
{
	Scratch *scratch = palloc(sizeof(Scratch));

	*scratch = (Scratch){.front = palloc(0), .budget = budget, .file = -1, .owner = CurrentResourceOwner};
	return scratch;
}

void
scratch_destroy(Scratch *scratch)
{
	if (scratch->file >= 0)
		FileClose(scratch->file);
	pfree(scratch->front);
	pfree(scratch);
}

/* How many bytes of a range belong in memory; makes room for them. */
static Size
reach_front(Scratch *scratch, int64 offset, Size size)
{
	Size end = Min(offset + size, scratch->budget);

	if ((Size) offset >= end)
		return 0;
	if (end > scratch->allocated)
	{
		Size allocated = Min(2 * end, scratch->budget);

		scratch->front = repalloc_huge(scratch->front, allocated);
		memset(scratch->front + scratch->allocated, 0, allocated - scratch->allocated);
		scratch->allocated = allocated;
	}
	return end - offset;
}

void
scratch_read(Scratch *scratch, int64 offset, void *data, Size size)
{
	Size done = reach_front(scratch, offset, size);

	if (done > 0)
		memcpy(data, scratch->front + offset, done);
	while (done < size && scratch->file >= 0)
	{
		ssize_t count = FileRead(scratch->file, (char *) data + done, Min(size - done, MaxAllocSize),
								 (off_t) (offset + done - scratch->budget), WAIT_EVENT_BUFFILE_READ);

		if (count < 0)
			ereport(ERROR, errcode_for_file_access(), errmsg("could not read from temporary file: %m"));
		if (count == 0)
			break;
		done += count;
	}
	memset((char *) data + done, 0, size - done);
}

void
scratch_write(Scratch *scratch, int64 offset, void *data, Size size)
{
	Size done = reach_front(scratch, offset, size);

	if (done > 0)
		memcpy(scratch->front + offset, data, done);
	if (done < size && scratch->file < 0)
	{
		ResourceOwner owner = CurrentResourceOwner;

		CurrentResourceOwner = scratch->owner;
		PrepareTempTablespaces();
		scratch->file = OpenTemporaryFile(false);
		CurrentResourceOwner = owner;
	}
	while (done < size)
	{
		ssize_t count = FileWrite(scratch->file, (char *) data + done, Min(size - done, MaxAllocSize),
								  (off_t) (offset + done - scratch->budget), WAIT_EVENT_BUFFILE_WRITE);

		if (count <= 0)
			ereport(ERROR, errcode_for_file_access(), errmsg("could not write to temporary file: %m"));
		done += count;
	}
}
