/*
 * read_file_destination.h
 *	  Fit read_file to the table that its records are bound for.
 */
#ifndef SLUICE_READ_FILE_DESTINATION_H
#define SLUICE_READ_FILE_DESTINATION_H

#include "formats/format.h"
#include "sluice/operator.h"

extern List *destination_renames(const SluiceDestination *destination, List *renames);
extern TupleDesc destination_columns(SluiceNode *node, const SluiceDestination *destination, TupleDesc of_file);

/* This follows which columns a file has not yet been seen to have.  It lives in the current memory context. */
typedef struct ColumnWatch ColumnWatch;

extern ColumnWatch *column_watch_begin(const FileScan *scan, const FileReader *reader, const char *path);
extern void column_watch_batch(ColumnWatch *watch);
extern void column_watch_end(const ColumnWatch *watch);

#endif /* SLUICE_READ_FILE_DESTINATION_H */
