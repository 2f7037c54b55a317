/*
 * read_file.h
 *	  What read_file can tell without a run.
 */
#ifndef SLUICE_READ_FILE_H
#define SLUICE_READ_FILE_H

#include "formats/format.h"
#include "sluice/operator.h"
#include "values/evidence.h"

/* MERGED read_file_format.h: Choose the format of one of read_file's files, and open it in that. */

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

/* The columns that the file appears to have, and the options that were found.  The node needs only options and outputs. */
extern TupleDesc read_file_describe(SluiceNode *node, Jsonb **found, Reasons *reasons);

#endif /* SLUICE_READ_FILE_H */
