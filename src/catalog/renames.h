/*
 * renames.h
 *	  The output files that must be renamed, because their transactions have committed.
 */
#ifndef SLUICE_RENAMES_H
#define SLUICE_RENAMES_H

#include "storage/storage.h"

/* Record, in the current transaction, that a complete file is to get its name. */
extern void renames_add(const PendingFile *file);

/* Rename the hidden files that crashes have left in this database if they were committed, and remove them if not. */
extern void renames_recover(void);

#endif /* SLUICE_RENAMES_H */
