/*
 * read_file_destination.h
 *	  Fit read_file to the table that its records are bound for.
 */
#ifndef SLUICE_READ_FILE_DESTINATION_H
#define SLUICE_READ_FILE_DESTINATION_H

#include "formats/format.h"
#include "operators/table/write_table.h"

/* The renames and more, under which a file's fields get the names of the table's columns that they match. */
extern List *destination_renames(const Destination *destination, List *renames);

/* The reader's columns, given those of the first file under these renames; NULL if the file names none of the table's. */
extern TupleDesc destination_columns(SluiceNode *node, const Destination *destination, TupleDesc of_file);

/* The columns that a file has not yet been seen to have.  It lives in the current memory context. */
typedef struct ColumnWatch ColumnWatch;

/*
 * Apply "missing_columns" to a file that has just been opened.  Where each
 * record names its own values, only the end of the file can tell, so the other
 * two calls follow its batches and its end.
 */
extern ColumnWatch *column_watch_begin(const FileScan *scan, const FileReader *reader, const char *path);
extern void column_watch_batch(ColumnWatch *watch);
extern void column_watch_end(const ColumnWatch *watch);

#endif /* SLUICE_READ_FILE_DESTINATION_H */
