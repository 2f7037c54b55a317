/*
 * compression.c
 *	  Read and write gzip and zstd.
 *
 * A reader knows them by their first bytes, and a writer by the file's name.
 * Either may hold several members, one after another.  A file must end where a
 * member does, or one that was cut short would load as if it were whole.
 *
 * gzip is read with ISA-L, which is several times as fast as zlib at that.
 */
#include "postgres.h"

#include <isa-l/igzip_lib.h>
#include <zlib.h>
#include <zstd.h>

#include "miscadmin.h"

#include "streams/stream.h"

#define MAGIC_SIZE 10
#define GZIP_MAGIC "\x1F\x8B"

/* These are zlib's usual settings, with the gzip wrapper. */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

#define COMPRESSED_BUFFER_SIZE ((Size) 64 * 1024)

/* ISA-L allocates nothing, so the stream's context frees everything. */
typedef struct GzipStream
{
	StreamFilter filter;
	struct inflate_state inflater;
	bool in_member;
} GzipStream;

typedef struct ZstdStream
{
	StreamFilter filter;
	ZSTD_DCtx *decoder;
	bool in_frame;
	MemoryContextCallback cleanup;
} ZstdStream;

typedef struct Compressor
{
	OutputStream stream;
	OutputStream *target;
	const char *path;
	z_stream gzip;
	ZSTD_CCtx *zstd; /* NULL for gzip */
	MemoryContextCallback cleanup;
	char buffer[COMPRESSED_BUFFER_SIZE];
} Compressor;

/* These are refused by name, since reading them as text would give confusing errors about encodings and quotes. */
static const struct
{
	const char *name;
	const char *magic;
	int offset;
} unsupported[] = {
	{"zip", "PK\x03\x04", 0},		 {"xz", "\xFD\x37zXZ", 0}, {"lz4", "\x04\x22\x4D\x18", 0},
	{"7z", "7z\xBC\xAF\x27\x1C", 0}, {"bzip2", "1AY&SY", 4},
};

/* ----------------------------------------------------------------- reading */

static void
report_truncated(const StreamFilter *filter, const char *method)
{
	ereport(
		ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
		errmsg("%s file \"%s\" is truncated after byte " INT64_FORMAT, method, filter->stream.name, filter->consumed),
		errhint("It may still be being written, or its transfer may have been cut off."));
}

static void
report_corrupt(const StreamFilter *filter, const char *method, const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("could not decompress %s file \"%s\" beyond byte " INT64_FORMAT ": %s", method, filter->stream.name,
				   filter->consumed, reason));
}

/* Give the available bytes to ISA-L, to read a header if one is passed, and otherwise to inflate. */
static int
gzip_step(GzipStream *gzip, struct isal_gzip_header *header)
{
	StreamFilter *filter = &gzip->filter;
	struct inflate_state *inflater = &gzip->inflater;
	int result;

	inflater->next_in = (uint8 *) filter->next;
	inflater->avail_in = filter->available;
	result = header != NULL ? isal_read_gzip_header(inflater, header) : isal_inflate(inflater);
	filter_consume(filter, filter->available - inflater->avail_in);

	if (result == ISAL_INCORRECT_CHECKSUM)
		report_corrupt(filter, "gzip", "checksum does not match");
	if (result < 0)
		report_corrupt(filter, "gzip", header != NULL ? "invalid header" : "invalid compressed data");
	return result;
}

/* Read the next member's header.  Returns false if none follows. */
static bool
gzip_begin_member(GzipStream *gzip)
{
	StreamFilter *filter = &gzip->filter;
	struct isal_gzip_header header = {0};

	/* Like gzip itself, allow the zeros that fill a last block. */
	while (filter_require(filter, 1) && *filter->next == '\0')
		filter_consume(filter, 1);
	if (filter->available == 0)
		return false;
	if (memcmp(filter->next, GZIP_MAGIC, Min(filter->available, strlen(GZIP_MAGIC))) != 0)
		report_corrupt(filter, "gzip", "other data follows the archive");

	/* A header may span buffers, and keeps its own state between them. */
	isal_inflate_reset(&gzip->inflater);
	while (gzip_step(gzip, &header) != ISAL_DECOMP_OK)
	{
		if (!filter_require(filter, 1))
			report_truncated(filter, "gzip");
	}
	gzip->inflater.crc_flag = ISAL_GZIP_NO_HDR_VER;
	return true;
}

static Size
gzip_read(Stream *stream, char *buffer, Size size)
{
	GzipStream *gzip = (GzipStream *) stream;
	struct inflate_state *inflater = &gzip->inflater;
	Size length = 0;

	while (length == 0 && (gzip->in_member || gzip_begin_member(gzip)))
	{
		bool more = filter_require(&gzip->filter, 1);

		inflater->next_out = (uint8 *) buffer;
		inflater->avail_out = size;
		gzip_step(gzip, NULL);
		length = size - inflater->avail_out;
		gzip->in_member = inflater->block_state != ISAL_BLOCK_FINISH;
		if (!more && gzip->in_member && length == 0)
			report_truncated(&gzip->filter, "gzip");
	}
	return length;
}

static Stream *
gzip_open(Stream *source)
{
	GzipStream *gzip = filter_create(sizeof(GzipStream), source, gzip_read);

	isal_inflate_init(&gzip->inflater);
	return &gzip->filter.stream;
}

static Size
zstd_read(Stream *stream, char *buffer, Size size)
{
	ZstdStream *zstd = (ZstdStream *) stream;
	StreamFilter *filter = &zstd->filter;
	ZSTD_outBuffer out = {buffer, size, 0};

	while (out.pos == 0)
	{
		bool more = filter_require(filter, 1);
		ZSTD_inBuffer in = {filter->next, filter->available, 0};
		size_t result;

		if (!more && !zstd->in_frame)
			break;

		result = ZSTD_decompressStream(zstd->decoder, &out, &in);
		filter_consume(filter, in.pos);
		if (ZSTD_isError(result))
			report_corrupt(filter, "zstd", ZSTD_getErrorName(result));
		zstd->in_frame = result != 0;
		if (!more && zstd->in_frame && out.pos == 0)
			report_truncated(filter, "zstd");
	}
	return out.pos;
}

static void
zstd_close(void *decoder)
{
	ZSTD_freeDCtx(decoder);
}

static Stream *
zstd_open(Stream *source)
{
	ZstdStream *zstd = filter_create(sizeof(ZstdStream), source, zstd_read);

	zstd->decoder = ZSTD_createDCtx();
	if (zstd->decoder == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	zstd->cleanup = (MemoryContextCallback){.func = zstd_close, .arg = zstd->decoder};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &zstd->cleanup);
	return &zstd->filter.stream;
}

static bool
has_magic(const char *head, const char *magic)
{
	return strncmp(head, magic, strlen(magic)) == 0;
}

/* Undo gzip or zstd, if the first bytes show either.  Other archives are refused, unless the format is "binary". */
Stream *
stream_decompress(Stream *source, bool binary)
{
	char head[MAGIC_SIZE + 1] = {0};

	stream_peek(&source, head, MAGIC_SIZE);
	if (has_magic(head, GZIP_MAGIC))
		return gzip_open(source);

	/* zstd may begin with a frame of data, or with a skippable frame, as pzstd writes it. */
	if (has_magic(head, "\x28\xB5\x2F\xFD") || ((head[0] & 0xF0) == 0x50 && has_magic(head + 1, "\x2A\x4D\x18")))
		return zstd_open(source);

	for (Size i = 0; !binary && i < lengthof(unsupported); i++)
	{
		if (has_magic(head + unsupported[i].offset, unsupported[i].magic))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot read %s file \"%s\"", unsupported[i].name, source->name),
					errhint("Unpack it first, or compress it with gzip or zstd."));
	}
	return source;
}

/* ----------------------------------------------------------------- writing */

static void
report_compression_failure(const Compressor *compressor, const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
			errmsg("could not compress file \"%s\": %s", compressor->path, reason));
}

static void
gzip_compress(Compressor *compressor, const char *data, Size length, bool last)
{
	z_stream *gzip = &compressor->gzip;

	gzip->next_in = (Bytef *) unconstify(char *, data);
	gzip->avail_in = length;
	do
	{
		CHECK_FOR_INTERRUPTS();
		gzip->next_out = (Bytef *) compressor->buffer;
		gzip->avail_out = COMPRESSED_BUFFER_SIZE;
		if (deflate(gzip, last ? Z_FINISH : Z_NO_FLUSH) == Z_STREAM_ERROR)
			report_compression_failure(compressor, zError(Z_STREAM_ERROR));
		compressor->target->write(compressor->target, compressor->buffer, COMPRESSED_BUFFER_SIZE - gzip->avail_out);
	} while (gzip->avail_out == 0);
}

static void
zstd_compress(Compressor *compressor, const char *data, Size length, bool last)
{
	ZSTD_inBuffer in = {data, length, 0};
	size_t unflushed;

	do
	{
		ZSTD_outBuffer out = {compressor->buffer, COMPRESSED_BUFFER_SIZE, 0};

		CHECK_FOR_INTERRUPTS();
		unflushed = ZSTD_compressStream2(compressor->zstd, &out, &in, last ? ZSTD_e_end : ZSTD_e_continue);
		if (ZSTD_isError(unflushed))
			report_compression_failure(compressor, ZSTD_getErrorName(unflushed));
		compressor->target->write(compressor->target, compressor->buffer, out.pos);
	} while (in.pos < in.size || (last && unflushed > 0));
}

static void
compressor_write(OutputStream *stream, const char *data, Size length)
{
	Compressor *compressor = (Compressor *) stream;

	(compressor->zstd ? zstd_compress : gzip_compress)(compressor, data, length, false);
}

static void
compressor_finish(OutputStream *stream)
{
	Compressor *compressor = (Compressor *) stream;

	(compressor->zstd ? zstd_compress : gzip_compress)(compressor, NULL, 0, true);
	compressor->target->finish(compressor->target);
}

/* Each library accepts a state that was never set up. */
static void
compressor_cleanup(void *arg)
{
	Compressor *compressor = arg;

	deflateEnd(&compressor->gzip);
	ZSTD_freeCCtx(compressor->zstd);
}

/* Return where ".gz" or ".zst" starts at the end of a path, or else the path's end. */
const char *
compression_extension(const char *path)
{
	const char *dot = strrchr(path, '.');

	if (dot != NULL && (pg_strcasecmp(dot, ".gz") == 0 || pg_strcasecmp(dot, ".zst") == 0))
		return dot;
	return path + strlen(path);
}

/* Compress what is written to the target, if the extension of its path calls for that. */
OutputStream *
stream_compress(OutputStream *target, const char *path)
{
	const char *extension = compression_extension(path);
	Compressor *compressor;

	if (extension[0] == '\0')
		return target;

	compressor = palloc0(sizeof(Compressor));
	compressor->stream = (OutputStream){compressor_write, compressor_finish};
	compressor->target = target;
	compressor->path = path;
	compressor->cleanup = (MemoryContextCallback){.func = compressor_cleanup, .arg = compressor};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &compressor->cleanup);
	if (pg_strcasecmp(extension, ".gz") == 0)
	{
		int result = deflateInit2(&compressor->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
								  GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);

		if (result != Z_OK)
			report_compression_failure(compressor, zError(result));
	}
	else
	{
		compressor->zstd = ZSTD_createCCtx();
		if (compressor->zstd == NULL)
			report_compression_failure(compressor, "out of memory");
		ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_checksumFlag, 1);
	}
	return &compressor->stream;
}
