/*
 * move.h
 *	  Move a file into a folder, never over another file.
 */
#ifndef SLUICE_IO_MOVE_H
#define SLUICE_IO_MOVE_H

#include "io/path.h"

/* Raise an error if the current user may not make the move, or it could not work. */
extern void move_check(const ListedFile *file, const char *folder);

/*
 * Make the move once the current transaction has committed, here and on the
 * synchronous standbys.  A move that cannot be made then is a warning.  A file
 * that has changed since it was listed is left alone.
 */
extern void move_after_commit(const ListedFile *file, const char *folder);

/* Move a file now, under that name, or raise an error. */
extern void move_now(const ListedFile *file, const char *folder, const char *name);

/* The name that a moved file had, if it got its number because that one was taken. */
extern char *move_name_without_number(const char *name);

#endif /* SLUICE_IO_MOVE_H */
