/*
 * xlsx_archive.c
 *	  Read the parts of a workbook's zip archive, as bytes or as XML.
 *
 * An archive's directory is at its end, so libzip reads it through a stream that can seek.
 */
#include "postgres.h"

#include <zip.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "formats/xlsx/xlsx_format.h"

/* Sheets shrink about tenfold.  A part that is past both of these limits is taken for a zip bomb. */
#define MAX_RATIO 200
#define HARMLESS_MB 32

#define ZIP_MAGIC "PK"

struct XlsxArchive
{
	const char *name;
	Stream *file;
	int64 size;
	int64 offset; /* where libzip reads next */
	bool raised;  /* reading the file has raised an error, which is yet to be thrown again */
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

/* Fail the run, with that detail. */
void
xlsx_corrupt(const char *name, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT), errmsg("workbook \"%s\" is corrupt or truncated", name),
			errdetail("%s", detail));
}

/* An error must not jump over libzip's cleanup, so it is held until the library has returned. */
static zip_int64_t
read_for_libzip(XlsxArchive *archive, char *buffer, Size size)
{
	MemoryContext caller = CurrentMemoryContext;
	int64 start = archive->offset;
	int64 end = Min(start + (int64) size, archive->size);

	if (archive->raised)
		return -1;
	PG_TRY();
	{
		Size length = 1;

		for (; archive->offset < end && length > 0; archive->offset += (int64) length)
			length = archive->file->read_at(archive->file, buffer + (archive->offset - start), end - archive->offset,
											archive->offset);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		archive->raised = true;
	}
	PG_END_TRY();
	return archive->raised ? -1 : archive->offset - start;
}

/* The callback of zip_source_function(3). */
static zip_int64_t
serve_libzip(void *arg, void *data, zip_uint64_t length, zip_source_cmd_t command)
{
	XlsxArchive *archive = arg;
	zip_int64_t offset;

	switch (command)
	{
		case ZIP_SOURCE_SUPPORTS:
			return ZIP_SOURCE_SUPPORTS_SEEKABLE;
		case ZIP_SOURCE_STAT:
			*(zip_stat_t *) data = (zip_stat_t){.valid = ZIP_STAT_SIZE, .size = archive->size};
			return sizeof(zip_stat_t);
		case ZIP_SOURCE_READ:
			return read_for_libzip(archive, data, length);
		case ZIP_SOURCE_TELL:
			return archive->offset;
		case ZIP_SOURCE_SEEK:
			offset = zip_source_seek_compute_offset(archive->offset, archive->size, data, length, NULL);
			if (offset < 0)
				return -1;
			archive->offset = offset;
			return 0;
		case ZIP_SOURCE_ERROR:
			return zip_error_to_data(&(zip_error_t){.zip_err = ZIP_ER_EOF}, data, length);
		default:
			return 0;
	}
}

static void
archive_close(void *zip)
{
	zip_discard(zip);
}

/* Consumes the input.  The archive closes with the current memory context. */
XlsxArchive *
xlsx_archive_open(Input *input)
{
	XlsxArchive *archive = palloc0(sizeof(XlsxArchive));
	zip_source_t *source;

	if (strncmp(input->data, ZIP_MAGIC, strlen(ZIP_MAGIC)) != 0)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("file \"%s\" is not an xlsx workbook", input->name),
				errhint("If it holds text, set the option \"format\"."));
	archive->name = input->name;
	archive->file = input_seekable(input);
	archive->size = archive->file->size;
	source = zip_source_function_create(serve_libzip, archive, NULL);
	if (source == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	archive->zip = zip_open_from_source(source, ZIP_RDONLY, NULL);
	if (archive->zip == NULL)
		zip_source_free(source);
	archive->cleanup = (MemoryContextCallback){.func = archive_close, .arg = archive->zip};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &archive->cleanup);
	if (archive->raised)
		PG_RE_THROW();
	if (archive->zip == NULL)
		xlsx_corrupt(input->name, "The directory at the end of its zip archive cannot be read.");
	return archive;
}

static void
report_bad_part(const XlsxArchive *archive, const char *part, const char *reason)
{
	if (archive->raised)
		PG_RE_THROW();
	xlsx_corrupt(archive->name, psprintf("Its part \"%s\" cannot be read: %s.", part, reason));
}

static Size
part_read(Stream *stream, char *buffer, Size size)
{
	PartStream *part = (PartStream *) stream;
	zip_int64_t length = zip_fread(part->file, buffer, size);

	if (length < 0 || part->archive->raised)
		report_bad_part(part->archive, part->part, zip_file_strerror(part->file));
	if ((uint64) length > part->remaining)
		report_bad_part(part->archive, part->part, "it is longer than the archive declares");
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

/* The stream closes with the current memory context, which must not outlive the archive's. */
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
		.stream = {.read = part_read, .name = psprintf("%s:%s", archive->name, part)},
		.archive = archive,
		.part = part,
		.remaining = entry.size,
	};
	stream->file = zip_fopen_index(archive->zip, entry.index, 0);
	if (stream->file == NULL)
		report_bad_part(archive, part, zip_strerror(archive->zip));
	stream->cleanup = (MemoryContextCallback){.func = part_close, .arg = stream->file};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &stream->cleanup);
	return &stream->stream;
}

/* ------------------------------------------------------------ parts as XML */

/*
 * Any element may come in several versions (ECMA-376 part 3).  Each mc:Choice is for programs that
 * know some extension, and mc:Fallback is for the rest, such as this one.  Where there is no
 * fallback, the first choice is better than nothing, so it is kept until that is known.
 */

#define MAX_TAG_SIZE ((Size) 1024 * 1024)
#define MAX_CHOICE_MB 64

struct XlsxPart
{
	XmlStream *xml;
	const Input *input;
	XmlEvent event;
	int nwrappers;	 /* the open elements that the caller does not see */
	bool in_wrapper; /* the latest tag is one of theirs, so attributes are too */

	MemoryContext context; /* of the two lists, and their XmlEvents */
	List *choice;		   /* the first one, until its fallback or the end of its alternatives */
	List *unread;		   /* events to take before the stream's, the next one last */
};

/* The part closes with the current memory context. */
XlsxPart *
xlsx_part_open(XlsxArchive *archive, const char *name, const Input *input)
{
	XlsxPart *part = palloc0(sizeof(XlsxPart));

	part->xml = xml_stream_open(xlsx_archive_part(archive, name), Max(input->max_record_size, MAX_TAG_SIZE));
	part->input = input;
	part->context = AllocSetContextCreate(CurrentMemoryContext, "sluice alternatives", ALLOCSET_SMALL_SIZES);
	return part;
}

static inline const XmlEvent *
next_event(XlsxPart *part)
{
	const XmlEvent *event;

	if (likely(part->unread == NIL))
		return xml_stream_next(part->xml);
	CHECK_FOR_INTERRUPTS();
	event = llast(part->unread);
	part->unread = list_delete_last(part->unread);
	return event;
}

static List *
append_copy(const XlsxPart *part, List *events, const XmlEvent *event)
{
	MemoryContext caller = MemoryContextSwitchTo(part->context);
	XmlEvent *copy = palloc(sizeof(XmlEvent));

	if (MemoryContextMemAllocated(part->context, false) > (Size) MAX_CHOICE_MB * 1024 * 1024)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("alternative content in workbook \"%s\" takes more than %d MB", part->input->name, MAX_CHOICE_MB));
	*copy = *event;
	copy->text = pnstrdup(event->text, event->length);
	events = lappend(events, copy);
	MemoryContextSwitchTo(caller);
	return events;
}

/* Read to the end of the choice that this event starts.  If it is the first, keep it as a fallback. */
static void
pass_choice(XlsxPart *part, const XmlEvent *event)
{
	bool first = part->choice == NIL;
	int depth = event->depth;

	for (;; event = next_event(part))
	{
		if (first)
			part->choice = append_copy(part, part->choice, event);
		if (event->kind == XML_EVENT_END && event->depth == depth)
			break;
	}
	if (first)
		((XmlEvent *) linitial(part->choice))->name = ((XmlEvent *) llast(part->choice))->name = "Fallback";
}

/* Put the kept choice back, in front of the event that ends its alternatives. */
static void
unread_choice(XlsxPart *part, const XmlEvent *end)
{
	part->unread = append_copy(part, part->unread, end);
	for (int i = list_length(part->choice) - 1; i >= 0; i--)
		part->unread = lappend(part->unread, list_nth(part->choice, i));
	part->choice = NIL;
}

/* Deal with a tag if it is part of an mc:AlternateContent, and say whether it was. */
static bool
take_wrapper(XlsxPart *part, const XmlEvent *tag)
{
	bool opens = tag->kind == XML_EVENT_START;

	if (strcmp(tag->name, "Choice") == 0 && opens)
		pass_choice(part, tag);
	else if (strcmp(tag->name, "Fallback") == 0)
	{
		part->choice = NIL;
		part->nwrappers += opens ? 1 : -1;
	}
	else if (strcmp(tag->name, "AlternateContent") != 0)
		return false;
	else if (!opens && part->choice != NIL)
		unread_choice(part, tag);
	else
		part->nwrappers += opens ? 1 : -1;

	if (part->choice == NIL && part->unread == NIL)
		MemoryContextReset(part->context);
	return true;
}

/* Like xml_stream_next(), as if one alternative replaced each mc:AlternateContent. */
const XmlEvent *
xlsx_part_next(XlsxPart *part)
{
	const XmlEvent *event;

	while ((event = next_event(part)) != NULL)
	{
		/* The names of a sheet's own elements begin in lower case. */
		if (event->kind == XML_EVENT_START || event->kind == XML_EVENT_END)
			part->in_wrapper = unlikely(event->name[0] <= 'Z') && event->depth > 1 && take_wrapper(part, event);
		if (part->in_wrapper && event->kind != XML_EVENT_TEXT)
			continue;
		if (likely(part->nwrappers == 0))
			return event;
		part->event = *event;
		part->event.depth -= part->nwrappers;
		return &part->event;
	}
	return NULL;
}
