/*
 * output.c
 *	  Write a file plainly, or with gzip or zstd.
 */
#include "postgres.h"

#include <zlib.h>
#include <zstd.h>

#include "miscadmin.h"

#include "io/output.h"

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
