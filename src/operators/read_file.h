/*
 * read_file.h
 *	  What read_file can tell without a run.
 */
#ifndef SLUICE_OPERATORS_READ_FILE_H
#define SLUICE_OPERATORS_READ_FILE_H

#include "sluice/operator.h"
#include "values/reasons.h"

/* The columns that the file appears to have, and the options that were found.  The node needs only options and outputs. */
extern TupleDesc read_file_describe(SluiceNode *node, Jsonb **found, Reasons *reasons);

#endif /* SLUICE_OPERATORS_READ_FILE_H */
