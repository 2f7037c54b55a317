/*
 * compression.h
 *	  A file being written, compressed as its extension says.
 */
#ifndef SLUICE_COMPRESSION_H
#define SLUICE_COMPRESSION_H

#include "storage/local/pending_file.h"

typedef struct Output Output;

/* It lives in the current memory context. */
extern Output *output_open(AsideFile *file, const char *path);
extern void output_write(Output *output, char *data, Size length);

/* Returns what aside_close() does. */
extern const HiddenFile *output_close(Output *output);

/* Where the extension of its compression starts in a path; or the path's end. */
extern const char *compression_extension(const char *path);

#endif /* SLUICE_COMPRESSION_H */
