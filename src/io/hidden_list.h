/*
 * hidden_list.h
 *	  Each transaction's list of its hidden files, which outlives a crash.
 */
#ifndef SLUICE_IO_HIDDEN_LIST_H
#define SLUICE_IO_HIDDEN_LIST_H

#include "nodes/pg_list.h"

#include "io/hidden_file.h"

/* Before a file is created: set its "name", in the current memory context, and its "writer", and list it. */
extern void hidden_list_add(HiddenFile *file);

/* At the end of the transaction, once its files are dealt with.  It raises no error. */
extern void hidden_list_end(void);

/* Has that transaction yet to finish with its files? */
extern bool hidden_writer_is_active(uint64 writer);

/* The writers, as pointers to uint64, of the lists that crashes have left in this database. */
extern List *hidden_lists_abandoned(void);

/* Remove such a list, and those of its files that are still hidden. */
extern void hidden_list_sweep(uint64 writer);

#endif /* SLUICE_IO_HIDDEN_LIST_H */
