/*
 * grown_file.c
 *	  Leave out the records that a file had before it grew.
 *
 * The old bytes are read once as if they were all of the file, to learn which
 * records were loaded.  Then the file is read from its start as usual, so its
 * header, its line numbers and its compression need no care of their own.
 *
 * Equal bytes need not give equal records: the last line may have been only
 * half written, or more text may change the guess about a header.  So the two
 * readings are compared.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "operators/grown_file.h"
#include "operators/read_file_format.h"

struct GrownFile
{
	const char *path;
	bool may_repeat; /* it does no harm to deliver a record again */
	int64 nrecords;

	/* Hashes of the old records but the last, of the last, and of those read again so far. */
	uint64 front;
	uint64 last;
	uint64 seen;
};

typedef struct PrefixStream
{
	Stream stream;
	Stream *source;
	int64 left;
} PrefixStream;

static Size
prefix_read(Stream *stream, char *buffer, Size size)
{
	PrefixStream *prefix = (PrefixStream *) stream;
	Size length = prefix->left > 0 ? stream_read(prefix->source, buffer, Min(size, (Size) prefix->left)) : 0;

	prefix->left -= (int64) length;
	return length;
}

static uint64
hash_record(const RawRecord *raw)
{
	return hash_bytes_extended((const unsigned char *) raw->text, (int) raw->length, raw->line);
}

/* Returns false for a workbook, which has no tail. */
static bool
read_old_records(SluiceNode *node, GrownFile *grown, int64 size, ReadRequest request)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "sluice old records", ALLOCSET_DEFAULT_SIZES);
	MemoryContext batch_context = AllocSetContextCreate(context, "sluice batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	PrefixStream prefix = {{prefix_read, grown->path}, stream_open_file(grown->path), size};
	const Format *format;
	Reader *reader;

	request.input = read_file_open(node, request.options, &prefix.stream, &format, NULL);
	request.on_margin = NULL;
	reader = format->binary ? NULL : reader_open(format, &request);
	MemoryContextSwitchTo(batch_context);
	while (reader != NULL && reader_read(reader))
	{
		CHECK_FOR_INTERRUPTS();
		for (int row = 0; row < reader->records.nrows; row++)
		{
			if (grown->nrecords++ > 0)
				grown->front = hash_combine64(grown->front, grown->last);
			grown->last = hash_record(&reader->records.raw[row]);
		}
		MemoryContextReset(batch_context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return !format->binary;
}

GrownFile *
grown_file_open(SluiceNode *node, NewFile *file, const ReadRequest *request)
{
	GrownFile *grown;

	new_file_check(file);
	if (file->loaded_size == 0)
		return NULL;

	grown = palloc0(sizeof(GrownFile));
	grown->path = pstrdup(file->listed.path);
	grown->may_repeat = node->feeds_merge && !node->feeds_append;

	/* What was the footer is now among the records. */
	if (request->options->skip_footer > 0 || !read_old_records(node, grown, file->loaded_size, *request))
	{
		file->whole_taken = true;
		return NULL;
	}
	file->tail_taken = true;
	return grown;
}

static void
refuse_other_records(const GrownFile *grown)
{
	ereport(
		ERROR, errcode(ERRCODE_DATA_EXCEPTION),
		errmsg("file \"%s\" has grown, and no longer begins with the records that were loaded from it", grown->path),
		errhint("Set the options \"header\" and \"delimiter\", so that they do not depend on the file's length."));
}

static void
refuse_longer_record(const GrownFile *grown, int64 line)
{
	ereport(
		ERROR, errcode(ERRCODE_DATA_EXCEPTION),
		errmsg("record at line %lld of file \"%s\" has grown since it was loaded", (long long) line, grown->path),
		errdetail("The file then ended in the middle of that record."),
		errhint(
			"Have the sender write whole lines. To load the file again, make a full run with \"on_full\": \"replace\"."));
}

int
grown_file_old_rows(GrownFile *grown, const Reader *reader)
{
	int nrows = reader->records.nrows;
	int64 before = reader->record_no - nrows;
	int nold = (int) Min(Max(grown->nrecords - before, 0), nrows);

	if (nrows == 0 && before < grown->nrecords)
		refuse_other_records(grown);
	for (int row = 0; row < nold; row++)
	{
		const RawRecord *raw = &reader->records.raw[row];

		if (before + row + 1 < grown->nrecords)
			grown->seen = hash_combine64(grown->seen, hash_record(raw));
		else if (grown->seen != grown->front)
			refuse_other_records(grown);
		else if (hash_record(raw) != grown->last)
		{
			if (!grown->may_repeat)
				refuse_longer_record(grown, raw->line);
			return row;
		}
	}
	return nold;
}
