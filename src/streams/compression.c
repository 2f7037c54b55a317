/*
 * compression.c
 *	  Write a file plainly, or with gzip or zstd.
 */
#include "postgres.h"

#include <isa-l/igzip_lib.h>
#include <zlib.h>
#include <zstd.h>

#include "miscadmin.h"

#include "streams/compression.h"
#include "streams/stream.h"

/* MERGED decompress.c: Read gzip and zstd, known by their first bytes.
 *
 * Either may hold several members, one after another.  A file must end where a
 * member does: one that is cut short would otherwise load as if it were whole.
 *
 * ISA-L inflates several times as fast as zlib. */

#define MAGIC_SIZE 10

#define GZIP_MAGIC "\x1F\x8B"

/* ISA-L allocates nothing, so the stream's context frees everything. */
typedef struct GzipStream
{
	Filter filter;
	struct inflate_state inflater;
	bool in_member;
} GzipStream;

typedef struct ZstdStream
{
	Filter filter;
	ZSTD_DCtx *decoder;
	bool in_frame;
	MemoryContextCallback cleanup;
} ZstdStream;

/* Read as text, these would only yield nonsense about encodings and quotes. */
static const struct
{
	const char *name;
	const char *magic;
	int offset;
} unsupported[] = {
	{"zip", "PK\x03\x04", 0},		 {"xz", "\xFD\x37zXZ", 0}, {"lz4", "\x04\x22\x4D\x18", 0},
	{"7z", "7z\xBC\xAF\x27\x1C", 0}, {"bzip2", "1AY&SY", 4},
};

static void
report_truncated(const Filter *filter, const char *method)
{
	ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("%s file \"%s\" is truncated after byte " INT64_FORMAT, method, filter->stream.name,
				   filter_position(filter)),
			errhint("It may still be being written, or its transfer may have been cut off."));
}

static void
decompress_report_failure(const Filter *filter, const char *method, const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("could not decompress %s file \"%s\" beyond byte " INT64_FORMAT ": %s", method, filter->stream.name,
				   filter_position(filter), reason));
}

/* Inflate, or given a header read that, from the bytes at hand. */
static int
gzip_step(GzipStream *gzip, struct isal_gzip_header *header)
{
	Filter *filter = &gzip->filter;
	struct inflate_state *inflater = &gzip->inflater;
	int result;

	inflater->next_in = (uint8 *) filter->next;
	inflater->avail_in = filter->available;
	result = header != NULL ? isal_read_gzip_header(inflater, header) : isal_inflate(inflater);
	filter_consume(filter, filter->available - inflater->avail_in);

	if (result == ISAL_INCORRECT_CHECKSUM)
		decompress_report_failure(filter, "gzip", "checksum does not match");
	if (result < 0)
		decompress_report_failure(filter, "gzip", header != NULL ? "invalid header" : "invalid compressed data");
	return result;
}

/* Read the next member's header; false if none follows. */
static bool
gzip_begin_member(GzipStream *gzip)
{
	Filter *filter = &gzip->filter;
	struct isal_gzip_header header = {0};

	/* Like gzip itself, allow the zeros that fill a last block. */
	while (filter_require(filter, 1) && *filter->next == '\0')
		filter_consume(filter, 1);
	if (filter->available == 0)
		return false;
	if (memcmp(filter->next, GZIP_MAGIC, Min(filter->available, strlen(GZIP_MAGIC))) != 0)
		decompress_report_failure(filter, "gzip", "other data follows the archive");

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
	Filter *filter = &zstd->filter;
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
			decompress_report_failure(filter, "zstd", ZSTD_getErrorName(result));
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

Stream *
stream_decompress(Stream *source, bool binary)
{
	char head[MAGIC_SIZE + 1] = {0};

	stream_peek(&source, head, MAGIC_SIZE);
	if (has_magic(head, GZIP_MAGIC))
		return gzip_open(source);

	/* A frame of data, or one to skip, with which pzstd begins. */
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

/* MERGED output.c */

#define COMPRESSED_BUFFER_SIZE ((Size) 64 * 1024)

/* zlib's usual settings, with the gzip wrapper. */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

struct Output
{
	AsideFile *file;
	const char *path;
	void (*write)(Output *output, char *data, Size length, bool last);

	char *compressed;
	z_stream gzip;
	ZSTD_CCtx *zstd;
	MemoryContextCallback cleanup;
};

static void
report_failure(const Output *output, const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not compress file \"%s\": %s", output->path, reason));
}

static void
plain_write(Output *output, char *data, Size length, bool last)
{
	aside_write(output->file, data, length);
}

static void
gzip_write(Output *output, char *data, Size length, bool last)
{
	z_stream *gzip = &output->gzip;

	gzip->next_in = (Bytef *) data;
	gzip->avail_in = length;
	do
	{
		CHECK_FOR_INTERRUPTS();
		gzip->next_out = (Bytef *) output->compressed;
		gzip->avail_out = COMPRESSED_BUFFER_SIZE;
		if (deflate(gzip, last ? Z_FINISH : Z_NO_FLUSH) == Z_STREAM_ERROR)
			report_failure(output, zError(Z_STREAM_ERROR));
		aside_write(output->file, output->compressed, COMPRESSED_BUFFER_SIZE - gzip->avail_out);
	} while (gzip->avail_out == 0);
}

static void
zstd_write(Output *output, char *data, Size length, bool last)
{
	ZSTD_inBuffer in = {data, length, 0};
	size_t unflushed;

	do
	{
		ZSTD_outBuffer out = {output->compressed, COMPRESSED_BUFFER_SIZE, 0};

		CHECK_FOR_INTERRUPTS();
		unflushed = ZSTD_compressStream2(output->zstd, &out, &in, last ? ZSTD_e_end : ZSTD_e_continue);
		if (ZSTD_isError(unflushed))
			report_failure(output, ZSTD_getErrorName(unflushed));
		aside_write(output->file, output->compressed, out.pos);
	} while (in.pos < in.size || (last && unflushed > 0));
}

/* Each library accepts a state that was never set up. */
static void
free_compressors(void *arg)
{
	Output *output = arg;

	deflateEnd(&output->gzip);
	ZSTD_freeCCtx(output->zstd);
}

const char *
compression_extension(const char *path)
{
	const char *dot = strrchr(path, '.');

	if (dot != NULL && (pg_strcasecmp(dot, ".gz") == 0 || pg_strcasecmp(dot, ".zst") == 0))
		return dot;
	return path + strlen(path);
}

Output *
output_open(AsideFile *file, const char *path)
{
	const char *extension = compression_extension(path);
	Output *output = palloc(sizeof(Output));

	*output = (Output){.file = file, .path = path, .write = plain_write};
	if (extension[0] == '\0')
		return output;

	output->compressed = palloc(COMPRESSED_BUFFER_SIZE);
	output->cleanup = (MemoryContextCallback){.func = free_compressors, .arg = output};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &output->cleanup);
	if (pg_strcasecmp(extension, ".gz") == 0)
	{
		int result = deflateInit2(&output->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
								  Z_DEFAULT_STRATEGY);

		if (result != Z_OK)
			report_failure(output, zError(result));
		output->write = gzip_write;
	}
	else
	{
		output->zstd = ZSTD_createCCtx();
		if (output->zstd == NULL)
			report_failure(output, "out of memory");
		ZSTD_CCtx_setParameter(output->zstd, ZSTD_c_checksumFlag, 1);
		output->write = zstd_write;
	}
	return output;
}

void
output_write(Output *output, char *data, Size length)
{
	output->write(output, data, length, false);
}

const HiddenFile *
output_close(Output *output)
{
	output->write(output, NULL, 0, true);
	return aside_close(output->file);
}
