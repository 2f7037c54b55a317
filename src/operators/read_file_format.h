/*
 * read_file_format.h
 *	  Choose the format of one of read_file's files, and open it in that.
 */
#ifndef SLUICE_OPERATORS_READ_FILE_FORMAT_H
#define SLUICE_OPERATORS_READ_FILE_FORMAT_H

#include "formats/format.h"
#include "sluice/operator.h"

/* Before any file is opened: raise an error for an option that cannot apply to this path. */
extern void read_file_check_format(SluiceNode *node, const char *path);

/*
 * Open a file's stream from its start, and set *format.  Raises an error if an
 * option was given which that format does not take.  "reasons" may be NULL.
 */
extern Input *read_file_open(SluiceNode *node, const ReadOptions *options, Stream *source, const Format **format,
							 Reasons *reasons);

/* What input_open() gets for a file of that format.  NULL leaves it to the file to declare one. */
extern const char *read_file_input_encoding(SluiceNode *node, const Format *format);

#endif /* SLUICE_OPERATORS_READ_FILE_FORMAT_H */
