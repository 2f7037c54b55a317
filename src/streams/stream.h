/*
 * stream.h
 *	  Sources of bytes, and filters that stack on them.
 *
 * A stream belongs to the memory context in which it was made.  There is no
 * call to close one: its descriptors and library handles go with the context,
 * after an error too.
 */
#ifndef SLUICE_STREAM_H
#define SLUICE_STREAM_H

typedef struct Stream Stream;

/* An implementation embeds this as its first field. */
struct Stream
{
	/* Store 1 to "size" bytes and return how many; 0 at the end, and ever after. */
	Size (*read)(Stream *stream, char *buffer, Size size);
	const char *name; /* for messages */
};

/* Read "size" bytes; fewer only at the end. */
extern Size stream_read(Stream *stream, char *buffer, Size size);

/*
 * Read the first bytes, as stream_read() does, and replace *stream with one
 * that still begins with them.
 */
extern Size stream_peek(Stream **stream, char *buffer, Size size);

/* A server file, if the current user may read it. */
extern Stream *stream_open_file(const char *path);

/* For such a stream: how many bytes have been read, and how many the file has. */
extern int64 stream_file_position(const Stream *stream);
extern int64 stream_file_size(const Stream *stream);

/* A text that is the same for two such streams if they opened one file, unchanged. */
extern char *stream_file_identity(const Stream *stream);

/* Undo gzip or zstd, if the first bytes show either.  Other archives are refused, unless "binary". */
extern Stream *stream_decompress(Stream *source, bool binary);

/* MERGED filter.h: The part that all streams share which transform another stream. */

#define FILTER_BUFFER_SIZE (32 * 1024)

typedef struct Filter
{
	Stream stream;
	Stream *source;
	char *next; /* the source's bytes that are not yet used */
	Size available;
	int64 fetched; /* all the bytes that the source has given */
	bool source_ended;
	char buffer[FILTER_BUFFER_SIZE];
} Filter;

/* Allocate a zeroed struct of this size, whose first field is a Filter. */
extern void *filter_create(Size size, Stream *source, Size (*read)(Stream *stream, char *buffer, Size size));

/* Make at least "wanted" bytes available; false if the source ends first. */
extern bool filter_require(Filter *filter, Size wanted);

static inline void
filter_consume(Filter *filter, Size length)
{
	filter->next += length;
	filter->available -= length;
}

/* How many of the source's bytes are used. */
static inline int64
filter_position(const Filter *filter)
{
	return filter->fetched - (int64) filter->available;
}

/* MERGED tape.h: Read the start of a stream several times, though it cannot be reopened. */

typedef struct Tape Tape;

/*
 * Keeps what is read from the source, past work_mem in a temporary file.  So
 * unless its transaction aborts, a tape has to be closed.
 */
extern Tape *tape_create(Stream *source);
extern void tape_close(Tape *tape);

/* The source from its first byte.  Each such stream keeps its own place, and is in the current memory context. */
extern Stream *tape_rewind(Tape *tape);

/* Keep nothing more.  From now on only one of the streams may be read, and none made. */
extern void tape_stop(Tape *tape);
extern bool tape_is_stopped(const Tape *tape);

#endif /* SLUICE_STREAM_H */
