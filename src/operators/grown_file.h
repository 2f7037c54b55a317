/*
 * grown_file.h
 *	  Leave out the records that a file had before it grew.
 */
#ifndef SLUICE_OPERATORS_GROWN_FILE_H
#define SLUICE_OPERATORS_GROWN_FILE_H

#include "formats/reader.h"
#include "operators/file_history.h"

typedef struct GrownFile GrownFile;

/*
 * Call this before the file is opened with that request, which needs no input
 * yet.  NULL means that all of the file is to be delivered.
 */
extern GrownFile *grown_file_open(SluiceNode *node, NewFile *file, const ReadRequest *request);

/*
 * How many of the first rows of the reader's batch were loaded before.  Call it
 * for each batch, and for the empty one at the end.
 */
extern int grown_file_old_rows(GrownFile *grown, const Reader *reader);

#endif /* SLUICE_OPERATORS_GROWN_FILE_H */
