/*
 * hidden_file.h
 *	  An output file under the hidden name that it has until its transaction commits.
 *
 * Nothing here raises an error or needs a transaction.
 */
#ifndef SLUICE_IO_HIDDEN_FILE_H
#define SLUICE_IO_HIDDEN_FILE_H

#include "io/place.h"

typedef struct HiddenFile
{
	Place folder;	   /* its path is the file's, as the user gave it */
	const char *name;  /* in the folder */
	const char *final; /* the name that it is to have there */
	bool replaces;	   /* it may take the place of another file */
	uint64 writer;	   /* the random number that stands for its transaction */
} HiddenFile;

/* These return false with errno set.  ENOENT means that the hidden file is gone. */
extern bool hidden_file_rename(const HiddenFile *file);
extern bool hidden_file_remove(const HiddenFile *file);

/* Make the names in its folder durable, or return false with errno set. */
extern bool hidden_file_sync_folder(const HiddenFile *file);

#endif /* SLUICE_IO_HIDDEN_FILE_H */
